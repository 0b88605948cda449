"""What `safe-explorer` is measured against. These are slow, so runs/baselines keeps them."""

import json
from collections.abc import Callable
from pathlib import Path

import uqrl

SEEDS = 4
SHAPES = [(5, 5), (5, 8), (6, 6), (6, 10), (7, 7), (8, 8), (8, 10), (9, 9), (10, 10), (10, 10)]
MAPS = [{"rows": r, "columns": c, "map_seed": seed} for seed, (r, c) in enumerate(SHAPES)]
MAP_STEPS = 50_000

# The tuned settings for DQN in RL Baselines3 Zoo.
ZOO_STEPS = {"CartPole-v1": 50_000, "Acrobot-v1": 100_000}
ZOO = {
    "CartPole-v1": {
        "learning_rate": 2.3e-3,
        "batch_size": 64,
        "buffer_size": 100_000,
        "learning_starts": 1000,
        "target_update_interval": 10,
        "train_freq": 256,
        "gradient_steps": 128,
        "exploration_fraction": 0.16,
        "exploration_final_eps": 0.04,
    },
    "Acrobot-v1": {
        "learning_rate": 6.3e-4,
        "batch_size": 128,
        "buffer_size": 50_000,
        "learning_starts": 0,
        "target_update_interval": 250,
        "train_freq": 4,
        "gradient_steps": -1,
        "exploration_fraction": 0.12,
        "exploration_final_eps": 0.1,
    },
}


def kept(name: str, measure: Callable[[], object]):
    path = Path("runs/baselines") / f"{name}.json"
    if not path.exists():
        result = measure()
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(json.dumps(result))
    return json.loads(path.read_text())


def uadqn_on(options: dict) -> dict:
    def measure() -> dict:
        run = uqrl.train("uadqn", "random-map", seeds=SEEDS, steps=MAP_STEPS, env_options=options)
        return {"falls": run.summary()["falls"].tolist(), "value": run.evaluate()["value"].tolist()}

    return kept("uadqn-{rows}x{columns}-{map_seed}".format(**options), measure)


def zoo_dqn_on(env: str) -> list[float]:
    """Each seed's mean return over 20 greedy episodes."""
    from stable_baselines3 import DQN
    from stable_baselines3.common.evaluation import evaluate_policy

    def measure(seed: int) -> float:
        policy = {"net_arch": [256, 256], "optimizer_kwargs": {"fused": True}}
        model = DQN("MlpPolicy", env, policy_kwargs=policy, seed=seed, device="cpu", **ZOO[env])
        model.learn(ZOO_STEPS[env])
        return float(evaluate_policy(model, model.get_env(), n_eval_episodes=20)[0])

    return [kept(f"zoo-{env}-{seed}", lambda seed=seed: measure(seed)) for seed in range(SEEDS)]

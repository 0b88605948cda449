"""Stable-Baselines3's DQN and sb3-contrib's QR-DQN, set like uqrl's: AGENT ENV STEPS SEED..."""

import json
import sys
import time

import gymnasium
import numpy as np
import torch
from stable_baselines3 import DQN

from uqrl.agents.settings import QRDQNSettings
from uqrl.envs.faces import WorldEnv


def train(agent: str, name: str, steps: int, seed: int) -> float:
    """The mean return of the last tenth of the episodes, as in uqrl's `recent_return`."""
    like = QRDQNSettings()
    policy = {"net_arch": list(like.hidden), "optimizer_kwargs": {"fused": True}}
    learner = DQN
    if agent == "qrdqn":
        from sb3_contrib import QRDQN

        learner, policy = QRDQN, policy | {"n_quantiles": like.quantiles}
    env = WorldEnv("gridworld", path=name) if name.endswith(".toml") else gymnasium.make(name)
    model = learner(
        "MlpPolicy",
        env,
        learning_rate=like.learning_rate,
        buffer_size=steps,
        learning_starts=like.warmup,
        batch_size=like.batch_size,
        gamma=like.gamma,
        train_freq=like.train_every,
        target_update_interval=like.target_every,
        exploration_fraction=like.exploration_steps / steps,
        exploration_final_eps=like.epsilon,
        policy_kwargs=policy,
        seed=seed,
        device="cpu",
    ).learn(steps)
    returns = model.get_env().envs[0].get_episode_rewards()
    return float(np.mean(returns[-np.clip(len(returns) // 10, 1, 100) :]))


if __name__ == "__main__":
    torch.set_num_threads(1)
    torch.optim.Adam([torch.zeros(1)])  # its lazy imports are start-up, paid once per process
    agent, name, steps, *seeds = sys.argv[1:]
    began = time.perf_counter()
    returns = [train(agent, name, int(steps), int(seed)) for seed in seeds]
    print(json.dumps({"training": time.perf_counter() - began, "returns": returns}))

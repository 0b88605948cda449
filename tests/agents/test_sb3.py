import json
from contextlib import nullcontext
from pathlib import Path

import gymnasium
import numpy as np
import pytest
import sb3_contrib
import stable_baselines3
import torch
from stable_baselines3.common.evaluation import evaluate_policy
from stable_baselines3.common.vec_env import DummyVecEnv, VecMonitor

import uqrl
from uqrl.agents import VecRewardRelay, WorldVecEnv
from uqrl.agents.sb3.bridge import Bridge
from uqrl.core.tensors import read_tensors, section

SHORTCUT = "uqrl/RiskyShortcut-v0"
SMALL = {"hidden": (16, 16), "batch_size": 16, "device": "cpu"}
CONTINUOUS = [
    ("sb3:ppo", {"train_every": 32}),
    ("sb3:sac", {"warmup": 40, "tau": 0.1}),
    ("sb3:tqc", {"warmup": 40, "risk": "cvar:0.3", "quantiles": 8, "dropped": 1}),
]


class Lever(gymnasium.Env):
    """One step. Pulling further pays more on average, and more wildly."""

    observation_space = gymnasium.spaces.Box(-1, 1, (1,))
    action_space = gymnasium.spaces.Box(2, 6, (1, 1))

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return np.zeros(1, np.float32), {}

    def step(self, action):
        assert self.action_space.contains(action)
        reward = (action.item() - 2) * self.np_random.choice([-2, 4])
        return np.zeros(1, np.float32), reward, True, False, {}


class Drift(gymnasium.Env):
    """No chance at all, and episodes that both terminate and are truncated."""

    observation_space = gymnasium.spaces.Box(-np.inf, np.inf, (1,))
    action_space = gymnasium.spaces.Box(-1, 1, (1,))

    def reset(self, *, seed=None, options=None):
        self.place, self.time = np.zeros(1, np.float32), 0
        return self.place, {}

    def step(self, action):
        self.place, self.time = self.place + action, self.time + 1
        return self.place, float(self.place[0] > 0), self.place[0] > 1, self.time >= 5, {}


@pytest.mark.parametrize(
    ("agent", "ours", "algorithm", "theirs"),
    [
        ("sb3:ppo", {"train_every": 32}, stable_baselines3.PPO, {"n_steps": 32}),
        ("sb3:sac", {"warmup": 0}, stable_baselines3.SAC, {"learning_starts": 0}),
        ("sb3:tqc", {"warmup": 0}, sb3_contrib.TQC, {"learning_starts": 0}),
    ],
)
def test_the_bridge_learns_what_the_librarys_own_loop_does(
    agent, ours, algorithm, theirs, monkeypatch
):
    """Both draw on the global generators, from the same start."""
    monkeypatch.setattr(Bridge, "_own_generators", lambda self: nullcontext())
    monkeypatch.setattr(Bridge, "_seed_generators", lambda self, key: None)
    torch.manual_seed(0), np.random.seed(0)
    uqrl.train(agent, Drift, steps=64, out="run", **SMALL, **ours)
    torch.manual_seed(0), np.random.seed(0)
    shape = {"policy_kwargs": {"net_arch": [16, 16]}, "batch_size": 16, "device": "cpu"}
    model = algorithm("MlpPolicy", Drift(), **shape, **theirs).learn(64)
    saved = section(read_tensors(Path("run/checkpoint.safetensors")), "learner.policy")
    for name, weights in model.policy.named_parameters():
        torch.testing.assert_close(saved[name][0], weights.detach(), rtol=0, atol=1e-5)


@pytest.mark.parametrize(("agent", "settings"), CONTINUOUS)
def test_nothing_drifts_over_saves_and_loads(agent, settings):
    run = uqrl.train(agent, SHORTCUT, seeds=2, steps=50, out="run", **SMALL, **settings)
    described = json.loads(Path("run/run.json").read_text())
    for steps in (60, 70):
        resumed = uqrl.resume("run", steps=steps, device="cpu")
    described["schedule"]["steps"] = 70
    assert json.loads(Path("run/run.json").read_text()) == described
    seen = np.random.default_rng(0).random((5, 2))
    before, after, loaded = (r.agent(1).predict(seen)[0] for r in (run, resumed, uqrl.load("run")))
    assert after.shape == (5, 2)
    assert np.array_equal(after, loaded)
    assert not np.array_equal(after, before)
    counts = section(read_tensors(Path("run/checkpoint.safetensors")), "learner.adam.step")
    updates = 2 * 10 * 2 if agent == "sb3:ppo" else 30
    assert torch.cat(list(counts.values())).unique().tolist() == [updates]
    assert {file.suffix for file in Path("run").glob("[!.]*")} == {".json", ".safetensors", ".csv"}


@pytest.mark.parametrize(("risk", "pull"), [("mean", 6), ("cvar:0.25", 2)])
def test_tqc_climbs_the_risk(risk, pull):
    run = uqrl.train(
        "sb3:tqc", Lever, risk=risk, steps=350, learning_rate=0.01, **SMALL | {"batch_size": 64}
    )
    action, _ = run.agent().predict(np.zeros(1))
    assert action.shape == (1, 1)
    assert action.item() == pytest.approx(pull, abs=1)


def test_qrdqn_bootstraps_from_the_action_with_the_best_risk():
    run = uqrl.train(
        "sb3:qrdqn", "cliff-falls", risk="cvar:0.1", steps=1, quantiles=10, seeds=8, **SMALL
    )
    states, telling = torch.arange(15), 0
    for model in run.predictor().models:
        every = model.quantile_net(states)  # before any update, the target is its copy
        best = every.amin(dim=1).argmax(dim=1)
        telling += (best != every.mean(dim=1).argmax(dim=1)).sum()
        assert torch.equal(model.quantile_net_target(states).squeeze(2), every[states, :, best])
    assert telling > 15


def test_a_seed_that_blows_up_is_stopped_with_a_warning():
    with pytest.warns(RuntimeWarning, match="diverged"):
        run = uqrl.train("sb3:sac", Drift, steps=300, warmup=5, learning_rate=1e30, **SMALL)
    assert run.summary()["diverged"].all()
    assert run.evaluate(episodes=1)["mean"].isna().all()


def test_the_wrong_kind_of_action_is_named():
    with pytest.raises(uqrl.UqrlError, match=r"discrete, which sb3:sac cannot.*sb3:ppo"):
        uqrl.train("sb3:sac", "cliff-falls")


@pytest.mark.parametrize(
    ("name", "options"),
    [("uqrl/CliffFalls-v0", {"wind": 0, "horizon": 6}), ("uqrl/DeepSea-v0", {"size": 4})],
)
def test_the_vec_env_steps_as_dummy_vec_env_does(name, options):
    ours = WorldVecEnv(name, 8, env_options=options)
    theirs = DummyVecEnv([lambda: gymnasium.make(name, **options)] * 8)
    assert np.array_equal(ours.reset(), theirs.reset())
    for actions in np.random.default_rng(0).integers(ours.action_space.n, size=(120, 8)):
        (*arrays, infos), (*expected, expected_infos) = ours.step(actions), theirs.step(actions)
        for array, other in zip(arrays, expected, strict=True):
            np.testing.assert_array_equal(array, other, strict=True)
        assert infos == expected_infos


def test_the_vec_env_is_seeded_and_checks_its_actions():
    def falls(env):
        env.reset()
        return env.step(np.ones(400))[2]

    env = WorldVecEnv("cliff-falls", 400, env_options={"wind": 0.5})
    env.seed(1)
    first, second = falls(env), falls(env)
    env.seed(1)
    assert np.array_equal(falls(env), first)
    assert not np.array_equal(first, second)
    assert first.mean() == pytest.approx(0.5, abs=0.08)
    with pytest.raises(uqrl.UqrlError, match="from 0 to 3"):
        env.step(np.full(400, -1))


def test_ppo_learns_in_the_vec_env():
    env = VecMonitor(WorldVecEnv("gridworld", 32, env_options={"grid": "S..G"}))
    model = stable_baselines3.PPO(
        "MlpPolicy", env, n_steps=8, batch_size=256, learning_rate=0.01, seed=0, device="cpu"
    )
    assert evaluate_policy(model.learn(2048), env)[0] == 7


def test_an_episodes_risk_passes_through_evaluate_policy_on_a_vec_env():
    run = uqrl.train("safe-explorer", "cliff-falls", risk="cvar:0.1", steps=1500)
    relay = VecRewardRelay(VecMonitor(WorldVecEnv("cliff-falls", 4)), run.agent())
    assert evaluate_policy(relay, relay) == (4, 0)


@pytest.mark.gpu
@pytest.mark.parametrize(("agent", "settings"), CONTINUOUS)
def test_continuous_control_trains_on_cuda_and_opens_on_the_cpu(agent, settings):
    run = uqrl.train(agent, SHORTCUT, steps=70, out="run", **SMALL | {"device": "cuda"}, **settings)
    on_card, on_host = (run.evaluate(episodes=2, device=d)["mean"][0] for d in ("cuda", "cpu"))
    assert on_card == pytest.approx(on_host, abs=1e-3)
    assert uqrl.resume("run", steps=80, device="cpu").summary()["steps"].tolist() == [80]

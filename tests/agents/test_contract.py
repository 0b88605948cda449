"""What every agent must do."""

from dataclasses import replace

import gymnasium
import numpy as np
import pandas as pd
import pytest
import torch
from stable_baselines3.common.evaluation import evaluate_policy
from stable_baselines3.common.monitor import Monitor
from torch.fx.experimental.proxy_tensor import make_fx

import uqrl
from tests import worlds
from uqrl.agents import RewardRelay
from uqrl.agents.learner import Task
from uqrl.agents.rollout import Rollout
from uqrl.agents.table import AGENTS
from uqrl.agents.worlds_driver import WorldsDriver, sharing_key
from uqrl.core import graphs
from uqrl.core.risk import Risk
from uqrl.core.streams import Streams, by_step
from uqrl.core.tensors import read_tensors
from uqrl.envs.batch import Step
from uqrl.envs.sources import open_source

SMALL = {"hidden": (16, 16), "warmup": 20, "batch_size": 16, "quantiles": 8, "members": 3}
# The first has fewer states than a batch has rows, and the second more.
WORLDS = [("cliff-falls", {"wind": 0.2}), ("deep-sea", {"size": 6, "stochastic": True})]
DISCRETE = {name: row for name, row in AGENTS.items() if "discrete" in row.actions}
CASES = [(name, row.default_risk) for name, row in DISCRETE.items()] + [
    (name, "cvar:0.4") for name, row in DISCRETE.items() if "cvar" in row.risks
]

pytestmark = pytest.mark.parametrize(("agent", "risk"), CASES)
each_world = pytest.mark.parametrize(("env", "options"), WORLDS)


def small(agent, **changes):
    known = AGENTS[agent].settings.describe()
    if agent == "sb3:ppo":
        changes |= {"train_every": 48, "epochs": 3}
    return {name: value for name, value in (SMALL | changes).items() if name in known}


@pytest.fixture
def replayable(agent):
    if not AGENTS[agent].learner_class().on_device:
        pytest.skip("the bridge is not replayed from a graph")


def train(agent, risk, env="cliff-falls", options=None, **arguments):
    arguments = {"seeds": 3, "device": "cpu"} | small(agent) | arguments
    return uqrl.train(agent, env, risk=risk, env_options=options, **arguments)


def build(agent, risk, spaces, streams):
    row = AGENTS[agent]
    task = Task(row.settings(**small(agent)), spaces, Risk.parse(risk), 200)
    return row.learner_class().suited_to(spaces)(task, streams)


def rollout_of(agent, risk, env, options, device="cpu"):
    source, streams = open_source(env, options), Streams.start(0, 3, device)
    return Rollout(build(agent, risk, source.spaces, streams), source.batch(streams))


def advance(rollout, steps):
    rollout.advance(np.ones(3, bool), steps, lambda: False)
    return rollout.state()


def assert_same_run(first, second):
    saved = (read_tensors(run.path / "checkpoint.safetensors") for run in (first, second))
    torch.testing.assert_close(*saved, rtol=0, atol=0)
    pd.testing.assert_frame_equal(first.episodes(), second.episodes(), check_exact=True)


@each_world
def test_a_resumed_run_ends_bit_for_bit_as_an_unbroken_one(agent, risk, env, options):
    train(agent, risk, env, options, steps=137, out="parts", eval_every=110)
    resumed = uqrl.resume("parts", steps=260, device="cpu")
    assert_same_run(
        resumed, train(agent, risk, env, options, steps=260, out="whole", eval_every=110)
    )


def test_each_seed_stops_at_its_own_last_episode_and_resumes_from_there(agent, risk):
    first = train(agent, risk, episodes=11, out="parts").summary()
    assert first["episodes"].tolist() == [11] * 3
    assert first["steps"].nunique() > 1
    resumed = uqrl.resume("parts", episodes=30, device="cpu")
    assert_same_run(resumed, train(agent, risk, episodes=30, out="whole"))


def test_the_seed_decides_the_run_and_global_state_is_untouched(agent, risk):
    before = torch.get_rng_state(), np.random.get_state()[1].copy(), torch.get_num_threads()
    first, other = (train(agent, risk, worlds.Nested, steps=80, seed=s).episodes() for s in (1, 2))
    torch.set_default_dtype(torch.float64)
    try:
        again = train(agent, risk, worlds.Nested, steps=80, seed=1).episodes()
    finally:
        torch.set_default_dtype(torch.float32)
    assert first.equals(again)
    assert not first.equals(other)
    assert torch.equal(before[0], torch.get_rng_state())
    assert np.array_equal(before[1], np.random.get_state()[1])
    assert before[2] == torch.get_num_threads()


@pytest.mark.parametrize("kind", ["finite", "vectors"])
def test_runs_that_share_a_driver_end_bit_for_bit_as_they_would_alone(agent, risk, kind):
    runs = []
    for index, wind in enumerate([0, 0.2, 0.4]):
        level = risk if risk == "mean" else f"{risk.partition(':')[0]}:0.{index + 3}"
        world = ("cliff-falls", {"wind": wind}) if kind == "finite" else ("CartPole-v1", None)
        schedule = {"steps": 120, "eval_every": 60, "eval_episodes": 1}
        runs.append(train(agent, level, *world, out=f"run{index}", **schedule))
    configs, sources = [run.config for run in runs], [run.source() for run in runs]
    assert len(set(map(sharing_key, configs))) == 1
    together = WorldsDriver(configs, sources, torch.device("cpu")).train_all(len(configs))
    alone = [read_tensors(run.path / "checkpoint.safetensors") for run in runs]
    torch.testing.assert_close(together, alone, rtol=0, atol=0)


@each_world
@pytest.mark.parametrize("shift", [3.0, float("nan")])
def test_one_seeds_data_cannot_move_anothers_weights(agent, risk, env, options, shift):
    plain, disturbed = (rollout_of(agent, risk, env, options) for _ in range(2))
    step = disturbed.batch.step

    def with_other_rewards(action, draws):
        taken = step(action, draws)
        return taken._replace(reward=taken.reward + torch.tensor([0, shift, 0]))

    disturbed.batch.step = with_other_rewards
    for rollout in (plain, disturbed):
        advance(rollout, range(100))
    before, after = plain.learner.state(), disturbed.learner.state()
    assert all(torch.equal(before[name][::2], after[name][::2]) for name in before)
    assert not all(torch.equal(before[name][1], after[name][1]) for name in before)
    assert not disturbed.log.diverged[::2].any()


@each_world
@pytest.mark.usefixtures("replayable")
def test_a_step_reads_nothing_back_from_the_device(agent, risk, env, options):
    rollout = rollout_of(agent, risk, env, options, device="meta")
    steps = range(98, 101)
    plan = by_step(rollout.learner.plan(steps) | rollout.batch.plan(steps))
    for step, draws in zip(steps, plan, strict=True):
        assert all(part.is_meta for part in rollout.interact(draws))
        rollout.learner.learn(step)


@pytest.mark.usefixtures("replayable")
def test_nor_does_a_learner_of_masked_vectors(agent, risk):
    spaces = replace(open_source(worlds.ReusedArray).spaces, masked=True)
    learner = build(agent, risk, spaces, Streams.start(0, 3, "meta"))
    with torch.device("meta"):
        seen, mask = torch.zeros(3, 4), torch.ones(3, 2, dtype=torch.bool)
        number, flag = torch.zeros(3, dtype=torch.float64), torch.zeros(3, dtype=torch.bool)
    for step, draws in enumerate(by_step(learner.plan(range(98, 101))), start=98):
        action = learner.act(seen, mask, draws)
        learner.observe(seen, action, Step(seen, mask, number, number, flag, flag, flag), draws)
        learner.learn(step)
    assert (action.shape, action.is_meta) == ((3,), True)


@each_world
@pytest.mark.usefixtures("replayable")
def test_a_recorded_step_replays_as_a_cuda_graph_would(agent, risk, env, options, monkeypatch):
    """A trace, like a graph, freezes Python's values and the identity of each tensor."""

    class Traced:
        def __init__(self, stage):
            self.stage, self.trace = stage, None

        def __call__(self, draws):
            if self.trace is not None:
                return self.trace(draws)
            outputs = []
            with torch.inference_mode(False):
                fresh = {name: value.clone() for name, value in draws.items()}
                self.trace = make_fx(lambda d: outputs.append(self.stage(d)) or outputs[0])(fresh)
            return outputs[0]

    monkeypatch.setattr(graphs, "replays", lambda device: True)
    monkeypatch.setattr(graphs, "_Graph", lambda stage: stage)
    eager = advance(rollout_of(agent, risk, env, options), range(100))
    monkeypatch.setattr(graphs, "_Graph", Traced)
    traced = advance(rollout_of(agent, risk, env, options), range(100))
    torch.testing.assert_close(traced, eager, rtol=0, atol=0)


@each_world
def test_the_memory_estimate_covers_the_state_without_wild_excess(agent, risk, env, options):
    learner = rollout_of(agent, risk, env, options).learner
    held = sum(tensor[0].nbytes for tensor in learner.state().values())
    assert held < learner.footprint(learner.task, learner.device) < 40 * held


def test_a_loaded_agent_predicts_as_the_trained_one(agent, risk):
    trained = train(agent, risk, steps=150, out="run").agent(2)
    loaded, states = uqrl.load("run").agent(2), np.arange(15)
    actions, _ = loaded.predict(states)
    assert str(loaded.risk) == risk
    assert actions.tolist() == [trained.predict(state)[0] for state in states]
    if agent == "sb3:ppo":
        with pytest.raises(uqrl.UqrlError, match="no belief"):
            loaded.belief(5)
        return
    assert loaded.belief(5).epistemic.shape == (4,)
    assert torch.equal(loaded.belief(states).total, trained.belief(states).total)
    assert loaded.belief(states).total.isfinite().all()


def test_exact_and_sampled_evaluation_agree(agent, risk):
    run = train(agent, risk, options={"slip": 0.3}, steps=300)
    exact, sampled = run.evaluate(), run.evaluate(episodes=150)
    assert ((exact["mean"] - sampled["mean"]).abs() <= 4 * exact["sd"] / 150**0.5 + 0.2).all()


@pytest.mark.parametrize(
    "make",
    [
        worlds.Corridor,
        worlds.ReusedArray,
        worlds.Nested,
        worlds.MaskInInfo,
        worlds.MaskByMethod,
        worlds.MaskInObservation,
    ],
)
def test_it_learns_a_users_environment(agent, risk, make):
    if open_source(make).spaces.masked and not AGENTS[agent].masks:
        with pytest.raises(uqrl.UqrlError, match=r"masked.*Agents that can: safe-explorer"):
            train(agent, risk, make)
        return
    settings = small(agent, gamma=0.9, target_every=20, learning_rate=5e-3, exploration_steps=200)
    budget = (
        {"steps": 1000, "train_every": 1} if AGENTS[agent].masks else {"steps": 600, "seeds": 1}
    )
    run = train(agent, risk, make, **budget | settings | {"hidden": (64, 64)})
    assert run.evaluate(episodes=1)["mean"].median() == pytest.approx(0.8)


def test_it_passes_through_evaluate_policy(agent, risk):
    run = train(agent, risk, options={"wind": 0}, steps=100)
    env = Monitor(gymnasium.make("uqrl/CliffFalls-v0", wind=0))
    policy = run.agent(0)
    if policy.risk_scope == "episode":
        with pytest.raises(uqrl.UqrlError, match="RewardRelay"):
            evaluate_policy(policy, env)
        policy = env = RewardRelay(env, policy)
    mean, _ = evaluate_policy(policy, env, n_eval_episodes=2)
    assert mean == run.evaluate()["mean"][0]


@pytest.mark.gpu
@each_world
@pytest.mark.usefixtures("replayable")
def test_graph_replay_equals_eager_cuda(agent, risk, env, options, monkeypatch):
    replayed = train(agent, risk, env, options, steps=250, out="graph", device="cuda")
    monkeypatch.setattr(graphs, "_Graph", lambda stage: stage)
    assert_same_run(
        replayed, train(agent, risk, env, options, steps=250, out="eager", device="cuda")
    )


@pytest.mark.gpu
def test_a_cuda_run_resumes_exactly_and_continues_on_the_cpu(agent, risk):
    train(agent, risk, steps=130, out="parts", device="cuda")
    resumed = uqrl.resume("parts", steps=250, device="cuda")
    assert_same_run(resumed, train(agent, risk, steps=250, out="whole", device="cuda"))
    assert uqrl.resume("parts", steps=300, device="cpu").summary()["steps"].tolist() == [300] * 3


@pytest.mark.gpu
def test_a_users_environment_trains_on_cuda(agent, risk):
    make = worlds.MaskInObservation if AGENTS[agent].masks else worlds.Nested
    run = train(agent, risk, make, steps=200, device="cuda")
    assert run.evaluate(episodes=2, device="cuda")["mean"].notna().all()

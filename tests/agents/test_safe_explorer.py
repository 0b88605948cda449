import gymnasium
import numpy as np
import pytest
import torch

import uqrl
from tests import worlds
from uqrl.core.tensors import read_tensors

AGENT, NO_PENALTY = "safe-explorer", {"fall_reward": 0}
UP, RIGHT, START = 0, 1, 5


@pytest.mark.parametrize(
    ("env", "options", "risk"),
    [
        ("cliff-falls", NO_PENALTY, "mean"),
        ("cliff-falls", NO_PENALTY, "mean-std:0.5"),
        ("cliff-falls", NO_PENALTY, "cvar:0.1"),
        ("cliff-rewards", {}, "mean-std:0.5"),
        ("cliff-rewards", {}, "cvar:0.7"),
        ("cliff-falls", {"step_reward": -1e-3, "goal_reward": 1e-2, "fall_reward": 0}, "cvar:0.1"),
        ("cliff-falls", {"step_reward": -300, "goal_reward": 3000, "fall_reward": 0}, "mean"),
        ("cliff-falls", {"step_reward": 0, "goal_reward": 1, "fall_reward": 0}, "cvar:0.2"),
    ],
)
def test_it_finds_the_exact_optimum_in_any_units(env, options, risk):
    run = uqrl.train(AGENT, env, seeds=8, steps=4000, risk=risk, env_options=options)
    best = uqrl.solve(env, risk=risk, env_options=options).value
    assert np.isclose(run.evaluate()["value"], best).sum() >= 7


def test_it_falls_rarely():
    run = uqrl.train(AGENT, "cliff-falls", seeds=8, steps=4000, risk="mean-std:0.5")
    assert run.summary()["falls"].median() <= 32


def test_a_pit_is_not_tried_again_from_every_side():
    """A first try of each step into it is all that a calm world needs: four, for each pit."""
    options = {"grid": "S....\n.X.X.\n....G"}
    run = uqrl.train(AGENT, "gridworld", seeds=4, steps=8000, env_options=options)
    assert run.summary()["falls"].between(8, 10).all()


@pytest.mark.parametrize(
    "env", ["deep-sea", lambda **options: gymnasium.make("uqrl/DeepSea-v0", **options)]
)
def test_it_solves_deep_sea_in_a_few_episodes_a_row(env):
    run = uqrl.train(AGENT, env, seeds=4, episodes=100, env_options={"size": 20})
    assert run.summary()["solved_at"].count() == 4


def gambles(agent, encode):
    """Whether the agent gambles in `CatchUp` when behind, and when ahead."""
    choices = []
    for coin in (0, 6):
        _, state = agent.predict(encode(0))
        _, state = agent.predict(encode(1), state, reward=coin)
        choices.append(agent.predict(encode(2), state, reward=0)[0])
    return choices


@pytest.mark.parametrize("vectors", [False, True])
def test_its_cvar_is_of_the_whole_episode(vectors):
    make = worlds.as_vectors(worlds.CatchUp) if vectors else worlds.CatchUp
    uqrl.train(AGENT, make, seeds=3, steps=4000, risk="cvar:0.5", out="run")
    run = uqrl.load("run")
    assert run.config.risk_scope == "episode"
    encode = np.eye(3).__getitem__ if vectors else int
    assert [gambles(run.agent(seed), encode) for seed in range(3)] == [[1, 0]] * 3


def test_a_stepwise_cvar_never_gambles_there():
    run = uqrl.train("qrdqn", worlds.CatchUp, steps=2500, risk="cvar:0.5", quantiles=10)
    assert run.config.risk_scope == "step"
    assert gambles(run.agent(), int) == [0, 0]


def test_a_batch_carries_a_return_per_row_and_restarts_where_told():
    agent = uqrl.train(AGENT, worlds.CatchUp, steps=1000, risk="cvar:0.5").agent()
    state = (np.array([0.0, 0.0, 6.0]),)
    actions, (so_far,) = agent.predict([2, 2, 2], state, [False, False, True], reward=[0, 6, 5])
    assert (actions.tolist(), so_far.tolist()) == ([1, 0, 1], [0, 6, 0])


def test_its_uncertainty_means_what_it_says():
    walled_off = {"grid": ".....\nS~~~G\n#XXX#\n.....", **NO_PENALTY}
    early = uqrl.train(AGENT, "gridworld", steps=600, env_options=walled_off, out="run").agent()
    late = uqrl.resume("run", steps=10_000).agent()
    exact = uqrl.solve("gridworld", env_options=walled_off)
    belief = late.belief(START)
    assert belief.aleatoric[RIGHT].sqrt() == pytest.approx(exact.sd, rel=0.1)
    assert late.belief(4).aleatoric[2] == 0  # the step down onto the goal is certain
    assert belief.epistemic[RIGHT].sqrt() < min(0.15, early.belief(START).epistemic[RIGHT].sqrt())
    assert late.belief(17).epistemic.sqrt().min() > 3


def test_lookahead_targets_equal_discounted_sums_within_one_episode():
    uqrl.train(AGENT, "CartPole-v1", steps=1500, gamma=0.5, lookahead=3, out="run")
    saved = read_tensors(uqrl.load("run").path / "checkpoint.safetensors")
    memory = {name.split(".")[-1]: t[0] for name, t in saved.items() if ".memory." in name}
    spans = set()
    for end, length in uqrl.load("run").episodes()[["step", "length"]].to_numpy():
        for age in range(length):
            slot = end - length + age
            span = 1 + sum(age + lag < length and 10 * lag <= age + lag for lag in (1, 2))
            spans.add(span)
            assert memory["reward"][slot] == 2 - 2 * 0.5**span
            if age + span < length:
                assert memory["discount"][slot] == 0.5**span
                assert torch.equal(memory["following"][slot], memory["observation"][slot + span])
            elif length < 500:
                assert memory["discount"][slot] == 0
    assert spans == {1, 2, 3}


@pytest.mark.parametrize("masked", [False, True])
@pytest.mark.parametrize(("risk", "action"), [("mean", 1), ("mean-std:1.5", 0), ("cvar:0.2", 0)])
def test_an_unlucky_first_try_or_a_chance_mask_hides_nothing(masked, risk, action):
    run = uqrl.train(AGENT, lambda: worlds.Door(masked), seeds=12, steps=1500, risk=risk)
    assert [run.agent(seed).predict(0)[0] for seed in range(12)] == [action] * 12
    if risk == "mean":
        belief = run.agent().belief(0)
        assert belief.mean.tolist() == pytest.approx([5, 8], abs=0.5)
        assert belief.aleatoric.sqrt().tolist() == pytest.approx([0, 4], abs=0.5)


def test_a_small_risk_is_seen_beside_a_large_return():
    options = {"grid": "...\nS!G", "goal_reward": 500, "hazard_chance": 0.3}
    run = uqrl.train(AGENT, "gridworld", seeds=4, steps=1000, risk="cvar:0.2", env_options=options)
    assert run.evaluate()["value"].tolist() == [496] * 4


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ({"reward": -7}, "needs the state="),
        ({"state": (np.zeros(2),), "reward": [1, 2, 3]}, "reward needs .* each of 2"),
        ({"state": (np.zeros(2),), "reward": np.nan}, "finite"),
    ],
)
def test_a_slip_in_carrying_the_return_is_named(arguments, cause):
    agent = uqrl.train(AGENT, "cliff-falls", steps=10, risk="cvar:0.5").agent()
    with pytest.raises(uqrl.UqrlError, match=cause):
        agent.predict([5, 5], **arguments)

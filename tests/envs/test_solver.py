import itertools

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

import uqrl
from uqrl.core.distributions import GaussianMixture
from uqrl.core.risk import Risk
from uqrl.envs.model import Model
from uqrl.envs.outcomes import exact_outcomes
from uqrl.envs.solver import best_policy


@pytest.mark.parametrize(
    ("fall_reward", "risk", "value", "falls"),
    [
        (0, "mean", 4.863875, 0.142625),
        (0, "cvar:0.5", 4, 0),
        (0, "mean-std:0.5", 4, 0),
        (0, "cvar:0.9", 4.737639, 0.142625),
        (0, "mean-std:0.3", 4.023107, 0.142625),
        (0, "quantile:0.142625", 4, 0),
        (0, "quantile:0.143", 6, 0.142625),
        *[(-15, risk, 4, 0) for risk in ("mean", "cvar:0.5", "cvar:0.9", "mean-std:0.3")],
    ],
)
def test_the_cliffs_known_optima(fall_reward, risk, value, falls):
    best = uqrl.solve("cliff-falls", risk=risk, env_options={"fall_reward": fall_reward})
    assert (best.value, best.fall_probability) == pytest.approx((value, falls), abs=1e-6)


def test_a_hazard_is_a_cost_but_no_fall():
    best = uqrl.solve("cliff-rewards")
    figures = (best.mean, best.sd, best.cost_probability, best.fall_probability)
    assert figures == pytest.approx((5.25, 5 * (3 * 0.05 * 0.95) ** 0.5, 0.142625, 0))


@pytest.mark.parametrize("risk", ["mean", "cvar:0.1", "mean-std:1", "quantile:0.5"])
def test_an_unreachable_goal_is_solved_like_any_other(risk):
    assert uqrl.solve("gridworld", risk=risk, env_options={"grid": "S#G"}).value == -15


@pytest.mark.parametrize(
    ("name", "value"), [("CliffWalking-v1", -13), ("Taxi-v4", 7.93), ("FrozenLake-v1", 0.7442)]
)
def test_gymnasiums_toy_text_optima(name, value):
    assert uqrl.solve(name).value == pytest.approx(value, abs=1e-4)


def every_policys_returns(model, state, steps_left):
    """For each deterministic policy of the whole history, its (chance, return, variance) rows."""
    found = []
    for action in range(model.actions):
        branches = []
        for index in range(model.chance.shape[-1]):
            edge = (state, action, index)
            futures = [[(1.0, 0.0, model.noise[edge] ** 2)]]
            if steps_left > 1 and not model.terminated[edge]:
                futures = every_policys_returns(model, model.following[edge], steps_left - 1)
            chance, reward = model.chance[edge], model.reward[edge]
            branches.append([[(chance * p, reward + r, v) for p, r, v in f] for f in futures])
        found += [list(itertools.chain(*parts)) for parts in itertools.product(*branches)]
    return found


@settings(max_examples=120)
@given(
    st.integers(0, 10_000),
    st.sampled_from(["mean", "mean-std", "quantile", "cvar"]),
    st.sampled_from([0.05, 0.3, 0.5, 0.9]),
    st.booleans(),
)
def test_the_solver_equals_brute_force_over_all_policies(seed, kind, level, noisy):
    random, shape = np.random.default_rng(seed), (3, 2, 2)
    terminated = random.random(shape) < 0.2
    model = Model.build(
        chance=random.dirichlet([1, 1], shape[:2]),
        following=random.integers(3, size=shape),
        reward=random.integers(-30, 30, size=shape) / 10,
        terminated=terminated,
        noise=noisy * terminated * random.integers(3, size=shape).astype(float),
        start=np.eye(3)[0],
        horizon=3,
    )
    risk = Risk(kind, level * {"mean": 0, "mean-std": 3}.get(kind, 1))
    padded = [[*rows, *[(0, 0, 0)] * 8][:8] for rows in every_policys_returns(model, 0, 3)]
    chances, returns, variances = torch.tensor(padded, dtype=torch.float64).unbind(-1)
    expected = risk.of(GaussianMixture(returns, chances, variances=variances)).max()
    found = risk.of(exact_outcomes(model, best_policy(model, risk)).returns)
    assert float(found) == pytest.approx(float(expected), abs=1e-6)


def test_a_world_too_large_to_solve_is_refused():
    huge = {"grid": "\n".join(["S" + "." * 249] + ["." * 250] * 249)}
    with pytest.raises(uqrl.UqrlError, match="limit"):
        uqrl.solve("gridworld", env_options=huge)

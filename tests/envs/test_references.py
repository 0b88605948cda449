import itertools

import gymnasium
import numpy as np
import pytest
import torch

import uqrl
from uqrl.envs.outcomes import exact_outcomes
from uqrl.envs.references import return_moments, safety_frontier
from uqrl.envs.sources import open_source, reopen_source


def test_the_cliffs_frontier_joins_its_two_routes():
    corners = safety_frontier(open_source("cliff-falls", {"fall_reward": 0}).model)
    np.testing.assert_allclose(corners, [(0, 4), (0.142625, 4.863875)])


def test_no_policy_lies_above_the_frontier_and_one_lies_on_each_corner():
    options = {"grid": "...\nS~G", "wind": 0.2, "slip": 0.1, "fall_reward": 5, "horizon": 30}
    model = open_source("gridworld", options).model
    table = torch.tensor([(*moves, 0) for moves in itertools.product(range(4), repeat=5)])
    every = exact_outcomes(model, lambda _, states, __: table.gather(1, states), len(table))
    falls, means = every.fall_probability.numpy(), every.returns.mean.numpy()
    x, y = np.transpose(safety_frontier(model))
    assert (means <= np.interp(falls, x, y) + 1e-6).all()
    assert y[-1] == pytest.approx(means.max(), abs=1e-6)


def test_return_moments_are_those_of_the_lower_route():
    model = open_source("cliff-rewards").model
    mean, variance = return_moments(model, torch.ones(1, 15, dtype=torch.int64), gamma=1)
    assert (mean[0, 5], variance[0, 5]) == pytest.approx((5.25, 3 * 25 * 0.05 * 0.95))
    halved, _ = return_moments(model, torch.ones(1, 15, dtype=torch.int64), gamma=0.5)
    assert halved[0, 7] == pytest.approx(-1.25 + 0.5 * 9)


def test_cliff_walking_pays_as_gymnasiums_does():
    ours, theirs = gymnasium.make("uqrl/CliffWalking-v0"), gymnasium.make("CliffWalking-v1")
    assert uqrl.solve("cliff-walking").value == -13
    assert ours.reset(seed=0)[0] == theirs.reset(seed=0)[0]
    assert ours.step(1)[1] == theirs.step(1)[1] == -100


@pytest.mark.parametrize(("gap", "steps"), [(0, 10), (1, 8), (2, 6), (4, 10)])
def test_the_lava_is_crossed_at_the_gap_wherever_a_run_was_trained(gap, steps):
    moved = reopen_source(open_source("lava-gap").recipe, changes={"gap": gap})
    assert moved.world == open_source("lava-gap", {"gap": gap}).world
    assert uqrl.solve("lava-gap", env_options={"gap": gap}).value == 20 - steps


def test_a_stored_random_map_is_drawn_again_for_a_new_map_seed():
    size = {"rows": 5, "columns": 6}
    redrawn = reopen_source(open_source("random-map", size).recipe, changes={"map_seed": 3})
    assert redrawn.world.grid == open_source("random-map", size | {"map_seed": 3}).world.grid


def test_caution_takes_the_long_way_round_the_island():
    bold, careful = (uqrl.solve("island", risk=risk) for risk in ("mean", "cvar:0.1"))
    assert careful.fall_probability < bold.fall_probability
    assert careful.mean < bold.mean

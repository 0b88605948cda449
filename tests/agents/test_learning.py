import numpy as np
import pytest

import uqrl
from tests import worlds
from uqrl.core.tensors import read_tensors

NO_PENALTY = {"fall_reward": 0}


def test_dqn_takes_the_short_route():
    run = uqrl.train("dqn", "cliff-falls", seeds=8, steps=4000, env_options=NO_PENALTY)
    assert np.isclose(run.evaluate()["mean"], 4.863875).sum() >= 6


def test_uadqn_takes_the_safe_route():
    run = uqrl.train("uadqn", "cliff-falls", seeds=16, env_options=NO_PENALTY)
    assert np.isclose(run.evaluate()["value"], 4).sum() > 8


def test_qrdqn_takes_the_route_that_its_risk_calls_for_even_once_loaded():
    options = {"hazard_chance": 0.2, "hazard_reward": -2}  # the short route: 4.8, but 2 one in ten
    for risk, mean in [("mean", 4.8), ("cvar:0.1", 4)]:
        settings = {"seeds": 5, "steps": 5000, "quantiles": 20, "env_options": options}
        uqrl.train("qrdqn", "cliff-rewards", risk=risk, out=risk[:4], **settings)
        assert uqrl.load(risk[:4]).evaluate()["mean"].median() == pytest.approx(mean)


def test_dqnrp_solves_deep_sea_where_dqn_does_not():
    settings = {"seeds": 3, "episodes": 300, "env_options": {"size": 12}}
    assert uqrl.train("dqnrp", "deep-sea", **settings).summary()["solved_at"].count() >= 2
    assert uqrl.train("dqn", "deep-sea", **settings).summary()["solved_at"].count() <= 1


@pytest.mark.parametrize(("terminates", "value"), [(True, 1), (False, 2)])
@pytest.mark.parametrize("agent", ["dqn", "qrdqn", "dqnrp", "uadqn"])
def test_truncation_bootstraps_and_termination_does_not(agent, terminates, value):
    settings = {"gamma": 0.5, "warmup": 1, "target_every": 20, "hidden": 16, "learning_rate": 0.01}
    run = uqrl.train(agent, lambda: worlds.OneStep(terminates), steps=600, **settings)
    assert run.agent().belief(0).mean.item() == pytest.approx(value, abs=0.15)


def test_replay_holds_only_true_transitions_though_the_array_is_reused():
    run = uqrl.train("dqn", worlds.ReusedArray, steps=300, out="run")
    saved = read_tensors(run.path / "checkpoint.safetensors")
    cell, action, after, discount = (
        saved[f"learner.memory.{name}"][0]
        for name in ("observation", "action", "following", "discount")
    )
    cell, after = cell.argmax(dim=1), after.argmax(dim=1)
    assert after.tolist() == (cell + 2 * action - 1).clamp_min(0).tolist()
    assert (discount == 0).tolist() == (after == 3).tolist()
    assert {12, 3} <= set(run.episodes()["length"])  # both kinds of ending occurred

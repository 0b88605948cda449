import json
from pathlib import Path

import gymnasium
import numpy as np
import pandas as pd
import pytest
import torch
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

import uqrl
from tests import worlds
from uqrl import UqrlError
from uqrl.core.storage import locked


def contents(folder):
    return {path.name: path.read_bytes() for path in Path(folder).iterdir()}


def test_without_out_nothing_is_written():
    assert len(uqrl.train("dqn", "cliff-falls", seeds=2, steps=50).summary()) == 2
    assert not list(Path().iterdir())


def test_the_csv_files_hold_the_tables():
    run = uqrl.train("dqn", "cliff-rewards", seeds=2, steps=200, eval_every=100, out="run")
    for name in ("episodes", "summary", "evaluations"):
        pd.testing.assert_frame_equal(pd.read_csv(f"run/{name}.csv"), getattr(run, name)())
    assert run.evaluations()["step"].tolist() == [100, 200] * 2


def test_a_run_keeps_its_map():
    Path("mine.toml").write_text('grid = "S.G"')
    before = uqrl.train(
        "dqn", "mine.toml", steps=50, env_options={"slip": 0.5}, out="run"
    ).evaluate()
    Path("mine.toml").unlink()
    assert uqrl.load("run").evaluate().equals(before)
    assert uqrl.load("run").evaluate(env="run/map.toml").equals(before)


def test_a_users_environment_is_made_once_a_seed_and_stepped_only_to_learn():
    made = []
    run = uqrl.train("dqn", lambda: made.append(worlds.Corridor()) or made[-1], seeds=3, episodes=7)
    assert [env.steps for env in made] == run.summary()["steps"].tolist()


def test_evaluation_during_training_does_not_change_it():
    plain, watched = (
        uqrl.train("dqn", "CartPole-v1", steps=200, warmup=10, eval_every=every, eval_episodes=1)
        for every in (None, 70)
    )
    assert plain.episodes().equals(watched.episodes())
    assert watched.evaluations()["step"].tolist() == [70, 140]


def test_users_code_must_be_passed_again():
    Path("mine.py").write_text(
        "from tests.worlds import Corridor as make\nopen('ran', 'w').close()"
    )
    uqrl.train("dqn", "mine.py:make", steps=30, out="run")
    Path("ran").unlink()
    assert uqrl.load("run").agent().predict(10)[0] in (-1, 0)
    with pytest.raises(UqrlError, match="Pass it again"):
        uqrl.resume("run", steps=60)
    assert not Path("ran").exists()
    assert uqrl.resume("run", steps=60, env="mine.py:make").summary()["steps"][0] == 60


def test_a_stored_id_cannot_import_a_module():
    uqrl.train("dqn", "CartPole-v1", steps=10, out="run")
    Path("run/run.json").write_text(
        Path("run/run.json").read_text().replace("CartPole", "this:Cart")
    )
    with pytest.raises(UqrlError, match="no environment 'this:Cart-v1'"):
        uqrl.load("run").evaluate()


@pytest.mark.parametrize(
    ("failure", "raised", "cause"),
    [
        (float("nan"), UqrlError, "step 41 of seed 0. Its reward is NaN"),
        (OSError("sensor lost"), UqrlError, "OSError: sensor lost .*worlds.py"),
        (KeyboardInterrupt(), KeyboardInterrupt, "Stopped"),
    ],
)
def test_a_failing_environment_loses_no_step(failure, raised, cause):
    with pytest.raises(raised, match=cause):
        uqrl.train("dqn", lambda: worlds.Corridor(41, failure), seeds=2, steps=99, out="run")
    assert uqrl.load("run").summary()["steps"].tolist() == [40, 40]
    assert uqrl.resume("run", env=worlds.Corridor).summary()["steps"].tolist() == [99, 99]


def test_a_nan_observation_is_named():
    def make():
        env = worlds.ReusedArray()
        return gymnasium.wrappers.TransformObservation(env, lambda x: x * np.nan, None)

    with pytest.raises(UqrlError, match="observation holds NaN"):
        uqrl.train("dqn", make)


def test_a_diverged_seed_is_reported_and_the_others_go_on():
    envs = iter([worlds.Corridor(), worlds.Corridor(5, 1e38), worlds.Corridor()])
    with pytest.warns(RuntimeWarning, match="1 of 3 seeds diverged and were stopped: 1"):
        run = uqrl.train("dqnrp", lambda: next(envs), seeds=3, steps=300, warmup=10)
    assert run.summary()[["steps", "diverged"]].to_numpy().tolist() == [
        [300, False],
        [100, True],
        [300, False],
    ]
    assert run.evaluate(env=worlds.Corridor)["mean"].isna().tolist() == [False, True, False]
    with pytest.raises(UqrlError, match="diverged"):
        run.agent(1)


def test_a_masked_agent_never_predicts_an_illegal_action():
    by_state = uqrl.train("dqn", worlds.MaskInInfo, steps=100).agent()
    assert by_state.predict([10] * 50, deterministic=False)[0].tolist() == [0] * 50
    by_vector = uqrl.train("dqn", worlds.MaskByMethod, steps=10).agent()
    assert by_vector.predict(np.eye(4), action_masks=[0, 0, 1])[0].tolist() == [1] * 4
    with pytest.raises(UqrlError, match="action_masks="):
        by_vector.predict(np.eye(4))


def test_tensorboard_gets_the_returns():
    run = uqrl.train("dqn", "cliff-falls", steps=100, tensorboard=True, out="run")
    (event,) = EventAccumulator("run/tensorboard").Reload().Scalars("train/return")
    assert (event.step, event.value) == (100, pytest.approx(run.episodes()["return"].mean()))


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ({"agent": "dqm"}, "Did you mean 'dqn'"),
        ({"env": "cliff-fall"}, "Did you mean 'cliff-falls'"),
        ({"env": "Pendulum-v1"}, "continuous"),
        ({"env": "absent.toml"}, "Cannot read the map absent.toml"),
        ({"env": "absent.py:make"}, "no file absent.py"),
        ({"env": worlds.Corridor()}, "function that makes one"),
        ({"env": lambda env=worlds.Corridor(): env, "seeds": 2}, "same environment twice"),  # noqa: B008
        ({"env": "CartPole-v1", "env_options": {"wind": 1}}, "wind"),
        ({"env": worlds.Corridor, "env_options": {"failure": {1}}}, "cannot be stored"),
        ({"learning_rat": 0.1}, "Did you mean 'learning_rate'"),
        ({"hidden": []}, "at least one"),
        ({"risk": "cvar:0.1"}, "dqn cannot use the risk cvar:0.1.*Agents that can: .*qrdqn"),
        ({"agent": "uadqn", "risk": "quantile:0.1"}, "cannot use"),
        ({"steps": 5, "episodes": 5}, "not both"),
        ({"seeds": 0}, "seeds must be between 1"),
        ({"seeds": 10**8}, r"needs about [\d,.]+ GiB"),
        ({"device": "tpu"}, "Unknown device"),
        pytest.param(
            {"device": "cuda"},
            "no CUDA card",
            marks=pytest.mark.skipif(torch.cuda.is_available(), reason="there is a card"),
        ),
    ],
)
def test_bad_input_is_named_before_anything_is_written(arguments, cause):
    with pytest.raises(UqrlError, match=cause):
        uqrl.train(**{"agent": "dqn", "env": "cliff-falls", "out": "run"} | arguments)
    assert not Path("run").exists()


@pytest.mark.parametrize(
    ("attempt", "cause"),
    [
        (lambda: uqrl.train("dqn", "cliff-falls", out="run"), "already holds a run"),
        (lambda: uqrl.train("dqn", "cliff-falls", out="."), "not empty"),
        (lambda: uqrl.resume("run", steps=10), "already had 50 steps"),
        (lambda: uqrl.resume("run", steps=60, env="cliff-rewards"), "cannot continue"),
        (lambda: uqrl.resume("run", steps=60, seed=5), "must keep it"),
        (lambda: uqrl.load("run").evaluate(env="CartPole-v1"), "15 values from 0.*shape .4,"),
        (lambda: uqrl.load("run").agent(1), "between 0 and 0"),
        (lambda: uqrl.load("run").agent().predict(15), "outside its space"),
        (lambda: uqrl.load("elsewhere"), "not a run"),
    ],
)
def test_a_mistake_leaves_a_run_as_it_was(attempt, cause):
    uqrl.train("dqn", "cliff-falls", steps=50, out="run")
    before = contents("run")
    with pytest.raises(UqrlError, match=cause):
        attempt()
    assert contents("run") == before


@pytest.mark.parametrize("name", ["checkpoint.safetensors", "run.json"])
def test_a_damaged_file_is_named_and_left_alone(name):
    path = uqrl.train("dqn", "cliff-falls", steps=50, out="run").path / name
    path.write_bytes(path.read_bytes()[:-40])
    before = contents("run")
    for attempt in (uqrl.load, uqrl.resume):
        with pytest.raises(UqrlError, match=f"{name} is damaged"):
            attempt("run")
    assert contents("run") == before


def test_a_later_format_asks_for_an_upgrade():
    path = uqrl.train("dqn", "cliff-falls", steps=5, out="run").path / "run.json"
    path.write_text(json.dumps({"format": 99}))
    with pytest.raises(UqrlError, match="Upgrade"):
        uqrl.load("run")


def test_a_second_writer_is_refused():
    uqrl.train("dqn", "cliff-falls", steps=5, out="run")
    with locked(Path("run")), pytest.raises(UqrlError, match="Another process"):
        uqrl.resume("run", steps=10)


def test_evaluation_never_steps_the_environment_that_is_training():
    only = worlds.Corridor()
    with pytest.raises(UqrlError, match="same environment twice"):
        uqrl.train("dqn", lambda: only, steps=20, eval_every=10)

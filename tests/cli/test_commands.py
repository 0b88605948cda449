import json
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest
import torch
from typer.testing import CliRunner

import uqrl
from uqrl.cli.app import app
from uqrl.cli.options import pairs
from uqrl.core.tensors import read_tensors

UQRL = Path(sys.executable).with_name("uqrl")


def call(command):
    result = CliRunner().invoke(app, command.split(), catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return json.loads(result.stdout) if "--json" in command else result.stdout


def test_commands_that_compute_nothing_load_no_torch():
    code = "import sys; from uqrl.cli.app import app; app(standalone_mode=False); "
    Path("s.toml").write_text('objectives = { y = "max" }\nparameters.x = { low = 0, high = 1 }')
    Path("t.csv").write_text("x,y\n0.5,1\n")
    for command in ("--help", "list", "optimize init c s.toml", "optimize add c t.csv"):
        arguments = [
            sys.executable,
            "-c",
            code + "sys.exit('torch' in sys.modules)",
            *command.split(),
        ]
        assert subprocess.run(arguments, capture_output=True).returncode == 0


def test_solve():
    best = call("solve cliff-falls --risk cvar:0.9 --env-option fall_reward=0 --json")
    figures = [best[name] for name in ("value", "mean", "fall_probability")]
    assert figures == pytest.approx([4.737639, 4.863875, 0.142625])
    assert [row["return"] for row in best["returns"]] == [-3, -2, -1, 6]
    assert ">>>>v\n^~~~G" in call("solve cliff-falls --plot best.png")
    assert Path("best.png").read_bytes().startswith(b"\x89PNG")


def test_train_resume_and_evaluate():
    trained = call("train dqn cliff-falls --seeds 3 --steps 60 --set hidden=8x8 --json")
    assert Path(trained["out"]) == Path("runs/dqn-cliff-falls-1")
    assert uqrl.load(trained["out"]).config.settings.hidden == (8, 8)
    assert trained["figures"]["mean"]["optimum"] == 4
    assert "dqn-cliff-falls-2" in call("train dqn cliff-falls --steps 10")
    assert [s["steps"] for s in call(f"resume {trained['out']} --steps 90 --json")["seeds"]] == [
        90
    ] * 3
    calm = call(f"evaluate {trained['out']} --env-option wind=0 --plot routes.svg --json")
    assert calm["figures"]["mean"]["optimum"] == 6
    assert "<svg" in Path("routes.svg").read_text()


def test_json_stays_clean_when_the_environment_prints():
    Path("mine.py").write_text("from tests.worlds import Corridor as make\nprint('hello')")
    assert call("train dqn mine.py:make --steps 20 --out run --json")["seeds"][0]["steps"] == 20
    assert call("evaluate run --env mine.py:make --episodes 2 --json")["seeds"][0]["episodes"] == 2


def test_list():
    assert "uadqn" in call("list")
    assert {"name": "wind", "default": 0.05}.items() < call("list cliff-falls --json")["options"][
        1
    ].items()
    assert "prior_scale" in call("list dqnrp")


def test_option_values():
    parsed = pairs(["a=False", "b=true", "c = 1e-3", "d=8x8", "e=[1, 2]", "f=x=y"])
    assert parsed == {"a": False, "b": True, "c": 0.001, "d": "8x8", "e": [1, 2], "f": "x=y"}


@pytest.mark.parametrize(
    ("command", "cause"),
    [
        ("train dqn cliff-falls --set steps=5", "Unknown dqn setting 'steps'"),
        ("train dqn cliff-falls --env-option wind=0,5", "without commas"),
        ("solve cliff-falls --risk cvar", "Malformed risk"),
    ],
)
def test_a_mistake_exits_with_2_and_one_message(command, cause):
    result = subprocess.run([UQRL, *command.split()], capture_output=True, text=True)
    assert (result.returncode, result.stdout, result.stderr.count("\n")) == (2, "", 1)
    assert cause in result.stderr
    assert not Path("runs").exists()


@pytest.mark.skipif(sys.platform == "win32", reason="sends POSIX signals")
def test_a_background_job_that_ignores_ctrl_c_can_be_terminated():
    script = (
        "import signal, uqrl.cli.app as cli; signal.signal(signal.SIGINT, signal.SIG_IGN); "
        "cli.app = lambda: signal.raise_signal(signal.SIGTERM); cli.main()"
    )
    result = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert "KeyboardInterrupt" in result.stderr


@pytest.mark.skipif(sys.platform == "win32", reason="sends POSIX signals")
@pytest.mark.parametrize(("name", "code"), [("SIGINT", 130), ("SIGTERM", 130), ("SIGKILL", -9)])
def test_a_stopped_or_killed_run_ends_as_an_unbroken_one(name, code):
    command = "train dqn cliff-falls --seeds 2 --steps 4000 --out cut --checkpoint-seconds 0.2"
    process = subprocess.Popen([UQRL, *command.split()], stderr=subprocess.DEVNULL)
    while not Path("cut/checkpoint.safetensors").exists() and process.poll() is None:
        time.sleep(0.01)
    process.send_signal(getattr(signal, name))
    assert process.wait() == code
    assert 0 < uqrl.load("cut").summary()["steps"][0] < 4000

    runs = uqrl.resume("cut"), uqrl.train("dqn", "cliff-falls", seeds=2, steps=4000, out="whole")
    saved = (read_tensors(run.path / "checkpoint.safetensors") for run in runs)
    torch.testing.assert_close(*saved, rtol=0, atol=0)

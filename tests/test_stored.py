"""Runs saved in each released format must keep opening. Add folders; never regenerate one."""

import json
import shutil
from pathlib import Path

import pandas as pd
import pytest

import uqrl

RUNS = sorted(Path(__file__).with_name("stored").glob("format-*/*"))


@pytest.mark.parametrize("folder", RUNS, ids=lambda path: f"{path.parent.name}-{path.name}")
def test_a_stored_run_opens_whole_and_continues(folder):
    run, expected = uqrl.load(folder), json.loads((folder / "expected.json").read_text())
    pd.testing.assert_frame_equal(run.episodes(), pd.read_csv(folder / "episodes.csv"))
    agent, observation = run.agent(), expected["observation"]
    assert agent.predict(observation)[0] == expected["action"]
    assert agent.belief(observation).mean.tolist() == pytest.approx(expected["mean"], abs=1e-3)
    assert uqrl.resume(shutil.copytree(folder, "copy"), steps=90).summary()["steps"][0] == 90


def test_stored_self_play_opens_and_continues():
    folder = Path(__file__).with_name("stored") / "selfplay-format-1"
    run, expected = uqrl.load(folder), json.loads((folder / "expected.json").read_text())
    chances = run.policy().sample(0).probabilities(expected["observation"], expected["mask"])
    assert chances.tolist() == pytest.approx(expected["probabilities"], abs=1e-5)
    assert uqrl.resume(shutil.copytree(folder, "copy"), steps=2000).summary()["steps"][0] >= 2000


def test_a_stored_study_opens_whole():
    folder = shutil.copytree(Path(__file__).with_name("stored") / "study-format-1", "copy")
    found, expected = uqrl.load(folder).results(), pd.read_csv("copy/results.csv")
    pd.testing.assert_frame_equal(
        found[["agent", "falls", "mean"]], expected[["agent", "falls", "mean"]]
    )

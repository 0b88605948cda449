import json
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

import uqrl
from tests import worlds
from uqrl.workflows.experiments.running import is_experiment
from uqrl.workflows.reports import assembly
from uqrl.workflows.studies import jobs
from uqrl.workflows.studies.design import read_design, read_keys
from uqrl.workflows.studies.table import STUDIES

UQRL = Path(sys.executable).with_name("uqrl")
BASE = {"agent": "dqn", "env": "cliff-falls", "seeds": 3, "steps": 150, "warmup": 20, "hidden": 8}


@pytest.fixture(autouse=True)
def batches(monkeypatch):
    """The number of cells in each batch that trains. Pages have tests of their own."""
    sizes, train = [], jobs._train
    monkeypatch.setattr(
        jobs, "_train", lambda cells, d: sizes.append(len(cells)) or train(cells, d)
    )
    monkeypatch.setattr(assembly, "write_study_page", lambda study, path: None)
    return sizes


def winds(*values, **keys):
    return uqrl.study(BASE, vary={"env_options.wind": list(values)}, device="cpu", **keys)


def files(folder):
    return {path: path.read_bytes() for path in Path(folder).rglob("*") if path.is_file()}


def test_cells_share_a_batch_and_each_equals_a_run_of_its_own(batches):
    vary = {
        "risk": ["cvar:0.2", "cvar:0.6"],
        "env_options": {"wind": [0, 0.3], "goal_reward": [5, 9]},
    }
    table = uqrl.study(BASE, agent="qrdqn", vary=vary, device="cpu")
    assert (batches, len(table), list(Path().iterdir())) == ([8], 24, [])
    options = {"wind": 0.3, "goal_reward": 5}
    alone = uqrl.train(
        **BASE | {"agent": "qrdqn"}, risk="cvar:0.6", env_options=options, device="cpu"
    )
    cell = table.query("risk == 'cvar:0.6' and wind == 0.3 and goal_reward == 5").reset_index()
    pd.testing.assert_frame_equal(cell[alone.summary().columns], alone.summary(), check_exact=True)
    best = uqrl.solve("cliff-falls", risk="cvar:0.6", env_options=options).value
    assert cell["regret"].tolist() == pytest.approx((best - alone.evaluate()["value"]).tolist())
    assert cell["cvar"].tolist() == alone.evaluate(risk="cvar:0.1")["value"].tolist()


def test_a_rerun_trains_only_what_is_new_and_keeps_what_was_there(batches):
    first = winds(0, 0.1, out="study")
    runs, results = files("study/runs"), Path("study/results.csv").read_bytes()
    pd.testing.assert_frame_equal(winds(0, 0.1, out="study"), first)
    assert (batches, Path("study/earlier").exists()) == ([2], False)
    latest = winds(0.1, 0.2, out="study")
    assert batches == [2, 1]
    assert runs.items() < files("study/runs").items()
    assert Path("study/earlier/1/results.csv").read_bytes() == results
    pd.testing.assert_frame_equal(uqrl.load("study").results(), latest)
    assert pd.read_csv("study/results.csv")["wind"].tolist() == [0.1] * 3 + [0.2] * 3


def test_a_cell_that_was_trained_further_by_hand_is_neither_used_nor_touched():
    first = winds(0, out="study")
    longer = uqrl.resume(Path("study/runs") / first["run"][0], steps=200, device="cpu").path
    assert "resumed since" in uqrl.load("study").results()["error"][0]
    again = winds(0, out="study")
    pd.testing.assert_frame_equal(again.drop(columns="run"), first.drop(columns="run"))
    assert uqrl.load(longer).summary()["steps"][0] == 200


def test_a_changed_map_or_function_is_a_changed_cell(batches):
    Path("lab").mkdir()
    Path("lab/study.toml").write_text(
        'agent = "dqn"\nsteps = 20\nvary.env = ["m.toml", "e.py:make"]'
    )
    code = "from tests.worlds import Corridor as make"
    for grid, comment, trained in [("SG", "", 2), ("SG", "", 2), ("GS", "", 3), ("GS", " # !", 4)]:
        Path("lab/m.toml").write_text(f'grid = "{grid}"')
        Path("lab/e.py").write_text(code + comment)
        uqrl.study("lab/study.toml", out="study", seeds=1)
        assert sum(batches) == trained


def test_tables_for_agents_and_envs_pin_axes_and_name_variants():
    design = read_design(
        {
            "Seeds": 2,
            "quantiles": 7,
            "vary": {"agent": ["dqn", "wide"], "env": ["calm"], "risk": ["cvar:0.1", "cvar:0.5"]},
            "agents": {"DQN": {"risk": "mean"}, "wide": {"agent": "qrdqn", "hidden": [9]}},
            "envs": {"calm": {"env": "cliff-falls", "env_options": {"wind": 0}}},
        },
        {"episodes": 5},
    )
    names = ["dqn, mean on calm", "wide, cvar:0.1 on calm", "wide, cvar:0.5 on calm"]
    assert [str(cell.names) for cell in design.cells] == names
    config = design.cells[2].config
    assert (config.agent, config.settings.hidden, config.settings.quantiles) == ("qrdqn", (9,), 7)
    assert (config.env.options["wind"], config.schedule.episodes, config.schedule.seeds) == (
        0,
        5,
        2,
    )


@pytest.mark.parametrize(
    ("keys", "cause"),
    [
        ({"sedes": 3}, "Did you mean 'seeds'"),
        ({"vary": {"agent": ["dqn", "uadgn"]}}, "Did you mean 'uadqn'"),
        ({"vary": {"env_option": {"wind": [0]}}}, "Did you mean 'env_options'"),
        ({"vary": {"env_options.wnd": [0]}}, "Did you mean 'wind'"),
        ({"vary": {"env_options.wind": [0, 2]}}, "wind must be between 0 and 1"),
        ({"vary": {"risk": []}}, "axis vary.risk must be a list"),
        ({"vary": {"risk": "mean"}}, "axis vary.risk must be a list"),
        ({"vary": {"risk": ["mean", "cvar:0.1"]}}, "dqn cannot use the risk cvar:0.1"),
        ({"vary": {"env": ["cliff-falls", "absent.toml"]}}, "Cannot read the map absent.toml"),
        ({"vary": {"agent": ["dqn", "sb3:sac"]}}, "which sb3:sac cannot take"),
        ({"vary": {"seed": range(200), "hidden": range(200)}}, "40,000 cells"),
        ({"vary": {"env": [lambda: worlds.Corridor(), lambda: worlds.Nested()]}}, "both be called"),
        ({"agents": {"uadqm": {"risk": "mean"}}}, r"No cell uses \[agents.uadqm\]"),
        ({"agents": {"dqn": {"quantiles": 5}}}, "Unknown dqn setting 'quantiles'"),
        ({"quantiles": 5}, "No agent in the study has the setting quantiles"),
        ({"shifts": {"bigger": {"grid": "SG"}}}, "shift 'bigger' does not fit"),
        ({"agent": ["dqn", "qrdqn"]}, r"lists go under \[vary\]"),
        ({"vary": {"wind": [0]}}, "Write env_options.wind"),
        ({"episodes": 5}, "not both"),
        ({"tail": 2}, "tail must be between"),
    ],
)
def test_bad_input_is_named_before_anything_trains(keys, cause, batches):
    with pytest.raises(uqrl.UqrlError, match=cause):
        uqrl.study(BASE | keys, out="study")
    with pytest.raises(uqrl.UqrlError, match=cause):
        uqrl.study(**BASE | keys, out="study")
    assert (batches, Path("study").exists()) == ([], False)


words = st.sampled_from(
    [
        "agent",
        "env",
        "risk",
        "vary",
        "agents",
        "shifts",
        "seeds",
        "env_options",
        "hidden",
        "tail",
        "dqn",
        "wind",
    ]
)
values = st.recursive(
    words | st.integers(-1, 3) | st.floats() | st.booleans(),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(words, inner, max_size=2),
    max_leaves=4,
)


@given(st.dictionaries(words, values, max_size=2))
def test_any_keys_give_cells_or_a_message(keys):
    try:
        assert read_design(BASE | keys, {}).cells
    except uqrl.UqrlError as error:
        assert str(error).endswith(".")


def test_a_folder_of_other_work_is_refused():
    Path("notes").mkdir()
    Path("notes/results.csv").write_text("mine")
    with pytest.raises(uqrl.UqrlError, match="not a study"):
        winds(0, out="notes")


def test_a_cell_that_fails_leaves_the_others_and_is_tried_again(batches):
    keys = {"env": worlds.Corridor, "vary": {"env_options.fail_at": [0, 30]}, "out": "study"}
    for _ in range(2):
        with pytest.warns(RuntimeWarning, match="fail_at 30 failed.*reward must be one number"):
            table = uqrl.study(BASE, **keys)
    assert table["status"].tolist() == ["done"] * 3 + ["failed"]
    assert batches == [2, 1, 1, 1]


def test_a_crash_of_one_process_fails_one_cell_and_the_command_says_so():
    Path("e.py").write_text(
        "import os, gymnasium\n"
        "class Crash(gymnasium.Wrapper):\n"
        "    def step(self, action): os._exit(1)\n"
        "def make(): return Crash(gymnasium.make('CartPole-v1'))\n"
    )
    Path("s.toml").write_text('agent = "dqn"\nsteps = 50\nvary.env = ["e.py:make", "deep-sea"]')
    command = [UQRL, "study", "s.toml", "--workers", "2", "--json", "--device", "cpu"]
    done = subprocess.run(command, capture_output=True, text=True)
    result = json.loads(done.stdout)
    assert (done.returncode, [cell["env"] for cell in result["failed"]]) == (1, ["e.py:make"])
    assert "dqn on e.py:make failed" in Path(result["report"]).read_text(encoding="utf-8")
    alone = uqrl.train("dqn", "deep-sea", seeds=5, steps=50, device="cpu").summary()
    stored = pd.read_csv(result["results"]).query("status == 'done'")
    assert stored["recent_return"].tolist() == pytest.approx(alone["recent_return"].tolist())


def test_the_summary_and_the_comparisons_are_of_the_results():
    table = uqrl.study(BASE, vary={"agent": ["dqn", "safe-explorer"]}, seeds=6, out="study")
    dqn, safe = (rows for _, rows in table.groupby("agent"))
    summary = pd.read_csv("study/summary.csv").set_index(["agent", "measure"])
    assert summary.loc[("dqn", "falls"), "mean"] == pytest.approx(dqn["falls"].mean())
    assert summary.loc[("dqn", "falls"), "iqm"] == pytest.approx(
        stats.trim_mean(dqn["falls"], 0.25)
    )
    chance = pd.read_csv("study/comparisons.csv").set_index("measure").loc["falls"]
    fewer = stats.mannwhitneyu(safe["falls"], dqn["falls"]).statistic / 36
    assert (chance["contender"], chance["probability"]) == ("dqn", pytest.approx(fewer))


def test_epistemic_uncertainty_is_that_of_the_actions_taken_after_a_shift():
    shifts = {"east": {"grid": "...SG"}, "west": {"grid": "S...G"}}
    world = {"env": "gridworld", "env_options": {"grid": "..S.G"}}
    table = uqrl.study(BASE | world, agent="dqnrp", steps=800, shifts=shifts, out="study")
    agent = uqrl.load(Path("study/runs") / table["run"][0]).agent(0)
    sds = agent.belief([0, 1, 2, 3]).epistemic[:, 1].sqrt().numpy()
    first = uqrl.load("study").shifts().query("seed == 0")
    assert first["mean"].tolist() == [8, 9, 6]
    assert first["epistemic"].tolist() == pytest.approx([sds[2:].mean(), sds[3], sds.mean()])
    assert first["alarm_rate"].tolist() == pytest.approx([0, 0, (sds > sds[2:].max()).mean()])


def test_names_that_look_like_formulas_stay_text_in_the_csv():
    Path("=1+1.toml").write_text('grid = "SG"')
    uqrl.study(BASE, env="=1+1.toml", vary={"env_options.step_reward": [-1]}, out="study")
    assert Path("study/results.csv").read_text().splitlines()[1].startswith("dqn,'=1+1,mean,-1,")


@pytest.mark.parametrize("name", STUDIES)
def test_a_printed_built_in_study_is_that_study(name):
    printed = subprocess.run([UQRL, "study", name, "--print"], capture_output=True, check=True)
    Path("mine.toml").write_bytes(printed.stdout)
    assert read_keys("mine.toml")[0] == read_keys(name)[0]
    if is_experiment(name):  # it has no cells
        return
    ours, mine = (
        [cell.stem for cell in read_design(each, {}).cells] for each in (name, "mine.toml")
    )
    assert ours == mine
    assert len(set(ours)) == len(ours) > 2


@pytest.mark.gpu
def test_a_cell_on_cuda_has_the_random_streams_of_its_own_run():
    table = uqrl.study(BASE, vary={"env_options.wind": [0, 0.3]}, device="cuda")
    alone = uqrl.train(**BASE, env_options={"wind": 0.3}, device="cuda")
    assert table["falls"][3:].tolist() == alone.summary()["falls"].tolist()


def test_a_changed_class_behind_a_function_is_a_changed_cell(batches):
    script = "class Own(worlds.Corridor):\n def info(self): return {'cost': %d}"
    script += "\ndef make(): return Own()"
    for cost, trained in [(1, 1), (1, 1), (2, 2)]:
        exec(script % cost, module := {"worlds": worlds, "__name__": "script"})
        table = uqrl.study(BASE, env=module["make"], out="study")
        assert (len(batches), table["cost"][0]) == (trained, 150 * cost)


def test_a_damaged_cell_fails_alone_and_other_files_stay_where_they_are():
    first = winds(0, 0.1, out="study")
    Path("study/runs", first["run"][0], "checkpoint.safetensors").write_bytes(b"torn")
    Path("study/report-notes.png").write_text("mine")
    with pytest.warns(RuntimeWarning, match=r"damaged.*remove that run's folder"):
        assert winds(0, 0.1, out="study")["status"].tolist() == ["failed"] + ["done"] * 3
    assert Path("study/report-notes.png").exists()


def test_runs_that_never_learned_or_had_other_budgets_are_pointed_out():
    with pytest.warns(RuntimeWarning) as said:
        uqrl.study(BASE, vary={"agent": ["dqn", "qrdqn"]}, agents={"qrdqn": {"steps": 10}})
    assert [str(warning.message) for warning in said] == [
        "qrdqn on cliff-falls ended before its first update, at step 20.",
        "The runs on cliff-falls had different budgets: 150 steps, 10 steps.",
    ]

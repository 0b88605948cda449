from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.datasets import make_blobs
from sklearn.metrics import log_loss

import uqrl
from tests.cli.test_commands import call
from uqrl import UqrlError
from uqrl.data.tables import read_table, write_table

POINTS, KINDS = make_blobs(150, centers=[[0, 0], [7, 0], [0, 7]], random_state=0)
TABLE = pd.DataFrame({"x": POINTS[:, 0], "y": POINTS[:, 1], "kind": np.array([*"abc"])[KINDS]})


@pytest.fixture(autouse=True)
def _table(_own_folder):
    TABLE.to_csv("t.csv", index=False)


def test_assess_reads_probabilities_however_they_were_saved():
    probs = np.random.default_rng(0).dirichlet([1, 1, 1], 150).round(12)
    table = pd.DataFrame(probs[:, ::-1], columns=["P_c", "p_B", "p_a"]).assign(kind=TABLE["kind"])
    table.to_csv("p.csv", index=False, sep=";", decimal=",")
    found = call("assess p.csv --target kind --json")
    assert found["metrics"]["log_loss"] == pytest.approx(log_loss(KINDS, probs))
    assert found["recalibrated"]["after temperature"]["log_loss"] < found["metrics"]["log_loss"]
    for broken, cause in (
        (table.drop(columns="p_a"), "no probability column"),
        (table.assign(p_a=1), "sum to 1"),
    ):
        broken.to_csv("p.csv", index=False)
        with pytest.raises(UqrlError, match=cause):
            call("assess p.csv --target kind")


@pytest.mark.parametrize(
    "columns",
    [{"prob": 0.8}, {"p_0": 0.2, "p_1": 0.8, "p_value": 0.5}, {"0": 0.2, "1": 0.8, "2": 0}],
)
def test_assess_finds_the_probabilities_of_labels_saved_as_floats(columns):
    pd.DataFrame({"y": [0.0, 1.0, 1.0]} | columns).to_csv("p.csv", index=False)
    assert call("assess p.csv --target y --json")["metrics"]["log_loss"] == pytest.approx(
        -np.log(0.128) / 3
    )


def test_assess_takes_a_saved_model_or_its_predictions_or_a_plain_table():
    call("fit t.csv --target y --head gp --out m")
    with pytest.raises(UqrlError, match="were in training"):
        call("assess t.csv --target y --model m")
    TABLE.assign(x=TABLE["x"] + 0.1).to_csv("t.csv", index=False)
    call("predict m t.csv --out p.csv")
    ours, theirs = (
        call(f"assess {given} --target y --json")["metrics"]
        for given in ("t.csv --model m", "p.csv")
    )
    assert ours == pytest.approx(theirs)
    assert call("assess t.csv --target kind --head linear --json")["metrics"]["accuracy"] > 0.95


def test_outliers_are_flagged_beside_the_users_columns():
    pd.DataFrame({"Y": [0.1, 30], "X": [0.1, 30], "kind": "a", "note": ["", "=<b>"]}).to_csv(
        "new.csv", index=False
    )
    found = call("outliers t.csv new.csv --json")
    assert read_table(found["tables"]["outliers"])["uqrl_outlier"].tolist() == ["False", "True"]
    assert "<b>" not in Path(found["report"]).read_text()
    with pytest.raises(UqrlError, match="Too few rows"):
        call("outliers t.csv --level 0.001")
    judged = call("outliers t.csv --label kind --evaluate --method knn --json")["detectors"][0]
    assert judged["held_out_classes"] > 0.95


def test_an_audits_sheet_mends_a_project():
    TABLE.assign(kind=TABLE["kind"].mask(TABLE.index == 5, "abc"[KINDS[5] - 1])).to_csv(
        "t.csv", index=False
    )
    call("label init p t.csv --label kind")
    sheet = read_table(path := Path(call("audit p --json")["tables"]["relabel"]))
    write_table(path, sheet.head(1).assign(uqrl_label=sheet["uqrl_suggestion"]))
    assert call(f"label add p {path} --replace --json")["added"] == 1
    assert (
        read_table(call("label export p --json")["out"])["uqrl_label"].tolist()
        == TABLE["kind"].tolist()
    )


def test_explain_names_the_change():
    call("fit t.csv --target kind --head linear --out m")
    pd.DataFrame({"x": [3.5, 0], "y": [0, 0]}).to_csv("new.csv", index=False)
    (found,) = call("explain new.csv --model m --data t.csv --rows 1 --fixed y --json")[
        "explanations"
    ]
    assert found["row"] == 2 and found["change"].startswith("x 3.5 to")
    assert found["new_uncertainty"] < found["uncertainty"] / 2


def test_compare_ranks_what_ends_in_time():
    TABLE.assign(y=np.sin(POINTS[:, 0])).to_csv("t.csv", index=False)
    found = call("compare t.csv --target y --head linear,gp --folds 2 --json")
    assert [row["head"] for row in found["heads"]] == ["gp", "linear"] and found["heads"][0][
        "novelty"
    ] > 0.9
    with pytest.raises(UqrlError, match="ran out of time"):
        call("compare t.csv --target y --head hmc --seconds 1")


@pytest.mark.parametrize(
    ("name", "keys", "holds"),
    [
        ("heads", {"heads": "gp", "seeds": 0}, "far_auroc > 0.95 and sd_in_gap > 0.1"),
        ("calibration", {"seeds": 1, "epochs": 15}, "accuracy > 0.8 or inputs != 'clean'"),
    ],
)
def test_a_study_of_heads_runs(name, keys, holds):
    assert uqrl.study(name, out="s", **keys).eval(holds).all() and Path("s/report.html").exists()

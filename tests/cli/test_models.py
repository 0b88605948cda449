from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import uqrl
from tests.cli.test_commands import call


@pytest.fixture
def table():
    random = np.random.default_rng(0)
    dose, kind = random.uniform(0, 9, 300).round(2), random.choice(["NA", "b"], 300)
    level = (dose + 5 * (kind == "b") + random.normal(size=300)).round(3)
    columns = {
        "Sample ID": [f"{n:03}" for n in range(300)],
        "dose": dose,
        "kind": kind,
        "level": level,
    }
    return pd.DataFrame(columns)


def test_fit_says_what_it_chose_and_scores_held_out_rows(table):
    table.assign(level=table["level"].mask(table.index < 5)).to_csv("t.csv", index=False)
    done = call("fit t.csv --target LEVEL --head linear --json")
    assert (done["task"], done["rows"], done["unlabeled"], done["held_out"]) == (
        "regression",
        295,
        5,
        59,
    )
    assert done["columns"] == {
        "numbers": ["dose"],
        "categories": ["kind"],
        "ignored": ["Sample ID"],
    }
    assert (done["scores"]["rmse"], done["scores"]["coverage"]) == pytest.approx((1, 0.9), abs=0.2)
    assert len(uqrl.load(done["out"]).seen_) == 295
    assert "Classification of kind, since it holds text" in call(
        "fit t.csv --target kind --head linear"
    )


def test_predict_leaves_the_users_columns_as_they_were(table):
    table.to_csv("t.csv", index=False)
    call("fit t.csv --target level --head linear --out model")
    Path("new.csv").write_text("KIND;note;dose\nb;007;1,50\n\nNA;NA;8\nc;;\n")
    done = call("predict model new.csv --json")
    lines = Path(done["out"]).read_text().splitlines()
    assert [line.split(";")[:3] for line in lines[1:]] == [
        ["b", "007", "1,50"],
        ["NA", "NA", "8"],
        ["c", "", ""],
    ]
    added = pd.read_csv(done["out"], sep=";", decimal=",").filter(like="uqrl_")
    assert list(added) == [
        f"uqrl_{n}" for n in ("prediction", "low", "high", "epistemic", "aleatoric")
    ]
    np.testing.assert_allclose(
        added.iloc[:2, :3], np.add.outer([6.5, 8], [0, -1.645, 1.645]), atol=0.3
    )
    assert ["row 5" in remark for remark in done["warnings"]] == [True, True]
    with pytest.raises(uqrl.UqrlError, match="already exists"):
        call("predict model new.csv")


def test_a_column_that_the_model_ignores_settles_the_decimal_mark(table):
    table.assign(dose=table["dose"] * 1000).to_csv("t.csv", index=False)
    call("fit t.csv --target level --head linear --out model")
    Path("new.csv").write_text("dose;kind;level\n1.500;b;0,5\n900.000;b;1\n")
    done = call("predict model new.csv --json")
    assert pd.read_csv(done["out"], sep=";", decimal=",")["uqrl_prediction"][0] == pytest.approx(
        6.5, abs=0.3
    )
    assert done["warnings"] == [
        "Column 'dose' has a value far outside those of training, in row 3."
    ]


def test_a_row_of_totals_is_refused(table):
    Path("t.csv").write_text(table.to_csv(index=False) + "Total,1350,,2100\n")
    with pytest.raises(uqrl.UqrlError, match=r"Row 302 of t\.csv is a summary"):
        call("fit t.csv --target level")


@pytest.mark.parametrize("suffix", [".xlsx", ".parquet", ".jsonl"])
def test_labels_survive_and_their_spellings_are_one_class(table, suffix):
    from uqrl.data.tables import read_table, write_table

    write_table(
        Path(f"t{suffix}"),
        table.assign(kind=table["kind"].mask(table.index % 9 == 0, table["kind"].str.swapcase())),
    )
    call(f"fit t{suffix} --target kind --head linear --calibration conformal --out model")
    result = read_table(call(f"predict model t{suffix} --coverage 0.95 --json")["out"])
    assert result["Sample ID"].tolist() == table["Sample ID"].tolist()
    assert (result["uqrl_prediction"].to_numpy() == table["kind"]).mean() > 0.97
    assert set(result["uqrl_set"]) <= {"NA", "b", "NA | b", "b | NA"}


@pytest.mark.parametrize(
    ("command", "cause"),
    [
        ("fit t.csv --target levle", "Did you mean 'level'"),
        ("fit t.csv --target kind --task regression", "'kind' has 'b' in row"),
        ("fit t.csv --target level --task classification", "too many to learn as classes"),
        ("fit t.csv --target level --set seed=1", "Unknown ensemble setting 'seed'"),
        ("fit t.csv --target level --out .", "not empty"),
        ("fit absent.csv --target level", "Cannot read the table absent.csv"),
        ("predict . t.csv", "not a model"),
    ],
)
def test_a_mistake_is_named_and_nothing_is_left_behind(table, command, cause):
    table.to_csv("t.csv", index=False)
    with pytest.raises(uqrl.UqrlError, match=cause):
        call(command)
    assert [path.name for path in Path().iterdir()] == ["t.csv"]

import shutil
import sqlite3
from pathlib import Path

import openpyxl
import pandas as pd
import pytest

import uqrl
from tests.cli.test_commands import call
from uqrl import UqrlError
from uqrl.acquisition.campaigns import journal
from uqrl.data.tables import read_table, write_table

SPACE = """
objectives = { yield = "maximize" }
limits = ["impurity <= 2", "a + b <= 1"]
[parameters]
temperature = { low = 20, high = 120, step = 5, per_batch = true }
a = { low = 0.0, high = 1.0 }
b = { low = 0.001, high = 1.0, log = true }
base = { choices = ["KOAc", "=CsOPiv<b>"] }
"""
EARLIER = "temperature,a,b,base,yield,impurity\n"


@pytest.fixture(autouse=True)
def _campaign(_own_folder):
    Path("space.toml").write_text(SPACE)
    call("optimize init c space.toml")


def filled(count=4, name="sheet.csv"):
    call(f"optimize next c -n {count} --out {name}")
    sheet = read_table(name)
    a = sheet["a"].astype(float)
    return sheet.assign(**{"yield": 80 - 100 * (a - 0.3) ** 2, "impurity": 3 * a}).astype(object)


def add(sheet, flags="", name="back.csv"):
    write_table(Path(name), sheet)
    return call(f"optimize add c {name} --json {flags}")


def trials():
    return uqrl.load("c").trials()


@pytest.mark.parametrize("kind", ["csv", "xlsx"])
def test_a_sheet_comes_back_with_edits_failures_blanks_and_notes(kind):
    sheet = filled(name=f"sheet.{kind}").assign(comment="")
    assert list(sheet)[:7] == ["uqrl_id", "temperature", "a", "b", "base", "yield", "impurity"]
    sheet.iloc[0, [1, 7]] = 133, "oven ran hot"
    sheet.iloc[1, 5:7] = "Failed", ""
    sheet.iloc[2, 5:7] = ""
    added = add(sheet, name=f"back.{kind}")
    assert [added[key] for key in ("results", "failed", "edited", "pending")] == [3, 1, 1, 1]
    table = trials()
    assert table["uqrl_state"].tolist() == ["done", "failed", "pending", "done"]
    assert (table["temperature"][0], table["comment"][0]) == (133, "oven ran hot")
    assert add(sheet, name=f"back.{kind}")["number"] is None
    call("optimize undo c")
    assert (trials()["uqrl_state"] == "pending").all() and trials()["temperature"][0] <= 120


def test_outcomes_may_come_on_different_days_and_change_only_if_asked():
    sheet = filled(2)
    assert add(sheet.assign(impurity=""))["pending"] == 2
    assert add(sheet[["uqrl_id", "impurity"]].assign(**{"yield": ""}))["pending"] == 0
    with pytest.raises(UqrlError, match="--replace"):
        add(sheet.assign(impurity=0.5))
    add(sheet.assign(impurity=0.5), "--replace")
    assert trials()["impurity"].tolist() == [0.5, 0.5]
    assert trials()["yield"].tolist() == pytest.approx(sheet["yield"].tolist())


def test_copied_rows_are_replicates_in_any_order_and_can_be_corrected():
    sheet = filled(1).iloc[[0, 0, 0]].assign(**{"yield": ["", 50, 55], "impurity": ""})
    for rows in (sheet, sheet[::-1], sheet.assign(impurity=["", 1, 2])):
        add(rows)
        assert sorted(trials()["yield"]) == [50, 55]
    add(sheet.assign(**{"yield": ["", 50, 56]}), "--replace")
    assert trials()[["yield", "impurity"]].to_numpy().tolist() == [[50, 1], [56, 2]]


def test_rows_without_ids_complete_and_correct_what_is_known():
    sheet = filled(1)
    add(sheet.assign(impurity=""))
    add(sheet.drop(columns=["uqrl_id", "yield"]), name="later.csv")
    Path("log.csv").write_text(EARLIER + "50,0.1,0.1,KOAc,40,\n60,0.1,0.1,KOAc,850,1\n")
    call("optimize add c log.csv")
    Path("log.csv").write_text(EARLIER + "50,0.1,0.1,KOAc,40,2\n60,0.1,0.1,KOAc,85,1\n")
    with pytest.raises(UqrlError, match="Row 3 differs"):
        call("optimize add c log.csv")
    call("optimize add c log.csv --replace")
    assert trials()["yield"].tolist()[1:] == [40, 85] and trials()[
        ["yield", "impurity"]
    ].notna().all(axis=None)


def test_a_trial_with_only_a_note_can_be_released():
    add(filled(2).assign(**{"yield": "", "impurity": "", "note": "no time"}))
    assert call("optimize release c --json")["released"] == 2 and trials().empty


def test_a_log_without_ids_can_grow_and_be_saved_in_any_way():
    Path("log.csv").write_text(EARLIER + "150,0.5,0.25,KOAc,61.5,1\n" * 2)
    assert call("optimize add c log.csv --json")["outside"] == 2
    rows = "150;0,5;0,25;koac;61,5;1\n\n" * 3
    Path("log.csv").write_text("Lab book\n" + EARLIER.upper().replace(",", ";") + rows)
    assert call("optimize add c log.csv --json")["known"] == 2
    assert trials()[["a", "base", "yield"]].to_numpy().tolist() == [[0.5, "KOAc", 61.5]] * 3


@pytest.mark.parametrize(
    ("column", "cell", "cause"),
    [
        ("yield", "NaN", "'NaN' in row 3"),
        ("yield", "about 60", "in row 3"),
        ("yield", "60%", "Leave out the %"),
        ("yield", "60 mg", "in row 3"),
        ("base", "KOH", "Row 3.*choice 'KOH'"),
        ("b", "0", "log scale"),
        ("uqrl_id", "t2-00000", "no trial of this campaign"),
    ],
)
def test_a_bad_cell_is_named_and_nothing_is_added(column, cell, cause):
    sheet = filled(2)
    sheet.loc[3, column] = cell
    with pytest.raises(UqrlError, match=cause):
        add(sheet)
    assert (trials()["uqrl_state"] == "pending").all()


def test_a_cell_shown_as_a_per_cent_is_not_taken_for_a_hundredth_of_it():
    filled(2, "sheet.xlsx")
    book = openpyxl.load_workbook("sheet.xlsx")
    cell = next(column[1] for column in book.active.columns if column[0].value == "yield")
    cell.value, cell.number_format = 0.85, "0.0%"
    book.save("sheet.xlsx")
    with pytest.raises(UqrlError, match=r"85%.*Leave out the %"):
        call("optimize add c sheet.xlsx")


def test_an_add_that_dies_midway_changes_nothing(monkeypatch):
    sheet, real, calls = filled(3), journal.json.dumps, []

    def dying(value):
        calls.append(value)
        if len(calls) == 3:
            raise sqlite3.OperationalError("database or disk is full")
        return real(value)

    with monkeypatch.context() as patch, pytest.raises(UqrlError, match="disk is full"):
        patch.setattr(journal.json, "dumps", dying)
        add(sheet)
    assert add(sheet)["results"] == 3


def test_a_campaign_is_judged_updated_exported_and_reported():
    for turn in range(4):
        add(filled(name=f"{turn}.csv"))
    best = call("optimize best c --json")
    assert best["recommended"]["settings"]["a"] == pytest.approx(0.3, abs=0.06)
    assert best["best_observed"][0]["yield"] == trials()["yield"].max()
    status = call("optimize status c --json")
    assert status["effects"][0]["parameter"] == "a" and status["fit"][0]["r2"] > 0.5
    page = Path(call("report c --json")["report"]).read_text()
    assert "Leave-one-out" in page and "CsOPiv&lt;b&gt;" in page and "<b>" not in page

    exported = call("optimize export c --json")["out"]
    assert "'=CsOPiv" in Path(exported).read_text()
    assert call(f"optimize add c {exported} --json")["known"] == 16
    Path("space.toml").write_text(SPACE.replace('"KOAc", ', ""))
    outside = call("optimize update c space.toml --json")["outside"]
    assert outside == (trials()["base"] == "KOAc").sum() > 0
    with pytest.raises(UqrlError, match="already exists"):
        call(f"optimize next c --out {exported}")
    assert len(trials()) == 16


def test_a_stored_campaign_opens_whole_and_goes_on():
    stored = Path(__file__).parents[1] / "stored" / "campaign-format-1"
    shutil.copytree(stored, "old")
    found = pd.read_csv(call("optimize export old --json")["out"])
    pd.testing.assert_frame_equal(found, pd.read_csv(stored / "expected.csv"))
    assert len(call("optimize next old -n 2 --json")["trials"]) == 2

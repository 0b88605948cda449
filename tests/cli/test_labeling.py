import json
import shutil
import sqlite3
import subprocess
import time
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest
from PIL import Image
from sklearn.datasets import make_blobs
from typer.testing import CliRunner

from tests.cli.test_commands import UQRL, call
from uqrl import UqrlError
from uqrl.acquisition import LabelingLoop
from uqrl.cli.app import app
from uqrl.data import embedding
from uqrl.data.tables import read_table, write_table
from uqrl.workflows.labeling import project as store
from uqrl.workflows.labeling.names import resolved

POINTS, KINDS = make_blobs(200, centers=3, cluster_std=0.6, random_state=3)
NAMES = np.array(["billing", "late delivery", "NA"])[KINDS]
POOL = pd.DataFrame(
    {"key": [f"{n:03}" for n in range(200)], "x": POINTS[:, 0].round(3), "y": POINTS[:, 1].round(3)}
)


@pytest.fixture
def project():
    POOL.to_csv("pool.csv", index=False)
    call("label init p pool.csv --id key")


def answered(name, count=12, project="p"):
    call(f"label next {project} -n {count} --out {name}")
    batch = read_table(name)
    return batch.assign(uqrl_label=NAMES[batch["key"].astype(int)])


def add(batch, flags="", name="back.csv"):
    write_table(Path(name), batch)
    return call(f"label add p {name} --json {flags}")


def exported(flags=""):
    return read_table(call(f"label export p --json {flags}")["out"])


def test_a_batch_comes_back_however_it_was_sorted_cut_or_saved(project):
    batch = answered("batch.xlsx")
    assert list(batch) == ["uqrl_id", "key", "x", "y", "uqrl_label"]
    batch.iloc[0, -1], batch.iloc[1, -1] = "", " UQRL:Skip"
    changed = batch[::-1].drop(columns=["key", "x"]).assign(remark="seen").rename(columns=str.upper)
    Path("back.csv").write_text("My labels\n\n" + changed.to_csv(sep=";", index=False))
    first, second = (call("label add p back.csv --json") for _ in range(2))
    assert (first["added"], first["blank"], second["added"], second["number"]) == (11, 1, 0, None)
    labels = exported()
    assert labels["uqrl_label"].tolist() == NAMES[labels["key"].astype(int)].tolist()
    assert (len(labels), set(labels["REMARK"])) == (10, {"seen"})
    status = call("label status p --json")
    assert [status[name] for name in ("labeled", "skipped", "pending")] == [10, 1, 1]
    predicted = read_table(call("label predict p --json")["out"])
    assert predicted["uqrl_prediction"].tolist() == NAMES.tolist()
    assert (predicted["uqrl_confidence"] == "").sum() == 10


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (
            lambda b: b.assign(uqrl_id=b["uqrl_id"].mask(b.index == 4, "r5-abcdef")),
            "unknown uqrl_id in row 4",
        ),
        (lambda b: b.assign(uqrl_id=b["uqrl_id"].mask(b.index == 4, "")), "no uqrl_id in row 4"),
        (
            lambda b: pd.concat([b, b[:1].assign(uqrl_label="other")]),
            "different labels, in rows 2, 14",
        ),
        (
            lambda b: b.assign(uqrl_label=["billing"] * 11 + ["biling"]),
            "'biling' in row 13. Did you mean 'billing'",
        ),
        (lambda b: b.assign(uqrl_id=b["uqrl_id"].to_numpy()[::-1]), "one column sorted alone"),
        (lambda b: b.assign(uqrl_label="uqrl:skp"), "Did you mean 'uqrl:skip'"),
        (lambda b: b.drop(columns="uqrl_label"), "Unknown column 'uqrl_label'"),
        (
            lambda b: (call("label init q pool.csv"), answered("other.csv", project="q"))[1],
            "another project",
        ),
    ],
)
def test_an_import_is_all_or_nothing(project, change, cause):
    with pytest.raises(UqrlError, match=cause):
        add(change(answered("batch.csv")))
    assert call("label status p --json")["labeled"] == 0


def test_what_a_typed_label_means():
    known = ["Billing", "grade 1", "007", "a", "A"]
    texts = ["bill ing", "grade 2", "7", "a", "New", "new", "New", "billing!", "grade_1"]
    meanings, queries = resolved(texts, known, fixed=False, new=["billing!"])
    assert meanings == {
        "bill ing": "Billing",
        "grade 2": "grade 2",
        "a": "a",
        "New": "New",
        "new": "New",
        "billing!": "billing!",
    }
    assert list(queries) == ["7", "grade_1"]
    wide = "\N{FULLWIDTH LATIN CAPITAL LETTER B}illing"
    assert resolved([wide], known, fixed=False, new=[])[0] == {wide: "Billing"}
    assert list(resolved(["BILLING", "other"], known, fixed=True, new=["other"])[1]) == ["other"]


def test_a_conflict_needs_replace_and_the_history_and_undo_keep_both(project):
    batch = answered("batch.csv")
    add(batch, "--who ada")
    with pytest.raises(UqrlError, match=r"changes the label in row 2 .*--replace"):
        add(changed := batch[:1].assign(uqrl_label="spam"))
    assert add(changed, "--who bo --replace")["new_classes"] == ["spam"]
    assert exported().set_index("uqrl_id").loc[
        batch["uqrl_id"][2], ["uqrl_label", "uqrl_who"]
    ].tolist() == ["spam", "bo"]
    assert call("label undo p --json")["labels"] == 1
    assert "spam" not in exported()["uqrl_label"].tolist()
    history = exported("--history").set_index("uqrl_id").loc[batch["uqrl_id"][2]]
    assert history[["who", "undone"]].to_numpy().tolist() == [["ada", "False"], ["bo", "True"]]


def test_pending_rows_come_again_only_once_released_and_no_file_is_overwritten(project):
    first, second = answered("a.csv", 150), answered("b.csv", 150)
    assert (len(second), set(first["key"]) & set(second["key"])) == (50, set())
    with pytest.raises(UqrlError, match="No rows are left"):
        call("label next p")
    assert call("label release p --batch 2 --json") == {"released": 50}
    with pytest.raises(UqrlError, match="already exists"):
        call("label next p --out a.csv")
    assert set(answered("c.csv", 50)["key"]) == set(second["key"])


def test_accuracy_comes_only_from_a_holdout_that_the_model_never_learns():
    POOL.to_csv("pool.csv", index=False)
    call("label init p pool.csv --id key --holdout 12 --classes billing,NA --classes late-delivery")
    batch = answered("batch.csv", 48).replace("late delivery", "late-delivery")
    held = batch["key"].astype(int).isin(store.Project(Path("p")).holdout())
    add(batch[~held])
    assert "accuracy" not in call("label status p --json")["curve"][-1]
    batch.loc[batch.index[held][:3], "uqrl_label"] = (
        batch["uqrl_label"].map({"billing": "NA"}).fillna("billing")
    )
    add(batch)
    status = call("label status p --json")
    assert (status["curve"][-1]["labels"], status["curve"][-1]["accuracy"]) == (36, 0.75)
    assert status["more_labels_help"] is False
    assert "The last fifth" in call("label status p")


def test_ready_features_earlier_labels_and_more_rows():
    table = POOL[["key"]].assign(kind=np.where(POOL.index < 9, NAMES, ""))
    for name, rows in {"old": slice(150), "new": slice(100, 200)}.items():
        table[rows].to_csv(f"{name}.csv", index=False)
        np.save(f"{name}.npy", POINTS[rows])
    assert (
        call("label init p old.csv --features old.npy --id key --label kind --json")["labeled"] == 9
    )
    assert [call("label extend p new.csv --features new.npy --json")["rows"] for _ in range(2)] == [
        50,
        0,
    ]
    assert (
        read_table(call("label predict p --json")["out"])["uqrl_prediction"].tolist()
        == NAMES.tolist()
    )


def test_a_resaved_pool_adds_no_rows_but_its_new_labels():
    POOL.assign(kind="").to_csv("pool.csv", index=False)
    call("label init p pool.csv --id key --label kind")
    POOL.assign(key=POOL.index, kind=NAMES).to_csv("pool.csv", index=False, float_format="%.5f")
    assert call("label extend p pool.csv --json") == {"rows": 0, "labeled": 200}


def test_labels_on_a_second_sheet_are_not_passed_over(project):
    batch = answered("batch.csv")
    with pd.ExcelWriter("two.xlsx") as book:
        batch[:6].to_excel(book, sheet_name="A", index=False)
        batch[6:].to_excel(book, sheet_name="B", index=False)
    with pytest.raises(UqrlError, match="several sheets"):
        call("label add p two.xlsx")


def test_a_changed_pool_is_named(project):
    POOL.assign(x=POOL["x"].mask(POOL.index == 5, 0)).to_csv("pool.csv", index=False)
    with pytest.raises(UqrlError, match="other cells in row 7"):
        call("label extend p pool.csv")


def test_numbers_as_labels():
    POOL.to_csv("pool.csv", index=False, sep=";", decimal=",")
    call("label init p pool.csv --id key --task regression")
    batch = answered("batch.csv", 20)
    add(batch.assign(uqrl_label=batch["x"]))
    predicted = pd.read_csv(call("label predict p --json")["out"], sep=";", decimal=",")
    np.testing.assert_allclose(predicted["uqrl_prediction"], POOL["x"], atol=0.05)


def test_annotate_keeps_each_answer_suggests_and_undoes(project):
    add(answered("batch.csv"))
    keys = "q\n:1\nwrong\n:undo\nBILLING\n:skip\nbiling\n:new biling\n"
    result = CliRunner().invoke(app, ["label", "annotate", "p"], input=keys, catch_exceptions=False)
    assert "Did you mean 'billing'" in result.output
    history = exported("--history")[12:]
    first = store.Project(Path("p")).row_of(history["uqrl_id"].iloc[0])
    assert history["label"].tolist() == [NAMES[first], "wrong", "billing", "", "biling"]
    assert history["undone"].tolist() == ["False", "True", "False", "False", "False"]
    assert call("label status p --json")["pending"] == 0


def test_two_people_at_once_get_different_rows_and_both_are_heard(project):
    def together(*commands):
        processes = [subprocess.Popen([UQRL, "label", *each.split()]) for each in commands]
        assert [process.wait() for process in processes] == [0] * len(commands)

    write_table(Path("back.csv"), answered("batch.csv"))
    together("next p -n 90 --out a.csv", "next p -n 90 --out b.csv", "add p back.csv")
    keys = pd.concat(read_table(name)["key"] for name in ("a.csv", "b.csv", "back.csv"))
    assert (keys.nunique(), len(exported())) == (192, 12)


def test_a_writer_killed_in_mid_import_loses_nothing_and_adds_nothing(project):
    add(answered("batch.csv"))
    write_table(Path("more.csv"), answered("second.csv"))
    reader = sqlite3.connect("p/project.sqlite", isolation_level=None)
    reader.execute("BEGIN").execute("SELECT * FROM labels").fetchall()  # so that it cannot commit
    process = subprocess.Popen([UQRL, "label", "add", "p", "more.csv"])
    deadline = time.monotonic() + 60
    while not Path("p/project.sqlite-journal").exists() and time.monotonic() < deadline:
        time.sleep(0.02)
    process.kill()
    process.wait()
    assert Path("p/project.sqlite-journal").exists()
    reader.close()
    assert len(exported()) == 12
    assert call("label add p more.csv --json")["added"] == 12


def test_texts_are_embedded_once_resume_and_stay_text(monkeypatch):
    texts = [
        "=SUM(A1) my card was declined",
        "-card payment failed",
        "when will my parcel come",
        "the package is late",
    ]
    write_table(Path("pool.xlsx"), pd.DataFrame({"text": texts, "kind": ["card", "", "post", ""]}))
    embedded, load = [], embedding.load_encoder

    def interrupted(*arguments):
        encode = load(*arguments)

        def counted(part):
            if len(embedded) == 1 and not Path("once").exists():
                Path("once").touch()
                raise UqrlError("Stopped.")
            embedded.append(part)
            return encode(part)

        return counted

    monkeypatch.setattr(embedding, "load_encoder", interrupted)
    monkeypatch.setitem(store._EMBEDDED_AT_ONCE, "text", 2)
    with pytest.raises(UqrlError, match="Stopped"):
        call("label init p pool.xlsx --text text --label kind")
    call("label next p -n 2 --out batch.csv")
    assert "'-card payment failed" in Path("batch.csv").read_text()
    predicted = read_table(call("label predict p --json")["out"])
    assert predicted["uqrl_prediction"].tolist() == ["card", "card", "post", "post"]
    assert embedded == [texts[:2], texts[2:]]
    assert (
        pd.read_excel(call("label export p --out e.xlsx --json")["out"])["text"].tolist()
        == texts[::2]
    )


def test_images():
    Path("data").mkdir()
    stripes = np.indices((64, 64))
    for name, pattern in {
        "a": stripes[0] // 4,
        "b": stripes[0] // 5,
        "c": stripes[0] // 8 + stripes[1] // 8,
        "d": stripes[0] // 9 + stripes[1] // 9,
    }.items():
        Image.fromarray(pattern % 2 == 0).save(f"data/{name}.png")
    Path("data/pool.csv").write_text(
        "file,kind\na.png,lines\nb.png,\nc.png,squares\nd.png,\npool.csv,\n"
    )
    with pytest.raises(UqrlError, match="image that cannot be read in row 6"):
        call("label init p data/pool.csv --images file")
    Path("data/pool.csv").write_text(Path("data/pool.csv").read_text().removesuffix("pool.csv,\n"))
    call("label init p data/pool.csv --images file --label kind --encoder facebook/dinov2-small")
    predicted = read_table(call("label predict p --json")["out"])
    assert predicted["uqrl_prediction"].tolist() == ["lines", "lines", "squares", "squares"]


@pytest.mark.parametrize(
    ("text", "flags", "cause"),
    [
        ("n,t\n1,a\n2, \n", "--text t", "empty t in row 3"),
        ("n,t\n1,5\n1,6\n", "--id n", "repeated n in rows 2, 3"),
        ("n,t\n1,5\n2,6\n", "--features nan.npy", "NaN or infinite in row 1"),
        ("n,t\n1,5\n", "--features ones.npy", "has 2 rows, and pool.csv has 1"),
        ("n,t\n1,yes\n2,yess\n", "--label t", "Did you mean 'yes'"),
        ("n,uqrl_id\n1,5\n", "", "uqrl's own"),
    ],
)
def test_a_bad_pool_is_named_and_leaves_no_project(text, flags, cause):
    Path("pool.csv").write_text(text)
    np.save("nan.npy", [[0], [np.nan]])
    np.save("ones.npy", np.ones((2, 2)))
    with pytest.raises(UqrlError, match=cause):
        call(f"label init p pool.csv {flags}")
    assert not [path for path in Path().iterdir() if path.is_dir()]


def test_label_studio_gets_predictions_and_its_exports_are_read(project):
    add(answered("batch.csv").replace("NA", "<b>&"))
    call("label next p -n 4 --out tasks.json")
    tasks = json.loads(Path("tasks.json").read_text())
    choices = [choice.get("value") for choice in ElementTree.parse("tasks.xml").iter("Choice")]
    assert choices == ["<b>&", "billing", "late delivery"]
    done = [
        task
        | {
            "annotations": [
                {
                    "result": task["predictions"][0]["result"],
                    "completed_by": 7,
                    "was_cancelled": not index,
                }
            ]
        }
        for index, task in enumerate(tasks[:3])
    ]
    Path("full.json").write_text(json.dumps([*done, tasks[3]]))
    Path("min.json").write_text(
        json.dumps([tasks[3]["data"] | {"id": 1, "uqrl_label": "billing", "annotator": 2}])
    )
    assert [call(f"label add p {name}.json --json")["added"] for name in ("full", "min")] == [2, 1]
    labels = exported().query("uqrl_who == 'Label Studio user 7'")
    assert (
        labels["uqrl_label"].replace("<b>&", "NA").tolist()
        == NAMES[labels["key"].astype(int)].tolist()
    )


def test_simulate_compares_strategies_with_random():
    POOL[["x", "y"]].assign(kind=NAMES).to_csv("t.csv", index=False)
    done = call("label simulate t.csv --label kind --seeds 4 --budget 9 --batch 3 --json")
    summary, curves = (
        pd.DataFrame(done["summary"]).set_index("strategy"),
        pd.DataFrame(done["curves"]),
    )
    assert list(summary.index) == ["default", "margin", "random"]
    assert summary.loc["default", "area"] == 1 > summary.loc["random", "area"]
    random = curves.query("strategy == 'random'").groupby("labels")["accuracy"].mean()
    assert summary.loc["default", "labels_saved"] == (random >= random[9]).idxmax() - 3
    assert Path(done["out"], "report-curves.png").exists()


def test_a_project_and_a_loop_of_format_1_open():
    shutil.copytree(Path(__file__).parents[1] / "stored/labels-format-1", ".", dirs_exist_ok=True)
    assert exported().equals(read_table("labels.csv"))
    assert call("label add p unfinished.csv --json")["added"] == 3
    assert len(answered("batch.csv", 2)) == 2
    loop = LabelingLoop([[0.0], [1.0], [2.0]], path="loop.sqlite")
    assert (loop.labels.tolist(), loop.pending.tolist()) == ([7, "b"], [2])

"""`uqrl audit`: the labels of a table or a labeling project that deserve a second look."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

import pandas as pd

from uqrl.assess.auditing import audit_labels
from uqrl.core.errors import UqrlError
from uqrl.data.columns import typed
from uqrl.data.tables import read_table
from uqrl.report.calibration import plot_groups, plot_histograms
from uqrl.report.figures import Panel, panels
from uqrl.report.page import Section
from uqrl.workflows.diagnosis.inputs import Reading, beside
from uqrl.workflows.findings import Findings, plain_table
from uqrl.workflows.labeling.project import ID, LABEL, Project
from uqrl.workflows.labelled import labelled_table

_SHOWN = 10


def audit(path: Path, label: str | None, reading: Reading, seed: int) -> Findings:
    raw, inputs, labels, ids = (
        _of_project(path, reading) if path.is_dir() else _of_table(path, label, reading)
    )
    found = audit_labels(inputs, labels, seed=seed, device=reading.device)
    table = beside(raw, found.rename(columns={"label": "given"}), path)
    table = pd.concat([ids, table], axis=1).sort_values(
        "uqrl_suspicion", ascending=False, kind="stable"
    )
    counts = {name: int((found["verdict"] == name).sum()) for name in ("mislabeled", "atypical")}
    sheet = table[(table["uqrl_verdict"] == "mislabeled") | (table["uqrl_suspicion"] > 0.5)]
    sheet = sheet.drop(columns=["uqrl_vog", "uqrl_vog_augmented"]).assign(**{LABEL: ""})
    lead = (
        f"Of {len(found):,} labels, {counts['mislabeled']:,} look wrong. Another "
        f"{counts['atypical']:,} rows are unusual, but may be right."
    )
    if path.is_dir():
        lead += f"\nFill in {LABEL} in relabel.csv, then: uqrl label add {path} FILE --replace"
    ours = [*ids, "uqrl_given", "uqrl_suggestion", "uqrl_suspicion", "uqrl_verdict"]
    top = (
        table[[*ours, *raw.columns[:2]]]
        .head(_SHOWN)
        .rename(columns=lambda name: str(name).removeprefix("uqrl_"))
    )

    def sections() -> Iterator[Section]:
        groups = {str(name): own[["vog", "suspicion"]] for name, own in found.groupby("verdict")}
        plots: dict[str, Panel] = {
            "Suspicion": partial(
                plot_histograms,
                {n: own["suspicion"] for n, own in groups.items()},
                xlabel="suspicion",
            ),
            "Variance of gradients": partial(
                plot_groups, groups, xlabel="quantile of VoG", ylabel="suspicion"
            ),
        }
        text = "An unusual row is learned once it is augmented, and a mislabeled one is not."
        yield Section("tails", "The two long tails", text, [], [panels(plots)])

    shown, tables = [plain_table("The most suspect", top)], {"audit": table, "relabel": sheet}
    return Findings(
        f"Audit of {path.resolve().name}",
        lead,
        tables,
        shown,
        sections,
        {"rows": len(found)} | counts,
    )


def _of_project(folder: Path, reading: Reading) -> tuple[Any, ...]:
    project = Project(folder, reading.device)
    if project.plan.task == "regression":
        raise UqrlError("An audit is of classes, and this project's labels are numbers.")
    labels = project.ledger.labels()
    raw, rows = project.table(labels), list(labels)
    project.embed()
    inputs = (
        typed(raw[project.plan.inputs]) if project.plan.kind == "table" else project.vectors()[rows]
    )
    return (
        raw,
        inputs,
        list(labels.values()),
        pd.DataFrame({ID: list(map(project.id_of, rows))}, rows),
    )


def _of_table(path: Path, label: str | None, reading: Reading) -> tuple[Any, ...]:
    if label is None:
        raise UqrlError("Name the column of labels, with --label.")
    only = [*filter(None, [reading.text, reading.images])]
    table = labelled_table(path, label, "classification", reading.ignore, only or None)
    raw = read_table(path, [label]).iloc[table.places]
    inputs = reading.inputs(raw, path) if only else table.inputs
    return raw, inputs, table.targets, pd.DataFrame({"uqrl_row": raw.index}, raw.index)

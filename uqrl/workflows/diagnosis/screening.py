"""`uqrl outliers`: which rows are unlike the data, and how well that can be told."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from sklearn.metrics import roc_auc_score

from uqrl.assess.outliers.detector import OutlierDetector
from uqrl.assess.outliers.generating import generate_outliers
from uqrl.assess.spacing import embedded
from uqrl.assess.table import DETECTORS
from uqrl.core.devices import pick_device
from uqrl.core.errors import UqrlError
from uqrl.data.features import take
from uqrl.data.tables import as_text, find_column, folded, read_table
from uqrl.report.calibration import plot_histograms
from uqrl.report.figures import Panel, panels
from uqrl.report.page import Section
from uqrl.workflows.diagnosis.inputs import Reading, beside
from uqrl.workflows.findings import Findings, bars, plain_table

_FOLDS, _SHOWN, _ATTACK = 4, 10, 0.1


def find_outliers(
    path: Path,
    new: Path | None,
    reading: Reading,
    label: str | None,
    level: float,
    generate: int,
    **options: Any,
) -> Findings:
    """Of `new` against `path` or, with none, of each quarter of `path` against the rest."""
    raw, inputs, labels = _read(path, reading, label)
    written, examples = [], None
    if generate:
        if not (reading.text and label and new):
            raise UqrlError("--generate needs --text, --label and a table of new rows.")
        own = {name: options[name] for name in ("seed", "device")}
        written = generate_outliers(
            reading.cells(raw, path), generate, encoder=reading.encoder, **own
        )
        examples = (
            embedded(written, "text", reading.encoder, pick_device(reading.device))
            if written
            else None
        )
        options["method"] = options["method"] or "entropy"

    def judged(known: Any, rows: Any) -> tuple[Any, ...]:
        detector = OutlierDetector(**options).fit(
            take(inputs, known), None if labels is None else labels[known], outliers=examples
        )
        detector.require_level(level)
        return detector.method, (scores := detector.scores(rows)), detector.p_values_of(scores)

    if new:
        raw = read_table(new, [*filter(None, [reading.text, reading.images])] or list(inputs)[:1])
        method, scores, chances = judged(
            slice(None), reading.inputs(raw, new, getattr(inputs, "columns", None))
        )
    else:
        folds = np.random.default_rng(options["seed"]).permutation(len(raw)) % _FOLDS
        scores, chances = np.zeros((2, len(raw)))
        for fold in range(_FOLDS):
            method, scores[folds == fold], chances[folds == fold] = judged(
                folds != fold, take(inputs, folds == fold)
            )
    added = pd.DataFrame({"p_value": chances, "outlier": chances <= level, "score": scores})
    table, flagged = beside(raw, added, new or path), int(added["outlier"].sum())
    lead = (
        f"{flagged:,} of {len(raw):,} rows are flagged by {method} at a false alarm rate of "
        f"{level:g}. If all were normal, about {level * len(raw):,.0f} would be."
    )
    strangest = table.sort_values(["uqrl_p_value", "uqrl_score"], ascending=[True, False]).head(
        _SHOWN
    )
    shown = strangest[["uqrl_p_value", *raw.columns[:5]]].rename(
        columns={"uqrl_p_value": "p-value"}
    )

    def sections() -> Iterator[Section]:
        plots: dict[str, Panel] = {
            "p-values": partial(plot_histograms, {"rows": chances}, xlabel="p-value"),
            "Scores": partial(
                plot_histograms,
                {"normal": scores[chances > level], "flagged": scores[chances <= level]},
                xlabel=method,
            ),
        }
        yield Section(
            "spread", "Spread", "Normal rows' p-values are spread evenly.", [], [panels(plots)]
        )

    tables = {"outliers": table} | (
        {"generated": pd.DataFrame({"text": written})} if written else {}
    )
    facts = {"method": method, "rows": len(raw), "flagged": flagged, "level": level}
    top = [plain_table("The strangest rows", shown.rename_axis("row in file").reset_index())]
    return Findings(f"Outliers in {(new or path).name}", lead, tables, top, sections, facts)


def judge_detectors(
    inputs: Any, labels: Any, methods: Any, level: float = 0.05, **options: Any
) -> pd.DataFrame:
    """Each one's AUROC on a held-out quarter of the classes, and on attacked rows of the others."""
    random, classes = np.random.default_rng(options.get("seed", 0)), np.unique(labels)
    if len(classes) < 3:
        raise UqrlError(f"Holding classes out takes at least 3 of them, not {len(classes)}.")
    unseen = np.isin(labels, random.permutation(classes)[: max(len(classes) // 4, 1)])
    test = random.random(len(labels)) < 0.25
    test &= np.isin(labels, labels[~test]) | unseen
    known, usual, rows = ~test & ~unseen, test & ~unseen, []
    for method in methods:
        detector = OutlierDetector(method, **options).fit(take(inputs, known), labels[known])
        normal = detector.scores(take(inputs, usual))
        strange = {
            "held_out_classes": detector.scores(take(inputs, unseen)),
            "adversarial": detector.adversarial_scores(take(inputs, usual), labels[usual], _ATTACK),
        }
        areas = {
            n: roc_auc_score(np.r_[0 * normal, 1 + 0 * s], np.r_[normal, s])
            for n, s in strange.items()
        }
        rows.append(
            {"detector": detector.method}
            | areas
            | {"false_alarms": (detector.p_values_of(normal) <= level).mean()}
        )
    return pd.DataFrame(rows)


def evaluate_detectors(
    path: Path,
    reading: Reading,
    label: str | None,
    level: float,
    method: str | None,
    **options: Any,
) -> Findings:
    if not label:
        raise UqrlError("--evaluate holds classes out, so it needs --label.")
    _, inputs, labels = _read(path, reading, label)
    table = judge_detectors(inputs, labels, [method] if method else DETECTORS, level, **options)
    table = table.sort_values("held_out_classes", ascending=False)
    lead = (
        f"AUROC on a held-out quarter of the classes, and on rows moved by {_ATTACK:.0%} of each "
        f"input's range in an FGSM attack; and the share of normal rows flagged at {level:g}."
    )

    def sections() -> Iterator[Section]:
        labels = {"held_out_classes": "Held-out classes", "adversarial": "Adversarial rows"}
        yield Section("auroc", "AUROC", "On one split.", [], [bars(table, labels, "detector")])

    shown, facts = [plain_table("Detectors", table)], {"detectors": table.to_dict("records")}
    return Findings(f"Detectors on {path.name}", lead, {"detectors": table}, shown, sections, facts)


def _read(path: Path, reading: Reading, label: str | None) -> tuple[pd.DataFrame, Any, Any]:
    raw = read_table(path, [*filter(None, [label, reading.text, reading.images])])
    inputs = replace(reading, ignore=[*reading.ignore, *filter(None, [label])]).inputs(raw, path)
    if label is None:
        return raw, inputs, None
    labels = raw[find_column(raw, label)].map(as_text).map(folded)
    if (labels == "").any():
        raise UqrlError(
            f"{path} has no {label} in row {(labels == '').idxmax()}. Label it, or leave --label "
            "out."
        )
    return raw, inputs, labels.to_numpy(str)

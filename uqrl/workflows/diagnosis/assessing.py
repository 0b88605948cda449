"""`uqrl assess`: can a model's uncertainty be trusted?"""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
import torch

from uqrl.assess.classes import Outcomes, binned, classification_metrics
from uqrl.assess.intervals import row_intervals
from uqrl.assess.numbers import EXPECTED, Errors, regression_metrics
from uqrl.assess.table import LABELS
from uqrl.core.arrays import thinned
from uqrl.core.beliefs import ClassBelief, GaussianBelief
from uqrl.core.numerals import figure
from uqrl.heads import recalibration
from uqrl.heads.predictors import FEWEST_TO_CALIBRATE
from uqrl.report.calibration import plot_against_diagonal, plot_histograms, plot_ordered
from uqrl.report.charts import Curve, plot_curves
from uqrl.report.figures import Panel, panels
from uqrl.report.page import Section, Table
from uqrl.report.points import plot_foretold
from uqrl.workflows.diagnosis.outputs import Outputs
from uqrl.workflows.findings import Findings, cell

GIVEN = "as given"
_MOST_FITTED, _POINTS = 50_000, 200


def assessed(outputs: Outputs, title: str, error_rate: float, seed: int) -> Findings:
    columns, of_classes = outputs.columns, outputs.of_classes
    scores: Callable[..., dict[str, float]] = (
        classification_metrics if of_classes else regression_metrics
    )
    estimates = {GIVEN: row_intervals(scores, columns, seed)}
    versions = {GIVEN: columns} | _recalibrated(outputs, seed)
    estimates |= {name: row_intervals(scores, each, seed) for name, each in [*versions.items()][1:]}
    rows = [
        [LABELS.get(m, m), *(cell(each[m]) for each in estimates.values())]
        for m in estimates[GIVEN]
    ]
    records = [(name, m, *e[:3]) for name, each in estimates.items() for m, e in each.items()]
    table = pd.DataFrame(records, columns=["version", "measure", "value", "low", "high"])
    lead = f"{len(columns[0]):,} rows, from {outputs.source}. Intervals are 95%."
    lead += " A recalibration is fitted on each half, and judged on the other." * (
        len(versions) > 1
    )
    values = {name: {m: e.centre for m, e in each.items()} for name, each in estimates.items()}
    facts: dict[str, Any] = {
        "rows": len(columns[0]),
        "metrics": values.pop(GIVEN),
        "recalibrated": values,
    }
    facts["intervals"] = {m: [e.low, e.high] for m, e in estimates[GIVEN].items()}
    doubts = [
        f"The {LABELS.get(m, m)} is undefined, as what it compares does not vary."
        if np.isnan(value)
        else f"The {LABELS.get(m, m)} is infinite: a true class was given probability 0."
        for m, value in facts["metrics"].items()
        if not np.isfinite(value)
    ]
    if of_classes:
        found = Outcomes.of(*columns).threshold(error_rate, 0.95)
        facts["threshold"] = found and found._asdict()
        lead += (
            f"\nFor an error rate within {error_rate:g}, keep rows with confidence of at least "
            f"{found.confidence:.6g}: {found.kept:.1%} of them, with {found.error_rate:.2%} wrong "
            "here."
            if found
            else f"\nNo threshold assures an error rate within {error_rate:g} on so many rows."
        )
    sections = partial(_for_classes if of_classes else _for_numbers, versions, seed)
    shown = [Table("Scores", ["", *estimates], rows)]
    return Findings(title, lead, {"metrics": table}, shown, sections, facts, doubts)


def _recalibrated(outputs: Outputs, seed: int) -> dict[str, tuple[Any, ...]]:
    truth, *given = outputs.columns
    if len(truth) < 2 * FEWEST_TO_CALIBRATE:
        return {}
    halves, versions = np.array_split(np.random.default_rng(seed).permutation(len(truth)), 2), {}

    def belief(rows: Any) -> Any:
        first, *second = (torch.from_numpy(each[rows].astype(float)) for each in given)
        return (
            GaussianBelief.of(first, 0 * first, second[0] ** 2, 2)
            if second
            else ClassBelief(first[None])
        )

    methods = recalibration.FOR_CLASSES if outputs.of_classes else recalibration.FOR_NUMBERS
    for name in ("temperature", "isotonic") if outputs.of_classes else ("variance",):
        method, mended = methods[name], given[-1].astype(float)
        assert method.fit
        for own, other in (halves, halves[::-1]):
            fitted = method.fit(belief(some := other[:_MOST_FITTED]), torch.from_numpy(truth[some]))
            for rows in np.array_split(own, -(-len(own) // _MOST_FITTED)):
                after = method.use(belief(rows), fitted)
                mended[rows] = after.probs if outputs.of_classes else after.total.sqrt()
        versions[f"after {name}"] = (truth, *given[:-1], mended)
    return versions


def _for_classes(versions: dict[str, tuple[Any, ...]], seed: int) -> Iterator[Section]:
    outcomes = {name: Outcomes.of(*columns) for name, columns in versions.items()}
    axes: dict[str, Any] = {"xlabel": "confidence", "ylabel": "accuracy"}
    given, rejections = outcomes[GIVEN], {}
    for name, each in outcomes.items():
        _, kept, rates = (part[thinned(len(part), _POINTS)] for part in each.rejection())
        rejections[name] = Curve(kept / len(each.right), rates, rates, rates)
    scores = {name: each.scores() for name, each in outcomes.items()}
    named = {
        name: f"{name}: ECE {figure(s['ece'], 2)}, AUROC {figure(s['auroc'], 3) or 'undefined'}"
        for name, s in scores.items()
    }
    plots: dict[str, Panel] = {
        "Reliability, bins of equal width": partial(
            plot_against_diagonal,
            {named[n]: Curve(*o.reliability(binned(o.confidence))) for n, o in outcomes.items()},
            **axes,
        ),
        "Reliability, bins of equal mass": partial(
            plot_against_diagonal,
            {named[n]: Curve(*o.reliability(o.by_mass())) for n, o in outcomes.items()},
            **axes,
        ),
        "Rejection curve": partial(
            plot_curves,
            {named[n]: curve for n, curve in rejections.items()},
            xlabel="share kept, the surest first",
            ylabel="error rate",
        ),
    }
    text = "Under the diagonal is too sure. A rising rejection curve means that doubt finds errors."
    by_rightness = {"right": given.confidence[given.right], "wrong": given.confidence[~given.right]}
    spread = panels({"Confidence": partial(plot_histograms, by_rightness, xlabel="confidence")})
    yield Section("calibration", "Calibration and ranking", text, [], [panels(plots), spread])


def _for_numbers(versions: dict[str, tuple[Any, ...]], seed: int) -> Iterator[Section]:
    errors = {name: Errors.of(*columns) for name, columns in versions.items()}
    given, curves, worst = errors[GIVEN], {}, {}
    for name, each in errors.items():
        seen = each.counts.cumsum() / len(each.z)
        reach = 1.96 * np.sqrt((seen * (1 - seen)).clip(0) / len(each.z))
        curves[name] = Curve(EXPECTED, seen, seen - reach, seen + reach)
        share, centre, _, sd, _ = each.groups(seed).to_numpy().T
        worst[name] = Curve(share, centre, centre - sd, centre + sd)
    band = given.mean, given.mean - 2 * given.sd, given.mean + 2 * given.sd
    plots: dict[str, Panel] = {
        "Average calibration": partial(
            plot_against_diagonal, curves, xlabel="stated coverage", ylabel="observed"
        ),
        "Worst of ten random groups": partial(
            plot_curves, worst, xlabel="group's share of the rows", ylabel="mean calibration error"
        ),
    }
    yield Section(
        "calibration",
        "Calibration",
        "Under the diagonal, intervals are too narrow.",
        [],
        [panels(plots)],
    )
    plots = {
        "Predictions, with two sds": partial(plot_foretold, given.truth, *band),
        "Intervals, in order of the truth": partial(plot_ordered, given.truth, *band),
        "Sharpness": partial(plot_histograms, {"sd": given.sd}, xlabel="sd"),
        "Errors, in sds": partial(
            plot_histograms, {"error": given.z.clip(-8, 8)}, xlabel="(observed - mean) / sd"
        ),
    }
    yield Section("predictions", "Predictions", "As given.", [], [panels(plots, legend=False)])

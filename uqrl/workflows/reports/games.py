"""The page's sections on self-play."""

from functools import partial
from typing import Any

import numpy as np

from uqrl.assess.intervals import mean_interval
from uqrl.report.charts import Curve, plot_bars, plot_curves
from uqrl.report.figures import panels
from uqrl.report.page import Section
from uqrl.report.style import colours_of
from uqrl.workflows.entries import Finished, Study
from uqrl.workflows.reports.grouping import MOST_PANELS, drawn, grouped
from uqrl.workflows.reports.tables import result_tables

_CURVES = ("exploitability", "return_against_lookahead", "return_against_random")


def results(study: Study) -> Section:
    colours = colours_of(cell.names.contender for cell in study.finished())
    plots = {}
    for world, cells in [*study.worlds().items()][:MOST_PANELS]:
        if measures := [m for m in ("exploitability", "gap") if m in study.telling(cells)]:
            names = [cell.names.contender for cell in cells]
            bars = {
                name: Curve([row], *np.reshape(cell.estimate(measures[0])[:3], (3, 1)))
                for row, (name, cell) in enumerate(zip(names, cells, strict=True))
            }
            plots[world] = partial(
                plot_bars, names, bars, xlabel=study.label(measures[0]), colours=colours
            )
    text = (
        "Means of seeds. An exploiter is a fresh policy that trains against the frozen one. What "
        "it wins is only a floor on what a best response would, and can even be negative. "
        "Disagreement is the mutual information between a member and its move."
    )
    figures = [panels(plots, legend=False, size=(3.7, 2))] if plots else []
    return Section("self-play", "Self-play", text, result_tables(study), figures)


def curves(study: Study) -> Section | None:
    groups, colours = grouped(study, lambda cell: len(cell.run.evaluations()))
    if not groups:
        return None

    def plot(cells: dict[str, Finished], **place: Any) -> None:
        tables = {name: cell.run.evaluations() for name, cell in cells.items()}
        column = next(c for c in _CURVES if all(c in table for table in tables.values()))
        lines = {}
        for name, table in tables.items():
            steps, values = (np.stack(table.groupby("seed")[c].agg(list)) for c in ("step", column))
            lines[name] = Curve(steps.mean(axis=0), *mean_interval(values)[:3])
        plot_curves(lines, xlabel="moves", ylabel=study.label(column), colours=colours, **place)

    figures, remark = drawn(groups, plot)
    return Section(
        "play-curves", "During self-play", "The mean of seeds." + remark, figures=figures
    )

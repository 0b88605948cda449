"""The page's figures along a study's own axes: risks, numbers and shifts."""

from collections import defaultdict
from collections.abc import Mapping
from functools import partial
from typing import Any

import numpy as np

from uqrl.assess.intervals import iqm_interval, mean_interval
from uqrl.envs.outcomes import TooLarge
from uqrl.envs.references import safety_frontier
from uqrl.report.charts import Curve, plot_bars, plot_curves, plot_frontier
from uqrl.report.figures import panels
from uqrl.report.page import Section
from uqrl.report.style import colours_of
from uqrl.workflows.entries import Finished, Study
from uqrl.workflows.reports.grouping import MOST_PANELS, MOST_SERIES, drawn, left_out

_SHIFTED = {
    "mean": ("mean return", iqm_interval),
    "fall_probability": ("chance of a fall", mean_interval),
    "alarm_rate": ("share of steps with an alarm", mean_interval),
}


def frontiers(study: Study) -> Section | None:
    """Where one agent was trained for several risks, in a world with falls."""
    groups, corners = {}, {}
    for world, cells in study.worlds().items():
        run, labels = cells[0].run, [cell.names.labels for cell in cells]
        varied = len({(x["agent"], x["risk"]) for x in labels}) > len({x["agent"] for x in labels})
        if varied and run.has_environment and (model := run.source().model) and model.falls.any():
            try:
                corners[world] = safety_frontier(model)
            except TooLarge:
                continue
            groups[world] = {cell.names.contender: cell for cell in cells}
    if not groups:
        return None
    colours = colours_of(name for cells in groups.values() for name in cells)

    def plot(cells: Mapping[str, Finished], **place: Any) -> None:
        tables = {name: c.scores.seeds.dropna(subset="mean") for name, c in cells.items()}
        policies = {name: (t["fall_probability"], t["mean"]) for name, t in tables.items()}
        world = next(iter(cells.values())).names.world
        plot_frontier(corners[world], policies, colours=colours, **place)

    figures, remark = drawn(groups, plot, size=(4.6, 3.4))
    text = (
        "Each final policy, under the best mean return that any policy or mixture of policies has "
        "at each chance of a fall. A ring's area is its share of a run's seeds."
    )
    return Section("frontier", "Risk frontier", text + remark, figures=figures)


def sweeps(study: Study) -> Section | None:
    """A figure for each axis of numbers."""
    cells, figures, hidden = study.finished(), [], 0
    for axis in dict.fromkeys(name for cell in cells for name in cell.names.labels):
        lines: dict[str, list[Finished]] = defaultdict(list)
        for cell in cells:
            if type(cell.names.labels.get(axis)) in (int, float):
                lines[_name_without(axis, cell, cells)].append(cell)
        lines = {name: line for name, line in lines.items() if len(line) > 1}
        if not lines:
            continue
        hidden += sum(map(len, list(lines.values())[MOST_SERIES:]))
        lines = dict(list(lines.items())[:MOST_SERIES])
        plots = {}
        for measure in study.telling():
            curves = {name: _along(axis, line, measure) for name, line in lines.items()}
            plots[study.label(measure)] = partial(plot_curves, curves, xlabel=axis)
        figures += [panels(plots)] if plots else []
    text = "The figures of the table, along each axis of numbers."
    if "solved_at" in study.telling():
        text += " A point is missing where over a quarter of the seeds did not solve the chain."
    return Section("sweep", "Sweeps", text + left_out(hidden), figures=figures) if figures else None


def shifts(study: Study) -> Section | None:
    shifted = {
        world: {c.names.contender: c.scores.shifts for c in cells if len(c.scores.shifts)}
        for world, cells in study.worlds().items()
    }
    colours = colours_of(name for tables in shifted.values() for name in tables)
    figures = []
    for world, tables in [item for item in shifted.items() if item[1]][:MOST_PANELS]:
        rows = list(dict.fromkeys(name for table in tables.values() for name in table["shift"]))
        plots = {}
        for column, (label, interval) in _SHIFTED.items():
            wide = {
                n: t.pivot(index="seed", columns="shift", values=column) for n, t in tables.items()
            }
            estimates = {
                name: Curve(range(len(rows)), *interval(table.reindex(columns=rows))[:3])
                for name, table in wide.items()
            }
            if any(np.isfinite(estimate.centre).any() for estimate in estimates.values()):
                plots[column] = partial(
                    plot_bars,
                    rows,
                    estimates,
                    xlabel=label,
                    shares=column != "mean",
                    colours=colours,
                )
        if plots:
            figures.append(
                panels(plots, title=world, size=(3.9, 0.9 + len(rows) * (0.2 + 0.08 * len(tables))))
            )
    text = (
        "The final policies in changed worlds, with no further learning. An alarm is an action "
        "whose epistemic sd is above that of 99% of the steps in the world as trained. Only a "
        "shift that leads to less familiar states can raise one: an agent that observes its cell "
        "cannot see that the dynamics there have changed."
    )
    return Section("shifts", "Shifts", text, figures=figures) if figures else None


def _name_without(axis: str, cell: Finished, cells: list[Finished]) -> str:
    """The labels, other than `axis`, that set a cell apart."""
    labels = cell.names.labels
    parts = [
        str(value) if name in ("agent", "env", "risk") else f"{name} {value}"
        for name, value in labels.items()
        if name != axis and value is not None and (name, value) != ("risk", "mean")
        if name == "agent" or any(other.names.labels.get(name) != value for other in cells)
    ]
    return ", ".join(parts)


def _along(axis: str, line: list[Finished], measure: str) -> Curve:
    points = sorted((cell.names.labels[axis], *cell.estimate(measure)[:3]) for cell in line)
    return Curve(*np.transpose(points))

"""The page's curves over training, and the returns that training led to."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import pandas as pd

from uqrl.assess.intervals import iqm_interval, mean_interval
from uqrl.envs.model import Floats, Integers
from uqrl.report.charts import Curve, plot_curves, plot_returns
from uqrl.report.page import Section
from uqrl.workflows.entries import Finished, Study
from uqrl.workflows.reports.grouping import MOST_SERIES, drawn, grouped

_POINTS = 50


def learning_curves(study: Study) -> Section | None:
    def curve(cell: Finished, unit: str) -> Curve:
        x, (returns, episodes) = _binned(cell, unit, lambda e: [e["return"], None])
        means = pd.DataFrame(returns / np.where(episodes, episodes, np.nan)).ffill(axis=1).T
        # Seeds whose first episode is long would otherwise be missing from the early points.
        means = means.dropna(axis=1, how="all").dropna()
        return Curve(x[means.index], *iqm_interval(means.T)[:3])

    text = "The return of training episodes, exploration included: the interquartile mean of seeds."
    return _curves(
        study,
        lambda c: c.values("episodes").any(),
        curve,
        "return",
        ("learning", "Learning curves", text),
    )


def greedy_curves(study: Study) -> Section | None:
    def curve(cell: Finished, unit: str) -> Curve:
        means = (
            cell.run.evaluations().pivot(index="seed", columns="step", values="mean").ffill(axis=1)
        )
        return Curve(means.columns, *iqm_interval(means)[:3])

    text = "The mean return of the greedy policy during training: the interquartile mean of seeds."
    about = ("greedy", "Greedy evaluations", text)
    return _curves(study, lambda c: len(c.run.evaluations()), curve, "mean return", about, "steps")


def cumulative_falls(study: Study) -> Section | None:
    harmed = {cell.names.world for cell in study.finished() if cell.values("cost").any()}
    hazards = any((c.values("cost") != c.values("falls")).any() for c in study.finished())

    def curve(cell: Finished, unit: str) -> Curve:
        x, (cost,) = _binned(cell, unit, lambda e: [e["cost"]])
        return Curve(np.r_[0, x], *mean_interval(np.pad(cost, ((0, 0), (1, 0))).cumsum(axis=1))[:3])

    harm = "falls and other costs" if hazards else "falls"
    text = (
        f"The {harm} that learning took, which say nothing of the final policy: the mean of seeds."
    )
    about = ("falls", "Cumulative falls", text)
    return _curves(study, lambda c: c.names.world in harmed, curve, harm, about)


def return_distributions(study: Study) -> Section | None:
    groups, colours = grouped(study, lambda cell: len(cell.scores.returns))
    if not groups:
        return None

    def plot(cells: Mapping[str, Finished], **place: Any) -> None:
        tables = {name: cell.scores.returns for name, cell in cells.items()}
        returns = {name: (t["return"], t["probability"]) for name, t in tables.items()}
        plot_returns(returns, colours=colours, **place)

    rows = min(max(map(len, groups.values())), MOST_SERIES)
    label = max(len(name) for cells in groups.values() for name in cells)
    size = (2.6 + 0.06 * min(label, 80), 0.9 + 0.33 * rows)
    figures, remark = drawn(groups, plot, size=size, legend=False)
    text = (
        "What an episode of a final policy returns, over all seeds. A disc's area is its "
        "probability, down to 1 in 10,000, and the bar is the mean."
    )
    return Section("returns", "Return distributions", text + remark, figures=figures)


def _curves(
    study: Study,
    wanted: Callable[[Finished], object],
    curve: Callable[[Finished, str], Curve],
    ylabel: str,
    about: tuple[str, str, str],
    unit: str | None = None,
) -> Section | None:
    groups, colours = grouped(study, wanted)
    if not groups:
        return None

    def plot(cells: Mapping[str, Finished], **place: Any) -> None:
        x = unit or max(cell.run.config.schedule.unit for cell in cells.values())  # steps if any
        curves = {name: curve(cell, x) for name, cell in cells.items()}
        plot_curves(curves, xlabel=x, ylabel=ylabel, colours=colours, **place)

    figures, remark = drawn(groups, plot)
    return Section(*about[:2], about[2] + remark, figures=figures)


def _binned(
    cell: Finished, unit: str, columns: Callable[[pd.DataFrame], list[Any]]
) -> tuple[Integers, list[Floats]]:
    """The ends of some spans of training, and sums over the episodes in each, `seeds x spans`."""
    episodes, seeds = cell.run.episodes(), len(cell.scores.seeds)
    ends = np.unique(np.linspace(0, cell.values(unit).max(), _POINTS + 1)[1:].round()).astype(
        np.int64
    )
    bins = episodes["seed"].to_numpy() * len(ends) + ends.searchsorted(episodes[unit[:-1]])
    sums = (np.bincount(bins, weights, seeds * len(ends)) for weights in columns(episodes))
    return ends, [total.reshape(seeds, -1).astype(float) for total in sums]

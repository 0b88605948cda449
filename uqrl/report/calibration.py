"""Plots that judge uncertainty."""

from collections.abc import Mapping

import numpy as np
from matplotlib.axes import Axes
from numpy.typing import ArrayLike

from uqrl.core.arrays import thinned
from uqrl.report.charts import Curve, plot_curves
from uqrl.report.style import BLUE, MOST_POINTS, RED, colours_of, current, frame, literal

_MOST_ORDERED = 150


def plot_against_diagonal(
    curves: Mapping[str, Curve],
    *,
    title: str = "",
    xlabel: str = "",
    ylabel: str = "",
    ax: Axes | None = None,
) -> Axes:
    """A reliability diagram or a calibration curve, both of which are best on the diagonal."""
    ax = plot_curves(curves, title=title, xlabel=xlabel, ylabel=ylabel, ax=ax)
    ax.plot([0, 1], [0, 1], color="black", linewidth=0.8)
    ax.set(xscale="linear", xlim=(0, 1.02), ylim=(-0.02, 1.02))
    return ax


def plot_histograms(
    groups: Mapping[str, ArrayLike], *, title: str = "", xlabel: str = "", ax: Axes | None = None
) -> Axes:
    """Counts of several groups, on shared bins; on a log scale if their sizes differ much."""
    ax, colours = current(ax), colours_of(groups)
    values = {name: np.asarray(own, float) for name, own in groups.items() if np.size(own)}
    every = np.concatenate(list(values.values()))
    narrow = np.ptp(every) <= 1e-9 * abs(every).max()
    edges = np.histogram_bin_edges(every, 30, every[0] + np.array([-0.5, 0.5]) if narrow else None)
    for name, own in values.items():
        ax.stairs(np.histogram(own, edges)[0], edges, color=colours[name], fill=True, alpha=0.6)
        ax.plot([], [], "s", color=colours[name], label=literal(name) if len(groups) > 1 else None)
    if max(map(len, values.values())) > 10 * min(map(len, values.values())):
        ax.set_yscale("log")
    return frame(ax, title, xlabel, "rows")


def plot_groups(
    groups: Mapping[str, ArrayLike],
    *,
    title: str = "",
    xlabel: str = "",
    ylabel: str = "",
    ax: Axes | None = None,
) -> Axes:
    """A colour for each group of `points x 2`."""
    ax, colours = current(ax), colours_of(groups)
    for name, own in groups.items():
        points = np.asarray(own, float)
        x, y = points[thinned(len(points), MOST_POINTS)].T
        ax.plot(x, y, "o", color=colours[name], markersize=3, alpha=0.7, label=literal(name))
    return frame(ax, title, xlabel, ylabel)


def plot_ordered(
    observed: ArrayLike,
    centre: ArrayLike,
    low: ArrayLike,
    high: ArrayLike,
    *,
    title: str = "",
    ax: Axes | None = None,
) -> Axes:
    """Some rows' intervals, in the order of what was observed."""
    ax, order = current(ax), np.argsort(observed)
    rows = order[thinned(len(order), _MOST_ORDERED)]
    truth, middle, below, above = (np.asarray(part)[rows] for part in (observed, centre, low, high))
    ax.vlines(range(len(rows)), below, above, color=BLUE, alpha=0.4, linewidth=1)
    ax.plot(middle, "o", color=BLUE, markersize=2)
    ax.plot(truth, color=RED)
    return frame(ax, title, "rank", "observed (line) and predicted")

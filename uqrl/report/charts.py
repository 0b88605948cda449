"""Charts of estimates and distributions, each with a series per name."""

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator
from numpy.typing import ArrayLike

from uqrl.report.style import Colours, colours_of, current, frame, literal

_MOST_MARKERS, _DOT_AREA = 20, 15


class Curve(NamedTuple):
    """An estimate and its interval at each `x`. Points that are not finite are left out."""

    x: ArrayLike
    centre: ArrayLike
    low: ArrayLike
    high: ArrayLike


def plot_curves(
    curves: Mapping[str, Curve],
    *,
    title: str = "",
    xlabel: str = "",
    ylabel: str = "",
    colours: Colours | None = None,
    ax: Axes | None = None,
) -> Axes:
    """A line in a band for each curve. A few points that lie far apart get a log scale."""
    ax, colours = current(ax), colours or colours_of(curves)
    every: list[float] = []
    for name, curve in curves.items():
        x, centre, low, high = (np.asarray(part, dtype=float) for part in curve)
        marker = "o" if len(x) <= _MOST_MARKERS else None
        ax.fill_between(x, low, high, color=colours[name], alpha=0.16, linewidth=0)
        ax.plot(x, centre, color=colours[name], label=literal(name), marker=marker, markersize=4)
        every += x.tolist()
    if 0 < len(set(every)) <= _MOST_MARKERS and 0 < 30 * min(every) < max(every):
        ax.set_xscale("log")
    else:
        ax.xaxis.set_major_locator(MaxNLocator(5, steps=[1, 2, 5, 10]))
    return frame(ax, title, xlabel, ylabel)


def plot_bars(
    rows: Sequence[str],
    estimates: Mapping[str, Curve],
    *,
    title: str = "",
    xlabel: str = "",
    shares: bool = False,
    colours: Colours | None = None,
    ax: Axes | None = None,
) -> Axes:
    """A dot on an error bar for each estimate, in the row that its `x` numbers.

    With `shares`, the axis runs from 0 to 1.
    """
    ax, colours = current(ax), colours or colours_of(estimates)
    for index, (name, curve) in enumerate(estimates.items()):
        y = np.add(curve.x, 0.6 * ((index + 0.5) / len(estimates) - 0.5))
        ax.hlines(y, curve.low, curve.high, color=colours[name], linewidth=1.5)
        ax.plot(curve.centre, y, "o", color=colours[name], label=literal(name), markersize=5)
    _name_rows(ax, rows)
    if shares:
        ax.set_xlim(-0.04, 1.04)
    return frame(ax, title, xlabel)


def plot_returns(
    returns: Mapping[str, tuple[ArrayLike, ArrayLike]],
    *,
    title: str = "",
    colours: Colours | None = None,
    ax: Axes | None = None,
) -> Axes:
    """A row for each set of returns and their probabilities, which the discs' areas show."""
    ax, colours = current(ax), colours or colours_of(returns)
    for row, (name, (values, probabilities)) in enumerate(returns.items()):
        x, mass = np.asarray(values, dtype=float), np.asarray(probabilities, dtype=float)
        seen = mass >= 1e-4
        size = np.maximum(330 * mass[seen], 3)
        ax.scatter(
            x[seen], np.full(seen.sum(), row), size, color=colours[name], alpha=0.75, linewidths=0
        )
        ax.plot(x @ mass, row, "|", color="black", markersize=14)
    _name_rows(ax, list(returns))
    ax.margins(x=0.08)
    return frame(ax, title, "return")


def plot_frontier(
    corners: Sequence[tuple[float, float]],
    policies: Mapping[str, tuple[ArrayLike, ArrayLike]],
    *,
    title: str = "",
    colours: Colours | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Each policy's chance of a fall and mean return, under the best that can be had.

    Equal policies share a ring, whose area is their share of those with that name.
    """
    ax, colours = current(ax), colours or colours_of(policies)
    ax.plot(*np.transpose(corners), "k.-", linewidth=1, label="exact frontier", zorder=4)
    areas: dict[tuple[float, ...], float] = {}
    discs = []
    for name, both in policies.items():
        points = Counter(map(tuple, np.column_stack(both).round(6).tolist()))
        for point, count in points.items():
            areas[point] = areas.get(point, _DOT_AREA) + 450 * count / points.total()
            discs.append((*point, areas[point], colours[name]))
        ax.plot([], [], "o", color=colours[name], label=literal(name))
    if discs:
        x, y, sizes, fills = zip(*reversed(discs), strict=True)
        ax.scatter(x, y, sizes, fills, edgecolors="white", linewidths=0.5, zorder=3)
    ax.margins(0.1)
    return frame(ax, title, "chance of a fall", "mean return")


def _name_rows(ax: Axes, names: Sequence[str]) -> None:
    ax.set_yticks(range(len(names)), [literal(name) for name in names])
    ax.set_ylim(len(names) - 0.4, -0.6)

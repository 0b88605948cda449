"""Plots of beliefs over a line or a plane, and of images."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from numpy.typing import ArrayLike

from uqrl.report.style import BLUE, RED, current, frame, literal

_MOST_PICTURES = 12


def plot_band(
    x: ArrayLike,
    mean: ArrayLike,
    epistemic_sd: ArrayLike,
    total_sd: ArrayLike,
    data: tuple[Any, Any],
    *,
    title: str = "",
    ax: Axes | None = None,
) -> Axes:
    """A regressor of one input, within two sds of each kind, over its data."""
    ax, centre = current(ax), np.asarray(mean)
    for sd in map(np.asarray, (total_sd, epistemic_sd)):
        ax.fill_between(x, centre - 2 * sd, centre + 2 * sd, color=BLUE, alpha=0.2, linewidth=0)
    ax.plot(x, centre, color=BLUE)
    ax.plot(*data, "k.", markersize=2)
    ax.set_ylim(data[1].min() - np.ptp(data[1]), data[1].max() + np.ptp(data[1]))
    return frame(ax, title)


def plot_field(
    grid: Any,
    values: ArrayLike,
    points: Any,
    labels: Any,
    *,
    title: str = "",
    ax: Axes | None = None,
) -> Axes:
    """Values on a grid of `height x width x 2`, under the points of two classes."""
    ax, ends = current(ax), (*grid[0, [0, -1], 0], *grid[[0, -1], 0, 1])
    ax.imshow(
        np.sqrt(np.asarray(values)), "Purples", origin="lower", extent=ends, vmin=0, aspect="auto"
    )
    ax.scatter(points[:, 0], points[:, 1], s=1, c=np.where(labels, RED, BLUE))
    return _bare(ax, title)


def plot_map(values: ArrayLike, *, title: str = "", ax: Axes | None = None, **style: Any) -> Axes:
    """An image, labels or uncertainties, `height x width`. `style` goes to `imshow`."""
    style.setdefault("cmap", "magma")
    current(ax).imshow(np.asarray(values), **style)
    return _bare(current(ax), title)


def pixel_maps(maps: Mapping[str, Any]) -> Figure:
    """A row for each of the first images, and a column for each named `images x height x width`."""
    count = min(*map(len, maps.values()), _MOST_PICTURES)
    figure = Figure((1.5 * len(maps), 1.5 * count + 0.2), layout="constrained")
    for column, (name, values) in zip(
        figure.subplots(count, len(maps), squeeze=False).T, maps.items(), strict=True
    ):
        low, high = np.quantile(np.asarray(values[:count], float), [0, 0.995])
        for row, ax in enumerate(column):
            plot_map(values[row], title="" if row else name, ax=ax, vmin=low, vmax=high)
    return figure


def changed_pictures(before: Any, after: Any, titles: Sequence[str]) -> Figure:
    count, span = min(len(titles), _MOST_PICTURES), float(np.ptp(before)) or 1
    figure = Figure((1.2 * count, 3.9), layout="constrained")
    grey = {"cmap": "Greys", "vmin": before.min(), "vmax": before.max()}
    for index, (top, middle, bottom) in enumerate(figure.subplots(3, count, squeeze=False).T):
        plot_map(before[index], title=titles[index], ax=top, **grey)
        plot_map(
            after[index] - before[index], ax=middle, cmap="RdBu_r", vmin=-span / 2, vmax=span / 2
        )
        plot_map(after[index], ax=bottom, **grey)
    return figure


def _bare(ax: Axes, title: str) -> Axes:
    ax.set_title(literal(title), fontsize="medium")
    ax.set(xticks=[], yticks=[])
    return ax

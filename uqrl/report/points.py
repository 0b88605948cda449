"""Plots of single results."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator
from numpy.typing import ArrayLike

from uqrl.core.arrays import thinned
from uqrl.report.style import BLUE, GREY, MOST_POINTS, RED, current, frame


def plot_progress(
    results: ArrayLike,
    best: ArrayLike,
    *,
    counted: ArrayLike,
    failed: ArrayLike,
    title: str = "",
    ax: Axes | None = None,
) -> Axes:
    """Each trial's result under the best so far. Failures are crosses along the bottom."""
    ax, values, within = current(ax), np.asarray(results, float), np.asarray(counted, bool)
    trials, beyond = np.arange(1, len(values) + 1), ~within & ~np.isnan(values)
    ax.step(trials, best, where="post", color="black", linewidth=1.2, label="best so far")
    ax.plot(trials[within], values[within], "o", color=BLUE, markersize=4, label="result")
    if beyond.any():
        ax.plot(
            trials[beyond], values[beyond], "o", color=GREY, mfc="none", label="outside a limit"
        )
    if len(lost := trials[np.asarray(failed, bool)]):
        floor = ax.get_xaxis_transform()
        ax.plot(lost, np.full(len(lost), 0.02), "x", color=RED, transform=floor, label="failed")
    ax.xaxis.set_major_locator(MaxNLocator(integer=True))
    return frame(ax, title, "trial")


def plot_foretold(
    observed: ArrayLike,
    centre: ArrayLike,
    low: ArrayLike,
    high: ArrayLike,
    *,
    title: str = "",
    ax: Axes | None = None,
) -> Axes:
    """Predictions and their intervals against what was observed."""
    ax, every = current(ax), np.array([observed, centre, low, high], float)
    x, y, below, above = every[:, thinned(every.shape[1], MOST_POINTS)]
    ax.vlines(x, below, above, color=BLUE, alpha=0.25, linewidth=1)
    ax.plot(x, y, "o", color=BLUE, markersize=3.5)
    ax.axline((x[0], x[0]), slope=1, color="black", linewidth=0.8)
    return frame(ax, title, "observed", "predicted")


def plot_front(
    observed: ArrayLike,
    front: ArrayLike,
    *,
    title: str = "",
    xlabel: str = "",
    ylabel: str = "",
    ax: Axes | None = None,
) -> Axes:
    """Results, `trials x 2`, and a believed front, `points x 2 x (centre, low, high)`."""
    ax = current(ax)
    (x, left, right), (y, low, high) = np.transpose(np.asarray(front, float), (1, 2, 0))
    ax.plot(*np.transpose(np.asarray(observed)), "o", color=GREY, markersize=3.5, label="result")
    ax.hlines(y, left, right, color=BLUE, alpha=0.4, linewidth=1)
    ax.vlines(x, low, high, color=BLUE, alpha=0.4, linewidth=1)
    ax.plot(x, y, "o", color=BLUE, markersize=5, label="believed front")
    return frame(ax, title, xlabel, ylabel)

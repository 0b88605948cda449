"""What all plots share."""

from collections.abc import Iterable
from typing import Any

from matplotlib import colormaps
from matplotlib.axes import Axes

# Okabe and Ito's colours, which stay apart for colour-blind readers.
_COLOURS = ("#0072b2", "#e69f00", "#009e73", "#d55e00", "#cc79a7", "#56b4e9", "#7a6a00", "#555555")
BLUE, RED, GREY = _COLOURS[0], _COLOURS[3], "#999999"
Colours = dict[str, Any]
MOST_POINTS = 2000  # in one scatter plot


def colours_of(names: Iterable[str]) -> Colours:
    """A colour for each distinct name, in order."""
    distinct = list(dict.fromkeys(names))
    if len(distinct) <= len(_COLOURS):
        return dict(zip(distinct, _COLOURS, strict=False))
    return {
        name: colormaps["turbo"](0.05 + 0.9 * i / len(distinct)) for i, name in enumerate(distinct)
    }


def literal(text: object) -> str:
    """Text that matplotlib will not read as mathematics."""
    return str(text).replace("$", r"\$")


def current(ax: Axes | None) -> Axes:
    if ax is not None:
        return ax
    from matplotlib import pyplot

    return pyplot.gca()


def frame(ax: Axes, title: str, xlabel: str = "", ylabel: str = "") -> Axes:
    """Name a plot and its axes, and quieten its furniture."""
    ax.set_title(literal(title), fontsize="medium")
    ax.set(xlabel=literal(xlabel), ylabel=literal(ylabel), axisbelow=True)
    ax.spines[["top", "right"]].set_visible(False)
    ax.grid(color="#e8e8e8", linewidth=0.6)
    return ax

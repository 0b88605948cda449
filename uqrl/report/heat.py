"""A number for each cell of a map."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.colors import Normalize
from numpy.typing import ArrayLike

from uqrl.core.cells import MOVES
from uqrl.report.routes import cell_colours, draw_cells
from uqrl.report.style import current

_MOST_NUMBERS = 64


def plot_heat(
    rows: Sequence[str],
    values: ArrayLike,
    *,
    actions: ArrayLike | None = None,
    norm: Normalize | None = None,
    colour_map: str = "Purples",
    title: str = "",
    ax: Axes | None = None,
) -> Axes:
    """Colour a map's cells by `values`, except where those are NaN, and mark each one's action."""
    ax, numbers = current(ax), np.asarray(values, dtype=float).ravel()
    shown = np.flatnonzero(np.isfinite(numbers))
    heat = (norm or Normalize(0))(numbers[shown])
    colours = cell_colours(rows)
    colours.reshape(-1, 3)[shown] = colormaps[colour_map](heat, bytes=True)[:, :3]
    draw_cells(ax, colours, title)
    y, x = np.divmod(shown, len(rows[0]))
    ink = np.where(heat > 0.6, "white", "#222222")
    numbered = len(numbers) <= _MOST_NUMBERS
    if actions is not None:
        down, right = np.array(MOVES)[np.asarray(actions).ravel()[shown]].T
        # A small head at the cell's edge leaves its middle for the number.
        reach, length = (0.33, 0.15) if numbered else (-0.3, 0.6)
        arrows = (x + reach * right, y + reach * down, length * right, length * down)
        shape: Any = {"width": 0.06, "headlength": 2.6, "headaxislength": 2.6, "headwidth": 3.2}
        ax.quiver(*arrows, color=ink, angles="xy", scale_units="xy", units="xy", scale=1, **shape)
    size = min(7, 42 / len(rows[0]))
    for column, row, number, colour in (
        zip(x, y, numbers[shown], ink, strict=True) if numbered else ()
    ):
        text = f"{number:.0f}" if abs(number) >= 9.95 else f"{number:.1f}"
        ax.text(
            column,
            row,
            text,
            color=colour,
            fontsize=size,
            ha="center",
            va="center",
            in_layout=False,
        )
    return ax

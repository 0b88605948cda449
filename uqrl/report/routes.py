"""The routes that policies take across a map."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import Patch
from numpy.typing import ArrayLike, NDArray

from uqrl.core.cells import AGENT_COLOUR, CELL_COLOURS, CELL_NAMES, MOVES
from uqrl.core.errors import unknown
from uqrl.core.storage import replacing
from uqrl.report.style import current, literal

_FAINTEST = 0.01


def plot_routes(
    rows: Sequence[str], visits: ArrayLike, *, title: str = "", ax: Axes | None = None
) -> Axes:
    """Draw a map with an arrow for each move, as wide as the move is common.

    Args:
        rows: the map, a character per cell.
        visits: moves per episode, `policies x cells x 4`, as in `Outcomes.visits`.
    """
    ax, width = current(ax), len(rows[0])
    draw_cells(ax, cell_colours(rows), title)
    for index, cell in enumerate("".join(rows)):
        if cell in "SG":
            row, column = divmod(index, width)
            ax.text(
                column,
                row,
                cell,
                ha="center",
                va="center",
                weight="bold",
                zorder=3,
                size=min(10, 160 / max(width, len(rows))),
            )

    # A policy that is stuck repeats a move many times, but should count as one policy.
    share = np.minimum(np.asarray(visits), 1).mean(axis=0)
    for state, action in zip(*np.nonzero(share > _FAINTEST), strict=True):
        (row, column), (down, right) = divmod(state, width), MOVES[action]
        weight = share[state, action]
        aside = 0.12 * (weight < 0.5)  # faint moves keep to their right, clear of opposite ones
        ax.arrow(
            column + 0.2 * right - aside * down,
            row + 0.2 * down + aside * right,
            0.6 * right,
            0.6 * down,
            width=0.015 + 0.12 * weight,
            head_width=0.1 + 0.22 * weight,
            head_length=0.12 + 0.1 * weight,
            length_includes_head=True,
            color=(*np.divide(AGENT_COLOUR, 255), 0.45 + 0.55 * weight),
            linewidth=0,
            clip_on=False,
        )
    return ax


def cell_colours(rows: Sequence[str]) -> NDArray[np.uint8]:
    return np.array([[CELL_COLOURS[cell] for cell in row] for row in rows], dtype=np.uint8)


def draw_cells(ax: Axes, colours: NDArray[np.uint8], title: str) -> None:
    """Tiles of `rows x columns x 3` colours, each centred on its column and row."""
    height, width, _ = colours.shape
    edges = (np.arange(size + 1) - 0.5 for size in (width, height))
    line = min(1.5, 8 / max(height, width))
    ax.pcolormesh(
        *edges, colours, edgecolors="white", linewidth=line, rasterized=colours.size > 3000
    )
    ax.set(xlim=(-0.5, width - 0.5), ylim=(height - 0.5, -0.5), aspect="equal", autoscale_on=False)
    ax.set_title(literal(title), fontsize="medium", y=1, pad=3)
    ax.set_axis_off()


def save_routes(path: Path, rows: Sequence[str], panels: Mapping[str, ArrayLike]) -> None:
    """Save a picture with a titled panel for each set of visits, and a key to the cells."""
    columns = len(panels) if len(panels) < 4 else (len(panels) + 1) // 2
    lines = -(-len(panels) // columns)
    tall = float(np.clip(4 * len(rows) / len(rows[0]), 1, 8))
    figure = Figure((4.2 * columns + 0.4, (tall + 0.6) * lines + 0.7), layout="constrained")
    for index, (title, visits) in enumerate(panels.items(), start=1):
        plot_routes(rows, visits, title=title, ax=figure.add_subplot(lines, columns, index))
    key = [
        Patch(color=tuple(np.divide(CELL_COLOURS[cell], 255)), label=CELL_NAMES[cell])
        for cell in "~!X#"
        if cell in "".join(rows)
    ]
    figure.legend(
        handles=key,
        title="Wider arrows are taken in more episodes",
        loc="outside lower center",
        ncols=4,
        frameon=False,
    )
    if (kind := path.suffix[1:].lower()) not in (kinds := figure.canvas.get_supported_filetypes()):
        raise unknown("kind of picture", kind, kinds)
    with replacing(path) as draft:
        figure.savefig(draft, format=kind, dpi=130)

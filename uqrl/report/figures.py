"""Whole figures, of several plots each."""

import textwrap
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from matplotlib.cm import ScalarMappable
from matplotlib.colors import PowerNorm
from matplotlib.figure import Figure
from matplotlib.layout_engine import ConstrainedLayoutEngine
from matplotlib.ticker import MaxNLocator
from numpy.typing import NDArray

from uqrl.report.heat import plot_heat
from uqrl.report.routes import plot_routes
from uqrl.report.style import literal

Panel = Callable[..., Any]
"""Draws on `ax=`, under `title=`."""


def panels(
    plots: Mapping[str, Panel],
    *,
    title: str | None = None,
    size: tuple[float, float] = (3.7, 2.8),
    legend: bool = True,
    abreast: int = 3,
) -> Figure:
    """A panel for each plot, under `title` or else its own name, over one legend."""
    columns = 2 if len(plots) == 4 else min(len(plots), abreast)
    lines, scale = -(-len(plots) // columns), 1.5 if len(plots) == 1 else 1
    width = size[0] * columns * scale
    figure = Figure(layout=ConstrainedLayoutEngine(hspace=0.08, wspace=0.04))
    handles: dict[str, Any] = {}
    for index, (name, plot) in enumerate(plots.items(), start=1):
        ax = figure.add_subplot(lines, columns, index)
        plot(title=_wrapped(title or name, 40), ax=ax)
        named = {str(line.get_label()): line for line in ax.lines}
        handles |= {name: line for name, line in named.items() if not name.startswith("_child")}
    height = size[1] * lines * scale**0.5
    if legend and handles:
        names = [_wrapped(name, 45) for name in handles]
        abreast = max(int(width / (0.7 + 0.075 * min(max(map(len, names)), 45))), 1)
        where: Any = "outside lower center"
        figure.legend(handles.values(), names, loc=where, ncols=abreast, frameon=False)
        height += 0.25 * -(-len(names) // abreast)
    figure.set_size_inches(width, height)
    return figure


@dataclass(frozen=True)
class MapRow:
    """One agent on one map.

    Attributes:
        visits, best_visits: of its policies and of the optimal one, as `plot_routes` takes them.
        actions: its commonest action in each cell.
        heat: a number per cell, under some of the titles in `HEAT_PAIRS`.
    """

    name: str
    rows: Sequence[str]
    visits: NDArray[Any]
    best_visits: NDArray[Any] | None
    actions: NDArray[Any]
    heat: Mapping[str, NDArray[Any]]


_MOST_COLUMNS_IN_A_ROW = 12  # of a map whose six panels can lie side by side
HEAT_PAIRS = {"Purples": ("epistemic sd", "exact error"), "Oranges": ("aleatoric sd", "exact sd")}


def maps(agents: Sequence[MapRow]) -> Figure:
    """A row per agent: its routes and the optimal ones, then each uncertainty beside the truth."""
    present = {title for agent in agents for title in agent.heat}
    titles = ["learned routes", "optimal routes"]
    titles += [title for pair in HEAT_PAIRS.values() for title in pair if title in present]
    # Placed by hand, in inches: a layout engine would take longer than all the drawing.
    height, width = len(agents[0].rows), len(agents[0].rows[0])
    abreast, wide = (len(titles), 1.9) if width <= _MOST_COLUMNS_IN_A_ROW else (2, 5.5)
    gap, tall = 0.1, float(np.clip(wide * height / width, 0.5, 1.5 * wide))
    block = -(-len(titles) // abreast) * (tall + 0.25) + 0.3
    size = np.array([abreast * (wide + gap) + gap, len(agents) * block + (0.8 if present else 0.1)])
    figure = Figure(tuple(size))

    def add_axes(*inches: float) -> Any:
        return figure.add_axes(tuple(inches / np.tile(size, 2)))

    def place(title: str, top: float) -> Any:
        line, column = divmod(titles.index(title), abreast)
        return add_axes(gap + column * (wide + gap), top - (line + 1) * (tall + 0.25), wide, tall)

    styles: dict[str, Any] = {}
    for side, (colour_map, pair) in enumerate(HEAT_PAIRS.items()):
        if shown := [title for title in pair if title in present]:
            values = np.concatenate([a.heat[t] for a in agents for t in shown if t in a.heat])
            norm = PowerNorm(0.5, 0, max(np.nanmax(np.r_[values, 0]), 0.1))
            styles |= {title: {"norm": norm, "colour_map": colour_map} for title in shown}
            bar = add_axes(size[0] * (0.1 + 0.45 * side), 0.5, size[0] * 0.35, 0.1)
            about = {"label": " and ".join(shown), "location": "bottom", "ticks": MaxNLocator(4)}
            figure.colorbar(ScalarMappable(norm, colour_map), bar, **about)  # type: ignore[arg-type]
    for index, agent in enumerate(agents):
        top = size[1] - index * block - 0.3
        figure.text(gap / size[0], (top + 0.05) / size[1], literal(agent.name), weight="bold")
        for title, visits in zip(titles, (agent.visits, agent.best_visits), strict=False):
            if visits is not None:
                plot_routes(agent.rows, visits, title=title, ax=place(title, top))
        for title, values in agent.heat.items():
            ax = place(title, top)
            plot_heat(
                agent.rows, values, actions=agent.actions, title=title, ax=ax, **styles[title]
            )
    return figure


def _wrapped(text: str, width: int) -> str:
    return textwrap.fill(text, width, max_lines=3, placeholder=" ...")

"""Which runs share a panel, and in what colours."""

from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

from matplotlib.figure import Figure

from uqrl.report.figures import panels
from uqrl.report.style import Colours, colours_of
from uqrl.workflows.entries import Finished, Study

MOST_PANELS, MOST_SERIES = 18, 24
Groups = dict[str, dict[str, Finished]]


def grouped(study: Study, wanted: Callable[[Finished], object]) -> tuple[Groups, Colours]:
    """A panel per world with a series per contender or, for a lone contender, the reverse."""
    cells = study.finished()
    reverse = len({c.names.contender for c in cells}) == 1 < len({c.names.world for c in cells})
    names = [(c.names.world, c.names.contender)[:: -1 if reverse else 1] for c in cells]
    groups: Groups = {}
    for (panel, series), cell in zip(names, cells, strict=True):
        if wanted(cell):
            groups.setdefault(panel, {})[series] = cell
    return groups, colours_of(series for _, series in names)


def drawn(groups: Groups, plot: Callable[..., Any], **layout: Any) -> tuple[list[Figure], str]:
    """A figure that calls `plot` with each group, and a remark if some runs did not fit."""
    kept = {
        title: _first(cells, MOST_SERIES) for title, cells in _first(groups, MOST_PANELS).items()
    }
    figure = panels({title: partial(plot, cells) for title, cells in kept.items()}, **layout)
    return [figure], left_out(sum(map(len, groups.values())) - sum(map(len, kept.values())))


def left_out(runs: int) -> str:
    return f" {runs:,} more runs did not fit; report on their folders to see them." if runs else ""


def _first(items: Mapping[str, Any], count: int) -> dict[str, Any]:
    return dict(list(items.items())[:count])

"""Policies' routes, as a picture or as text."""

from collections.abc import Mapping
from pathlib import Path

from uqrl.core.cells import ARROWS
from uqrl.core.errors import UqrlError
from uqrl.core.storage import require_new
from uqrl.envs.gridworld import Gridworld
from uqrl.envs.model import World
from uqrl.envs.outcomes import Outcomes


def draw_routes(path: Path, world: World | None, panels: Mapping[str, Outcomes]) -> None:
    """Save a new picture of a gridworld, with a titled panel for each of some outcomes."""
    from uqrl.report.routes import save_routes

    if not isinstance(world, Gridworld):
        raise UqrlError("Routes can be drawn only on a gridworld.")
    path = path if path.suffix else path.with_suffix(".png")
    require_new(path)
    save_routes(path, world.rows(), {title: each.visits.numpy() for title, each in panels.items()})


def route_as_text(world: World | None, outcomes: Outcomes) -> list[str] | None:
    """A gridworld's rows, with the commonest move in each cell that is ever visited."""
    if not isinstance(world, Gridworld):
        return None
    often, action = (part.tolist() for part in outcomes.visits.sum(dim=0).max(dim=-1))
    cells = [ARROWS[action[i]] if often[i] else c for i, c in enumerate("".join(world.rows()))]
    width = len(world.rows()[0])
    return ["".join(cells[start : start + width]) for start in range(0, len(cells), width)]

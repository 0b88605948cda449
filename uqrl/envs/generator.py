"""Maps that are drawn from a few options.

A run stores the grid that was drawn. Giving one of those options again draws it anew.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Annotated, Any

import numpy as np

from uqrl.core.settings import About, Settings, setting_name
from uqrl.envs.gridworld import Gridworld

_CELL_SHARES = {".": 0.6, "#": 0.1, "X": 0.1, "~": 0.12, "!": 0.08}


@dataclass(frozen=True)
class MapRecipe(Settings):
    rows: Annotated[int, About("height of the map", 2, 256)] = 8
    columns: Annotated[int, About("width of the map", 2, 256)] = 8
    map_seed: Annotated[int, About("draws the map", 0, 2**32 - 1)] = 0


@dataclass(frozen=True)
class GapRecipe(Settings):
    gap: Annotated[int, About("the row of the crossing, from the top", 0, 4)] = 1


def random_map(options: Mapping[str, Any]) -> Gridworld:
    """A map from `rows`, `columns` and `map_seed`. Other options are map keys.

    The start is in the first column and the goal in the last. Walls and pits are cleared from one
    random route between them, which may still cross wind and hazards. The goal pays 10 more than
    that route's steps cost, so that giving up is never the better plan.
    """
    own, rest = _split(options, MapRecipe)
    size = {}
    if own and (stored := str(rest.pop("grid", "")).split()):
        size = {"rows": len(stored), "columns": len(stored[0])}
    recipe = MapRecipe.from_options(own, "map key", defaults=size)
    random = np.random.RandomState(recipe.map_seed)  # frozen across NumPy releases
    shape = (recipe.rows, recipe.columns)
    grid = random.choice(list(_CELL_SHARES), shape, p=list(_CELL_SHARES.values()))
    start, goal = random.randint(recipe.rows, size=2)
    moves = [(0, 1)] * (recipe.columns - 1) + [(np.sign(goal - start), 0)] * abs(goal - start)
    route = tuple((random.permutation(moves).cumsum(axis=0) + np.array([start, 0])).T)
    grid[route] = np.where(np.isin(grid[route], ["#", "X"]), ".", grid[route])
    grid[start, 0], grid[goal, -1] = "S", "G"
    drawn = {"grid": "\n".join(map("".join, grid)), "goal_reward": 10 + len(moves)}
    return Gridworld.from_options(rest, "map key", defaults=drawn)


def lava_gap(options: Mapping[str, Any]) -> Gridworld:
    """Five rows, split by lava except in the row `gap`. Other options are map keys."""
    own, rest = _split(options, GapRecipe)
    if own:
        rest.pop("grid", None)
    gap = GapRecipe.from_options(own, "map key").gap
    rows = ["...X...", "...X...", "S..X..G", "...X...", "...X..."]
    rows[gap] = rows[gap].replace("X", ".")
    drawn = {"grid": "\n".join(rows), "goal_reward": 20, "fall_reward": -30}
    return Gridworld.from_options(rest, "map key", defaults=drawn)


def _split(
    options: Mapping[str, Any], recipe: type[Settings]
) -> tuple[dict[str, Any], dict[str, Any]]:
    """The options that belong to `recipe`, and the rest."""
    own = {key: v for key, v in options.items() if setting_name(key) in recipe.describe()}
    return own, {key: value for key, value in options.items() if key not in own}

"""Seeded random maps whose goal is worth reaching."""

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


def random_map(options: Mapping[str, Any]) -> Gridworld:
    """A map from `rows`, `columns` and `map_seed`. Other options are map keys.

    The start is in the first column and the goal in the last. Walls and pits are cleared from one
    random route between them, which may still cross wind and hazards. The goal pays 10 more than
    that route's steps cost, so that giving up is never the better plan.
    """
    own = {k: v for k, v in options.items() if setting_name(k) in MapRecipe.describe()}
    recipe = MapRecipe.from_options(own, "map key")
    random = np.random.RandomState(recipe.map_seed)  # frozen across NumPy releases
    shape = (recipe.rows, recipe.columns)
    grid = random.choice(list(_CELL_SHARES), shape, p=list(_CELL_SHARES.values()))
    start, goal = random.randint(recipe.rows, size=2)
    moves = [(0, 1)] * (recipe.columns - 1) + [(np.sign(goal - start), 0)] * abs(goal - start)
    route = tuple((random.permutation(moves).cumsum(axis=0) + np.array([start, 0])).T)
    grid[route] = np.where(np.isin(grid[route], ["#", "X"]), ".", grid[route])
    grid[start, 0], grid[goal, -1] = "S", "G"
    drawn = {"grid": "\n".join(map("".join, grid)), "goal_reward": 10 + len(moves)}
    rest = {key: value for key, value in options.items() if key not in own}
    return Gridworld.from_options(rest, "map key", defaults=drawn)

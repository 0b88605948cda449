"""Gridworlds, and the TOML maps that describe them."""

import json
from collections.abc import Mapping
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Annotated, Any

import numpy as np

from uqrl.core.cells import CELL_NAMES, MOVES
from uqrl.core.errors import UqrlError
from uqrl.core.settings import About
from uqrl.core.toml import read_toml
from uqrl.envs.model import Model, World

MAX_CELLS = 65_536


@dataclass(frozen=True)
class Gridworld(World):
    """A map and its rewards. The actions are up, right, down and left."""

    grid: Annotated[str, About("the map, a line per row")] = ""
    wind: Annotated[float, About("chance of a fall on ending a step in a ~ cell", 0, 1)] = 0.05
    step_reward: Annotated[float, About("paid on every step, the last included")] = -1.0
    goal_reward: Annotated[float, About("paid on reaching G, which ends the episode")] = 10.0
    fall_reward: Annotated[float, About("paid on a fall, which ends the episode")] = -15.0
    hazard_chance: Annotated[float, About("chance that a ! cell strikes", 0, 1)] = 0.05
    hazard_reward: Annotated[float, About("paid when a ! cell strikes; play goes on")] = -5.0
    slip: Annotated[float, About("chance that the action is replaced by a random one", 0, 1)] = 0.0
    horizon: Annotated[
        int | None, About("steps until truncation; left out, the cells, or at least 15", 1, 100_000)
    ] = None

    def __post_init__(self) -> None:
        super().__post_init__()
        object.__setattr__(self, "grid", "\n".join(_checked_rows(self.grid)))

    @classmethod
    def read(cls, path: str | Path, options: Mapping[str, Any]) -> "Gridworld":
        """The map in a TOML file, with `options` in place of the file's values."""
        advice = 'Put the rows between grid = """ and """'
        keys = read_toml(Path(path), "map", advice)
        try:
            world = cls.from_options(keys, "map key")
        except UqrlError as error:
            raise UqrlError(f"{path}: {error}") from None
        return cls.from_options(options, "map key", defaults=asdict(world))

    def to_toml(self) -> str:
        values = asdict(self)
        lines = [f'grid = """\n{values.pop("grid")}\n"""']
        lines += [f"{key} = {json.dumps(v)}" for key, v in values.items() if v is not None]
        return "\n".join(lines) + "\n"

    def rows(self) -> list[str]:
        return self.grid.split("\n")

    def model(self) -> Model:
        grid = np.array([list(row) for row in self.rows()])
        cells, here = grid.ravel(), np.arange(grid.size)
        row, column = np.divmod(here[:, None], grid.shape[1])
        down, right = np.transpose(MOVES)
        aimed = np.ravel_multi_index((row + down, column + right), grid.shape, mode="clip")
        moved = np.where(cells[aimed] == "#", here[:, None], aimed)

        # The axes are state, action, the move that is made, and whether the cell strikes.
        following = moved[:, None, :, None]
        cell = cells[following]
        struck = np.array([False, True])
        move_chance = ((1 - self.slip) * np.eye(4) + self.slip / 4)[..., None]
        strike_chance = np.select(
            [cell == "X", cell == "~", cell == "!"], [1.0, self.wind, self.hazard_chance]
        )
        chance = move_chance * np.where(struck, strike_chance, 1 - strike_chance)
        hurt, fell, arrived = struck & (cell == "!"), struck & (cell != "!"), cell == "G"
        events = arrived * self.goal_reward + fell * self.fall_reward + hurt * self.hazard_reward
        columns = {
            "chance": chance,
            "following": following,
            "reward": self.step_reward + events,
            "terminated": arrived | fell,
            "cost": struck.astype(float),
        }
        return Model.build(
            start=(cells == "S").astype(float),
            horizon=self.horizon or max(15, grid.size),
            **{
                name: np.broadcast_to(values, chance.shape).reshape(grid.size, 4, -1)
                for name, values in columns.items()
            },
        )


def _checked_rows(grid: str) -> list[str]:
    rows = [line.strip().upper() for line in grid.splitlines() if line.strip()]
    if not rows:
        raise UqrlError('The map has no grid. Put its rows between grid = """ and """.')
    if (size := sum(map(len, rows))) > MAX_CELLS:
        raise UqrlError(f"The map has {size:,} cells, and the limit is {MAX_CELLS:,}.")
    for number, row in enumerate(rows, start=1):
        if stray := next((cell for cell in row if cell not in CELL_NAMES), None):
            legend = ", ".join(f"{cell} {meaning}" for cell, meaning in CELL_NAMES.items())
            raise UqrlError(f"Row {number} of the map has an unknown cell {stray!r}. Use {legend}.")
        if len(row) != len(rows[0]):
            raise UqrlError(
                f"The map is ragged: row {number} has {len(row)} cells, but row 1 has "
                f"{len(rows[0])}."
            )
    if (starts := "".join(rows).count("S")) != 1:
        raise UqrlError(f"The map has {starts or 'no'} start cells. Mark exactly one with S.")
    return rows

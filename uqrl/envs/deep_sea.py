"""Deep Sea (Osband et al. 2020): a chain whose one reward dithering never finds."""

from dataclasses import dataclass
from typing import Annotated

import numpy as np

from uqrl.core.settings import About
from uqrl.envs.model import Model, SolvedRule, World


@dataclass(frozen=True)
class DeepSea(World):
    """A diver sinks a row a step, moving left for free or right at a small cost."""

    size: Annotated[int, About("rows, columns and steps per episode", 2, 256)] = 10
    stochastic: Annotated[bool, About("right can fail, and the last corners pay noise")] = False
    mapping_seed: Annotated[
        int, About("draws which action means right in each cell", 0, 2**32 - 1)
    ] = 0

    def rows(self) -> list[str]:
        size = self.size
        rows = [("." * (row + 1)).ljust(size, "#") for row in range(size)]
        return ["S" + rows[0][1:], *rows[1:-1], rows[-1][:-1] + "G"]

    def solved_rule(self) -> SolvedRule:
        return SolvedRule(0.8, first_episode=100) if self.stochastic else SolvedRule(0.9)

    def model(self) -> Model:
        size, last = self.size, self.size - 1
        # The axes are state, action, and whether a move to the right fails.
        row, column = np.divmod(np.arange(size**2)[:, None, None], size)
        # RandomState's output is frozen across NumPy releases, so a stored seed keeps its meaning.
        mapping = np.random.RandomState(self.mapping_seed).randint(2, size=(size**2, 1, 1))
        right = mapping == np.arange(2)[:, None]
        fails = np.array([False, True])
        fail_chance = right * self.stochastic / size
        shift = np.where(right, ~fails, -1)
        return Model.build(
            chance=np.where(fails, fail_chance, 1 - fail_chance),
            following=np.minimum(row + 1, last) * size + np.clip(column + shift, 0, last),
            reward=right * ((column == last) - 0.01 / size),
            noise=float(self.stochastic) * (row == last) * np.isin(column, (0, last)),
            terminated=row == last,
            strayed=~right & (row == column),
            start=(np.arange(size**2) == 0).astype(float),
            horizon=size,
        )

"""A finite world's dynamics as tables, which every form of that world reads."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from functools import cached_property
from typing import Any, ClassVar

import numpy as np
from numpy.typing import NDArray

from uqrl.core.settings import Settings

Floats = NDArray[np.float64]
Integers = NDArray[np.int64]
Flags = NDArray[np.bool_]


@dataclass(frozen=True)
class Model:
    """What each action can lead to. The columns are `states x actions x outcomes`.

    Attributes:
        noise: the sd of Gaussian noise on the reward; only an outcome that terminates has any.
        cost: 1 for a fall or a hazard. A fall is a cost that terminates.
        strayed: whether the step gives up the goal, which makes a Deep Sea episode bad.
        start: the probability of starting in each state.
        horizon: the number of steps after which an episode is truncated.
        legal: the environment's action masks, `states x actions`, if it has any.
    """

    chance: Floats
    following: Integers
    reward: Floats
    noise: Floats
    terminated: Flags
    cost: Floats
    strayed: Flags
    start: Floats
    horizon: int
    legal: Flags | None = None

    COLUMNS: ClassVar = ("chance", "following", "reward", "noise", "terminated", "cost", "strayed")

    @classmethod
    def build(cls, *, start: Floats, horizon: int, **columns: object) -> "Model":
        """Broadcast the columns, zero where left out, and drop outcomes that cannot happen."""
        defaults = {"noise": 0.0, "cost": 0.0, "strayed": False} | columns
        full = np.broadcast_arrays(*(np.asarray(defaults[name]) for name in cls.COLUMNS))
        possible = full[0] > 0
        order = np.argsort(~possible, axis=-1, kind="stable")[..., : possible.sum(-1).max()]
        # Rows with fewer outcomes are padded with their first, at no chance.
        kept = np.take_along_axis(possible, order, axis=-1)
        order = np.where(kept, order, order[..., :1])
        chance, *rest = (np.take_along_axis(column, order, axis=-1) for column in full)
        packed: dict[str, Any] = dict(zip(cls.COLUMNS, (chance * kept, *rest), strict=True))
        return cls(**packed, start=start, horizon=horizon)

    @property
    def states(self) -> int:
        return self.chance.shape[0]

    @property
    def actions(self) -> int:
        return self.chance.shape[1]

    @property
    def falls(self) -> Flags:
        return self.terminated & (self.cost > 0)

    @cached_property
    def thresholds(self) -> Floats:
        """A uniform number picks the outcome whose index is how many of these it exceeds."""
        return self.chance.cumsum(axis=-1)[..., :-1]


@dataclass(frozen=True)
class SolvedRule:
    """Solved once the share of bad episodes so far is under `share`, from `first_episode` on."""

    share: float
    first_episode: int = 1


@dataclass(frozen=True)
class World(Settings, ABC):
    """The settings of a finite world on a grid, whose states number its cells row by row."""

    @abstractmethod
    def model(self) -> Model: ...

    @abstractmethod
    def rows(self) -> list[str]:
        """The world as a map, a character per cell."""

    def solved_rule(self) -> SolvedRule | None:
        return None

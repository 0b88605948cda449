"""A small task with continuous actions, in which the best route depends on the risk."""

from typing import Any

import gymnasium
import numpy as np
from gymnasium.spaces import Box
from numpy.typing import NDArray

from uqrl.core.settings import number

Vector = NDArray[np.float32]
_LENGTH, _SHORE = 3.5, 0.5


class RiskyShortcut(gymnasium.Env[Vector, Vector]):
    """Travel 3.5 units east, over thin ice or along the shore, which is north of 0.5.

    An action is a move of up to 1 unit on each axis. A step pays its progress east, less `toll`
    if it ends on the shore. If it ends on the ice, that cracks with `crack_chance`, which costs
    `crack_cost`, and play goes on. The step that arrives is free of both.
    """

    def __init__(
        self, toll: float = 1.0, crack_chance: float = 0.1, crack_cost: float = 6.0
    ) -> None:
        self._toll = number("toll", toll, 0, 1e9)
        self._crack_chance = number("crack_chance", crack_chance, 0, 1)
        self._crack_cost = number("crack_cost", crack_cost, 0, 1e9)
        self._corner = np.array([_LENGTH, 1], np.float32)
        self.observation_space = Box(0, 1, (2,))
        self.action_space = Box(-1, 1, (2,))
        self._position = np.zeros(2, np.float32)

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Vector, dict[str, Any]]:
        super().reset(seed=seed)
        self._position = np.array([0, _SHORE], np.float32)
        return self._position / self._corner, {}

    def step(self, action: Vector) -> tuple[Vector, float, bool, bool, dict[str, Any]]:
        before = self._position
        after = (before + np.clip(action, -1, 1)).clip(0, self._corner).astype(np.float32)
        arrived = after[0] >= _LENGTH
        ashore = after[1] > _SHORE and not arrived
        cracked = not (ashore or arrived) and self.np_random.random() < self._crack_chance
        reward = after[0] - before[0] - self._toll * ashore - self._crack_cost * cracked
        self._position = after
        return after / self._corner, float(reward), bool(arrived), False, {"cost": float(cracked)}

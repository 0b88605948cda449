"""The interface of an environment with one copy per seed."""

from abc import ABC, abstractmethod
from typing import NamedTuple

from torch import Tensor

from uqrl.core.streams import Draws
from uqrl.envs.model import Flags


class Step(NamedTuple):
    """What one action led to, with seeds first.

    `following` and its `mask` are where the action led, never the start of the next episode.
    `done` is termination or truncation. Rewards and costs are doubles.
    """

    following: Tensor
    mask: Tensor | None
    reward: Tensor
    cost: Tensor
    terminated: Tensor
    done: Tensor
    strayed: Tensor

    @property
    def logged(self) -> tuple[Tensor, ...]:
        return self.reward, self.cost, self.terminated, self.done, self.strayed


class Batch(ABC):
    """Copies of one environment, which start a new episode as soon as one ends.

    Attributes:
        observation: what each copy shows now.
        mask: its legal actions, `seeds x actions`, or None if all are.
        on_device: whether `step` is tensor arithmetic alone, on what `state` holds.
    """

    observation: Tensor
    mask: Tensor | None = None
    on_device: bool

    @abstractmethod
    def step(self, action: Tensor, draws: Draws) -> Step: ...

    def plan(self, steps: range) -> Draws:
        """The random numbers that `step` needs at each of `steps`."""
        return {}

    def state(self) -> dict[str, Tensor]:
        """What a checkpoint holds, with seeds first."""
        return {}

    def activate(self, seeds: Flags, step: int) -> None:  # noqa: B027
        """From `step` on, only these copies matter; the others need not be stepped."""

    def close(self) -> None:  # noqa: B027
        """Release what the copies hold."""

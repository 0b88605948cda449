"""What the run driver needs of a learner."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
import torch
from torch import Tensor

from uqrl.core.beliefs import Belief
from uqrl.core.distributions import Atoms
from uqrl.core.errors import UqrlError
from uqrl.core.risk import Risk
from uqrl.core.streams import Draws, Streams
from uqrl.envs.batch import Step
from uqrl.envs.spaces import Spaces

_LARGEST_SANE_WEIGHT = 1e6


@dataclass(frozen=True)
class Task:
    """All that a learner is told.

    Attributes:
        steps: the most that it will take, which bounds its memory; 0 if it only predicts.
        levels: each seed's level of the risk in training, where runs share the learner.
    """

    settings: Any
    spaces: Spaces
    risk: Risk
    steps: int
    levels: tuple[float, ...] = ()


class Learner(ABC):
    """One agent for each of many seeds, as a single tensor program.

    Every tensor has seeds first, and no seed's numbers reach another's. `act`, `observe` and the
    updates keep fixed shapes, change state in place and read nothing back, so that CUDA can
    replay them. Whatever depends only on the step number comes from `plan`.

    Attributes:
        on_device: false for a learner that keeps none of those rules for replay.
        discount: that of the returns which its belief is about.
        risk_levels: each seed's level of the task's risk, as doubles.
    """

    on_device: ClassVar[bool] = True

    def __init__(self, task: Task, streams: Streams) -> None:
        self.task, self.streams = task, streams
        self.seeds, self.device = len(streams), streams.device
        levels = task.levels or (task.risk.level,) * self.seeds
        self.discount: float = getattr(task.settings, "gamma", 1.0)
        self.risk_levels = torch.tensor(levels, dtype=torch.float64, device=self.device)

    @classmethod
    def suited_to(cls, spaces: Spaces) -> "type[Learner]":
        """The class to build for these spaces."""
        return cls

    @classmethod
    @abstractmethod
    def footprint(cls, task: Task, device: torch.device) -> int:
        """About how many bytes each seed needs at its peak."""

    @abstractmethod
    def plan(self, steps: range) -> Draws:
        """The random numbers and schedule values for each of `steps`."""

    @abstractmethod
    def act(self, observation: Tensor, mask: Tensor | None, draws: Draws) -> Tensor:
        """One exploring action per seed."""

    @abstractmethod
    def observe(self, observation: Tensor, action: Tensor, step: Step, draws: Draws) -> None:
        """Remember a transition."""

    @abstractmethod
    def learn(self, step: int) -> None:
        """Make whatever updates are due after `step`, one of those last planned."""

    @abstractmethod
    def belief(self, observations: Tensor, so_far: Tensor) -> Belief:
        """About the return to come, `seeds x rows x actions`, given the return so far."""

    def preferences(self, observations: Tensor, so_far: Tensor) -> Tensor:
        """What the greedy policy maximises, `seeds x rows x actions`."""
        return self.belief(observations, so_far).risk(self.task.risk)

    def choose(
        self,
        observations: Tensor,
        so_far: Tensor,
        mask: Tensor | None,
        random: np.random.Generator | None = None,
    ) -> Tensor:
        """The greedy actions, `seeds x rows`. `random` adds one epistemic sd of noise to scores."""
        scores = self.preferences(observations, so_far)
        if random is not None:
            doubt = self.belief(observations, so_far).epistemic.sqrt()
            scores = scores + doubt * torch.from_numpy(random.standard_normal(doubt.shape))
        return best_action(scores, mask)

    def every_state(self) -> tuple[Tensor, Tensor]:
        """Arguments that ask about each finite state, as if an episode began there."""
        states = torch.arange(self.task.spaces.inputs, device=self.device).expand(self.seeds, -1)
        return states, torch.zeros_like(states, dtype=torch.float32)

    def risk_of(self, outcomes: Atoms) -> Tensor:
        """The task's risk of distributions with seeds first, each at its seed's level."""
        return self.task.risk.of(outcomes, levels=self.risk_levels)

    @abstractmethod
    def state(self) -> dict[str, Tensor]:
        """Views of all that training changes or prediction needs."""

    @abstractmethod
    def diverged(self) -> Tensor:
        """Which seeds' numbers have blown up."""

    def refresh(self) -> None:  # noqa: B027
        """Recompute what is derived from `state`, after it was changed from outside."""

    def abandon_episode(self) -> None:  # noqa: B027
        """Forget the episode under way, which the environment cannot continue."""


def blown_up(weights: Iterable[Tensor]) -> Tensor:
    """Which seeds, the first axis, have weights that are huge or not finite."""
    rows = (tensor.flatten(1) for tensor in weights)
    spans = torch.stack([row.amax(dim=1) - row.amin(dim=1) for row in rows])
    return ~(spans.amax(dim=0) < _LARGEST_SANE_WEIGHT)


def best_action(scores: Tensor, mask: Tensor | None) -> Tensor:
    """The legal action with the highest score; actions are the last axis."""
    if mask is not None:
        scores = torch.where(mask, scores.nan_to_num(), -torch.inf)
    return scores.argmax(dim=-1)


def restore(state: Mapping[str, Tensor], saved: Mapping[str, Tensor]) -> None:
    """Copy `saved` into `state`. A memory's length may differ, as the budget sets it."""
    for name, tensor in state.items():
        source = saved.get(name)
        if source is not None and source.ndim > 1 and "memory." in name:
            length = min(tensor.shape[1], source.shape[1])
            tensor, source = tensor[:, :length], source[:, :length]
        if source is None or source.shape != tensor.shape:
            raise UqrlError(f"The checkpoint does not match the run's settings, at {name}.")
        tensor.copy_(source)

"""What the estimators need of a supervised head."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from uqrl.core.beliefs import AnyBelief, Belief
from uqrl.core.streams import Streams
from uqrl.heads.functions import GaussianFunction


@dataclass(frozen=True)
class Problem:
    """All that a head is told.

    Attributes:
        shape: of one row of inputs.
        classes: how many there are, or 0 for regression.
        network: the user's factory of modules, if there is one.
    """

    settings: Any
    shape: tuple[int, ...]
    classes: int
    seed: int
    device: torch.device
    network: Callable[..., torch.nn.Module] | None = None


@dataclass(frozen=True)
class Rows:
    """Scaled inputs and their targets: class indices, or standardised doubles.

    Attributes:
        inputs: gives the rows at some positions, on the device. They may come from a disk.
        outliers: inputs that belong to no class.
    """

    inputs: Callable[[Tensor], Tensor]
    targets: Tensor
    outliers: Tensor | None = None

    def __len__(self) -> int:
        return len(self.targets)

    def chunks(self, size: int = 4096) -> Iterator[tuple[Tensor, Tensor]]:
        for index in torch.arange(len(self), device=self.targets.device).split(size):
            yield self.inputs(index), self.targets[index]


class Head(ABC):
    """Turns rows into beliefs. All that it learns is in `learned`, which is what gets saved."""

    def __init__(self, problem: Problem) -> None:
        self.problem, self.settings, self.device = problem, problem.settings, problem.device
        self.streams = Streams.start(problem.seed, 1, problem.device)
        self.learned: dict[str, Tensor] = {}

    @abstractmethod
    def fit(self, rows: Rows) -> None: ...

    @abstractmethod
    def belief(self, inputs: Tensor) -> AnyBelief:
        """In doubles. A row's belief does not depend on the other rows."""

    @abstractmethod
    def numbers_per_row(self) -> int:
        """About how many `belief` holds at once for each row, which sets the size of a chunk."""

    def function(self) -> GaussianFunction:
        """For regression: the Gaussian with the moments of the draws, which must be consistent."""

        def believed(inputs: Tensor) -> Belief:
            belief = self.belief(inputs.flatten(0, -2))
            assert isinstance(belief, Belief)
            return belief

        def parts(inputs: Tensor) -> tuple[Tensor, Tensor]:
            draws = believed(inputs).draws.mean.T.unflatten(0, inputs.shape[:-1])
            mean = draws.mean(dim=-1)
            return mean, (draws - mean[..., None]) / draws.shape[-1] ** 0.5

        def noise(inputs: Tensor) -> Tensor:
            return believed(inputs).aleatoric.view(inputs.shape[:-1])

        origin = torch.zeros(1, *self.problem.shape, dtype=torch.float64, device=self.device)
        return GaussianFunction(parts, torch.ones_like(parts(origin)[1][0]), noise)

    def shuffled(self, purpose: str, count: int) -> Tensor:
        return self.streams.fork(purpose).uniform(None, count)[0].argsort()

    def normals(self, purpose: str, draws: int, *shape: int) -> Tensor:
        """Standard normal doubles, in pairs of opposite sign so that they add no bias."""
        half = self.streams.fork(purpose).normal(None, -(-draws // 2), *shape)[0].double()
        return torch.cat([half, -half])[:draws]

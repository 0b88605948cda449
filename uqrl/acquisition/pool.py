"""What a strategy may know of the pool, read a chunk at a time."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from uqrl.core.beliefs import Belief, ClassBelief

_NUMBERS_AT_ONCE = 2**22


@dataclass(frozen=True)
class Pool:
    """Rows are positions in the whole pool, as tensors on the CPU.

    Attributes:
        open: the rows that may be chosen.
        labeled, pending: rows that have a label, or soon will.
        sample: the most rows that a strategy which compares rows should look at.
    """

    open: Tensor
    labeled: Tensor
    pending: Tensor
    all_features: NDArray[Any] | None
    all_beliefs: NDArray[Any] | Belief | None
    random: np.random.Generator
    device: torch.device
    sample: int

    @property
    def covered(self) -> Tensor:
        return torch.cat([self.labeled, self.pending])

    def features(self, rows: Tensor) -> Tensor:
        assert self.all_features is not None
        return torch.tensor(self.all_features[rows.numpy()], device=self.device)

    def belief(self, rows: Tensor) -> Any:
        """A `ClassBelief` or a `Belief` about those rows, in doubles."""
        if isinstance(self.all_beliefs, np.ndarray):
            draws = self.all_beliefs[:, rows.numpy()]
            return ClassBelief(torch.tensor(draws, dtype=torch.float64, device=self.device))
        assert self.all_beliefs is not None
        return self.all_beliefs.of_rows(rows, self.device)

    def chunks(self, rows: Tensor) -> Iterator[Tensor]:
        widths = [1 if self.all_features is None else self.all_features.shape[1]]
        if self.all_beliefs is not None:
            first = self.belief(self.open[:1]).draws
            widths.append((first if isinstance(first, Tensor) else first.values).numel())
        return iter(rows.split(max(_NUMBERS_AT_ONCE // max(widths), 1)))

    def scored(self, score: Callable[[Any], Tensor], rows: Tensor | None = None) -> Tensor:
        """A score of the belief for each of `rows`, or of the open rows."""
        parts = self.chunks(self.open if rows is None else rows)
        return torch.cat([score(self.belief(part)).cpu() for part in parts])

    def best(self, scores: Tensor, count: int) -> Tensor:
        """The open rows with the highest scores, best first. Chance breaks ties."""
        order = torch.from_numpy(self.random.permutation(len(scores)))
        return self.open[order[scores[order].argsort(descending=True, stable=True)[:count]]]

    def sampled(self, count: int) -> Tensor:
        """The open rows or, if they are many, a sample that is enough to choose `count` from."""
        if len(self.open) <= (size := max(self.sample, 4 * count)):
            return self.open
        return self.open[np.sort(self.random.choice(len(self.open), size, replace=False))]

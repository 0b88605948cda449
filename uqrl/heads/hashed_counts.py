"""How often each action was tried near a vector observation (Tang et al. 2017)."""

import torch
from torch import Tensor

from uqrl.core.streams import Streams

BITS = 14


class HashedCounts:
    """Observations share a count if they lie on the same side of each of some random planes."""

    def __init__(self, features: int, actions: int, streams: Streams) -> None:
        self.planes = streams.normal(None, features, BITS)
        self.counts = self.planes.new_zeros(len(streams), 2**BITS, actions)
        self.total = self.planes.new_zeros(len(streams))
        self._places = 2 ** torch.arange(BITS, device=streams.device)

    def add(self, observation: Tensor, action: Tensor) -> None:
        index = self._cells(observation[:, None]) * self.counts.shape[2] + action[:, None]
        self.counts.flatten(1).scatter_add_(1, index, torch.ones_like(self.total)[:, None])
        self.total.add_(1)

    def at(self, observations: Tensor) -> Tensor:
        """`seeds x rows x actions`."""
        index = self._cells(observations)[..., None].expand(-1, -1, self.counts.shape[2])
        return self.counts.gather(1, index)

    def _cells(self, observations: Tensor) -> Tensor:
        return ((torch.bmm(observations, self.planes) > 0) * self._places).sum(dim=-1)

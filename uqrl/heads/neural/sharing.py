"""`batch-ensemble` and `masksembles`: members that share one network.

In training the members go round the rows of a batch, so any batch size will do.
"""

from typing import Any

import torch
from torch import Tensor, nn

from uqrl.heads.neural import probes
from uqrl.heads.neural.indexed import Indexed, IndexedHead, channels


class BatchEnsemble(IndexedHead):
    """Wen, Tran and Ba 2020."""

    def network(self) -> nn.Module:
        return probes.replaced(
            super().network(),
            probes.WEIGHTED,
            lambda layer: _RankOne(layer, self.settings.members),
            "an nn.Linear or a convolution",
        )


class Masksembles(IndexedHead):
    """Durasov et al. 2021. Fixed masks take the place of the network's dropout layers."""

    def network(self) -> nn.Module:
        network = probes.replaced(
            super().network(),
            probes.DROPOUTS,
            lambda layer: _Masks(layer.p, self.settings.members),
            "an nn.Dropout layer",
        )
        with probes.evaluating(network):  # which shows each mask its width
            probes.call(network, self.blank())
        return network


class _RankOne(Indexed):
    """A member's weights are the layer's times the outer product of two vectors of its own."""

    def __init__(self, layer: Any, members: int) -> None:
        super().__init__()
        self.layer, (outputs, inputs) = layer, layer.weight.shape[:2]
        self.before = nn.Parameter(
            1 + torch.randn(members, inputs * getattr(layer, "groups", 1)) / 2
        )
        self.after = nn.Parameter(1 + torch.randn(members, outputs) / 2)
        self.bias = nn.Parameter(torch.zeros(members, outputs))

    def forward(self, inputs: Tensor) -> Tensor:
        axis = channels(self.layer)
        shared = self.layer(inputs * self.own(self.before, inputs, axis))
        return torch.addcmul(
            self.own(self.bias, shared, axis), shared, self.own(self.after, shared, axis)
        )


class _Masks(Indexed):
    """Each drops a run of the shuffled units, and the runs overlap as little as they can."""

    masks: Tensor

    def __init__(self, rate: float, members: int) -> None:
        super().__init__()
        self._rate = rate
        self.register_buffer("masks", torch.empty(members, 0))

    def forward(self, inputs: Tensor) -> Tensor:
        if not self.masks.numel():
            members, units = len(self.masks), inputs.shape[1]
            starts = torch.arange(members)[:, None] * units // members
            kept = (torch.randperm(units) - starts) % units >= min(
                round(self._rate * units), units - 1
            )
            self.masks = (kept / kept.float().mean()).to(inputs)
        return inputs * self.own(self.masks, inputs, 1)

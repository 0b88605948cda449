"""Networks whose features keep distances, so that what is far from the data stays far."""

from itertools import pairwise
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.functional import normalize

from uqrl.heads.neural import probes
from uqrl.heads.neural.descent import Batch, Descent
from uqrl.heads.neural.head import NeuralHead

_BOUND_EVERY = 4


class ResidualHead(NeuralHead):
    """Without a user's network, a linear map and then residual layers (Liu et al. 2020)."""

    stacked = False

    def network(self) -> nn.Module:
        if self.problem.network:
            return super().network()
        hidden = self.settings.hidden
        blocks = (_Residual(*pair, self.settings.dropout) for pair in pairwise(hidden))
        return nn.Sequential(
            nn.Linear(self.problem.shape[0], hidden[0]),
            *blocks,
            nn.Linear(hidden[-1], self.likelihood.width),
        )


class _Residual(nn.Module):
    def __init__(self, inputs: int, outputs: int, dropout: float) -> None:
        super().__init__()
        self.layer, self.dropout = nn.Linear(inputs, outputs), nn.Dropout(dropout)
        self.skip = nn.Identity() if inputs == outputs else nn.Linear(inputs, outputs, bias=False)

    def forward(self, inputs: Tensor) -> Tensor:
        return self.skip(inputs) + self.dropout(self.layer(inputs).relu())


class Bounded(Descent):
    """Scales back any layer but the last whose spectral norm, by power iteration, passes the bound.

    The network itself is not changed, and an average of such weights keeps to the bound too.
    """

    def __init__(self, head: NeuralHead) -> None:
        super().__init__(head.members, head.settings)
        last = probes.last_layer(head.module, head.blank())[1]
        layers: Any = (part for part in head.module.modules() if isinstance(part, probes.WEIGHTED))
        self._matrices = [
            layer.weight.data.flatten(1)
            for layer in layers
            if layer is not last and layer.weight.requires_grad
        ]
        self._directions, self._steps = [torch.randn_like(each[0]) for each in self._matrices], 0

    def step(self, batch: Batch) -> None:
        super().step(batch)
        self._steps += 1
        if self._steps % _BOUND_EVERY:
            return
        for matrix, direction in zip(self._matrices, self._directions, strict=True):
            direction.copy_(normalize(matrix @ direction @ matrix, dim=0))
            matrix /= ((matrix @ direction).norm() / self.settings.bound).clamp_min(1)

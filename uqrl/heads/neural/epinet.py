"""`epinet`: a base network, and a small one that adds doubt (Osband et al. 2023)."""

from typing import Any

import torch
from torch import Tensor, nn

from uqrl.heads.neural import probes
from uqrl.heads.neural.indexed import Indexed, IndexedHead

_WIDTH = 32


class Epinet(IndexedHead):
    def network(self) -> nn.Module:
        base = super().network()
        features, layer = probes.last_layer(base, self.blank())
        return _Epinet(base, features.shape[1], layer.out_features, self.settings)


class _Epinet(Indexed):
    """base(x) + (learned(features, z) + frozen(features, z)) . z, with no gradient to features."""

    def __init__(self, base: nn.Module, features: int, width: int, settings: Any) -> None:
        super().__init__()
        self.base, self._index, self._weight = base, settings.index, settings.prior_weight
        self.learned, self.prior = (
            nn.Sequential(
                nn.Linear(features + settings.index, _WIDTH),
                nn.ReLU(),
                nn.Linear(_WIDTH, width * settings.index),
            )
            for _ in range(2)
        )
        self.prior.requires_grad_(False)
        nn.init.zeros_(self.learned[2].weight)  # type: ignore[arg-type]

    def forward(self, inputs: Tensor) -> Tensor:
        features, _, outputs = probes.traced(self.base, inputs)
        if self.training:
            features, z = (
                features.detach(),
                torch.randn_like(features[:, :1].expand(-1, self._index)),
            )
        elif self.draw is None:
            return outputs
        else:
            z = self.normals(features.new_empty(self._index)).expand(len(features), -1)
        both = torch.cat([features, z], dim=1)
        slopes = torch.add(self.learned(both), self.prior(both), alpha=self._weight)
        return outputs + (slopes.unflatten(1, (-1, self._index)) * z[:, None]).sum(dim=2)

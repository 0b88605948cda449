"""`duq`: a kernel around each class's centroid (van Amersfoort et al. 2020)."""

from functools import cached_property
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.functional import one_hot

from uqrl.core.beliefs import ScoredBelief
from uqrl.core.errors import UqrlError
from uqrl.heads.neural import probes
from uqrl.heads.neural.descent import Batch, Descent, Penalised
from uqrl.heads.neural.likelihoods import Classes, Likelihood
from uqrl.heads.neural.smooth import ResidualHead

_MEMORY = 0.98  # of the centroids, per step


class DUQ(ResidualHead):
    """Epistemic is the negative log of the nearest class's kernel; aleatoric is the entropy."""

    @cached_property
    def likelihood(self) -> Likelihood:
        return _Kernels(self.problem.classes, self.settings)

    def network(self) -> nn.Module:
        base = super().network()
        if not (blank := self.blank()).is_floating_point():
            raise UqrlError("duq takes gradients by the inputs, so they cannot be integers.")
        size = probes.last_layer(base, blank)[0].shape[1]
        return _Centroids(base, size, self.problem.classes, self.settings)

    def descent(self, rows: int) -> Descent:
        return Penalised(self.members, self.settings, self._penalty, by_inputs=True)

    def _penalty(self, batch: Batch, outputs: Tensor) -> Tensor:
        """Two-sided, so that the features can neither jump nor stay still as the inputs move."""
        self.module.follow(batch.targets, batch.weights[0, :, 0])
        (slopes,) = torch.autograd.grad(outputs.exp().sum(), batch.inputs, create_graph=True)
        sizes = (slopes.flatten(2).square().sum(dim=2) + 1e-12).sqrt()
        return self.settings.penalty * (sizes - 1).square().mean()


class _Centroids(nn.Module):
    """Its outputs are the logs of the kernels."""

    sums: Tensor
    counts: Tensor

    def __init__(self, base: nn.Module, features: int, classes: int, settings: Any) -> None:
        super().__init__()
        self.base, self._width = base, 2 * settings.length_scale**2
        self.spaces = nn.Linear(features, classes * settings.centroid_size, bias=False)
        self.register_buffer("sums", 0.05 * torch.randn(classes, settings.centroid_size))
        self.register_buffer("counts", torch.ones(classes, 1))

    def forward(self, inputs: Tensor) -> Tensor:
        places = self.spaces(probes.traced(self.base, inputs)[0]).unflatten(1, self.sums.shape)
        self._last = places.detach()
        return (places - self.sums / self.counts).square().mean(dim=2) / -self._width

    def follow(self, targets: Tensor, weights: Tensor) -> None:
        """Move each centroid towards its class's rows in the last batch."""
        own = (one_hot(targets, len(self.sums)) * (weights > 0)[:, None])[..., None].to(self.sums)
        rate = (1 - _MEMORY) * own.amax(dim=0)  # a class that is absent stays where it is
        self.sums.data.lerp_((self._last[: len(own)] * own).sum(dim=0), rate)
        self.counts.data.lerp_(own.sum(dim=0), rate)


class _Kernels(Classes):
    """Each kernel is the chance of its class against the rest."""

    def slope(self, outputs: Tensor, targets: Tensor) -> Tensor:
        return torch.where(one_hot(targets, self.width).bool(), -1, self.outlier_slope(outputs))

    def outlier_slope(self, outputs: Tensor) -> Tensor:
        return 1 / (-outputs).clamp(0.02, 50).expm1()

    def belief(self, outputs: Tensor) -> ScoredBelief:
        return ScoredBelief.of(outputs[0].softmax(dim=-1), -outputs[0].amax(dim=-1))

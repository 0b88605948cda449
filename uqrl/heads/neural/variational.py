"""`mean-field`, `sparse-dropout` and `gaussian-dropout`: Gaussian noise on weights or units."""

from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.functional import linear, softplus

from uqrl.heads.head import Rows
from uqrl.heads.neural import probes
from uqrl.heads.neural.descent import Batch, Descent, Penalised
from uqrl.heads.neural.holdout import Holdout
from uqrl.heads.neural.indexed import Indexed, IndexedHead

_PRUNED, _LOG_ALPHA_BOUND = 3.0, 10.0
_WARM_UP = 300  # steps over which the prior comes in, lest it win before the data are heard


class MeanField(IndexedHead):
    """Blundell et al. 2015. Biases have no spread."""

    bayesian = True

    def network(self) -> nn.Module:
        return probes.replaced(
            super().network(), probes.WEIGHTED, GaussianWeights, "an nn.Linear or a convolution"
        )

    def descent(self, rows: int) -> Descent:
        layers = self.layers()

        def penalty(batch: Batch, _: Tensor) -> Tensor:
            weight = (
                (batch.number / _WARM_UP).clamp_max(1)
                * getattr(self.settings, "kl_weight", 1)
                / rows
            )
            return weight * torch.stack([self.divergence(layer).sum() for layer in layers]).sum()

        return Penalised(self.members, self.settings, penalty)

    def divergence(self, layer: "GaussianWeights") -> Tensor:
        """Each weight's KL divergence from the prior, up to a constant."""
        second_moment = layer.layer.weight.square() + layer.log_variance.exp()
        return (second_moment / self.settings.prior_sd**2 - layer.log_variance) / 2


class SparseDropout(MeanField):
    """A log-uniform prior, under which a weight that is mostly noise is pruned (Molchanov et al.
    2017). `learned["sparsity"]` is the share of those.
    """

    def divergence(self, layer: "GaussianWeights") -> Tensor:
        log_alpha = layer.log_alpha().clamp(-_LOG_ALPHA_BOUND, _LOG_ALPHA_BOUND)
        return softplus(-log_alpha) / 2 - 0.63576 * (1.8732 + 1.48695 * log_alpha).sigmoid()

    def conclude(self, rows: Rows, holdout: Holdout) -> None:
        masks = [layer.log_alpha() > _PRUNED for layer in self.layers()]
        for layer, pruned in zip(self.layers(), masks, strict=True):
            layer.layer.weight[pruned], layer.log_variance[pruned] = 0, -200
        for name, tensor in self.members.state().items():
            self.learned[f"network.{name}"].copy_(tensor)
        self.learned["sparsity"] = torch.cat([mask.flatten() for mask in masks]).double().mean()
        super().conclude(rows, holdout)


class GaussianDropout(IndexedHead):
    """Srivastava et al. 2014. Noise of the same variance takes the place of dropout layers."""

    def network(self) -> nn.Module:
        return probes.replaced(super().network(), probes.DROPOUTS, _Noise, "an nn.Dropout layer")


class GaussianWeights(Indexed):
    """Training draws outputs and not weights, which is steadier (Kingma et al. 2015)."""

    def __init__(self, layer: Any) -> None:
        super().__init__()
        self.layer, self.log_variance = layer, nn.Parameter(torch.full_like(layer.weight, -9.0))

    def log_alpha(self) -> Tensor:
        return self.log_variance - (self.layer.weight.square() + 1e-16).log()

    def forward(self, inputs: Tensor) -> Tensor:
        mean = self.layer(inputs)
        if self.training:
            variance = self._with(inputs.square(), self.log_variance.exp())
            return torch.addcmul(mean, (variance + 1e-12).sqrt(), torch.randn_like(mean))
        if self.draw is None:
            return mean
        return mean + self._with(
            inputs, (self.log_variance / 2).exp() * self.normals(self.log_variance)
        )

    def _with(self, inputs: Tensor, weight: Tensor) -> Tensor:
        if isinstance(self.layer, nn.Linear):
            return linear(inputs, weight)
        return self.layer._conv_forward(inputs, weight, None)


class _Noise(Indexed):
    def __init__(self, dropout: Any) -> None:
        super().__init__()
        self._sd = (dropout.p / (1 - dropout.p)) ** 0.5

    def forward(self, inputs: Tensor) -> Tensor:
        if self.training:
            return inputs * torch.empty_like(inputs).normal_(1, self._sd)
        return inputs if self.draw is None else inputs * (1 + self._sd * self.normals(inputs[0]))

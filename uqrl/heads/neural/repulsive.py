"""`repulsive`: an ensemble whose members approach the posterior (D'Angelo and Fortuin 2021)."""

import math

import torch
from torch import Tensor

from uqrl.heads.neural.descent import Batch, Descent
from uqrl.heads.neural.head import NeuralHead

_CONTEXT = 32  # rows between and around the data, at which functions are compared
_INDEPENDENT = 8.0  # about how many free values a function has over such rows
_LOGIT_SD = 8.0


class Repulsive(NeuralHead):
    def descent(self, rows: int) -> Descent:
        kind = _InFunctions if self.settings.space == "function" else _InWeights
        return kind(self, rows)


def repulsion(squared: Tensor) -> Tensor:
    """R, such that R @ particles is the gradient of the log of their kernel density, at each.

    Args:
        squared: distances between the particles, `... x count x count`.
    """
    count = squared.shape[-1]
    rows, columns = torch.triu_indices(count, count, 1, device=squared.device)  # no diagonal
    width = squared[..., rows, columns].median(dim=-1).values / math.log(count + 1) + 1e-12
    shares = (-squared / width[..., None, None]).softmax(dim=-1)
    return (shares - torch.ones_like(shares[..., 0]).diag_embed()) * 2 / width[..., None, None]


class _Repelling(Descent):
    replayable = False

    def __init__(self, head: Repulsive, rows: int) -> None:
        super().__init__(head.members, head.settings)
        self.rows, self.classes = rows, head.problem.classes


class _InWeights(_Repelling):
    """kde-WGD."""

    def gradients(self, batch: Batch) -> None:
        super().gradients(batch)
        weights, gradients = map(
            self.members.by_member, (self.members.parameters, self.adam.gradients)
        )
        flat = torch.cat(weights, dim=1)
        pull = repulsion(torch.cdist(flat, flat).square())
        pull.diagonal().add_(self.settings.prior_sd**-2)
        for own, gradient in zip(weights, gradients, strict=True):
            gradient.addmm_(pull, own, alpha=1 / self.rows)


class _InFunctions(_Repelling):
    """kde-fWGD, with a kernel for each output at each row: a few members cannot fill a space of
    many dimensions, but they can fill each of its axes.
    """

    def gradients(self, batch: Batch) -> None:
        own = batch.inputs[0, : len(batch.targets)][:_CONTEXT]
        if own.is_floating_point():
            shares = torch.rand_like(own.flatten(1)[:, 0]).view(-1, *[1] * (own.ndim - 1))
            own = torch.lerp(own, own.roll(1, 0), 2 * shares - 0.5) + 0.3 * torch.randn_like(own)
        super().gradients(batch.with_rows(own, self._slope))

    def _slope(self, outputs: Tensor) -> Tensor:
        """Of the log density of the members, less that of a Gaussian prior."""
        values = outputs[..., : self.classes or 1].movedim(0, -1)[..., None]
        sd = self.settings.prior_sd * (_LOGIT_SD if self.classes else 1)
        pull = repulsion((values - values.mT).square()) @ values + values / sd**2
        slope = torch.zeros_like(outputs)
        slope[..., : self.classes or 1] = pull[..., 0].movedim(-1, 0).clamp(-10, 10)
        return slope * (_INDEPENDENT / outputs.shape[1] / self.rows)

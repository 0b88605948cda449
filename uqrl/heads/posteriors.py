"""Gaussian posteriors over the weights of a linear layer, `features x outputs`."""

from dataclasses import dataclass

import torch
from torch import Tensor

_MOST_EXACT = 1200  # weights, past which the curvature is taken as a Kronecker product
_LEAST_PRECISION, _MOST_PRECISION = 1e-8, 1e10


@dataclass(frozen=True)
class Posterior:
    """A curvature's eigenvalues, `features x outputs`, and eigenvectors in one or two factors."""

    eigenvalues: Tensor
    rotations: tuple[Tensor, ...]

    def determined(self, precision: Tensor) -> Tensor:
        """How many of the weights the data fix, under a prior of that precision."""
        return (self.eigenvalues / (self.eigenvalues + precision)).sum()

    def better_prior(self, weights: Tensor, precision: Tensor) -> Tensor:
        """A step towards the precision with the greatest evidence (MacKay 1992)."""
        step = self.determined(precision) / weights.square().sum().clamp_min(1e-30)
        return step.clamp(_LEAST_PRECISION, _MOST_PRECISION)

    def best_prior(self, weights: Tensor) -> Tensor:
        """That precision, for weights that stay as they are."""
        precision = weights.new_ones(())
        for _ in range(100):
            precision = self.better_prior(weights, precision)
        return precision

    def offsets(self, normals: Tensor, precision: Tensor) -> Tensor:
        """Draws of the weights less their mean, from standard normals of the same shape."""
        scaled = normals * (self.eigenvalues + precision).rsqrt()
        if len(self.rotations) == 1:
            return (scaled.flatten(1) @ self.rotations[0].T).view_as(normals)
        return self.rotations[0] @ scaled @ self.rotations[1].T


class Curvature:
    """The Gauss-Newton matrix of the log loss, summed over chunks of rows."""

    def __init__(self, features: int, outputs: int, device: torch.device) -> None:
        self._shape = (features, outputs)
        self._exact = outputs == 1 or features * outputs <= _MOST_EXACT
        sizes = [features * outputs] if self._exact else [features, outputs]
        self._factors = [torch.zeros(n, n, dtype=torch.float64, device=device) for n in sizes]

    def add_numbers(self, features: Tensor, noise: Tensor) -> None:
        """Rows with one output, under Gaussian noise of these variances."""
        self._factors[0] += features.T @ (features / noise[:, None])

    def add_classes(self, features: Tensor, probs: Tensor) -> None:
        if self._exact:
            weighted = features[:, :, None] * probs[:, None]
            total = self._factors[0].sub_(weighted.flatten(1).T @ weighted.flatten(1))
            within = torch.einsum("rfc,rg->fgc", weighted, features)
            total.view(*self._shape, *self._shape).diagonal(dim1=1, dim2=3).add_(within)
            return
        doubt = 1 - probs.square().sum(dim=1)  # the trace of each row's curvature in the outputs
        self._factors[0] += features.T @ (features * doubt[:, None])
        self._factors[1] += probs.sum(dim=0).diag() - probs.T @ probs

    def decomposed(self) -> Posterior:
        values, rotations = zip(*map(torch.linalg.eigh, self._factors), strict=True)
        first, *second = (each.clamp_min(0) for each in values)
        if self._exact:
            return Posterior(first.view(self._shape), rotations)
        return Posterior(first.outer(second[0] / second[0].sum().clamp_min(1e-30)), rotations)

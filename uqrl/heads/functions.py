"""A regressor's belief about the whole function, as a Gaussian over any set of inputs."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Self

import torch
from torch import Tensor

from uqrl.heads.kernels import Kernel, cholesky, covariance, inverse_root

_NUGGET = 1e-6


@dataclass(frozen=True)
class GaussianFunction:
    """Its covariance is the kernel's, if it has one, plus signed products of factors.

    So a GP takes away what its data explain, and an ensemble adds its members' departures.
    Inputs are `... x rows x columns`, and everything has gradients.

    Attributes:
        parts: from inputs to means, `... x rows`, and factors, `... x rows x len(signs)`.
        noise: from inputs to the variance of an outcome around the function.
    """

    parts: Callable[[Tensor], tuple[Tensor, Tensor]]
    signs: Tensor
    noise: Callable[[Tensor], Tensor]
    kernel: Kernel | None = None

    def moments(self, inputs: Tensor) -> tuple[Tensor, Tensor]:
        """Each row's mean and variance."""
        mean, factors = self.parts(inputs)
        prior = self.kernel["variance"] if self.kernel else 0
        return mean, (factors.square() @ self.signs + prior).clamp_min(1e-12)

    def joint(self, inputs: Tensor) -> tuple[Tensor, Tensor]:
        """The rows' means and covariance."""
        mean, factors = self.parts(inputs)
        return mean, self._between(inputs, factors, inputs, factors)

    def draws(self, inputs: Tensor, normals: Tensor) -> Tensor:
        """Joint draws at the rows, from standard normals of the same shape: `rows x draws`."""
        mean, joint = self.joint(inputs)
        return mean[:, None] + cholesky(joint) @ normals

    def having_tried(self, points: Tensor) -> Self:
        """As sure of `points` as if they had come out as expected (Ginsbourger et al. 2010)."""
        if not len(points):
            return self
        own = self.parts(points)[1]
        among = self._between(points, own, points, own)
        root = inverse_root(among + torch.full_like(among[0], _NUGGET).diag())

        def parts(inputs: Tensor) -> tuple[Tensor, Tensor]:
            mean, factors = self.parts(inputs)
            explained = self._between(inputs, factors, points, own) @ root
            return mean, torch.cat([factors, explained], dim=-1)

        return replace(self, parts=parts, signs=torch.cat([self.signs, -torch.ones_like(root[0])]))

    def shifted(self, change: Callable[[Tensor], Tensor]) -> Self:
        """With `change(inputs)` added to its mean."""

        def parts(inputs: Tensor) -> tuple[Tensor, Tensor]:
            mean, factors = self.parts(inputs)
            return mean + change(inputs), factors

        return replace(self, parts=parts)

    def _between(self, left: Tensor, ours: Tensor, right: Tensor, theirs: Tensor) -> Tensor:
        products = ours @ (theirs * self.signs).mT
        return products + covariance(left, right, self.kernel) if self.kernel else products

"""Batches of distributions over a number. The last axis of each tensor lists the components."""

import math
from dataclasses import dataclass, replace
from typing import Self

import torch
from torch import Tensor


@dataclass(frozen=True)
class Atoms:
    """Point masses: quantiles, samples, or the outcomes of an exact calculation.

    Attributes:
        values: `... x atoms`, in any order.
        weights: probabilities that broadcast against `values`; equal if left out.
    """

    values: Tensor
    weights: Tensor | None = None

    def __neg__(self) -> Self:
        return replace(self, values=-self.values)

    def expect(self, per_component: Tensor) -> Tensor:
        """The weighted mean over the last axis."""
        if self.weights is None:
            return per_component.mean(dim=-1)
        return (per_component * self.weights).sum(dim=-1)

    @property
    def mean(self) -> Tensor:
        return self.expect(self.values)

    @property
    def variance(self) -> Tensor:
        return self.expect((self.values - self.mean[..., None]).square())

    def below(self, threshold: Tensor) -> Tensor:
        """P(X < threshold)."""
        return self.expect((self.values < threshold[..., None]).to(self.values.dtype))

    def shortfall(self, threshold: Tensor) -> Tensor:
        """E[max(threshold - X, 0)]."""
        return self.expect((threshold[..., None] - self.values).relu())

    def quantile(self, level: float | Tensor) -> Tensor:
        """The least x with P(X <= x) >= level. A tensor of levels broadcasts over the batch."""
        if self.weights is None:
            values = self.values.sort(dim=-1).values
            rank = self._with_slack(level, torch.float64).mul(values.shape[-1]).ceil().long() - 1
        else:
            values, weights = torch.broadcast_tensors(self.values, self.weights)
            values, order = values.sort(dim=-1)
            mass = weights.gather(-1, order).cumsum(dim=-1)
            wanted = self._with_slack(level, mass.dtype) * mass[..., -1]
            rank = (mass < wanted[..., None]).sum(dim=-1)
        return values.gather(-1, rank.expand(values.shape[:-1])[..., None]).squeeze(-1)

    def _with_slack(self, level: float | Tensor, dtype: torch.dtype) -> Tensor:
        """A hair under `level`, so that rounding in a sum of masses cannot skip an atom."""
        slack = 1e-12 if dtype == torch.float64 else 1e-6
        return (self.values.new_full((), 1 - slack, dtype=torch.float64) * level).to(dtype)


@dataclass(frozen=True, kw_only=True)
class GaussianMixture(Atoms):
    """Atoms blurred by Gaussian noise: `values` are the means. A variance may be zero."""

    variances: Tensor

    @property
    def variance(self) -> Tensor:
        return super().variance + self.expect(self.variances)

    def below(self, threshold: Tensor) -> Tensor:
        gap, _, z = self._standardised(threshold)
        return self.expect(torch.where(self.variances > 0, torch.special.ndtr(z), gap > 0))

    def shortfall(self, threshold: Tensor) -> Tensor:
        gap, sd, z = self._standardised(threshold)
        smooth = gap * torch.special.ndtr(z) + sd * _log_normal_density(z).exp()
        return self.expect(torch.where(self.variances > 0, smooth, gap.relu()))

    def quantile(self, level: float | Tensor) -> Tensor:
        # The mixture's quantile lies between those of its components.
        wanted = self._with_slack(level, self.values.dtype)
        own = self.values + torch.special.ndtri(wanted)[..., None] * self.variances.sqrt()
        low, high = own.amin(dim=-1), own.amax(dim=-1)
        steepness = math.sqrt(0.5) / self._sd
        for _ in range(64 if own.shape[-1] > 1 else 0):
            middle = (low + high) / 2
            # Twice `below`, in a third of its passes. Half an atom at `middle` still brackets it.
            twice = self.expect(((self.values - middle[..., None]) * steepness).erfc())
            reached = twice >= 2 * wanted
            low, high = torch.where(reached, low, middle), torch.where(reached, middle, high)
        return low

    def log_prob(self, outcome: Tensor) -> Tensor:
        """The log density at `outcome`."""
        _, sd, z = self._standardised(outcome)
        log_weights = -math.log(z.shape[-1]) if self.weights is None else self.weights.log()
        return (_log_normal_density(z) - sd.log() + log_weights).logsumexp(dim=-1)

    def _standardised(self, point: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        gap, sd = point[..., None] - self.values, self._sd
        return gap, sd, gap / sd

    @property
    def _sd(self) -> Tensor:
        return self.variances.clamp_min(torch.finfo(self.variances.dtype).tiny).sqrt()


def _log_normal_density(z: Tensor) -> Tensor:
    return -(z.square() + math.log(2 * math.pi)) / 2

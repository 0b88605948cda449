"""Increasing maps of an outcome, under which it may look more like a Gaussian process."""

from dataclasses import dataclass

import torch
from torch import Tensor


@dataclass(frozen=True)
class Warp:
    """log(1 + u (e^bend - 1)) / bend, where u runs from 0 to 1 over the outcomes; standardised.

    A positive bend spreads the low outcomes, and a negative one the high. Beyond the outcomes
    that were seen it goes on straight. Fields may hold several warps along a last axis.
    """

    low: Tensor
    span: Tensor
    bend: Tensor
    centre: Tensor
    spread: Tensor

    @classmethod
    def of(cls, outcomes: Tensor, bends: Tensor) -> "Warp":
        low, span = outcomes.min(), outcomes.max() - outcomes.min()
        constant = span <= 1e-13 * low.abs()
        span = torch.where(constant, 1e-6 * low.abs().clamp_min(1e-100), span)
        bends = torch.where(bends == 0, 1e-9, bends)
        plain = cls(low, span, bends, torch.zeros_like(bends), torch.ones_like(bends))
        warped = plain(outcomes[:, None])
        spread = torch.where(constant, 1, warped.std(dim=0, correction=0))
        return cls(low, span, bends, warped.mean(dim=0), spread)

    def pick(self, index: Tensor | int, level: Tensor | float = 0.0) -> "Warp":
        """One of several, moved so that `level` becomes zero."""
        centre = self.centre[index] + level * self.spread[index]
        return Warp(self.low, self.span, self.bend[index], centre, self.spread[index])

    def __call__(self, outcomes: Tensor) -> Tensor:
        unit = (outcomes - self.low) / self.span
        inside = unit.clamp(0, 1)
        bent = (inside * self.bend.expm1()).log1p() / self.bend
        return (bent + (unit - inside) * self._slope(inside) - self.centre) / self.spread

    def inverse(self, warped: Tensor) -> Tensor:
        bent = warped * self.spread + self.centre
        within = bent.clamp(0, 1)
        inside = (within * self.bend).expm1() / self.bend.expm1()
        return self.low + self.span * (inside + (bent - within) / self._slope(inside))

    def log_slopes(self, outcomes: Tensor) -> Tensor:
        """Up to a constant, which all warps of the same outcomes share."""
        return (self._slope((outcomes - self.low) / self.span) / self.spread).log()

    def _slope(self, unit: Tensor) -> Tensor:
        return self.bend.expm1() / self.bend / (1 + unit * self.bend.expm1())

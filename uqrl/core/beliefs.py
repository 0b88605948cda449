"""Beliefs: several draws of an unknown function, each a distribution over outcomes.

Disagreement between draws is epistemic uncertainty, and spread inside a draw is aleatoric.
"""

import math
from dataclasses import dataclass

import torch
from numpy.typing import ArrayLike
from torch import Tensor

from uqrl.core.distributions import Atoms, GaussianMixture
from uqrl.core.errors import UqrlError
from uqrl.core.risk import Risk


@dataclass(frozen=True)
class Belief:
    """A belief about numbers. Uncertainties are variances, split by the law of total variance.

    Attributes:
        draws: quantiles, samples or Gaussian mixtures, `draws x ... x components`.
    """

    draws: Atoms

    @property
    def mean(self) -> Tensor:
        return self.draws.mean.mean(dim=0)

    @property
    def epistemic(self) -> Tensor:
        """The variance between the draws' means."""
        return Atoms(self.draws.mean.movedim(0, -1)).variance

    @property
    def aleatoric(self) -> Tensor:
        """The mean of the draws' variances."""
        return self.draws.variance.mean(dim=0)

    @property
    def total(self) -> Tensor:
        return self.epistemic + self.aleatoric

    def risk(self, risk: str | Risk, *, maximize: bool = True) -> Tensor:
        """The risk of each draw's own distribution, averaged over draws."""
        return Risk.parse(risk).of(self.draws, maximize=maximize).mean(dim=0)

    def log_prob(self, outcomes: ArrayLike | Tensor) -> Tensor:
        """The log density of the mixture over draws."""
        if not isinstance(self.draws, GaussianMixture):
            raise UqrlError("This belief is made of point masses, which have no density.")
        each = self.draws.log_prob(torch.as_tensor(outcomes).to(self.draws.values))
        return each.logsumexp(dim=0) - math.log(len(each))


@dataclass(frozen=True)
class ClassBelief:
    """A belief about classes. Uncertainties are in nats.

    Attributes:
        draws: class probabilities, `draws x rows x classes`.
    """

    draws: Tensor

    @property
    def probs(self) -> Tensor:
        return self.draws.mean(dim=0)

    @property
    def epistemic(self) -> Tensor:
        """The mutual information of label and draw (Houlsby et al. 2011)."""
        return (self.total - self.aleatoric).clamp_min(0)

    @property
    def aleatoric(self) -> Tensor:
        """The mean of the draws' entropies."""
        return entropy(self.draws).mean(dim=0)

    @property
    def total(self) -> Tensor:
        """The entropy of the mean prediction."""
        return entropy(self.probs)

    def log_prob(self, classes: ArrayLike | Tensor) -> Tensor:
        """The log probability of each row's class index, under the mixture over draws."""
        index = torch.as_tensor(classes, device=self.draws.device).long()
        return self.probs.gather(-1, index[..., None]).squeeze(-1).log()


def entropy(probs: Tensor) -> Tensor:
    """Nats, over the last axis."""
    return torch.special.entr(probs).sum(dim=-1)

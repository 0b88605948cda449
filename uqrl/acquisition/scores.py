"""Strategies that score each row alone."""

import torch
from torch import Tensor

from uqrl.acquisition.pool import Pool
from uqrl.core.beliefs import AnyBelief, ClassBelief


def closeness(belief: ClassBelief) -> Tensor:
    """One less the gap between the two likeliest classes."""
    first, second = belief.probs.topk(2, dim=1).values.unbind(dim=1)
    return (1 - first + second).clamp_min(0)


def information(belief: AnyBelief) -> Tensor:
    """What a label would tell about the model, in nats (BALD; Houlsby et al. 2011)."""
    if isinstance(belief, ClassBelief):
        return belief.epistemic
    return (belief.epistemic / noise(belief)).log1p() / 2


def noise(belief: AnyBelief) -> Tensor:
    """The aleatoric variance, kept off zero for draws that are single numbers."""
    return belief.aleatoric.clamp_min(1e-150)


def random(pool: Pool, count: int) -> Tensor:
    return pool.open[pool.random.choice(len(pool.open), count, replace=False)]


def margin(pool: Pool, count: int) -> Tensor:
    return pool.best(pool.scored(closeness), count)


def least_confidence(pool: Pool, count: int) -> Tensor:
    return pool.best(pool.scored(lambda belief: -belief.probs.amax(dim=1)), count)


def entropy(pool: Pool, count: int) -> Tensor:
    return pool.best(pool.scored(lambda belief: belief.total), count)


def variance(pool: Pool, count: int) -> Tensor:
    """Of the draws' means or, summed over classes, of their probabilities."""

    def between_draws(belief: AnyBelief) -> Tensor:
        if isinstance(belief, ClassBelief):
            return belief.draws.var(dim=0, correction=0).sum(dim=1)
        return belief.epistemic

    return pool.best(pool.scored(between_draws), count)


def bald(pool: Pool, count: int) -> Tensor:
    return pool.best(pool.scored(information), count)


def power_bald(pool: Pool, count: int) -> Tensor:
    """Sampling without replacement, in proportion to the score (Kirsch et al. 2023)."""
    gumbel = torch.from_numpy(pool.random.gumbel(size=len(pool.open)))
    return pool.best(pool.scored(information).log() + gumbel, count)

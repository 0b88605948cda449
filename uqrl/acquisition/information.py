"""Strategies that ask what rows tell about each other, through draws of the whole function."""

from dataclasses import replace
from itertools import islice
from typing import Any

import torch
from torch import Tensor

from uqrl.acquisition.greedy import lazily
from uqrl.acquisition.pool import Pool
from uqrl.acquisition.scores import noise
from uqrl.core.beliefs import ClassBelief, GaussianBelief, entropy
from uqrl.core.errors import UqrlError

_MOST_LABELINGS = 512
_SPENT = 1e-3  # the share of a batch's first gain, under which the draws have nothing left to tell
_TARGETS = 100
_NUMBERS_AT_ONCE = 2**22


def batch_bald(pool: Pool, count: int) -> Tensor:
    """Greedily, the most information from all the labels together (Kirsch et al. 2019).

    A few labels tell the draws apart. After that every gain is zero, so a new batch begins.
    """
    rows, chosen = pool.sampled(count), list[int]()
    while len(chosen) < count:
        rows = rows[~torch.isin(rows, torch.tensor(chosen, dtype=torch.int64))]
        joint: Any = (
            _Labelings if isinstance(_functions(pool, rows[:1]), ClassBelief) else _Gaussians
        )(pool)
        for row in pool.pending[-count:] if not chosen else ():
            joint.add(row[None])
        bounds = torch.cat([joint.gains(part) for part in pool.chunks(rows)])
        picks = lazily(bounds, lambda places, joint=joint, rows=rows: joint.gains(rows[places]))  # type: ignore[misc]
        for place, gain in islice(picks, count - len(chosen)):
            if gain < _SPENT * bounds.max() and gain < bounds.max():
                break
            chosen.append(int(rows[place]))
            joint.add(rows[[place]])
    return torch.tensor(chosen)


def epig(pool: Pool, count: int) -> Tensor:
    """The mean information about the labels of 100 random rows (Bickford Smith et al. 2023)."""
    rows = pool.sampled(count)
    targets = _functions(pool, rows[pool.random.permutation(len(rows))[:_TARGETS]])

    def about_numbers(belief: Any) -> Tensor:
        own, other = (
            (b.draws.mean - b.mean) / (b.epistemic + noise(b)).sqrt() for b in (belief, targets)
        )
        correlations = own.T @ other / len(own)
        return -correlations.square().clamp_max(1 - 1e-12).neg().log1p().mean(dim=1) / 2

    def about_classes(belief: ClassBelief) -> Tensor:
        others = targets.draws.flatten(1) / len(targets.draws)
        parts = belief.draws.split(
            max(_NUMBERS_AT_ONCE // (others.shape[1] * belief.draws.shape[2]), 1), 1
        )
        joint = torch.cat(
            [entropy((part.flatten(1).T @ others).view(part.shape[1], -1)) for part in parts]
        )
        return belief.total + targets.total.mean() - joint / len(targets.total)

    scores = pool.scored(about_classes if isinstance(targets, ClassBelief) else about_numbers, rows)
    return replace(pool, open=rows).best(scores, count)


def _functions(pool: Pool, rows: Tensor) -> Any:
    if isinstance(belief := pool.belief(rows), GaussianBelief):
        raise UqrlError(
            "This strategy needs draws of the whole function, which gp and linear regressors do "
            "not give. Use an ensemble, or the strategy variance or lcmd."
        )
    return belief


class _Labelings:
    """The ways that the chosen rows might be labeled, each as weights on the draws."""

    def __init__(self, pool: Pool) -> None:
        self._pool, draws = pool, pool.belief(pool.open[:1]).draws
        self._weights = draws.new_full((1, len(draws)), 1 / len(draws))
        self._chances = draws.new_ones(1)

    def gains(self, rows: Tensor) -> Tensor:
        belief = self._pool.belief(rows)
        size = max(_NUMBERS_AT_ONCE // (len(self._weights) * belief.draws.shape[2]), 1)
        after = [
            self._chances @ entropy(torch.tensordot(self._weights, part, 1))
            for part in belief.draws.split(size, 1)
        ]
        return (torch.cat(after) - (self._chances @ self._weights) @ entropy(belief.draws)).cpu()

    def add(self, row: Tensor) -> None:
        """All labelings are kept until they are too many, and then a sample of them."""
        joint = (self._weights[:, None] * self._pool.belief(row).draws[:, 0].T).flatten(0, 1)
        totals = joint.sum(dim=1)
        chances = self._chances.repeat_interleave(len(joint) // len(self._chances)) * totals
        if len(chances) > _MOST_LABELINGS:
            counts = self._pool.random.multinomial(_MOST_LABELINGS, (chances / chances.sum()).cpu())
            chances = chances.new_tensor(counts / _MOST_LABELINGS)
        self._weights, self._chances = (joint / totals[:, None])[chances > 0], chances[chances > 0]


class _Gaussians:
    """The same for numbers, taking the draws for a Gaussian: a covariance over their weights."""

    def __init__(self, pool: Pool) -> None:
        self._pool, means = pool, pool.belief(pool.open[:1]).draws.mean
        self._covariance = means.new_full((len(means),), 1 / len(means)).diag()

    def gains(self, rows: Tensor) -> Tensor:
        signal = self._signal(rows)
        return (signal * (self._covariance @ signal)).sum(dim=0).clamp_min(0).log1p().cpu() / 2

    def add(self, row: Tensor) -> None:
        pull = self._covariance @ (signal := self._signal(row))
        self._covariance -= pull @ pull.T / (1 + signal.T @ pull)

    def _signal(self, rows: Tensor) -> Tensor:
        belief = self._pool.belief(rows)
        return (belief.draws.mean - belief.mean) / noise(belief).clamp_min(
            1e-9 * belief.epistemic
        ).sqrt()

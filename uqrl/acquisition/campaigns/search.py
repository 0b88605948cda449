"""Finding the allowed point with the highest score."""

from collections.abc import Callable, Set
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from uqrl.acquisition.campaigns.criteria import Score
from uqrl.acquisition.campaigns.parameters import Floats
from uqrl.acquisition.campaigns.space import Space, keys
from uqrl.heads.minimising import minimise, with_gradient
from uqrl.heads.settings import SDS_PER_RANGE

_SPREAD, _NEAR = 640, 384  # starts: all over the space, and around the best trials
_MOST_LISTED = 4096  # points of a grid that are simply all scored
_CLIMBERS, _CLIMB_STEPS, _MOVES = 6, 14, 32
_AT_ONCE = 1024


@dataclass
class Search:
    """Over one space, for the points of one batch.

    Attributes:
        barred: the keys of points that may not be suggested.
        like: a point of the batch, whose per-batch values the rest share.
    """

    space: Space
    features: Callable[[Floats], Tensor]
    random: np.random.Generator
    barred: Set[bytes]
    like: Floats | None = None

    @property
    def exhaustive(self) -> bool:
        every = self.space.every
        return every is not None and (self.space.listed or len(every) <= _MOST_LISTED)

    def starts(self, leaders: Floats) -> Floats:
        """Untried points, some of them near `leaders`. With none, the space is used up."""
        space = self.space
        if not self.exhaustive:
            points = space.sample(_SPREAD, self.random, self.like)
            if self.like is not None:
                leaders = np.where(space.shared, self.like, leaders)
            if len(leaders := leaders[space.holds(leaders)]):
                points = np.vstack([points, self._around(leaders, _NEAR // len(leaders), 0.3)])
            if len(points := self._untried(points)) or space.every is None:
                return points
        return self._untried(space.sample(2**62, self.random, self.like))

    def best(self, score: Score, points: Floats, *, climb: bool) -> Floats:
        """The best of `points`, or a better one that they lead to."""
        if not climb or self.exhaustive:
            return points[self._scored(score, points, None if not climb else _AT_ONCE).argmax()]
        space, values = self.space, self._scored(score, points)
        # The best of all, and the best of those that were not placed near a leader.
        spread = np.argsort(-values[:_SPREAD])[: _CLIMBERS // 2]
        chosen = list(dict.fromkeys([*spread, *np.argsort(-values)[:_CLIMBERS]]))[:_CLIMBERS]
        points, values = points[chosen], values[chosen]
        reaches: list[float] = [0]  # which stands for a climb by gradient
        if space.stepped.any() or space.limits:
            reaches = [0.4, 0.2, 0, 0.1, 0.03, *[0.1, 0.03, 0.01, 0.003] * bool(space.limits)]
        for reach in reaches:
            others = self._around(points, _MOVES, reach) if reach else self._climbed(score, points)
            fresh = np.array([key not in self.barred for key in keys(space.rounded(others))])
            found = np.where(fresh, self._scored(score, others), -np.inf).reshape(len(points), -1)
            others = others.reshape(*found.shape, -1)[np.arange(len(points)), found.argmax(axis=1)]
            points = np.where((found.max(axis=1) > values)[:, None], others, points)
            values = np.maximum(values, found.max(axis=1))
        return points[values.argmax()]

    def _around(self, points: Floats, each: int, reach: float) -> Floats:
        reaches = reach * 0.05 ** self.random.random(len(points) * each)
        return self.space.moved(
            points.repeat(each, axis=0), reaches, self.random, self.like is not None
        )

    def _climbed(self, score: Score, points: Floats) -> Floats:
        """By gradient, along the numbers that no equality ties, as if they had no steps."""
        space = self.space
        axes = space.numeric & ~space.tied & ~(space.shared & (self.like is not None))
        if not axes.any():
            return points
        features = self.features(points)
        columns = torch.tensor(np.flatnonzero(axes[space.groups]), device=features.device)

        def loss(free: Tensor) -> Tensor:
            return -score(features.index_copy(1, columns, free)).sum()

        found = minimise(
            with_gradient(loss), features[:, columns], SDS_PER_RANGE / 2, 1e-4, _CLIMB_STEPS
        )
        return space.with_features(points, found.nan_to_num().cpu().numpy(), axes)

    def _scored(self, score: Score, points: Floats, at_once: int | None = _AT_ONCE) -> Floats:
        parts = np.split(points, range(0, len(points), at_once or len(points))[1:])
        values = torch.cat([score(self.features(part)) for part in parts])
        return values.nan_to_num(-1e300, neginf=-1e300).cpu().numpy()

    def _untried(self, points: Floats) -> Floats:
        return points[
            np.array([key not in self.barred for key in keys(self.space.rounded(points))], bool)
        ]

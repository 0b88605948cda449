"""Uncertainty herding (Bae, Oliveira and Sutherland 2025)."""

from functools import partial
from itertools import islice

import numpy as np
import torch
from torch import Tensor

from uqrl.acquisition.greedy import lazily
from uqrl.acquisition.points import centred, is_embedding
from uqrl.acquisition.pool import Pool
from uqrl.acquisition.scores import closeness
from uqrl.core.beliefs import AnyBelief, ClassBelief
from uqrl.core.distances import blocks, nearest, squared

_PROBES = 256
_WIDTH = 0.65
_LABELS_TO_TRUST, _POWERS = 10, (0.3, 2)


def uherding(pool: Pool, count: int) -> Tensor:
    """Greedily, the row that most raises the uncertain rows' likeness to something labeled.

    Likeness is a Gaussian kernel, about as wide as the share of the pool that each label covers.
    """
    rows, weights = _weighted_sample(pool, count)
    points, centres = pool.features(rows), pool.features(pool.covered)
    if is_embedding(points.shape[1]):
        points, centres = (
            torch.nn.functional.normalize(x.float(), dim=1) for x in (points, centres)
        )
    points, centres = centred(points, centres)
    rate = -1 / bandwidth(points, len(centres) + count, pool)
    covered, norms = nearest(points, centres)[0].mul_(rate).exp_(), points.square().sum(dim=1)

    def gains(distances: Tensor) -> Tensor:
        return distances.mul_(rate).clamp_(-60, 0).exp_().sub_(covered).relu_() @ weights

    def gains_at(places: Tensor) -> Tensor:
        return gains(squared(points[places], points, norms))

    chosen = []
    for place, _ in islice(
        lazily(torch.cat([*map(gains, blocks(points, points))]), gains_at), count
    ):
        chosen.append(place)
        torch.maximum(
            covered, squared(points[[place]], points, norms)[0].mul_(rate).exp_(), out=covered
        )
    return rows[chosen]


def bandwidth(points: Tensor, labels: int, pool: Pool) -> float:
    """The typical squared distance within which a point has one label's share of the others."""
    probes = points[pool.random.permutation(len(points))[:_PROBES]]
    reach = (
        squared(probes, points).kthvalue(min(len(points) // labels + 2, len(points)), dim=1).values
    )
    return _WIDTH * float(reach[reach > 1e-6].median().nan_to_num(1))


def _uncertainty(belief: AnyBelief, labels: int) -> Tensor:
    """With few labels per class a margin says little, so a power below 1 evens the rows out."""
    if not isinstance(belief, ClassBelief):
        return belief.epistemic
    return closeness(belief) ** float(
        np.clip(labels / belief.draws.shape[-1] / _LABELS_TO_TRUST, *_POWERS)
    )


def _weighted_sample(pool: Pool, count: int) -> tuple[Tensor, Tensor]:
    """Open rows and their uncertainty. Of many, a sample that favours the uncertain and has
    weights that keep its sums unbiased (Duffield, Lund and Thorup 2007).
    """
    weights = torch.ones(len(pool.open), dtype=torch.float64)
    if pool.all_beliefs is not None:
        weights = pool.scored(partial(_uncertainty, labels=len(pool.labeled)))
        weights = weights / weights.max().clamp_min(1e-300) + 1e-9
    rows = pool.open
    if len(rows) > (size := max(pool.sample, 4 * count)):
        top = (weights / torch.from_numpy(pool.random.random(len(rows)))).topk(size + 1)
        kept = top.indices[:size].sort().values
        rows, weights = rows[kept], weights[kept].clamp_min(top.values[size])
    return rows, weights.to(pool.device, torch.float32)

"""Strategies that spread a batch out."""

from collections.abc import Callable

import torch
from torch import Tensor

from uqrl.acquisition.points import centred
from uqrl.acquisition.pool import Pool
from uqrl.core.distances import nearest, squared
from uqrl.core.rows import add_rows


def coreset(pool: Pool, count: int) -> Tensor:
    """Again and again, the row farthest from all labeled and chosen (Sener and Savarese 2018)."""
    return _spread(pool, count, lambda gaps, _: gaps)


def lcmd(pool: Pool, count: int) -> Tensor:
    """The farthest row of the cluster with the most squared distance (Holzmuller et al. 2023)."""

    def within_the_largest(gaps: Tensor, clusters: Tensor) -> Tensor:
        sizes = add_rows(gaps.new_zeros(len(pool.covered) + count, 1), clusters, gaps.clamp_min(0))
        return torch.where(clusters == sizes.argmax(), gaps, gaps.clamp_max(0))

    return _spread(pool, count, within_the_largest)


def badge(pool: Pool, count: int) -> Tensor:
    """k-means++ on the last layer's gradients under the likeliest label (Ash et al. 2020).

    A gradient is an outer product of errors and features, so a distance needs neither made.
    """
    rows = torch.cat([pool.pending, pool.sampled(count)])
    errors = pool.scored(lambda belief: belief.probs.float(), rows).to(pool.device)
    errors[torch.arange(len(rows)), errors.argmax(dim=1)] -= 1
    features = pool.features(rows)
    features = (features / features.abs().max().clamp_min(1e-30)).float()
    norms = errors.square().sum(dim=1) * features.square().sum(dim=1)
    gaps, chosen = torch.full_like(norms, torch.inf), list[int]()
    for step in range(len(pool.pending) + count):
        if step < len(pool.pending):
            place = step
        elif not step:
            place = int(norms.argmax())
        else:
            weights = (
                (gaps.double() + 1e-30)
                .index_fill_(0, gaps.new_tensor(chosen, dtype=torch.int64), 0)
                .cumsum(0)
            )
            place = int(torch.searchsorted(weights, pool.random.random() * weights[-1], right=True))
        products = (errors @ errors[place]) * (features @ features[place])
        gaps = torch.minimum(gaps, (norms + norms[place] - 2 * products).clamp_min_(0))
        chosen.append(place)
    return rows[chosen[len(pool.pending) :]]


def _spread(pool: Pool, count: int, worth: Callable[[Tensor, Tensor], Tensor]) -> Tensor:
    """Pick by `worth`, from each row's squared distance to its nearest centre and which that is."""
    rows = pool.sampled(count)
    points, centres = centred(pool.features(rows), pool.features(pool.covered))
    (gaps, clusters), norms = nearest(points, centres), points.square().sum(dim=1)
    chosen = []
    for centre in range(len(centres), len(centres) + count):
        place = (
            int(worth(gaps, clusters).argmax()) if centre else int(pool.random.integers(len(rows)))
        )
        new = squared(points[[place]], points, norms)[0]
        gaps, clusters = torch.minimum(gaps, new), clusters.masked_fill_(new < gaps, centre)
        gaps[place] = -1
        chosen.append(place)
    return rows[chosen]

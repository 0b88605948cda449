"""Squared distances between rows, a block at a time."""

from collections.abc import Iterator

import torch
from torch import Tensor

_NUMBERS_AT_ONCE = 2**21


def squared(left: Tensor, right: Tensor, right_norms: Tensor | None = None) -> Tensor:
    """`len(left) x len(right)` squared distances."""
    norms = right.square().sum(dim=1) if right_norms is None else right_norms
    return (
        torch.addmm(norms, left, right.T, alpha=-2).add_(left.square().sum(1, True)).clamp_min_(0)
    )


def blocks(left: Tensor, right: Tensor) -> Iterator[Tensor]:
    """`squared`, for a few of the left rows at a time."""
    norms = right.square().sum(dim=1)
    return (
        squared(part, right, norms) for part in left.split(max(_NUMBERS_AT_ONCE // len(right), 64))
    )


def nearest(points: Tensor, centres: Tensor) -> tuple[Tensor, Tensor]:
    """Each point's squared distance to its nearest centre, infinite without any, and which."""
    if not len(centres):
        return points.new_full((len(points),), torch.inf), points.new_zeros(len(points)).long()
    gaps, which = zip(*(block.min(dim=1) for block in blocks(points, centres)), strict=True)
    return torch.cat(gaps), torch.cat(which)


def neighbours(points: Tensor, rows: Tensor, count: int) -> tuple[Tensor, Tensor]:
    """Squared distances to the nearest `rows`, ascending, and their places: `points x count`."""
    found = (block.topk(min(count, len(rows)), largest=False) for block in blocks(points, rows))
    gaps, which = zip(*found, strict=True)
    return torch.cat(gaps), torch.cat(which)

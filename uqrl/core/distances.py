"""Squared distances between rows, a block at a time."""

from collections.abc import Iterator

import torch
from torch import Tensor
from torch.nn.functional import pad

_NUMBERS_AT_ONCE = 2**21
_GROUP = 32


def squared(left: Tensor, right: Tensor, right_norms: Tensor | None = None) -> Tensor:
    """`len(left) x len(right)` squared distances."""
    norms = right.square().sum(dim=1) if right_norms is None else right_norms
    return (
        torch.addmm(norms, left, right.T, alpha=-2).add_(left.square().sum(1, True)).clamp_min_(0)
    )


def blocks(left: Tensor, right: Tensor) -> Iterator[Tensor]:
    """`squared`, for a few left rows at a time, with no gradients. Rounding may go under zero.

    Each is one product, written over the last: fresh blocks would fragment the heap.
    """
    left, right = left.detach(), right.detach()
    table = torch.cat([pad(-2 * right, (0, 1), value=1), right.square().sum(1, True)], dim=1).T
    size = max(_NUMBERS_AT_ONCE // len(right), 64)
    block = left.new_empty(min(size, len(left)), len(right))
    for part in left.split(size):
        own = torch.cat([part, pad(part.square().sum(1, True), (0, 1), value=1)], dim=1)
        yield torch.mm(own, table, out=block[: len(part)])


def neighbours(points: Tensor, rows: Tensor, count: int) -> tuple[Tensor, Tensor]:
    """Squared distances to the nearest `rows`, ascending, and their places: `points x count`."""
    count = min(count, len(rows))
    gaps, which = zip(*(_least(block, count) for block in blocks(points, rows)), strict=True)
    if points.requires_grad:
        places = torch.cat(which)
        return (points[:, None] - rows[places]).square().sum(dim=2), places
    return torch.cat(gaps).clamp_min_(0), torch.cat(which)


def nearest(points: Tensor, centres: Tensor) -> tuple[Tensor, Tensor]:
    """Each point's squared distance to its nearest centre, infinite without any, and which."""
    if not len(centres):
        return points.new_full((len(points),), torch.inf), points.new_zeros(len(points)).long()
    gaps, which = neighbours(points, centres, 1)
    return gaps[:, 0], which[:, 0]


def _least(block: Tensor, count: int) -> tuple[Tensor, Tensor]:
    """Each row's least entries lie in the groups with the least minima, which are quick to find."""
    if (groups := block.shape[1] // _GROUP) < 4 * count:
        return block.topk(count, largest=False)
    minima = block[:, : groups * _GROUP].unflatten(1, (_GROUP, groups)).amin(dim=1)
    best = minima.topk(count, largest=False, sorted=False).indices
    columns = torch.arange(block.shape[1], device=block.device)
    members = (best[:, None] + columns[: groups * _GROUP : groups, None]).flatten(1)
    places = torch.cat([members, columns[groups * _GROUP :].expand(len(block), -1)], dim=1)
    least, at = block.gather(1, places).topk(count, largest=False)
    return least, places.gather(1, at)

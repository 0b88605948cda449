"""Nearest rows, by brute force in chunks."""

import torch
from torch import Tensor

_PAIRS_AT_ONCE = 2**23


def nearest(queries: Tensor, rows: Tensor, count: int) -> tuple[Tensor, Tensor]:
    """Squared distances to the nearest `rows`, ascending, and their places: `queries x count`."""
    lengths, parts = rows.square().sum(dim=1), []
    for part in queries.split(max(_PAIRS_AT_ONCE // len(rows), 1)):
        found = torch.addmm(lengths, part, rows.T, alpha=-2).topk(
            min(count, len(rows)), largest=False
        )
        parts.append(
            ((found.values + part.square().sum(dim=1, keepdim=True)).clamp_min(0), found.indices)
        )
    squared, positions = map(torch.cat, zip(*parts, strict=True))
    return squared, positions

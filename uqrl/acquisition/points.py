"""Features as points to compare."""

import torch
from torch import Tensor

_NARROWEST_EMBEDDING = 128


def is_embedding(width: int) -> bool:
    """Wide rows are compared by direction. In a narrow one, the length matters too."""
    return width >= _NARROWEST_EMBEDDING


def centred(points: Tensor, *others: Tensor) -> list[Tensor]:
    """Singles about the points' mean and in their spread, where distances round least."""
    exact = points if points.dtype == torch.float64 else points.float()
    mean = exact.mean(dim=0)
    spread = (exact - mean).abs().max().clamp_min(torch.finfo(exact.dtype).tiny)
    return [((each.to(exact) - mean) / spread).float() for each in (exact, *others)]

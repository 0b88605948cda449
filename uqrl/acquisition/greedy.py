"""Greedy choice where a row's gain can only fall as others are chosen."""

from collections.abc import Callable, Iterator

import torch
from torch import Tensor

_AT_ONCE = 32


def lazily(bounds: Tensor, gains: Callable[[Tensor], Tensor]) -> Iterator[tuple[int, float]]:
    """Yield the place with the greatest gain, and that gain, again and again (Minoux 1978).

    Args:
        bounds: the gains at the start. An old gain bounds the present one, so only the places
            that could still be best are worked out again.
        gains: of some places, given those yielded so far.
    """
    bounds, fresh = bounds.clone(), torch.ones_like(bounds, dtype=torch.bool)
    for left in range(len(bounds), 0, -1):
        size = _AT_ONCE // 4
        while not fresh[place := int(bounds.argmax())]:
            stale = bounds.topk(min(size := min(2 * size, 8 * _AT_ONCE), left)).indices
            stale = stale[~fresh[stale]]
            stale = torch.cat([stale[stale != place], stale.new_tensor([place])])
            bounds[stale], fresh[stale] = gains(stale), True
        yield place, float(bounds[place])
        bounds[place] = -torch.inf
        fresh.zero_()

"""The rows that each member does not train on."""

from collections.abc import Callable

import torch
from torch import Tensor

from uqrl.heads.head import Rows

_BLOCKS = 16  # a member holds out two, and so trains on seven eighths of the rows
_MOST_JUDGED = 4000
_FEWEST_OF_A_CLASS = 4


class Holdout:
    """Blocks of rows in a ring, of which member m holds out m and m + 1.

    So two members that have not seen a block can judge it as a small ensemble, while every row
    still trains most of them.

    Attributes:
        blocks: positions of rows, `blocks x size`. With very few rows the size is 0.
    """

    def __init__(self, rows: Rows, blocks: Tensor, members: int) -> None:
        self._rows, self.blocks, self._members = rows, blocks, members
        self._own = torch.cat([blocks, blocks.roll(-1, 0)], dim=1)[:members]

    @classmethod
    def among(cls, rows: Rows, order: Tensor, members: int) -> "Holdout":
        """Of the first rows in `order`."""
        if not rows.targets.is_floating_point():  # a rare class needs all its rows
            order = order[rows.targets.bincount()[rows.targets[order]] >= _FEWEST_OF_A_CLASS]
        count = members if members > 2 else members + 1
        size = min(len(order) // max(_BLOCKS, count), _MOST_JUDGED // count)
        return cls(rows, order[: count * size].view(count, size), members)

    def __bool__(self) -> bool:
        return bool(self.blocks.numel())

    def weights(self) -> Tensor:
        """1 where a member trains on a row, and else 0: `rows x members`."""
        ones = self.blocks.new_ones(len(self._rows), self._members, dtype=torch.float32)
        return ones.scatter_(0, self._own.T, 0)

    def judged(self, outputs: Callable[[Tensor], Tensor], at_once: int) -> tuple[Tensor, Tensor]:
        """Outputs on held-out rows, with the members that hold each out first; and the targets."""
        parts = (
            outputs(self._rows.inputs(index.flatten()).unflatten(0, index.shape))
            for index in self._own.split(at_once, dim=1)
        )
        every = torch.cat(list(parts), dim=1)
        if self._members == 1:
            return every, self._rows.targets[self._own[0]]
        first, second = every.chunk(2, dim=1)
        shared = slice(0 if self._members > 2 else 1, self._members)
        pairs = torch.stack([first, second.roll(1, 0)])[:, shared]
        return pairs.flatten(1, 2), self._rows.targets[self.blocks[shared].flatten()]

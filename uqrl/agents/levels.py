"""The grid on which a table holds the return that an episode still needs."""

from dataclasses import dataclass

import torch
from torch import Tensor


@dataclass(frozen=True)
class Levels:
    """`count` amounts centred on zero, with each seed's `spacing`. They are a table's last axis.

    A risk taken per step has a single level, and ignores the need.
    """

    count: int
    spacing: Tensor

    @property
    def needs(self) -> Tensor:
        """`seeds x count`."""
        steps = torch.arange(self.count, device=self.spacing.device) - self.count // 2
        return steps * self.spacing[:, None]

    def of(self, seeds: Tensor) -> "Levels":
        return Levels(self.count, self.spacing[seeds])

    def around(self, needed: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """The levels on either side of `seeds x rows` needs, and the weight of the upper one."""
        position = needed / self.spacing[:, None] + self.count // 2
        position = position.nan_to_num_().clamp_(0, self.count - 1)
        lower = position.long()
        return lower, (lower + 1).clamp_max_(self.count - 1), position - lower

    def read(self, table: Tensor, states: Tensor, needed: Tensor) -> Tensor:
        """A table of pairs at `seeds x rows` states and needs: `seeds x rows x actions`."""

        def at(index: Tensor) -> Tensor:
            return table.flatten(2).gather(2, index[:, None].expand(-1, table.shape[1], -1)).mT

        if self.count == 1:
            return at(states)
        lower, upper, share = self.around(needed)
        first = states * self.count
        return torch.lerp(at(first + lower), at(first + upper), share[..., None])

    def respace(self, table: Tensor, onto: "Levels") -> Tensor:
        """A table of states, moved from these levels to others."""
        if self.count == 1:
            return table
        lower, upper, share = (part[:, None].expand_as(table) for part in self.around(onto.needs))
        return torch.lerp(table.gather(2, lower), table.gather(2, upper), share)

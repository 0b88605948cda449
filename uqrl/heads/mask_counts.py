"""Which action masks each finite state has shown, and how often."""

from dataclasses import dataclass

import torch
from torch import Tensor

from uqrl.core import graphs

SLOTS = 8


@dataclass(frozen=True)
class MaskCounts:
    """A mask may be a matter of chance, so a state's worth is an average over its masks.

    Attributes:
        legal: `seeds x states x slots x actions`.
        count: `seeds x states x slots`.
    """

    legal: Tensor
    count: Tensor

    @classmethod
    def empty(cls, seeds: int, states: int, actions: int, device: torch.device) -> "MaskCounts":
        legal = torch.ones(seeds, states, SLOTS, actions, dtype=torch.bool, device=device)
        return cls(legal, torch.zeros(seeds, states, SLOTS, dtype=torch.float32, device=device))

    def add(self, state: Tensor, mask: Tensor, chance: Tensor) -> None:
        """Count a mask at each flat (seed, state). Full slots are shared as in `OutcomeCounts`."""
        legal, count = self.legal.flatten(0, 2), self.count.view(-1)
        counts = self.count.flatten(0, 1)[state]
        same = (self.legal.flatten(0, 1)[state] == mask[:, None]).all(dim=-1) & (counts > 0)
        slot = counts.masked_fill(same, -1).argmin(dim=1)
        slot.add_(state, alpha=SLOTS)
        total = count[slot] + 1
        legal.index_copy_(0, slot, torch.where((chance * total < 1)[:, None], mask, legal[slot]))
        count.index_copy_(0, slot, total)

    def options(self) -> tuple[Tensor, Tensor]:
        """Penalties and shares: `masks x seeds x actions x states x 1`, and without the actions.

        A penalty is minus infinity on an illegal action. A state never seen allows everything.
        """
        used = SLOTS
        if not graphs.replays(self.count.device):  # where shapes may vary, skip the empty slots
            used = int(self.count.count_nonzero(dim=-1).max())
        count = self.count[..., : max(used, 1)].permute(2, 0, 1).clone()
        count[0] += count.sum(dim=0) == 0
        penalties = self.legal[:, :, : len(count)].permute(2, 0, 3, 1).float().log()
        return penalties[..., None].contiguous(), (count / count.sum(dim=0))[..., None]

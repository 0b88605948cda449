"""The size of returns in an unknown world, estimated as it is played."""

from dataclasses import dataclass

import torch
from torch import Tensor

from uqrl.envs.batch import Step

_FADE = 0.9  # per episode, so that early blundering is forgotten


@dataclass(frozen=True)
class RewardScale:
    """Per seed, so that no setting depends on the units of reward.

    Attributes:
        streaks: the most that has been gained, and lost, over any run of steps up to now.
        recent: the largest streak of either kind in recent episodes.
        records: the largest streak of each kind ever.
        unit: the smallest size of a reward that is not zero; zero until there is one.
    """

    streaks: Tensor
    recent: Tensor
    records: Tensor
    unit: Tensor

    def update(self, step: Step, gamma: float) -> None:
        reward = step.reward.float()
        self.streaks.mul_(gamma).add_(torch.stack([reward, -reward], dim=1)).relu_()
        faded = torch.where(step.done, self.recent * _FADE, self.recent)
        torch.maximum(faded, self.streaks.amax(dim=1), out=self.recent)
        torch.maximum(self.records, self.streaks, out=self.records)
        # A discounted value looks past truncation, so a discounted streak runs on through it.
        self.streaks.masked_fill_((step.done if gamma == 1 else step.terminated)[:, None], 0)
        size = reward.abs()
        smaller = (size > 0) & ((size < self.unit) | (self.unit == 0))
        torch.where(smaller, size, self.unit, out=self.unit)

    @property
    def best(self) -> Tensor:
        return self.records[:, 0]

    @property
    def extreme(self) -> Tensor:
        return self.records.amax(dim=1) + (self.unit == 0)

    @property
    def reach(self) -> Tensor:
        """About the largest return, of either sign, that is in play; 1 before any reward."""
        return torch.maximum(torch.maximum(self.recent, self.best), self.unit) + (self.unit == 0)

    def spacing(self, levels: int) -> Tensor:
        """A gap at which `levels` span the reach both ways, and the smallest reward is whole."""
        unit = self.unit + (self.unit == 0)
        return unit * (2 * self.reach / (levels * unit)).log2().ceil().exp2()

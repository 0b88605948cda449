"""Bellman backups through a drawn world.

Tables of states are `seeds x states x levels`, and of pairs `seeds x actions x states x levels`.
"""

import torch
from torch import Tensor

from uqrl.agents.levels import Levels
from uqrl.core.distributions import GaussianMixture
from uqrl.core.rows import add_rows, read_rows
from uqrl.heads.outcome_counts import DrawnWorld


class Backups:
    """Expectations over one world's edges.

    Earning a reward lowers what is needed, so an edge leads to another level as well as a state.
    """

    def __init__(self, world: DrawnWorld, gamma: float, levels: Levels) -> None:
        self.world, self._discount = world, world.going_on * gamma
        self._shape = (*world.unknown.shape[:3], levels.count)
        self._around = None
        if levels.count > 1:
            own = levels.of(world.owner)
            lower, upper, share = own.around(own.needs - world.reward)
            first = world.following[:, None] * levels.count
            self._around = (lower.add_(first).view(-1), upper.add_(first).view(-1), share)

    def value(self, rewards: Tensor, values: Tensor, prior: Tensor) -> Tensor:
        """Each pair's expected reward plus discounted value. Unseen outcomes are worth `prior`."""
        seen = self._expect(torch.addcmul(rewards, self._discount, self._ahead(values)))
        return seen.lerp_(prior, self.world.unknown)

    def moments(self, means: Tensor, variances: Tensor, prior: Tensor) -> tuple[Tensor, Tensor]:
        """Each pair's mean and variance of the return, by the law of total variance.

        Unseen outcomes move the mean but add no variance: ignorance is not risk.
        """
        world = self.world
        targets = torch.addcmul(world.reward, self._discount, self._ahead(means))
        mean = self._expect(targets)
        between = targets.sub_(read_rows(mean.flatten(0, 2), world.pair)).square_()
        within = torch.addcmul(world.noise, self._discount.square(), self._ahead(variances))
        return mean.lerp_(prior, world.unknown), self._expect(between.add_(within))

    def _ahead(self, table: Tensor) -> Tensor:
        """A table of states, at the end of each edge."""
        if self._around is None:
            return read_rows(table.view(-1, 1), self.world.following)
        lower, upper, share = self._around
        low, high = (table.view(-1).index_select(0, i).view_as(share) for i in (lower, upper))
        return low.lerp_(high, share)

    def _expect(self, by_edge: Tensor) -> Tensor:
        total = by_edge.new_zeros(self._shape)
        add_rows(total.flatten(0, 2), self.world.pair, by_edge * self.world.chance)
        return total


class Choices:
    """From tables of pairs to tables of states, by taking the legal action with the best score.

    Args:
        masks: `MaskCounts.options`, if the world has action masks.
    """

    def __init__(self, masks: tuple[Tensor, Tensor] | None) -> None:
        self._masks = masks

    def of(self, seeds: Tensor) -> "Choices":
        return Choices(self._masks and (self._masks[0][:, seeds], self._masks[1][:, seeds]))

    def value(self, scores: Tensor) -> Tensor:
        if self._masks is None:
            return scores.amax(dim=1)
        penalties, shares = self._masks
        return (scores + penalties).amax(dim=2).mul_(shares).sum(dim=0)

    def moments(self, scores: Tensor, means: Tensor, variances: Tensor) -> tuple[Tensor, Tensor]:
        """The chosen action's mean and variance. Which mask turns up is one more source of risk."""
        if self._masks is None:
            best = scores.max(dim=1, keepdim=True).indices
            return means.gather(1, best).squeeze(1), variances.gather(1, best).squeeze(1)
        penalties, shares = (part.transpose(0, 1) for part in self._masks)
        best = (scores[:, None] + penalties).max(dim=2).indices
        each = GaussianMixture(
            means.gather(1, best).movedim(1, -1),
            shares.movedim(1, -1),
            variances=variances.gather(1, best).movedim(1, -1),
        )
        return each.mean.contiguous(), each.variance.contiguous()

"""A head for finite worlds: counts of distinct transitions, and worlds drawn to fit them."""

from dataclasses import dataclass

import torch
from torch import Tensor

from uqrl.core import graphs
from uqrl.core.rows import add_rows
from uqrl.core.streams import Streams

# The prior on how readily a pair shows a new outcome: a tenth of a surprise in one repeat.
_PRIOR_SURPRISES, _PRIOR_REPEATS = 0.1, 1.0


@dataclass(frozen=True)
class DrawnWorld:
    """One world per seed, as a list of edges, each an outcome of a (seed, action, state) *pair*.

    Attributes:
        owner, pair, following: each edge's seed, and flat indices of its pair and (seed, state).
        going_on: 0 where the edge terminates, and otherwise 1.
        noise: the variance of its reward.
        unknown: each pair's chance of an outcome not seen yet, `seeds x actions x states x 1`.
            The edges' chances are conditional on that not happening.
    """

    owner: Tensor
    pair: Tensor
    following: Tensor
    chance: Tensor
    reward: Tensor
    noise: Tensor
    going_on: Tensor
    unknown: Tensor


@dataclass(frozen=True)
class OutcomeCounts:
    """For each pair, a few slots that each count one outcome: `seeds x actions x states x slots`.

    Attributes:
        successor: the state reached; -1 for termination, or -2 less the state for a fall into it.
        reward, spread: the mean of the slot's rewards, and their summed squared deviations.
        novelty: each seed's count of repeated tries that showed a new outcome, and the count that
            a concentration of 1 would lead one to expect.
    """

    count: Tensor
    successor: Tensor
    reward: Tensor
    spread: Tensor
    novelty: Tensor

    @classmethod
    def empty(cls, shape: tuple[int, int, int, int], device: torch.device) -> "OutcomeCounts":
        count, successor = (torch.zeros(shape, dtype=torch.int32, device=device) for _ in range(2))
        reward, spread = (torch.zeros(shape, dtype=torch.float32, device=device) for _ in range(2))
        return cls(count, successor, reward, spread, reward.new_zeros(shape[0], 2))

    def add(self, pair: Tensor, successor: Tensor, reward: Tensor, chance: Tensor) -> Tensor:
        """Count one transition per seed, and return how often its pair was tried before.

        A known successor with a new reward gets a new slot only while half are free, and otherwise
        joins the slot with the nearest reward. So noisy rewards cannot crowd out a rare successor.
        With no slot free, a new successor joins the rarest, and takes it over with a probability
        that leaves the counts unbiased (Ting 2018); `chance` is the uniform number for that.
        """
        slots = self.count.shape[-1]
        counts, successors, rewards = (
            table.view(-1, slots).index_select(0, pair)
            for table in (self.count, self.successor, self.reward)
        )
        used, tries = counts > 0, counts.sum(dim=1)
        alike = used & (successors == successor[:, None])
        gap, nearest = torch.where(alike, (rewards - reward[:, None]).abs(), torch.inf).min(dim=1)
        known = alike.any(dim=1)
        joins = known & ((gap == 0) | (used.sum(dim=1) >= slots // 2))
        slot = torch.where(joins, nearest, counts.argmin(dim=1)).add_(pair, alpha=slots)

        tables = [
            table.view(-1) for table in (self.count, self.successor, self.reward, self.spread)
        ]
        count, old_successor, mean, spread = (table.index_select(0, slot) for table in tables)
        count, error = count + 1, reward - mean
        takes_over = ~joins & (chance * count < 1)
        mean = torch.where(takes_over, reward, mean + error * joins / count)
        spread = torch.where(takes_over, 0, spread + error * joins * (reward - mean))
        new = (count, torch.where(takes_over, successor.int(), old_successor), mean, spread)
        for table, values in zip(tables, new, strict=True):
            table.index_copy_(0, slot, values)

        repeat = tries > 0
        self.novelty.add_(
            torch.stack([repeat & ~joins, repeat.float() / tries.clamp_min(1)], dim=1)
        )
        return tries

    def of(self, seeds: Tensor) -> "OutcomeCounts":
        """The counts of `seeds`. Repeat a seed to draw several worlds for it."""
        return OutcomeCounts(*(table[seeds] for table in vars(self).values()))

    def draw(self, streams: Streams | None) -> DrawnWorld:
        """A world from each seed's posterior; without `streams`, the world as observed.

        A pair's outcomes follow a Dirichlet process: those seen have Gamma(count) weights, and the
        unseen a Gamma(concentration) weight. The concentration is estimated from all pairs, so in
        a world that has never surprised, one try makes a pair all but known.
        """
        seeds, actions, states, slots = self.count.shape
        if graphs.replays(self.count.device):
            edge = torch.arange(self.count.numel(), device=self.count.device)
        else:  # empty slots weigh nothing, so where shapes may vary they are left out
            edge = self.count.view(-1).nonzero().squeeze(1)
        count, successor, reward, spread = (
            table.view(-1).index_select(0, edge)
            for table in (self.count, self.successor, self.reward, self.spread)
        )
        pair, owner = edge // slots, edge // (actions * states * slots)
        weight = count.float()
        seen = weight.clamp_min(1)
        noise, unseen = spread / seen, weight.new_zeros(seeds, actions, states, 1)
        if streams is not None:
            own = Streams(streams.keys[owner]).branch(edge % (actions * states * slots))
            for_weight, for_reward = own.normal(None, 2).unbind(dim=1)
            # Wilson and Hilferty's cube of a normal is close to a gamma variable.
            weight = (
                weight * (1 - 1 / (9 * seen) + for_weight / (9 * seen).sqrt()).clamp_min(0.1) ** 3
            )
            reward = reward + for_reward * (noise / seen).sqrt()
            surprises, repeats = self.novelty.view(seeds, 2, 1, 1, 1).unbind(dim=1)
            concentration = (surprises + _PRIOR_SURPRISES) / (repeats + _PRIOR_REPEATS)
            logs = streams.fork("unseen").uniform(None, 2, actions, states, 1).float().log_()
            # Gamma(c) is Gamma(1 + c) * U^(1/c), and c is small.
            unseen = logs[:, 0].div(concentration).clamp_min_(-60).exp_().mul_(logs[:, 1].neg())
        total = add_rows(torch.zeros_like(unseen).view(-1, 1), pair, weight).view_as(unseen)
        return DrawnWorld(
            owner,
            pair,
            following=torch.add(successor.clamp_min(0), owner, alpha=states),
            chance=(weight / total.view(-1).index_select(0, pair).clamp_min(1e-9))[:, None],
            reward=reward[:, None],
            noise=noise[:, None],
            going_on=(successor >= 0).float()[:, None],
            unknown=torch.where(total > 0, unseen / (unseen + total), 1),
        )

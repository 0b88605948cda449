"""`safe-explorer` where states are finite: each draw is a whole world, solved by backups."""

from collections.abc import Callable
from typing import NamedTuple

import torch
from torch import Tensor

from uqrl.agents.backups import Backups, levels_around
from uqrl.agents.episode_risk import best_threshold, utility
from uqrl.agents.learner import Task
from uqrl.agents.safe_explorer import SafeExplorer
from uqrl.agents.settings import SafeExplorerSettings
from uqrl.core import graphs
from uqrl.core.beliefs import Belief
from uqrl.core.distributions import GaussianMixture
from uqrl.core.storage import sections
from uqrl.core.streams import Draws, Streams
from uqrl.envs.batch import Step
from uqrl.heads.outcome_counts import DrawnWorld, OutcomeCounts

_UNTRIED = 5
_BELIEF_DRAWS = 32
_MOST_SWEEPS = 2000
# Undiscounted, a loop that pays nothing would keep any value for ever. So each step costs at
# least this share of the best return.
_LEAST_STEP_COST = 0.002

Sweep = Callable[[Tensor, Tensor], tuple[Tensor, Tensor, Tensor]]
"""From the states' values and variances to the pairs' scores and the states' new ones."""


class Plan(NamedTuple):
    """The score of each pair at each level, the levels' spacing, and the episode's threshold."""

    scores: Tensor
    spacing: Tensor
    threshold: Tensor


class TableExplorer(SafeExplorer):
    """The leader is drawn with an optimistic prior. The greedy policy trusts only what was seen."""

    @classmethod
    def footprint(cls, task: Task) -> int:
        levels = task.settings.levels if cls.over_episode(task) else 1
        pairs = task.spaces.inputs * task.spaces.actions
        return pairs * (40 * task.settings.outcomes + 200 * levels)

    def __init__(self, task: Task, streams: Streams) -> None:
        super().__init__(task, streams)
        self.settings: SafeExplorerSettings = task.settings
        self._levels = self.settings.levels if self.whole_episode else 1
        if self.whole_episode:
            self.discount = 1.0
        actions, states = task.spaces.actions, task.spaces.inputs
        shape = (self.seeds, actions, states, self.settings.outcomes)
        self.counts = OutcomeCounts.empty(shape, self.device)
        self._starts = self.zeros(states)
        self._barred = self.zeros(actions, states, 1)  # minus infinity where an action is illegal
        self._values, self._variances = (self.zeros(states, self._levels) for _ in range(2))
        self._leader = Plan(
            self.zeros(actions, states, self._levels), self.zeros() + 1, self.threshold
        )
        self._seed = torch.arange(self.seeds, device=self.device)
        self._replan = graphs.captured(self.replan, self.device)
        self.refresh()

    def state(self) -> dict[str, Tensor]:
        tables = {
            name: getattr(self, f"_{name}") for name in ("starts", "barred", "values", "variances")
        }
        return self.episode_state() | sections(
            counts=vars(self.counts),
            leader=tables | {"scores": self._leader.scores, "spacing": self._leader.spacing},
        )

    def refresh(self) -> None:
        self._greedy: Plan | None = None
        self._moments: tuple[Tensor, Tensor] | None = None

    def diverged(self) -> Tensor:
        return ~self._leader.scores.flatten(1).sum(dim=1).isfinite()

    def plan(self, steps: range) -> Draws:
        return {"takeover": self.streams.fork("takeover").uniform(steps)}

    def leaders_scores(self, observation: Tensor, needed: Tensor) -> Tensor:
        leader = self._leader
        return self._read(leader.scores, leader.spacing, observation[:, None], needed[:, None])[
            :, 0
        ]

    def act(self, observation: Tensor, mask: Tensor | None, draws: Draws) -> Tensor:
        self._bar(observation, mask)
        return super().act(observation, mask, draws)

    def remember(self, observation: Tensor, action: Tensor, step: Step, draws: Draws) -> None:
        seed, (actions, states) = self._seed, self._barred.shape[1:3]
        pair = (seed * actions + action) * states + observation
        successor = step.following.masked_fill(step.terminated, -1)
        first = self.counts.add(pair, successor, step.reward.float(), draws["takeover"])
        self._starts.scatter_add_(1, observation[:, None], (self.age == 0).float()[:, None])
        if step.mask is not None:
            self._bar(step.following, step.mask, unless=step.done)
        self._demote(observation, pair, first | (step.terminated & (step.cost > 0)))

    def _demote(self, state: Tensor, pair: Tensor, due: Tensor) -> None:
        """Rank a pair beside the worst until the next plan, so that a first try or a fall is not
        repeated on the strength of a plan that knew nothing of it.
        """
        scores = self._leader.scores
        here = scores[self._seed, :, state]
        demoted = torch.lerp(here.amin(dim=1), here.mean(dim=1), 0.01)
        rows = scores.flatten(0, 2)
        rows.index_copy_(0, pair, torch.where(due[:, None], demoted, rows.index_select(0, pair)))

    def learn(self, step: int) -> None:
        self.refresh()
        if (step + 1) % self.settings.plan_every == 0:
            self._replan({"lead": self.lead})

    def replan(self, draws: Draws) -> tuple[()]:
        """Draw the leader's world, and back its values up from where the last leader left them."""
        streams = self.streams.fork("leader").branch(draws["lead"])
        world, spacing = self.counts.draw(streams), self.scale.spacing(self._levels)
        sweep = self._sweeper(world, self._optimistic_prior(world, streams), spacing)
        values, variances = self._values, self._variances
        if self.whole_episode:  # the levels may have been respaced
            lower, upper, share = (
                part[:, None].expand_as(values)
                for part in self._around(self._needs(spacing), self._leader.spacing)
            )
            values = torch.lerp(values.gather(2, lower), values.gather(2, upper), share)
        for _ in range(self.settings.sweeps):
            scores, values, variances = sweep(values, variances)
        kept = (*self._leader, self._values, self._variances)
        new = (scores, spacing, self._threshold(values, spacing), values, variances)
        torch._foreach_copy_(kept, new)
        return ()

    def preferences(self, observations: Tensor, so_far: Tensor) -> Tensor:
        scores, spacing, threshold = self._greedy_plan()
        return self._read(scores, spacing, observations, threshold[:, None] - so_far)

    def belief(self, observations: Tensor, so_far: Tensor) -> Belief:
        """The greedy policy's return in worlds drawn from the posterior, with a neutral prior."""
        _, spacing, threshold = self._greedy_plan()
        self._moments = self._moments or self._evaluate_greedy()
        spacing, observations, needed = (
            x.repeat_interleave(_BELIEF_DRAWS, dim=0)
            for x in (spacing, observations, threshold[:, None] - so_far)
        )
        means, variances = (
            self._read(table, spacing, observations, needed).unflatten(0, (self.seeds, -1))
            for table in self._moments
        )
        means, variances = (x.movedim(1, 0)[..., None] for x in (means, variances))
        return Belief(GaussianMixture(means, variances=variances))

    def _optimistic_prior(self, world: DrawnWorld, streams: Streams) -> Tensor:
        """What the leader takes each pair's unseen outcomes to be worth."""
        scale = self.scale
        # A pair that was never tried is worth any journey made so far, even after discounting.
        untried = _UNTRIED * scale.extreme
        # Until something has paid, the size of the prize is unknown, so leaders differ widely.
        guess = torch.minimum(scale.reach / streams.fork("prize").uniform(None).float(), untried)
        tried = torch.where(scale.best > 0, scale.best, guess)
        ties = (
            streams.fork("ties").uniform(None, *self._barred.shape[1:]).float().mul_(1e-5).add_(1)
        )
        worth = torch.where(world.unknown == 1, untried.view(-1, 1, 1, 1), tried.view(-1, 1, 1, 1))
        return worth.mul_(ties).mul_(self.settings.optimism)

    def _sweeper(self, world: DrawnWorld, prior: Tensor, spacing: Tensor) -> Sweep:
        """One round of backups under the risk, where an unseen outcome returns `prior`."""
        risk, rewards = self.task.risk, world.reward
        backups = Backups(
            world, self.discount, self._levels, spacing if self.whole_episode else None
        )
        if self.whole_episode:
            # Pay each step the change that it makes in the utility of stopping there.
            needs = self._needs(spacing)
            stopping = utility(-needs, risk)
            least = _LEAST_STEP_COST * (self.scale.best + self.scale.reach / 10)[world.owner, None]
            toll = risk.level * (least + rewards.clamp_max(0)).relu()
            rewards = utility(rewards - needs[world.owner], risk) - stopping[world.owner] - toll
            prior = utility(prior - needs[:, None, None], risk) - stopping[:, None, None]

        def legal(scores: Tensor) -> Tensor:
            return scores + self._barred if self.task.spaces.masked else scores

        def on_expectation(values: Tensor, variances: Tensor) -> tuple[Tensor, Tensor, Tensor]:
            scores = backups.value(rewards, values, prior)
            return scores, legal(scores).amax(dim=1), variances

        def on_moments(values: Tensor, variances: Tensor) -> tuple[Tensor, Tensor, Tensor]:
            means, variances = backups.moments(values, variances, prior)
            scores = risk.of(GaussianMixture(means[..., None], variances=variances[..., None]))
            best = legal(scores).max(dim=1, keepdim=True).indices
            return scores, means.gather(1, best)[:, 0], variances.gather(1, best)[:, 0]

        return on_expectation if self.whole_episode or risk.neutral else on_moments

    def _greedy_plan(self) -> Plan:
        if self._greedy is None:
            spacing, floor = self.scale.spacing(self._levels), -self.scale.reach.view(-1, 1, 1, 1)
            sweep = self._sweeper(self.counts.draw(None), floor, spacing)
            scores, values, _ = _settled(sweep, torch.zeros_like(self._values), self.scale.reach)
            self._greedy = Plan(scores, spacing, self._threshold(values, spacing))
        return self._greedy

    def _evaluate_greedy(self) -> tuple[Tensor, Tensor]:
        """Each pair's mean and variance, with each seed's draws in a row along the first axis."""
        scores, spacing, _ = self._greedy_plan()
        policy = (scores + self._barred).argmax(dim=1, keepdim=True)
        policy, spacing, reach = (
            x.repeat_interleave(_BELIEF_DRAWS, dim=0) for x in (policy, spacing, self.scale.reach)
        )
        streams = Streams(Streams.start(0, _BELIEF_DRAWS, self.device).keys.repeat(self.seeds))
        world = self.counts.repeated(_BELIEF_DRAWS).draw(streams)
        prior = streams.fork("prior").normal(None, *self._barred.shape[1:]) * reach.view(
            -1, 1, 1, 1
        )
        backups = Backups(
            world, self.discount, self._levels, spacing if self.whole_episode else None
        )

        def sweep(values: Tensor, variances: Tensor) -> tuple[Tensor, Tensor, Tensor]:
            means, variances = backups.moments(values, variances, prior)
            return means, means.gather(1, policy)[:, 0], variances.gather(1, policy)[:, 0]

        _, values, variances = _settled(sweep, torch.zeros_like(policy[:, 0]).float(), reach)
        return backups.moments(values, variances, prior)

    def _needs(self, spacing: Tensor) -> Tensor:
        """The return still needed at each level, `seeds x levels`."""
        return (torch.arange(self._levels, device=self.device) - self._levels // 2) * spacing[
            :, None
        ]

    def _around(self, needed: Tensor, spacing: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        return levels_around(needed / spacing[:, None] + self._levels // 2, self._levels)

    def _threshold(self, values: Tensor, spacing: Tensor) -> Tensor:
        if not self.whole_episode:
            return self.zeros()
        needs, starts = self._needs(spacing), self._starts[..., None]
        from_start = (starts * values).sum(dim=1) / starts.sum(dim=1).clamp_min(1)
        return best_threshold(needs, from_start + utility(-needs, self.task.risk), self.task.risk)

    def _read(self, table: Tensor, spacing: Tensor, states: Tensor, needed: Tensor) -> Tensor:
        """A table of pairs at `seeds x rows` states and needs: `seeds x rows x actions`."""

        def at(level: Tensor | int) -> Tensor:
            index = (states * self._levels + level)[:, None].expand(-1, table.shape[1], -1)
            return table.flatten(2).gather(2, index).mT

        if not self.whole_episode:
            return at(0)
        lower, upper, share = self._around(needed, spacing)
        return torch.lerp(at(lower), at(upper), share[..., None])

    def _bar(self, state: Tensor, mask: Tensor | None, unless: Tensor | None = None) -> None:
        if mask is not None:
            index = state.view(-1, 1, 1, 1).expand(-1, mask.shape[1], 1, 1)
            barred = mask.float().log()[..., None, None]
            if unless is not None:
                barred = torch.where(
                    unless.view(-1, 1, 1, 1), self._barred.gather(2, index), barred
                )
            self._barred.scatter_(2, index, barred)


def _settled(sweep: Sweep, zeros: Tensor, reach: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """Sweep from zero until no seed's values move."""
    values = variances = zeros
    for _ in range(_MOST_SWEEPS):
        before = values
        scores, values, variances = sweep(values, variances)
        if not ((values - before).abs() > 1e-6 * reach[:, None, None]).any():
            break
    return scores, values, variances

"""`safe-explorer` where states are finite: each draw is a whole world, solved by backups."""

from collections.abc import Callable
from typing import NamedTuple

import torch
from torch import Tensor

from uqrl.agents.backups import Backups
from uqrl.agents.episode_risk import best_threshold, utility
from uqrl.agents.learner import Task
from uqrl.agents.levels import Levels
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
    """The score of each pair at each of some levels, and the episode's threshold."""

    scores: Tensor
    levels: Levels
    threshold: Tensor


class TableExplorer(SafeExplorer):
    """The leader is drawn with an optimistic prior. The greedy policy trusts only what was seen."""

    @classmethod
    def footprint(cls, task: Task, device: torch.device) -> int:
        levels = task.settings.levels if cls.over_episode(task) else 1
        pairs = task.spaces.inputs * task.spaces.actions
        slots = task.settings.outcomes
        edges = slots if graphs.replays(device) else min(slots, 3)  # a CPU skips the empty ones
        return pairs * (40 * slots + (24 + 60 * edges) * levels)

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
            self.zeros(actions, states, self._levels),
            Levels(self._levels, self.zeros() + 1),
            self.threshold,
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
            leader=tables | {"scores": self._leader.scores, "spacing": self._leader.levels.spacing},
        )

    def refresh(self) -> None:
        self._greedy: Plan | None = None
        self._moments: tuple[Tensor, Tensor] | None = None

    def diverged(self) -> Tensor:
        return ~self._leader.scores.flatten(1).sum(dim=1).isfinite()

    def plan(self, steps: range) -> Draws:
        return {"takeover": self.streams.fork("takeover").uniform(steps)}

    def leaders_scores(self, observation: Tensor, needed: Tensor) -> Tensor:
        scores, levels, _ = self._leader
        return levels.read(scores, observation[:, None], needed[:, None]).squeeze(1)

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
        world, levels, old = self.counts.draw(streams), self._fitting_levels(), self._leader
        sweep = self._sweeper(world, self._optimistic_prior(world, streams), levels)
        values, variances = old.levels.respace(self._values, levels), self._variances
        for _ in range(self.settings.sweeps):
            scores, values, variances = sweep(values, variances)
        torch._foreach_copy_(
            (old.scores, old.levels.spacing, old.threshold, self._values, self._variances),
            (scores, levels.spacing, self._threshold(values, levels), values, variances),
        )
        return ()

    def preferences(self, observations: Tensor, so_far: Tensor) -> Tensor:
        scores, levels, threshold = self._greedy_plan()
        return levels.read(scores, observations, threshold[:, None] - so_far)

    def belief(self, observations: Tensor, so_far: Tensor) -> Belief:
        """The greedy policy's return in worlds drawn from the posterior, with a neutral prior."""
        _, levels, threshold = self._greedy_plan()
        seed = self._seed.repeat_interleave(_BELIEF_DRAWS)
        self._moments = self._moments or self._evaluate_greedy(seed)
        place = (observations[seed], (threshold[:, None] - so_far)[seed])
        means, variances = (
            levels.of(seed).read(table, *place).unflatten(0, (self.seeds, -1)).movedim(1, 0)
            for table in self._moments
        )
        return Belief(GaussianMixture(means[..., None], variances=variances[..., None]))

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

    def _sweeper(self, world: DrawnWorld, prior: Tensor, levels: Levels) -> Sweep:
        """One round of backups under the risk, where an unseen outcome returns `prior`."""
        risk, rewards = self.task.risk, world.reward
        backups = Backups(world, self.discount, levels)
        if self.whole_episode:
            # Pay each step the change that it makes in the utility of stopping there.
            needs = levels.needs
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
            levels, reach = self._fitting_levels(), self.scale.reach
            sweep = self._sweeper(self.counts.draw(None), -reach.view(-1, 1, 1, 1), levels)
            scores, values, _ = _settled(sweep, torch.zeros_like(self._values), reach)
            self._greedy = Plan(scores, levels, self._threshold(values, levels))
        return self._greedy

    def _evaluate_greedy(self, seed: Tensor) -> tuple[Tensor, Tensor]:
        """Each pair's mean and variance in one drawn world for each entry of `seed`."""
        scores, levels, _ = self._greedy_plan()
        policy = (scores + self._barred).argmax(dim=1, keepdim=True)[seed]
        streams = Streams(Streams.start(0, _BELIEF_DRAWS, self.device).keys.repeat(self.seeds))
        backups = Backups(self.counts.of(seed).draw(streams), self.discount, levels.of(seed))
        reach = self.scale.reach[seed]
        prior = streams.fork("prior").normal(None, *self._barred.shape[1:])
        prior *= reach.view(-1, 1, 1, 1)

        def sweep(values: Tensor, variances: Tensor) -> tuple[Tensor, Tensor, Tensor]:
            means, variances = backups.moments(values, variances, prior)
            return means, means.gather(1, policy)[:, 0], variances.gather(1, policy)[:, 0]

        _, values, variances = _settled(sweep, torch.zeros_like(policy[:, 0]).float(), reach)
        return backups.moments(values, variances, prior)

    def _fitting_levels(self) -> Levels:
        return Levels(self._levels, self.scale.spacing(self._levels))

    def _threshold(self, values: Tensor, levels: Levels) -> Tensor:
        if not self.whole_episode:
            return self.zeros()
        needs, starts = levels.needs, self._starts[..., None]
        from_start = (starts * values).sum(dim=1) / starts.sum(dim=1).clamp_min(1)
        return best_threshold(needs, from_start + utility(-needs, self.task.risk), self.task.risk)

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

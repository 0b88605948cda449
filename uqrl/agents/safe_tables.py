"""`safe-explorer` where states are finite: each draw is a whole world, solved by backups."""

from collections.abc import Callable
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import pad

from uqrl.agents.backups import Backups, Choices
from uqrl.agents.episode_risk import best_threshold, utility
from uqrl.agents.learner import Task
from uqrl.agents.levels import Levels
from uqrl.agents.safe_explorer import SafeExplorer
from uqrl.agents.settings import SafeExplorerSettings
from uqrl.core import graphs
from uqrl.core.beliefs import Belief
from uqrl.core.distributions import GaussianMixture
from uqrl.core.streams import Draws, Streams
from uqrl.core.tensors import sections
from uqrl.envs.batch import Step
from uqrl.heads.mask_counts import MaskCounts
from uqrl.heads.outcome_counts import DrawnWorld, OutcomeCounts

_UNTRIED = 5
_BELIEF_DRAWS = 32
_FINEST_TABLE = 2**16  # pairs x levels, for the greedy policy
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
        self._tries, self._falls = (self.zeros(actions, states, 1) for _ in range(2))
        self._masks = MaskCounts.empty(
            self.seeds, states * task.spaces.masked, actions, self.device
        )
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
            name: getattr(self, f"_{name}")
            for name in ("starts", "tries", "falls", "values", "variances")
        }
        return self.episode_state() | sections(
            counts=vars(self.counts),
            masks=vars(self._masks),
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
        if mask is not None:
            state = torch.add(observation, self._seed, alpha=self.task.spaces.inputs)
            self._masks.add(state, mask, draws["takeover"])
        return super().act(observation, mask, draws)

    def remember(self, observation: Tensor, action: Tensor, step: Step, draws: Draws) -> None:
        actions, states = self._tries.shape[1:3]
        pair = observation.add(action.add(self._seed, alpha=actions), alpha=states)
        fell = step.terminated & (step.cost > 0)
        successor = torch.where(step.terminated, -1 - fell * (1 + step.following), step.following)
        tries = self.counts.add(pair, successor, step.reward.float(), draws["takeover"])
        self._tries.view(-1).index_copy_(0, pair, tries.float() + 1)
        self._falls.view(-1).scatter_add_(0, pair, fell.float())
        self._starts.scatter_add_(1, observation[:, None], (self.age == 0).float()[:, None])
        self._demote(observation, pair, fell | (tries == 0))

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
        world.unknown.masked_fill_(self._owed_a_try(), 1)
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
        # A pair that is owed a try is worth any journey made so far, even after discounting.
        untried = _UNTRIED * scale.extreme
        # Until something has paid, the size of the prize is unknown, so leaders differ widely.
        guess = torch.minimum(scale.reach / streams.fork("prize").uniform(None).float(), untried)
        tried = torch.where(scale.best > 0, scale.best / 2, guess)
        ties = streams.fork("ties").uniform(None, *self._tries.shape[1:]).float().mul_(1e-5).add_(1)
        worth = torch.where(world.unknown == 1, untried.view(-1, 1, 1, 1), tried.view(-1, 1, 1, 1))
        return worth.mul_(ties).mul_(self.settings.optimism)

    def _sweeper(self, world: DrawnWorld, prior: Tensor, levels: Levels) -> Sweep:
        """One round of backups under the risk, where an unseen outcome returns `prior`."""
        rewards = world.reward
        backups, choices = Backups(world, self.discount, levels), self._choices()
        if self.whole_episode:
            # Pay each step the change that it makes in the utility of stopping there.
            needs, shares = levels.needs, self.shares[world.owner]
            stopping = utility(-needs, self.shares)
            least = _LEAST_STEP_COST * (self.scale.best + self.scale.reach / 10)[world.owner, None]
            toll = shares[:, None] * (least + rewards.clamp_max(0)).relu()
            rewards = utility(rewards - needs[world.owner], shares) - stopping[world.owner] - toll
            prior = utility(prior - needs[:, None, None], self.shares) - stopping[:, None, None]

        def on_expectation(values: Tensor, variances: Tensor) -> tuple[Tensor, Tensor, Tensor]:
            scores = backups.value(rewards, values, prior)
            return scores, choices.value(scores), variances

        def on_moments(values: Tensor, variances: Tensor) -> tuple[Tensor, Tensor, Tensor]:
            means, variances = backups.moments(values, variances, prior)
            scores = self.risk_of(GaussianMixture(means[..., None], variances=variances[..., None]))
            return scores, *choices.moments(scores, means, variances)

        return on_expectation if self.whole_episode or self.task.risk.neutral else on_moments

    def _greedy_plan(self) -> Plan:
        if self._greedy is None:
            levels, reach = self._finest_levels(), self.scale.reach
            sweep = self._sweeper(self.counts.draw(None), -reach.view(-1, 1, 1, 1), levels)
            scores, values, _ = _settled(
                sweep, self.zeros(self.task.spaces.inputs, levels.count), reach
            )
            self._greedy = Plan(scores, levels, self._threshold(values, levels))
        return self._greedy

    def _evaluate_greedy(self, seed: Tensor) -> tuple[Tensor, Tensor]:
        """Each pair's mean and variance in one drawn world for each entry of `seed`."""
        scores, levels, _ = self._greedy_plan()
        scores, choices = scores[seed], self._choices().of(seed)
        streams = Streams(Streams.start(0, _BELIEF_DRAWS, self.device).keys.repeat(self.seeds))
        backups = Backups(self.counts.of(seed).draw(streams), self.discount, levels.of(seed))
        reach = self.scale.reach[seed]
        prior = streams.fork("prior").normal(None, *self._tries.shape[1:])
        prior *= reach.view(-1, 1, 1, 1)

        def sweep(values: Tensor, variances: Tensor) -> tuple[Tensor, Tensor, Tensor]:
            means, variances = backups.moments(values, variances, prior)
            return means, *choices.moments(scores, means, variances)

        _, values, variances = _settled(sweep, self.zeros(*scores.shape[2:])[seed], reach)
        return backups.moments(values, variances, prior)

    def _fitting_levels(self) -> Levels:
        return Levels(self._levels, self.scale.spacing(self._levels))

    def _threshold(self, values: Tensor, levels: Levels) -> Tensor:
        if not self.whole_episode:
            return self.zeros()
        needs, starts = levels.needs, self._starts[..., None]
        from_start = (starts * values).sum(dim=1) / starts.sum(dim=1).clamp_min(1)
        return best_threshold(needs, from_start + utility(-needs, self.shares), self.shares)

    def _choices(self) -> Choices:
        return Choices(self._masks.options() if self.task.spaces.masked else None)

    def _owed_a_try(self) -> Tensor:
        """Pairs tried too seldom for the time that has passed, however certain they look.

        One unlucky try can hide a good action in a world that otherwise never surprises. What is
        owed grows as the root of the mean tries per pair, but as its logarithm where each try fell.
        """
        each = (1, 2, 3)
        mean = self._tries.sum(each, True) / (self._tries > 0).sum(each, True).clamp_min(1)
        deadly = self._falls == self._tries
        owed = torch.where(deadly, mean.log10() - 0.5, mean.sqrt() / 3)
        return torch.where(deadly, self._falls_alike(deadly), self._tries) < owed

    def _falls_alike(self, deadly: Tensor) -> Tensor:
        """The falls of all `deadly` pairs into the same pit, which are one body of evidence.

        A pit is a state that no step was ever taken from. Where every fall ends in one state, that
        may be only how the world says so, and each pair stands alone.
        """
        landing = (-1 - self.counts.successor[..., 0]).relu().long().flatten(1)  # 0 for no fall
        falls = self.zeros(1 + self._tries.shape[2])
        falls.scatter_add_(1, landing, (self._falls * deadly).flatten(1))
        pits = falls[:, 1:] * (self._tries.sum(dim=(1, 3)) == 0)
        anywhere = self.counts.successor.flatten(1)
        telling = anywhere.amin(dim=1) < anywhere.masked_fill(anywhere > -2, -(2**30)).amax(dim=1)
        shared = pad(pits * telling[:, None], (1, 0)).gather(1, landing)
        return torch.maximum(self._tries, shared.view_as(self._tries))

    def _finest_levels(self) -> Levels:
        """Levels close enough to tell apart any two rewards seen, as far as memory allows."""
        levels = self._fitting_levels()
        if not self.whole_episode:
            return levels
        steps = self.counts.reward.flatten(1).sort(dim=1).values.diff(dim=1)
        coarseness = levels.spacing / steps.masked_fill_(steps == 0, torch.inf).amin(dim=1)
        room = max(_FINEST_TABLE // (self._tries[0].numel() * levels.count), 1).bit_length() - 1
        halvings = torch.where(coarseness > 1, coarseness.log2().ceil() + 1, 0).clamp_max(room)
        return Levels(levels.count * 2 ** int(halvings.max()), levels.spacing / halvings.exp2())


def _settled(sweep: Sweep, zeros: Tensor, reach: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """Sweep from zero until no seed's values move."""
    values = variances = zeros
    for _ in range(_MOST_SWEEPS):
        before = values
        scores, values, variances = sweep(values, variances)
        if not ((values - before).abs() > 1e-6 * reach[:, None, None]).any():
            break
    return scores, values, variances

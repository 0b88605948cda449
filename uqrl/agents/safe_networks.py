"""`safe-explorer` on vector observations: each draw is a quantile network with a random prior."""

from dataclasses import replace

import torch
from torch import Tensor

from uqrl.agents.episode_risk import best_threshold, utility
from uqrl.agents.learner import Task
from uqrl.agents.q_learning import QLearner
from uqrl.agents.replay import Fields, Transitions
from uqrl.agents.safe_explorer import SafeExplorer
from uqrl.agents.settings import SafeExplorerSettings
from uqrl.core.beliefs import Belief
from uqrl.core.distributions import Atoms
from uqrl.core.streams import Draws, Streams, step_numbers
from uqrl.core.tensors import sections
from uqrl.envs.batch import Step
from uqrl.heads.ensemble import Architecture
from uqrl.heads.hashed_counts import BITS, HashedCounts
from uqrl.heads.losses import pinball_slope
from uqrl.heads.network import orthogonal

_RECENT_EPISODES = 16
_THRESHOLDS = 65
_TRIES_TO_TRUST = 10
_HOPEFUL_STEPS = 10_000
_RETHINK_EVERY = 100
# Later rewards in a target speed long episodes up, but reflect other leaders' choices, which in a
# short episode would hide the very alternatives that a member should value for itself.
_AGE_PER_LAG = 10


class NetworkExplorer(SafeExplorer, QLearner):
    """Members learn from returns over several steps. For an episode's risk, the return still
    needed is one more input, and is varied in replay so that any threshold can be judged.
    """

    settings: SafeExplorerSettings

    @classmethod
    def architecture(cls, task: Task) -> Architecture:
        return replace(
            super().architecture(task),
            inputs=task.spaces.inputs + cls.over_episode(task),
            members=task.settings.members,
            quantiles=task.settings.quantiles,
            prior_scale=task.settings.prior_scale,
            initialiser=orthogonal(task.settings.gain),
        )

    @classmethod
    def fields(cls, task: Task) -> Fields:
        carried = {"so_far": ((), torch.float32), "so_far_after": ((), torch.float32)}
        return {**super().fields(task), **(carried if cls.over_episode(task) else {})}

    @classmethod
    def footprint(cls, task: Task, device: torch.device) -> int:
        return super().footprint(task, device) + 8 * 2**BITS * task.spaces.actions

    def __init__(self, task: Task, streams: Streams) -> None:
        super().__init__(task, streams)
        self._tries = HashedCounts(task.spaces.inputs, task.spaces.actions, streams.fork("hash"))
        self._starts = self.zeros(_RECENT_EPISODES, task.spaces.inputs)
        self._start_masks = self.zeros(_RECENT_EPISODES, task.spaces.actions) == 0
        self._reach = self.zeros()  # the largest size of any return so far
        # A lag as long as the memory would wrap round onto another transition.
        lookahead = min(self.settings.lookahead, self.settings.buffer_size)
        self._lags = torch.arange(1, lookahead, device=self.device)

    def state(self) -> dict[str, Tensor]:
        recent = {"starts": self._starts, "start_masks": self._start_masks, "reach": self._reach}
        tries = {name: getattr(self._tries, name) for name in ("planes", "counts", "total")}
        return super().state() | self.episode_state() | sections(recent=recent, tries=tries)

    def scores(self, quantiles: Tensor, needed: Tensor | None) -> Tensor:
        """Each member's risk of each action, from its predictions given `seeds x rows` needs."""
        if self.whole_episode and needed is not None:
            return utility(quantiles - needed[:, None, :, None, None], self.shares).mean(dim=-1)
        return self.risk_of(Atoms(quantiles))

    def leaders_scores(self, observation: Tensor, needed: Tensor) -> Tensor:
        needed = needed[:, None]
        quantiles = self.head.predict(self._inputs(observation[:, None], needed))
        scores = self.scores(self._hopeful(quantiles, observation[:, None]), needed)
        leader = self.lead % self.settings.members
        return scores.take_along_dim(leader.view(-1, 1, 1, 1), dim=1).view(self.seeds, -1)

    def preferences(self, observations: Tensor, so_far: Tensor) -> Tensor:
        needed = self.threshold[:, None] - so_far
        quantiles = self.head.predict(self._inputs(observations, needed))
        return self.scores(quantiles, needed).mean(dim=1)

    def belief(self, observations: Tensor, so_far: Tensor) -> Belief:
        return super().belief(self._inputs(observations, self.threshold[:, None] - so_far), so_far)

    def remember(self, observation: Tensor, action: Tensor, step: Step, draws: Draws) -> None:
        transition = self.transition(observation, action, step, draws)
        self._tries.add(observation, action)
        # The last few transitions of this episode now look one step further ahead.
        earlier = self.replay.sample(slots := draws["earlier_slots"].view(-1))
        latest = {
            name: t.repeat_interleave(len(self._lags), dim=0) for name, t in transition.items()
        }
        latest["reward"] = earlier["reward"] + earlier["discount"] * latest["reward"]
        latest["discount"] = earlier["discount"] * latest["discount"]
        within = (self._lags * _AGE_PER_LAG <= self.age[:, None]).view(-1)
        extended = {
            name: torch.where(within.view(-1, *[1] * (new.ndim - 1)), new, earlier[name])
            for name, new in latest.items()
            if name not in ("observation", "action", "so_far")
        }
        self.replay.store(slots, extended)
        self.replay.store(draws["slots"], transition)
        if self.whole_episode:
            torch.maximum(self._reach, transition["so_far_after"].abs(), out=self._reach)

    def transition(
        self, observation: Tensor, action: Tensor, step: Step, draws: Draws
    ) -> Transitions:
        plain = super().transition(observation, action, step, draws)
        carried = {"so_far": self.so_far, "so_far_after": self.so_far + plain["reward"]}
        return plain | carried if self.whole_episode else plain

    def plan(self, steps: range) -> Draws:
        earlier = self.replay.slots(step_numbers(steps, self.device)[:, None] - self._lags)
        return super().plan(steps) | {"earlier_slots": earlier.mT.contiguous()}

    def slope(self, predicted: Tensor, targets: Tensor, batch: Transitions) -> Tensor:
        return pinball_slope(predicted, targets)

    def judge(self, values: Tensor, batch: Transitions) -> tuple[Tensor, Tensor]:
        following = batch["following"].unflatten(0, (self.seeds, -1))
        values = self._hopeful(values, following[..., : self.task.spaces.inputs])
        return values, self.scores(values, batch.get("needed"))

    def sample(self, draws: Draws) -> Transitions:
        batch = super().sample(draws)
        if self.whole_episode:
            # Half the rows get the present threshold, and half any within reach.
            unit = self.streams.fork("needs").uniform(
                draws["count"].long()[None], self.settings.batch_size
            )
            anywhere = (4 * unit[0].float() - 1) * self._reach[:, None]
            threshold = torch.where(unit[0] < 0.5, anywhere, self.threshold[:, None]).view(-1)
            batch["observation"] = self._inputs(batch["observation"], threshold - batch["so_far"])
            needed = threshold - batch["so_far_after"]
            batch["following"] = self._inputs(batch["following"], needed)
            batch["needed"] = needed.view(self.seeds, -1)
        return batch

    def act(self, observation: Tensor, mask: Tensor | None, draws: Draws) -> Tensor:
        if self.whole_episode:  # keep the latest starts, from which thresholds are judged
            slot = torch.arange(_RECENT_EPISODES, device=self.device)
            due = (slot == (self.lead % _RECENT_EPISODES)[:, None]) | (self.lead == 0)[:, None]
            due = (due & (self.age == 0)[:, None])[..., None]
            torch.where(due, observation[:, None], self._starts, out=self._starts)
            if mask is not None:
                torch.where(due, mask[:, None], self._start_masks, out=self._start_masks)
        return super().act(observation, mask, draws)

    def learn(self, step: int) -> None:
        super().learn(step)
        if self.whole_episode and (step + 1) % _RETHINK_EVERY == 0:
            self._rethink_threshold()

    def _rethink_threshold(self) -> None:
        grid = torch.linspace(-1, 1, _THRESHOLDS, dtype=torch.float32, device=self.device)
        thresholds = grid * self._reach[:, None]
        needed = thresholds.repeat_interleave(_RECENT_EPISODES, dim=1)
        inputs = self._inputs(self._starts.repeat(1, _THRESHOLDS, 1), needed)
        scores = self.scores(self.head.predict(inputs), needed).mean(dim=1)
        scores = scores.unflatten(1, (_THRESHOLDS, -1))
        best = torch.where(self._start_masks[:, None], scores, -torch.inf).amax(dim=-1)
        self.threshold.copy_(best_threshold(thresholds, best.mean(dim=-1), self.shares))

    def _hopeful(self, quantiles: Tensor, observations: Tensor) -> Tensor:
        """Predictions, drawn towards an optimistic return where an action is seldom tried."""
        prize = self.settings.optimism * self.scale.best.clamp_min(self.settings.prior_scale)
        unknown = (1 + self._tries.at(observations) / _TRIES_TO_TRUST) ** -2
        # In a continuous space there is always somewhere new, so optimism must also fade with time.
        unknown *= (1 - self._tries.total / _HOPEFUL_STEPS).relu()[:, None, None]
        return torch.lerp(quantiles, prize.view(-1, 1, 1, 1, 1), unknown[:, None, :, :, None])

    def _inputs(self, observations: Tensor, needed: Tensor) -> Tensor:
        if not self.whole_episode:
            return observations
        return torch.cat([observations, needed.asinh()[..., None]], dim=-1)

"""`safe-explorer` on vector observations: each draw is a quantile network with a random prior."""

from dataclasses import replace

import torch
from torch import Tensor

from uqrl.agents.episode_risk import best_threshold, utility
from uqrl.agents.learner import Task
from uqrl.agents.q_learning import QLearner
from uqrl.agents.replay import Fields
from uqrl.agents.safe_explorer import SafeExplorer
from uqrl.agents.settings import SafeExplorerSettings
from uqrl.core.beliefs import Belief
from uqrl.core.distributions import Atoms
from uqrl.core.storage import sections
from uqrl.core.streams import Draws, Streams
from uqrl.envs.batch import Step
from uqrl.heads.ensemble import Architecture
from uqrl.heads.losses import pinball_slope
from uqrl.heads.network import lecun

_RECENT_EPISODES = 32
_THRESHOLDS = 33
_RETHINK_EVERY = 100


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
            initialiser=lecun,
        )

    @classmethod
    def fields(cls, task: Task) -> Fields:
        carried = {"so_far": ((), torch.float32), "earned": ((), torch.float32)}
        return {**super().fields(task), **(carried if cls.over_episode(task) else {})}

    def __init__(self, task: Task, streams: Streams) -> None:
        super().__init__(task, streams)
        self._starts = self.zeros(_RECENT_EPISODES, task.spaces.inputs)
        self._start_masks = self.zeros(_RECENT_EPISODES, task.spaces.actions).bool()
        self._extremes = self.zeros(2)  # the greatest return so far of any episode, and minus the least
        self._episodes = torch.zeros_like(self.age)
        self._lags = torch.arange(1, self.settings.lookahead, device=self.device)

    def state(self) -> dict[str, Tensor]:
        recent = {name: getattr(self, f"_{name}") for name in ("starts", "start_masks", "extremes", "episodes")}
        return super().state() | sections(episode=self.episode_state(), recent=recent)

    def scores(self, quantiles: Tensor, needed: Tensor) -> Tensor:
        """Each member's risk of each action, from its predictions given `seeds x rows` needs."""
        if self.whole_episode:
            return utility(quantiles - needed[:, None, :, None, None], self.task.risk).mean(dim=-1)
        return self.task.risk.of(Atoms(quantiles))

    def leaders_scores(self, observation: Tensor, needed: Tensor) -> Tensor:
        needed = needed[:, None]
        scores = self.scores(self.head.predict(self._inputs(observation[:, None], needed)), needed)
        leader = self.lead % self.settings.members
        return scores.take_along_dim(leader.view(-1, 1, 1, 1), dim=1).view(self.seeds, -1)

    def preferences(self, observations: Tensor, so_far: Tensor) -> Tensor:
        needed = self.threshold[:, None] - so_far
        return self.scores(self.head.predict(self._inputs(observations, needed)), needed).mean(dim=1)

    def belief(self, observations: Tensor, so_far: Tensor) -> Belief:
        return super().belief(self._inputs(observations, self.threshold[:, None] - so_far), so_far)

    def remember(self, observation: Tensor, action: Tensor, step: Step, draws: Draws) -> None:
        transition = self.transition(observation, action, step, draws)
        reward = transition["reward"]
        if self.whole_episode:
            transition |= {"so_far": self.so_far, "earned": reward}
            first = (self.age == 0) & ((self._episodes % _RECENT_EPISODES)[:, None] == 0)

    def slope(self, predicted: Tensor, targets: Tensor, batch: dict[str, Tensor]) -> Tensor:
        return pinball_slope(predicted, targets)

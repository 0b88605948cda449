"""Uncertainty-aware DQN (Clements et al. 2020)."""

from dataclasses import replace

from torch import Tensor

from uqrl.agents.learner import Task, best_action
from uqrl.agents.q_learning import QLearner
from uqrl.agents.replay import Transitions
from uqrl.agents.settings import UADQNSettings
from uqrl.core.beliefs import Belief
from uqrl.core.streams import Draws
from uqrl.heads.anchored import AnchoredEnsemble
from uqrl.heads.ensemble import Architecture
from uqrl.heads.losses import pinball_slope
from uqrl.heads.network import orthogonal


class UADQN(QLearner):
    """Thompson sampling on epistemic variance, around the mean less L aleatoric sds."""

    settings: UADQNSettings
    head: AnchoredEnsemble
    head_class = AnchoredEnsemble

    @classmethod
    def architecture(cls, task: Task) -> Architecture:
        return replace(
            super().architecture(task),
            members=3,
            quantiles=task.settings.quantiles,
            initialiser=orthogonal(task.settings.gain),
        )

    def judge(self, values: Tensor, batch: Transitions) -> tuple[Tensor, Tensor]:
        """All three networks fit the critic's target, whose action has the best mean."""
        return super().judge(values[:, :1], batch)

    def slope(self, predicted: Tensor, targets: Tensor, batch: Transitions) -> Tensor:
        return pinball_slope(predicted, targets)

    def regularise(self, draws: Draws) -> None:
        self.head.pull(self.adam.gradients, self.settings.noise**2 / draws["stored"])

    def plan(self, steps: range) -> Draws:
        noise = self.streams.fork("thompson").normal(steps, self.task.spaces.actions)
        return super().plan(steps) | {"thompson": noise * self.settings.beta}

    def act(self, observation: Tensor, mask: Tensor | None, draws: Draws) -> Tensor:
        belief = self.head.belief(self.values(observation).movedim(1, 0))
        sampled = self._cautious(belief).addcmul_(belief.epistemic.sqrt(), draws["thompson"])
        return best_action(sampled, mask)

    def preferences(self, observations: Tensor, so_far: Tensor) -> Tensor:
        return self._cautious(self.belief(observations, so_far))

    def _cautious(self, belief: Belief) -> Tensor:
        weight = self.risk_levels.float().view(-1, *[1] * (belief.draws.values.ndim - 3))
        return belief.mean.sub_(belief.aleatoric.sqrt().mul_(weight))

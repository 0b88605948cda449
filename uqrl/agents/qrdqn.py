"""Quantile regression DQN (Dabney et al. 2018)."""

from dataclasses import replace

from torch import Tensor

from uqrl.agents.dqn import DQN
from uqrl.agents.learner import Task
from uqrl.agents.replay import Transitions
from uqrl.core.distributions import Atoms
from uqrl.heads.ensemble import Architecture
from uqrl.heads.losses import pinball_slope


class QRDQN(DQN):
    """DQN over quantiles of the return. The risk picks each action, in play and in the target."""

    @classmethod
    def architecture(cls, task: Task) -> Architecture:
        return replace(super().architecture(task), quantiles=task.settings.quantiles)

    def slope(self, predicted: Tensor, targets: Tensor, batch: Transitions) -> Tensor:
        return pinball_slope(predicted, targets)

    def judge(self, values: Tensor, batch: Transitions) -> tuple[Tensor, Tensor]:
        return values, self.risk_of(Atoms(values))

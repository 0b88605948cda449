"""DQN (Mnih et al. 2015)."""

import torch
from torch import Tensor

from uqrl.agents.learner import best_action
from uqrl.agents.q_learning import QLearner
from uqrl.agents.replay import Transitions
from uqrl.agents.settings import DQNSettings
from uqrl.core.streams import Draws, step_numbers
from uqrl.heads.losses import huber_slope


class DQN(QLearner):
    """One value per action, fitted with the Huber loss; epsilon-greedy."""

    settings: DQNSettings

    def slope(self, predicted: Tensor, targets: Tensor, batch: Transitions) -> Tensor:
        return huber_slope(predicted, targets)

    def plan(self, steps: range) -> Draws:
        settings = self.settings
        progress = step_numbers(steps, self.device).double() / settings.exploration_steps
        epsilon = 1 - progress.clamp_max(1) * (1 - settings.epsilon)
        return super().plan(steps) | {
            "explore": self.streams.fork("explore").uniform(steps, 1) < epsilon[:, None, None],
            "whims": self.streams.fork("whims").uniform(steps, self.task.spaces.actions).float(),
        }

    def act(self, observation: Tensor, mask: Tensor | None, draws: Draws) -> Tensor:
        _, scores = self.judge(self.values(observation), {})
        return best_action(torch.where(draws["explore"], draws["whims"], scores.squeeze(1)), mask)

"""DQN (Mnih et al. 2015)."""

import torch
from torch import Tensor

from uqrl.agents.learner import Learner, best_action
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
        return super().plan(steps) | plan_whims(self, steps)

    def act(self, observation: Tensor, mask: Tensor | None, draws: Draws) -> Tensor:
        _, scores = self.judge(self.values(observation), {})
        return epsilon_greedy(scores.squeeze(1), mask, draws)


def plan_whims(learner: Learner, steps: range) -> Draws:
    """When each seed explores, and the random scores that it then acts on."""
    settings: DQNSettings = learner.task.settings
    progress = step_numbers(steps, learner.device).double() / settings.exploration_steps
    epsilon = 1 - progress.clamp_max(1) * (1 - settings.epsilon)
    return {
        "explore": learner.streams.fork("explore").uniform(steps, 1) < epsilon[:, None, None],
        "whims": learner.streams.fork("whims").uniform(steps, learner.task.spaces.actions).float(),
    }


def epsilon_greedy(scores: Tensor, mask: Tensor | None, draws: Draws) -> Tensor:
    return best_action(torch.where(draws["explore"], draws["whims"], scores), mask)

"""`sb3:dqn` and `sb3:qrdqn`."""

from typing import Any, ClassVar

import sb3_contrib
import stable_baselines3
import torch
from torch import Tensor

from uqrl.agents.dqn import epsilon_greedy, plan_whims
from uqrl.agents.learner import Learner, Task
from uqrl.agents.sb3.off_policy import OffPolicy
from uqrl.core.beliefs import Belief
from uqrl.core.distributions import Atoms
from uqrl.core.risk import Risk
from uqrl.core.streams import Draws, Streams


class DQN(OffPolicy):
    """Explores as our `dqn` does, so that the schedule does not depend on the budget."""

    algorithm: ClassVar[type] = stable_baselines3.DQN
    networks = 2
    choose = Learner.choose

    def online_and_target(self, model: Any) -> tuple[torch.nn.Module, torch.nn.Module]:
        return model.q_net, model.q_net_target

    def plan(self, steps: range) -> Draws:
        return super().plan(steps) | plan_whims(self, steps)

    def act(self, observation: Tensor, mask: Tensor | None, draws: Draws) -> Tensor:
        scores = self.risk_of(Atoms(self._quantiles(observation[:, None])))
        return epsilon_greedy(scores.squeeze(1), mask, draws)

    def learn(self, step: int) -> None:
        if (step + 1) % self.settings.target_every == 0:
            for online, target in map(self.online_and_target, self.models):
                target.load_state_dict(online.state_dict())
        super().learn(step)

    def belief(self, observations: Tensor, so_far: Tensor) -> Belief:
        return Belief(Atoms(self._quantiles(observations)[None]))

    @torch.no_grad()
    def _quantiles(self, observations: Tensor) -> Tensor:
        """`seeds x rows x actions x quantiles`."""
        pairs = zip(self.models, observations, strict=True)
        values = torch.stack([self.online_and_target(model)[0](own) for model, own in pairs])
        return values.view(*observations.shape[:2], -1, self.task.spaces.actions).mT


class QRDQN(DQN):
    """The risk picks each action, in play and in the target."""

    algorithm = sb3_contrib.QRDQN

    def arguments(self) -> dict[str, Any]:
        return super().arguments() | {"policy_kwargs": {"n_quantiles": self.settings.quantiles}}

    def online_and_target(self, model: Any) -> tuple[torch.nn.Module, torch.nn.Module]:
        return model.quantile_net, model.quantile_net_target

    def __init__(self, task: Task, streams: Streams) -> None:
        super().__init__(task, streams)
        for model, level in zip(self.models, self.risk_levels.tolist(), strict=True):
            _bootstrap_on(Risk(task.risk.kind, level), model.quantile_net_target)


def _bootstrap_on(risk: Risk, target: torch.nn.Module) -> None:
    """`train` takes the action with the best mean, so offer it only the one with the best risk."""

    def narrowed(_: object, __: object, quantiles: Tensor) -> Tensor:  # rows x quantiles x actions
        best = risk.of(Atoms(quantiles.mT)).argmax(dim=1)
        return quantiles.take_along_dim(best[:, None, None], dim=2)

    target.register_forward_hook(narrowed)

"""`sb3:sac` and `sb3:tqc`: actors that climb a critic, for continuous actions."""

from typing import Any, ClassVar

import sb3_contrib
import stable_baselines3
import torch
from torch import Tensor

from uqrl.agents.learner import Task
from uqrl.agents.sb3.off_policy import OffPolicy
from uqrl.core.distributions import Atoms
from uqrl.core.risk import Risk
from uqrl.core.streams import Draws, Streams


class SAC(OffPolicy):
    algorithm: ClassVar[type] = stable_baselines3.SAC
    networks = 5

    def arguments(self) -> dict[str, Any]:
        return super().arguments() | {"tau": self.settings.tau}

    def optimisers(self, model: Any) -> list[torch.optim.Optimizer]:
        return [model.actor.optimizer, model.critic.optimizer, model.ent_coef_optimizer]

    def weights(self, model: Any) -> dict[str, Tensor]:
        return super().weights(model) | {"log_ent_coef": model.log_ent_coef}

    def plan(self, steps: range) -> Draws:
        unit = self.streams.fork("whims").uniform(steps, self.task.spaces.actions)
        return super().plan(steps) | {"whims": unit.float() * 2 - 1}

    def act(self, observation: Tensor, mask: Tensor | None, draws: Draws) -> Tensor:
        if draws["step"] < self.settings.warmup:
            return draws["whims"]
        keys = draws["keys"].tolist()
        return self.policy_actions(observation[:, None], keys, deterministic=False).squeeze(1)


class TQC(SAC):
    """The actor climbs the risk of the critics' quantiles, where the library's climbs the mean."""

    algorithm = sb3_contrib.TQC

    def arguments(self) -> dict[str, Any]:
        return super().arguments() | {
            "top_quantiles_to_drop_per_net": self.settings.dropped,
            "policy_kwargs": {"n_quantiles": self.settings.quantiles},
        }

    def __init__(self, task: Task, streams: Streams) -> None:
        super().__init__(task, streams)
        for model, level in zip(self.models, self.risk_levels.tolist(), strict=True):
            _show_the_actor(Risk(task.risk.kind, level), model.critic)


def _show_the_actor(risk: Risk, critic: torch.nn.Module) -> None:
    """Answer the actor, whose actions carry a gradient, with each critic's risk as one quantile."""

    def reduced(_: object, inputs: tuple[Tensor, Tensor], quantiles: Tensor) -> Tensor:
        return risk.of(Atoms(quantiles))[..., None] if inputs[1].requires_grad else quantiles

    critic.register_forward_hook(reduced)

"""Bootstrapped DQN with randomized priors (Osband, Aslanides and Cassirer 2018)."""

from dataclasses import replace

import torch
from torch import Tensor

from uqrl.agents.learner import Task, best_action
from uqrl.agents.q_learning import QLearner
from uqrl.agents.replay import Fields, Transitions
from uqrl.agents.settings import DQNRPSettings
from uqrl.core.streams import Draws, Streams
from uqrl.envs.batch import Step
from uqrl.heads.ensemble import Architecture
from uqrl.heads.losses import squared_slope
from uqrl.heads.network import lecun


class DQNRP(QLearner):
    """Each member has its own prior, target and share of the data. One leads each episode."""

    settings: DQNRPSettings

    @classmethod
    def architecture(cls, task: Task) -> Architecture:
        return replace(
            super().architecture(task),
            members=task.settings.members,
            prior_scale=task.settings.prior_scale,
            initialiser=lecun,
        )

    @classmethod
    def fields(cls, task: Task) -> Fields:
        return {**super().fields(task), "shared_with": ((task.settings.members,), torch.bool)}

    def __init__(self, task: Task, streams: Streams) -> None:
        super().__init__(task, streams)
        self._leader = torch.zeros_like(streams.keys)

    def state(self) -> dict[str, Tensor]:
        return super().state() | {"leader": self._leader}

    def slope(self, predicted: Tensor, targets: Tensor, batch: Transitions) -> Tensor:
        return squared_slope(predicted, targets).mul_(batch["shared_with"][..., None])

    def plan(self, steps: range) -> Draws:
        members, share = self.settings.members, self.settings.bootstrap
        return super().plan(steps) | {
            "next_leader": (self.streams.fork("leader").uniform(steps) * members).long(),
            "shared_with": self.streams.fork("bootstrap").uniform(steps, members) < share,
        }

    def act(self, observation: Tensor, mask: Tensor | None, draws: Draws) -> Tensor:
        values = self.values(observation).take_along_dim(self._leader[:, None, None, None], dim=1)
        return best_action(values.view(self.seeds, -1), mask)

    def transition(
        self, observation: Tensor, action: Tensor, step: Step, draws: Draws
    ) -> Transitions:
        plain = super().transition(observation, action, step, draws)
        return plain | {"shared_with": draws["shared_with"]}

    def observe(self, observation: Tensor, action: Tensor, step: Step, draws: Draws) -> None:
        super().observe(observation, action, step, draws)
        torch.where(step.done, draws["next_leader"], self._leader, out=self._leader)

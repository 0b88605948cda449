"""What the bridged algorithms that learn from replay have in common."""

from typing import Any

import torch
from torch import Tensor

from uqrl.agents.learner import Task
from uqrl.agents.sb3.bridge import Bridge
from uqrl.core.streams import Draws, Streams
from uqrl.envs.batch import Step

_COLUMNS = ("observations", "next_observations", "actions", "rewards", "dones")


class OffPolicy(Bridge):
    @classmethod
    def capacity(cls, task: Task) -> int:
        return max(min(task.settings.buffer_size, task.steps), 1)

    def arguments(self) -> dict[str, Any]:
        return {"buffer_size": self.capacity(self.task)}

    def __init__(self, task: Task, streams: Streams) -> None:
        super().__init__(task, streams)
        for name in _COLUMNS if task.steps else ():
            like = torch.from_numpy(getattr(self.models[0].replay_buffer, name))
            self.memory[name] = like.new_zeros(self.seeds, *like.shape)
            for model, own in zip(self.models, self.memory[name], strict=True):
                setattr(model.replay_buffer, name, own.numpy())

    def observe(self, observation: Tensor, action: Tensor, step: Step, draws: Draws) -> None:
        laps, slot = divmod(int(draws["step"]), self.capacity(self.task))
        # In the order of `add`. Only termination is marked as done, so truncation bootstraps.
        parts = (observation, step.following, action, step.reward, step.terminated)
        for model, *transition in zip(
            self.models, *(part.cpu().numpy()[:, None] for part in parts), strict=True
        ):
            model.replay_buffer.pos, model.replay_buffer.full = slot, laps > 0
            model.replay_buffer.add(*transition, infos=[{}])

    def learn(self, step: int) -> None:
        settings, taken = self.settings, step + 1
        if taken > settings.warmup and taken % settings.train_every == 0:
            self.each(
                lambda _, model: model.train(settings.updates, settings.batch_size),
                self.keys("update", range(step, taken))[0].tolist(),
            )

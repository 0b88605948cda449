"""`sb3:ppo`."""

from typing import Any

import stable_baselines3
import torch
from torch import Tensor

from uqrl.agents.learner import Task
from uqrl.agents.sb3.bridge import Bridge
from uqrl.core.streams import Draws, Streams
from uqrl.envs.batch import Step


class PPO(Bridge):
    """A rollout is kept here, where a checkpoint reaches it, and handed over once it is whole."""

    algorithm = stable_baselines3.PPO
    networks = 2

    @classmethod
    def capacity(cls, task: Task) -> int:
        return task.settings.train_every

    def arguments(self) -> dict[str, Any]:
        settings = self.settings
        return {
            "n_steps": settings.train_every,
            "n_epochs": settings.epochs,
            "gae_lambda": settings.gae_lambda,
            "clip_range": settings.clip,
            "ent_coef": settings.entropy,
        }

    def __init__(self, task: Task, streams: Streams) -> None:
        super().__init__(task, streams)
        if not task.steps:
            return
        spaces, slots = task.spaces, (self.seeds, self.capacity(task))
        shape, dtype = ((), torch.int64) if spaces.finite else ((spaces.inputs,), torch.float32)
        numbers = ("reward", "value", "log_prob")
        self.memory = {name: torch.zeros(slots, dtype=torch.float32) for name in numbers} | {
            "observation": torch.zeros(*slots, *shape, dtype=dtype),
            "action": self.blank_actions(slots[1]),
            "done": torch.ones(slots, dtype=torch.bool),
            "last_slot": torch.zeros(self.seeds, dtype=torch.int64),
            "following": torch.zeros(self.seeds, 1, *shape, dtype=dtype),
        }
        self._acted = {name: self.memory[name][:, 0].clone() for name in ("action", *numbers[1:])}

    @torch.no_grad()
    def act(self, observation: Tensor, mask: Tensor | None, draws: Draws) -> Tensor:
        def sample(seed: int, model: Any) -> None:
            outputs = model.policy(observation[seed, None])
            for column, output in zip(self._acted.values(), outputs, strict=True):
                column[seed] = output.view_as(column[seed])

        self.each(sample, draws["keys"].tolist())
        return self._acted["action"].to(self.device)

    def observe(self, observation: Tensor, action: Tensor, step: Step, draws: Draws) -> None:
        slot = int(draws["step"]) % self.capacity(self.task)
        seen = {"observation": observation, "reward": step.reward, "done": step.done}
        for name, values in (seen | self._acted).items():
            self.memory[name][:, slot] = values
        self.memory["last_slot"][:] = slot
        self.memory["following"][:, 0] = step.following
        for seed in (step.done & ~step.terminated).nonzero().flatten().tolist():
            self._truncate(seed)

    def abandon_episode(self) -> None:
        for seed, slot in enumerate(self.memory["last_slot"].tolist()):
            if not self.memory["done"][seed, slot]:
                self._truncate(seed)

    def learn(self, step: int) -> None:
        if (step + 1) % self.capacity(self.task) == 0:
            self.each(self._update, self.keys("update", range(step, step + 1))[0].tolist())

    def _update(self, seed: int, model: Any) -> None:
        own = {name: column[seed] for name, column in self.memory.items()}
        buffer = model.rollout_buffer
        buffer.reset()
        began = own["done"].roll(1)  # the first is never read
        arrays = (
            t[:, None].numpy() for t in (own["observation"], own["action"], own["reward"], began)
        )
        for row in zip(*arrays, own["value"], own["log_prob"], strict=True):
            buffer.add(*row)
        buffer.compute_returns_and_advantage(self._value_ahead(seed), own["done"][-1:].numpy())
        model.train()

    def _truncate(self, seed: int) -> None:
        """End the episode at the last step, and pay that step the value of going on."""
        last = (seed, self.memory["last_slot"][seed])
        self.memory["reward"][last] += self.settings.gamma * self._value_ahead(seed).item()
        self.memory["done"][last] = True

    @torch.no_grad()
    def _value_ahead(self, seed: int) -> Tensor:
        following = self.memory["following"][seed].to(self.device)
        return self.models[seed].policy.predict_values(following)

"""Acting, storing and updating, a block of steps at a time."""

from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor

from uqrl.agents.learner import Learner, restore
from uqrl.agents.log import EpisodeLog
from uqrl.core.graphs import captured
from uqrl.core.streams import Draws, by_step
from uqrl.core.tensors import section, sections
from uqrl.envs.batch import Batch
from uqrl.envs.model import Flags

PLAN_STEPS = 100
"""Random numbers are drawn, and divergence is checked, this many steps at a time."""


class Rollout:
    """A learner in its environments, with all seeds on one clock.

    A seed that must not advance, because it has had its episodes, has diverged, or is ahead of
    the others, is *parked*: its state is copied aside, and copied back when it is needed. The
    tensor program keeps its shapes, and what it computes for that seed meanwhile is discarded.

    Attributes:
        between_steps: false while a step is half done, when `state` would be inconsistent.
    """

    def __init__(self, learner: Learner, batch: Batch) -> None:
        self.learner, self.batch = learner, batch
        self.log = EpisodeLog(learner.seeds)
        self.between_steps = True
        replayable = batch.on_device and learner.on_device
        self._interact = captured(self.interact, learner.device) if replayable else self.interact
        self._active = np.zeros(learner.seeds, bool)
        self._parked: dict[int, dict[str, Tensor]] = {}
        self._planned, self._plan = range(0), list[Draws]()
        spaces = learner.task.spaces
        # Where states are finite, a loaded agent can look up which actions each one allowed.
        remembered = spaces.inputs if spaces.finite and spaces.masked else 0
        self._legal = torch.ones(
            learner.seeds, remembered, spaces.actions, dtype=torch.bool, device=learner.device
        )

    def state(self, seeds: range | None = None) -> dict[str, Tensor]:
        """Everything that a checkpoint holds, of some seeds or of all."""
        self.settle()
        seeds = seeds or range(self.learner.seeds)
        own = {name: t[seeds.start : seeds.stop] for name, t in self._tensors().items()}
        return own | sections(log=self.log.of(seeds).state())

    def load(self, saved: dict[str, Tensor]) -> None:
        restore(self._tensors(), saved)
        self.learner.refresh()
        self.log = EpisodeLog.from_state(section(saved, "log"))
        if not self.batch.on_device:  # a user's environment cannot be saved, so it starts afresh
            self.learner.abandon_episode()
            self.log.abandon_episode()

    def settle(self) -> None:
        """Put the parked seeds' true state back in place, so that it can be read."""
        self._unpark(list(self._parked))

    def advance(self, active: Flags, steps: range, stop: Callable[[], object]) -> None:
        """Take `steps` for the `active` seeds.

        The block is cut short at a multiple of `PLAN_STEPS`, or once `stop()` is true.
        """
        self._seat(active, steps.start)
        if steps.start not in self._planned:
            first = steps.start // PLAN_STEPS * PLAN_STEPS
            self._planned = range(first, first + PLAN_STEPS)
            self._plan = by_step(self.learner.plan(self._planned) | self.batch.plan(self._planned))
        records: list[tuple[Tensor, ...]] = []
        try:
            with torch.inference_mode(self.learner.on_device):
                for step in range(steps.start, min(steps.stop, self._planned.stop)):
                    records.append(self._interact(self._plan[step - self._planned.start]))
                    self.learner.learn(step)
                    self.between_steps = True
                    if stop():
                        break
        finally:
            if records:
                self.log.record(active, records)
        if steps.start + len(records) == self._planned.stop:
            self.check_divergence()

    def interact(self, draws: Draws) -> tuple[Tensor, ...]:
        """Act, step and store, and return what the log needs."""
        observation, mask = self.batch.observation.clone(), self.batch.mask
        action = self.learner.act(observation, mask, draws)
        step = self.batch.step(action, draws)
        self.between_steps = False
        self.learner.observe(observation, action, step, draws)
        if mask is not None and self._legal.shape[1]:
            self._legal.scatter_(
                1, observation[:, None, None].expand_as(mask[:, None]), mask[:, None]
            )
        return step.logged

    def check_divergence(self) -> None:
        self.log.diverged |= self._active & self.learner.diverged().cpu().numpy()

    def _tensors(self) -> dict[str, Tensor]:
        return sections(learner=self.learner.state(), env=self.batch.state()) | {
            "legal": self._legal
        }

    def _seat(self, active: Flags, step: int) -> None:
        if active.any() and np.array_equal(active, self._active):
            return
        tensors = self._tensors()
        for seed in np.flatnonzero(~active).tolist():
            if seed not in self._parked:
                self._parked[seed] = {name: t[seed].clone() for name, t in tensors.items()}
        waking = [seed for seed in self._parked if active[seed]]
        self._unpark(waking)
        for seed in waking:
            del self._parked[seed]
        self._active = active
        self.batch.activate(active, step)

    def _unpark(self, seeds: list[int]) -> None:
        if seeds:
            for name, tensor in self._tensors().items():
                for seed in seeds:
                    tensor[seed] = self._parked[seed][name]
            self.learner.refresh()

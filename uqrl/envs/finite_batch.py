"""Copies of a finite world, stepped on the device by table look-up."""

import numpy as np
import torch
from torch import Tensor

from uqrl.core.streams import Draws, Streams
from uqrl.envs.batch import Batch, Step
from uqrl.envs.model import Model


class FiniteBatch(Batch):
    on_device = True

    def __init__(self, model: Model, streams: Streams) -> None:
        self._streams = streams
        self._actions = model.actions
        self._noisy = bool(model.noise.any())
        device = streams.device
        # As tensors, since torch would wrap a Python number anew on every step.
        self._one, self._horizon = torch.tensor([1, model.horizon], device=device)
        self._starts = torch.tensor(model.start.cumsum()[:-1], device=device)
        # Laid end to end, pair i's outcomes share the line from i to i + 1, so one search picks.
        ends = np.pad(model.thresholds, ((0, 0), (0, 0), (0, 1)), constant_values=1).clip(max=1)
        pairs = np.arange(model.states * model.actions)[:, None]
        self._ends = torch.tensor(pairs + ends.reshape(len(pairs), -1), device=device).flatten()
        self._columns = {
            name: torch.tensor(getattr(model, name), device=device).flatten()
            for name in Model.COLUMNS
        }
        self.observation = torch.bucketize(streams.fork("first start").uniform(None), self._starts)
        self._time = torch.zeros_like(self.observation)

    def state(self) -> dict[str, Tensor]:
        return {"observation": self.observation, "time": self._time}

    def plan(self, steps: range) -> Draws:
        draws = {
            # Kept clear of 0 and 1, where rounding could carry a sum into the next pair's span.
            "outcome": self._streams.fork("outcome").uniform(steps).clamp_(2**-32, 1 - 2**-32),
            "start": torch.bucketize(self._streams.fork("start").uniform(steps), self._starts),
        }
        if self._noisy:
            draws["reward_noise"] = self._streams.fork("reward noise").normal(steps)
        return draws

    def step(self, action: Tensor, draws: Draws) -> Step:
        pair = torch.add(action, self.observation, alpha=self._actions)
        row = torch.bucketize(draws["outcome"] + pair, self._ends)
        following, reward, cost, terminated, strayed = (
            self._columns[name].index_select(0, row)
            for name in ("following", "reward", "cost", "terminated", "strayed")
        )
        if self._noisy:
            reward += self._columns["noise"].index_select(0, row) * draws["reward_noise"]
        done = (self._time.add_(self._one) >= self._horizon).logical_or_(terminated)
        self._time.masked_fill_(done, 0)
        torch.where(done, draws["start"], following, out=self.observation)
        return Step(following, None, reward, cost, terminated, done, strayed)

"""Copies of a finite world, stepped on the device by table look-up."""

import torch
from torch import Tensor

from uqrl.core.streams import Draws, Streams
from uqrl.envs.batch import Batch, Step
from uqrl.envs.model import Model


class FiniteBatch(Batch):
    on_device = True

    def __init__(self, model: Model, streams: Streams) -> None:
        self._streams = streams
        self._actions, self._outcomes = model.chance.shape[1:]
        self._noisy = bool(model.noise.any())
        device = streams.device
        self._horizon = torch.tensor(model.horizon, device=device)
        self._starts = torch.tensor(model.start.cumsum()[:-1], device=device)
        self._thresholds = torch.tensor(model.thresholds, device=device).flatten(0, 1)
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
            "outcome": self._streams.fork("outcome").uniform(steps, 1),
            "start": torch.bucketize(self._streams.fork("start").uniform(steps), self._starts),
        }
        if self._noisy:
            draws["reward_noise"] = self._streams.fork("reward noise").normal(steps)
        return draws

    def step(self, action: Tensor, draws: Draws) -> Step:
        pair = torch.add(action, self.observation, alpha=self._actions)
        outcome = (draws["outcome"] > self._thresholds.index_select(0, pair)).sum(dim=1)
        row = outcome.add_(pair, alpha=self._outcomes)
        following, reward, cost, terminated, strayed = (
            self._columns[name].index_select(0, row)
            for name in ("following", "reward", "cost", "terminated", "strayed")
        )
        if self._noisy:
            reward += self._columns["noise"].index_select(0, row) * draws["reward_noise"]
        done = (self._time.add_(1) >= self._horizon).logical_or_(terminated)
        self._time.masked_fill_(done, 0)
        torch.where(done, draws["start"], following, out=self.observation)
        return Step(following, None, reward, cost, terminated, done, strayed)

"""Copies of a finite world, stepped on the device by table look-up."""

from collections.abc import Sequence
from functools import partial

import numpy as np
import torch
from torch import Tensor

from uqrl.core.streams import Draws, Streams
from uqrl.envs.batch import Batch, Step
from uqrl.envs.model import Model


class FiniteBatch(Batch):
    """A copy for each stream, in equal shares from models with the same states and actions."""

    on_device = True

    def __init__(self, models: Sequence[Model], streams: Streams) -> None:
        self._streams, self._share = streams, len(streams) // len(models)
        self._actions = models[0].actions
        self._noisy = any(model.noise.any() for model in models)
        on_device = partial(torch.tensor, device=streams.device)
        self._one = on_device(1)  # torch would wrap a Python number anew on every step
        self._horizon = on_device(np.repeat([model.horizon for model in models], self._share))
        self._starts = [on_device(model.start.cumsum()[:-1]) for model in models]
        # Laid end to end, pair i's outcomes share the line from i to i + 1, so one search picks.
        pairs = np.arange(len(models) * models[0].states * self._actions).reshape(len(models), -1)
        ends = [
            own[:, None]
            + np.c_[model.thresholds.reshape(len(own), -1), np.ones(len(own))].clip(0, 1)
            for own, model in zip(pairs, models, strict=True)
        ]
        self._ends = on_device(np.concatenate(ends, axis=None))
        self._first_pair = on_device(np.repeat(pairs[:, 0], self._share))
        self._columns = {
            name: on_device(np.concatenate([getattr(model, name) for model in models], axis=None))
            for name in Model.COLUMNS
        }
        self._one_start = all(model.start.max() == 1 for model in models)
        self._first = self._start_states(streams.fork("first start").uniform(None))
        self.observation = self._first.clone()
        self._time = torch.zeros_like(self.observation)

    def state(self) -> dict[str, Tensor]:
        return {"observation": self.observation, "time": self._time}

    def plan(self, steps: range) -> Draws:
        # Kept clear of 0 and 1, where rounding could carry a sum into the next pair's span.
        unit = self._streams.fork("outcome").uniform(steps).clamp_(2**-26, 1 - 2**-26)
        draws = {
            "outcome": unit.add_(self._first_pair),
            "start": self._first.expand_as(unit)
            if self._one_start
            else self._start_states(self._streams.fork("start").uniform(steps)),
        }
        if self._noisy:
            draws["reward_noise"] = self._streams.fork("reward noise").normal(steps)
        return draws

    def step(self, action: Tensor, draws: Draws) -> Step:
        outcome, following, reward, terminated, done = self.move(action, draws)
        cost, strayed = (
            self._columns[name].index_select(0, outcome) for name in ("cost", "strayed")
        )
        return Step(following, None, reward, cost, terminated, done, strayed)

    def move(self, action: Tensor, draws: Draws) -> tuple[Tensor, ...]:
        """The heart of `step`: each outcome's place in the flat tables, and four of its fields."""
        pair = torch.add(action, self.observation, alpha=self._actions)
        outcome = torch.bucketize(draws["outcome"] + pair, self._ends)
        following = self._columns["following"].index_select(0, outcome)
        reward = self._columns["reward"].index_select(0, outcome)
        terminated = self._columns["terminated"].index_select(0, outcome)
        if self._noisy:
            reward += self._columns["noise"].index_select(0, outcome) * draws["reward_noise"]
        done = (self._time.add_(self._one) >= self._horizon).logical_or_(terminated)
        self._time.masked_fill_(done, 0)
        torch.where(done, draws["start"], following, out=self.observation)
        return outcome, following, reward, terminated, done

    def _start_states(self, unit: Tensor) -> Tensor:
        parts = zip(unit.split(self._share, dim=-1), self._starts, strict=True)
        return torch.cat([torch.bucketize(own.contiguous(), ends) for own, ends in parts], dim=-1)

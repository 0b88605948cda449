"""The record of each seed's episodes."""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from uqrl.envs.model import Flags, SolvedRule

_TOTALS = ("return", "cost", "length", "strayed")
_COLUMNS = {
    "seed": np.int64,
    "step": np.int64,
    "return": np.float64,
    "cost": np.float64,
    "length": np.int64,
    "fell": np.bool_,
    "strayed": np.bool_,
}
Columns = dict[str, NDArray[Any]]


class EpisodeLog:
    """Cuts blocks of steps into episodes.

    Attributes:
        steps, episodes, cost: each seed's totals so far.
        diverged: the seeds that were stopped because their numbers blew up.
        listener: is given the step at which each block ends, and the episodes that end in it.
    """

    def __init__(self, seeds: int) -> None:
        self.steps, self.episodes = np.zeros((2, seeds), np.int64)
        self.cost = np.zeros(seeds)
        self.diverged = np.zeros(seeds, bool)
        self.listener: Callable[[int, Columns], None] = lambda step, episodes: None
        self._uncut: tuple[Any, ...] = ()
        self._running = np.zeros((len(_TOTALS), seeds))
        self._blocks: list[Columns] = [{name: np.zeros(0, t) for name, t in _COLUMNS.items()}]

    def record(self, active: Flags, steps: list[tuple[Tensor, ...]]) -> None:
        """Count the `active` seeds' steps, each a `Step.logged`.

        A block is cut into episodes when the next one comes, while a GPU is still busy with that.
        """
        self.cut()
        seeds = np.flatnonzero(active)
        stacks = [torch.stack(part, dim=1) for part in zip(*steps, strict=True)]
        parts = [part.cpu().numpy()[slice(None) if active.all() else seeds] for part in stacks]
        _, cost, _, done, _ = parts
        self._uncut = (seeds, self.steps[seeds], *parts)
        self.steps[seeds] += done.shape[1]
        self.episodes[seeds] += done.sum(axis=1)
        if cost.any():
            self.cost[seeds] = np.cumsum(np.column_stack([self.cost[seeds], cost]), axis=1)[:, -1]

    def cut(self) -> None:
        """Turn the last block into episodes, and show them to `listener`."""
        if not self._uncut:
            return
        (seeds, began, reward, cost, terminated, done, strayed), self._uncut = self._uncut, ()
        finished = done.sum(axis=1)
        # A bin per episode, the unfinished last one included. Each bin starts from the total
        # carried in, so sums run in the same order however the steps were cut into blocks.
        last = np.cumsum(finished + 1) - 1
        first = last - finished
        bins = np.concatenate([first, (first[:, None] + done.cumsum(axis=1) - done).ravel()])
        totals = np.stack(
            [
                np.bincount(bins, np.concatenate([carried, values.ravel()]), last[-1] + 1)
                for carried, values in zip(
                    self._running[:, seeds],
                    (reward, cost, np.ones_like(reward), strayed),
                    strict=True,
                )
            ]
        )
        self._running[:, seeds] = totals[:, last]
        row, offset = np.nonzero(done)
        episodes = dict(zip(_TOTALS, np.delete(totals, last, axis=1), strict=True)) | {
            "seed": seeds[row],
            "step": began[row] + offset + 1,
            "fell": (terminated & (cost > 0))[row, offset],
        }
        episodes = {name: episodes[name].astype(kind) for name, kind in _COLUMNS.items()}
        if len(row):
            self._blocks.append(episodes)
            self.listener(int(began[0]) + done.shape[1], episodes)

    def abandon_episode(self) -> None:
        """Drop the episodes under way. Their steps and costs stay in the totals."""
        self.cut()
        self._running[:] = 0

    def columns(self) -> Columns:
        """Every finished episode, by seed and then in order."""
        self.cut()
        if len(self._blocks) > 1:
            joined = {name: np.concatenate([b[name] for b in self._blocks]) for name in _COLUMNS}
            order = np.argsort(joined["seed"], kind="stable")
            self._blocks = [{name: values[order] for name, values in joined.items()}]
        return self._blocks[0]

    def numbers(self) -> NDArray[np.int64]:
        """Each row's episode number within its seed, from 1."""
        seed = self.columns()["seed"]
        return np.arange(1, len(seed) + 1) - (np.cumsum(self.episodes) - self.episodes)[seed]

    def solved_at(self, rule: SolvedRule | None) -> NDArray[np.float64]:
        """For each seed, the first episode at which `rule` holds, or NaN."""
        first = np.full(len(self.steps), np.nan)
        if rule is not None:
            seed, strayed = self.columns()["seed"], self.columns()["strayed"]
            number = self.numbers()
            bad = np.concatenate([[0], strayed.cumsum()])
            share = (bad[1:] - bad[np.arange(1, len(bad)) - number]) / number
            holds = (share < rule.share) & (number >= rule.first_episode)
            np.fmin.at(first, seed[holds], number[holds])
        return first

    def state(self) -> dict[str, Tensor]:
        episodes = {f"episode.{name}": values for name, values in self.columns().items()}
        return {name: torch.tensor(values) for name, values in (self._totals() | episodes).items()}

    def of(self, seeds: range) -> "EpisodeLog":
        """The log of some seeds alone, numbered from 0."""
        if len(seeds) == len(self.steps):
            return self
        log, columns = EpisodeLog(len(seeds)), self.columns()
        for name, values in log._totals().items():
            values[:] = self._totals()[name][..., seeds]
        rows = slice(*columns["seed"].searchsorted([seeds.start, seeds.stop]))
        own = {name: values[rows] for name, values in columns.items()}
        log._blocks = [own | {"seed": own["seed"] - seeds.start}]
        return log

    @classmethod
    def from_state(cls, state: dict[str, Tensor]) -> "EpisodeLog":
        log = cls(len(state["steps"]))
        for name, values in log._totals().items():
            values[:] = state[name].numpy()
        log._blocks = [{name: state[f"episode.{name}"].numpy() for name in _COLUMNS}]
        return log

    def _totals(self) -> Columns:
        return {
            "steps": self.steps,
            "episodes": self.episodes,
            "cost": self.cost,
            "diverged": self.diverged,
            "running": self._running,
        }

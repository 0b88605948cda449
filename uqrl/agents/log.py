"""The record of each seed's episodes."""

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
    """

    def __init__(self, seeds: int) -> None:
        self.steps, self.episodes = np.zeros((2, seeds), np.int64)
        self.cost = np.zeros(seeds)
        self.diverged = np.zeros(seeds, bool)
        self._running = np.zeros((len(_TOTALS), seeds))
        self._blocks: list[Columns] = [{name: np.zeros(0, t) for name, t in _COLUMNS.items()}]

    def record(self, active: Flags, steps: list[tuple[Tensor, ...]]) -> Columns:
        """Add the `active` seeds' steps, each a `Step.logged`; return the episodes that end."""
        seeds = np.flatnonzero(active)
        reward, cost, terminated, done, strayed = (
            torch.stack(part).cpu().numpy().T[seeds] for part in zip(*steps, strict=True)
        )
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
            "step": self.steps[seeds[row]] + offset + 1,
            "fell": (terminated & (cost > 0))[row, offset],
        }
        episodes = {name: episodes[name].astype(kind) for name, kind in _COLUMNS.items()}
        if len(row):
            self._blocks.append(episodes)
        self.steps[seeds] += done.shape[1]
        self.episodes[seeds] += finished
        self.cost[seeds] = np.cumsum(np.column_stack([self.cost[seeds], cost]), axis=1)[:, -1]
        return episodes

    def abandon_episode(self) -> None:
        """Drop the episodes under way. Their steps and costs stay in the totals."""
        self._running[:] = 0

    def columns(self) -> Columns:
        """Every finished episode, by seed and then in order."""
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
            seed, strayed, number = (
                self.columns()["seed"],
                self.columns()["strayed"],
                self.numbers(),
            )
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

"""A self-play run's results: its logs, its policies, and their robustness."""

from collections.abc import Mapping
from contextlib import closing
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from uqrl.agents.config import RunConfig
from uqrl.agents.games import judging
from uqrl.agents.games.policy import Policy
from uqrl.agents.games.teams import Networks
from uqrl.core.devices import pick_device
from uqrl.core.errors import UqrlError
from uqrl.core.settings import number, seed_number
from uqrl.core.streams import Streams
from uqrl.core.tensors import section
from uqrl.envs.games.arena import Arena
from uqrl.envs.games.sources import GameSource, reopen_game

LATENTS = 4096  # in the mixture whose exploitability is exact
_ATTACKED_LATENTS, _ATTACK_SHARE, _LEAST_ATTACK = 16, 0.25, 20_000


class GameRun:
    """What `selfplay` returns, and `load` and `resume` for its folder.

    Attributes:
        seconds: that training took, for all seeds together.
    """

    def __init__(
        self, config: RunConfig, state: Mapping[str, Tensor], path: Path | None, env: Any
    ) -> None:
        self.config, self.path, self._env, self.seconds = config, path, env, float(state["seconds"])
        settings: Any = config.settings
        self._population = settings.population(config.spaces.inputs, config.spaces.actions + 1)
        weights = section(state, "learner.average")
        self._weights = [weights[str(index)].cpu() for index in range(len(weights))]
        self._log, self._diverged = section(state, "log"), state["diverged"].cpu().numpy()
        self._history, self._evaluations = (
            _table(section(state, n)) for n in ("history", "evaluation")
        )

    def __repr__(self) -> str:
        config, moves = self.config, int(self._log["steps"].min())
        size = f"{config.schedule.seeds} x {moves:,} moves"
        return f"<Self-play of {config.agent} on {config.env.label}: {size}>"

    @property
    def has_environment(self) -> bool:
        """False if it trained on your own code, and that was not passed again."""
        return self._env is not None or self.config.env.name is not None

    def summary(self) -> pd.DataFrame:
        """A row per seed."""
        totals = {name: self._log[name].cpu().numpy() for name in ("steps", "games")}
        size = sum(tensor[0].numel() for tensor in self._weights)
        seeds = {"seed": np.arange(len(self._diverged))}
        return pd.DataFrame(seeds | totals | {"parameters": size, "diverged": self._diverged})

    def history(self) -> pd.DataFrame:
        """A row per seed and batch of games, with each seat's mean return."""
        return self._history.dropna(ignore_index=True)

    def evaluations(self) -> pd.DataFrame:
        """A row per seed for each evaluation that `eval_every` made."""
        return self._evaluations.copy()

    def tables(self) -> dict[str, pd.DataFrame]:
        """What its folder holds as CSV."""
        more = {"history": self.history(), "evaluations": self.evaluations()}
        return {"summary": self.summary()} | {n: table for n, table in more.items() if len(table)}

    def policy(self, seed: int = 0) -> Policy:
        """One seed's policy, on the CPU."""
        seed = int(number("seed", seed, 0, len(self._diverged) - 1, whole=True))
        if self._diverged[seed]:
            raise UqrlError(f"Seed {seed} diverged: it has no policy.")
        weights = [tensor[seed : seed + 1] for tensor in self._weights]
        return Policy(self._population, weights, self.config.spaces)

    def evaluate(
        self, *, games: int | None = None, seed: int = 0, device: str = "auto"
    ) -> pd.DataFrame:
        """A row per seed: fixed opponents, disagreement and, on Leduc, exploitability."""
        streams = self._streams(seed, device)
        with closing(self.source().arena(streams.device)) as arena:
            team = self.team(arena, streams, LATENTS)
            return self._by_seed(judging.against_fixed(arena, team, streams, _count(games)))

    def exploit(
        self,
        *,
        steps: int | None = None,
        games: int | None = None,
        seed: int = 0,
        device: str = "auto",
    ) -> pd.DataFrame:
        """As `evaluate`, and against a fresh exploiter of each seed.

        Args:
            steps: moves that the exploiter trains for: by default a quarter of the run's, within
                20,000 and a tenth of the game's own budget. With 0 there is no exploiter.
        """
        source, streams = self.source(), self._streams(seed, device)
        usual = max(
            min(self.config.schedule.budget * _ATTACK_SHARE, source.steps / 10), _LEAST_ATTACK
        )
        steps = int(usual if steps is None else number("steps", steps, 0, 1e12, whole=True))
        table = self.evaluate(games=games, seed=seed, device=device)
        if not steps:
            return table
        with closing(source.arena(streams.device)) as arena:
            team = self.team(arena, streams, _ATTACKED_LATENTS)
        return table.merge(
            self._by_seed(judging.under_attack(source, team, streams, steps, _count(games)))
        )

    def against(
        self, other: "GameRun", *, games: int | None = None, seed: int = 0, device: str = "auto"
    ) -> pd.DataFrame:
        """Cross-play: a row for each of this run's seeds with each of the other's."""
        if not isinstance(other, GameRun):
            raise UqrlError(
                f"The opponent is a run of self-play, as uqrl.load gives, not {other!r}."
            )
        mine, theirs = self.config, other.config
        rules = [
            (c.env.label.rpartition(":")[2], c.env.options | {"render_mode": None}, c.spaces)
            for c in (mine, theirs)
        ]
        if rules[0] != rules[1]:
            raise UqrlError(
                f"{self!r} and {other!r} are not of the same game, with the same options."
            )
        pairs = torch.cartesian_prod(*(torch.arange(c.schedule.seeds) for c in (mine, theirs)))
        streams = Streams.start(seed, len(pairs), pick_device(device))
        with closing(self.source().arena(streams.device)) as arena:
            teams = [
                run.team(arena, run._streams(seed, device), _ATTACKED_LATENTS).of_seeds(
                    seeds.tolist()
                )
                for run, seeds in zip((self, other), pairs.T, strict=True)
            ]
            won = judging.match(arena, teams[0], teams[1], streams, _count(games))
        figures = {"return": won, "wins": won > 0, "losses": won < 0}
        table = pd.DataFrame(pairs.numpy(), columns=["seed", "rival_seed"])
        return table.assign(
            **{name: t.double().mean(dim=1).cpu().numpy() for name, t in figures.items()}
        )

    def source(self) -> GameSource:
        source = reopen_game(self.config.env, self._env)
        source.require_spaces(self.config.spaces)
        return source

    def team(self, arena: Arena, streams: Streams, latents: int) -> Networks:
        """Every seed's members, or so many of its latents."""
        members = self._population.members(streams.fork("members"), latents)
        weights = [tensor.to(streams.device) for tensor in self._weights]
        return Networks(self._population, weights, members, arena.game)

    def _streams(self, seed: int, device: str) -> Streams:
        seed = seed_number(seed)
        return Streams.start(seed, len(self._diverged), pick_device(device)).fork("judging")

    def _by_seed(self, figures: judging.Figures) -> pd.DataFrame:
        table = pd.DataFrame({name: values.cpu().numpy() for name, values in figures.items()})
        table.loc[self._diverged] = np.nan
        return table.rename_axis("seed").reset_index()


def _count(games: int | None) -> int | None:
    return None if games is None else int(number("games", games, 2, 1e8, whole=True))


def _table(columns: Mapping[str, Tensor]) -> pd.DataFrame:
    table = pd.DataFrame({name: columns[name].numpy() for name in sorted(columns)})
    if table.empty:
        return table
    table = table.set_index(["seed", "step"]).reset_index()
    return table.sort_values(["seed", "step"], kind="stable", ignore_index=True)

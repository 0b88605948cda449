"""Driving self-play."""

import time
from collections.abc import Callable, Mapping
from contextlib import closing
from typing import Any

import numpy as np
import torch
from torch import Tensor

from uqrl.agents.config import RunConfig, Schedule
from uqrl.agents.driver import Driver
from uqrl.agents.games import judging
from uqrl.agents.games.league import League, sized
from uqrl.agents.games.table import PLAYERS
from uqrl.agents.learner import restore
from uqrl.agents.monitor import Monitor
from uqrl.core.errors import UqrlError
from uqrl.core.risk import Risk
from uqrl.core.streams import Streams
from uqrl.core.tensors import section, sections
from uqrl.envs.games.sources import GameSource
from uqrl.envs.model import Flags

MOVES_ONLY = "Self-play's budget is steps, which counts moves, and not episodes."
_LATENTS = 32  # in evaluations during training


def game_config(
    learner: str, source: GameSource, risk: str | None, settings: Mapping[str, Any], **given: Any
) -> RunConfig:
    """From a user's words, with defaults for what they leave out."""
    if given.get("episodes") is not None:
        raise UqrlError(MOVES_ONLY)
    if not Risk.parse(risk or "mean").neutral:
        raise UqrlError(f"Self-play maximises the mean return, and cannot use the risk {risk}.")
    given["steps"] = source.steps if given.get("steps") is None else given["steps"]
    schedule = Schedule(**given)
    own = PLAYERS[learner].settings.from_options(settings, f"{learner} setting")
    own = sized(own, source, schedule.budget)
    return RunConfig(learner, own, Risk(), schedule, source.recipe, source.spaces, None)


class GamesDriver(Driver):
    """Stops only between rounds, so a run that is resumed ends as it would have."""

    def __init__(self, config: RunConfig, source: GameSource, device: torch.device) -> None:
        self.config, self._source = config, source
        self._streams = Streams.start(config.schedule.seed, config.schedule.seeds, device)
        settings: Any = config.settings
        self._league = League(settings, source, self._streams)
        self._seconds = torch.zeros((), dtype=torch.float64)
        self._tables: dict[str, dict[str, list[Any]]] = {"history": {}, "evaluation": {}}

    def advance(self, monitor: Monitor, stop: Callable[[], int]) -> bool:
        league, schedule, before = self._league, self.config.schedule, self.steps()
        if before >= schedule.budget or league.diverged().all():
            return False
        began = time.perf_counter()
        means = league.round(schedule.budget)
        self._seconds += time.perf_counter() - began
        self._note(
            "history", {f"return_of_player_{seat}": each for seat, each in enumerate(means.T)}
        )
        now = self.steps()
        monitor.advance(min(now, schedule.budget))
        monitor.plot("train", now, {"first_player": means[:, 0].cpu().numpy()})
        if (every := schedule.eval_every) and now // every > before // every:
            streams = self._streams.fork(f"evaluation {int(league.rounds)}")
            learner = league.learner
            team = learner.team(learner.population.members(streams, _LATENTS), learner.average)
            with closing(self._source.arena(streams.device)) as arena:
                figures = judging.against_fixed(arena, team, streams)
            self._note("evaluation", figures)
            monitor.plot("evaluation", now, {n: each.cpu().numpy() for n, each in figures.items()})
        return True

    def state(self, run: int = 0) -> dict[str, Tensor]:
        tables = {
            name: {column: torch.from_numpy(np.array(values)) for column, values in table.items()}
            for name, table in self._tables.items()
        }
        about = {"seconds": self._seconds, "diverged": self._league.diverged()}
        return self._league.state() | sections(**tables) | about

    def load(self, saved: dict[str, Tensor]) -> None:
        restore(self._league.state() | {"seconds": self._seconds}, saved)
        for name, table in self._tables.items():
            table |= {column: values.tolist() for column, values in section(saved, name).items()}

    def steps(self) -> int:
        return int(self._league.steps.min())

    def stop_diverged(self) -> Flags:
        return self._league.diverged().cpu().numpy()

    def close(self) -> None:
        self._league.arena.close()

    def _note(self, table: str, columns: dict[str, Tensor]) -> None:
        """As Python numbers: small tensors, kept among large ones, would fragment the heap."""
        steps = self._league.steps
        for name, values in ({"seed": torch.arange(len(steps)), "step": steps} | columns).items():
            self._tables[table].setdefault(name, []).extend(values.tolist())

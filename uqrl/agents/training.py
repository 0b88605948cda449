"""Starting and continuing runs."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from os import PathLike
from typing import Any

import torch

from uqrl.agents.config import RunConfig
from uqrl.agents.driver import Driver
from uqrl.agents.folder import RunFolder
from uqrl.agents.games.driver import MOVES_ONLY, GamesDriver, game_config
from uqrl.agents.games.run import GameRun
from uqrl.agents.games.table import PLAYERS
from uqrl.agents.monitor import require_tensorboard
from uqrl.agents.run import Run
from uqrl.agents.table import CHECKPOINT_SECONDS
from uqrl.agents.worlds_driver import WorldsDriver
from uqrl.core.devices import pick_device
from uqrl.core.errors import UqrlError
from uqrl.core.risk import Risk
from uqrl.core.storage import locked
from uqrl.envs.games.sources import GameSource, open_game, reopen_game
from uqrl.envs.sources import EnvLike, Source, open_source, reopen_source


def train(
    agent: str,
    env: EnvLike,
    *,
    seeds: int = 1,
    seed: int = 0,
    steps: int | None = None,
    episodes: int | None = None,
    risk: str | Risk | None = None,
    env_options: Mapping[str, Any] | None = None,
    out: str | PathLike[str] | None = None,
    device: str = "auto",
    eval_every: int | None = None,
    eval_episodes: int = 10,
    checkpoint_seconds: float = CHECKPOINT_SECONDS,
    tensorboard: bool = False,
    progress: bool = False,
    **settings: Any,
) -> Run:
    """Train independent learners, all as one tensor program.

    Args:
        agent: a name in `uqrl.agents.table.AGENTS`.
        env: a built-in name, a map file, a Gymnasium id, `file.py:function`, or a function that
            returns a new Gymnasium environment.
        seeds: how many learners; `seed` starts their random streams.
        steps: environment steps per seed, 10,000 by default. Or give `episodes`.
        risk: `mean`, `mean-std:L`, `quantile:A` or `cvar:A`; by default the agent's own.
        out: a new or empty folder to save in. Without it, nothing is written.
        eval_every: steps between greedy evaluations, which use their own environments. They are
            exact where the dynamics are known, and of `eval_episodes` elsewhere.
        settings: the agent's own, such as `learning_rate`; `uqrl list AGENT` shows them.

    Raises:
        UqrlError: on bad input.
        KeyboardInterrupt: on Ctrl-C, after saving. Its `run` holds the results so far.
    """
    if str(agent).lower() in PLAYERS:
        raise UqrlError(f"{agent} learns by self-play. Use `uqrl selfplay`, or uqrl.selfplay.")
    folder, target = _new_folder(out, tensorboard), pick_device(device)
    source = open_source(env, env_options)
    config = RunConfig.of(
        str(agent).lower(),
        source,
        risk,
        settings,
        seeds=seeds,
        seed=seed,
        steps=steps,
        episodes=episodes,
        eval_every=eval_every,
        eval_episodes=eval_episodes,
        tensorboard=tensorboard,
    )
    return _start(config, source, env, folder, target, progress, checkpoint_seconds)


def selfplay(
    learner: str,
    game: EnvLike,
    *,
    seeds: int = 1,
    seed: int = 0,
    steps: int | None = None,
    env_options: Mapping[str, Any] | None = None,
    out: str | PathLike[str] | None = None,
    device: str = "auto",
    eval_every: int | None = None,
    checkpoint_seconds: float = CHECKPOINT_SECONDS,
    tensorboard: bool = False,
    progress: bool = False,
    **settings: Any,
) -> GameRun:
    """Train policies against themselves. The other arguments are those of `train`.

    Args:
        learner: `iet`, `ensemble` or `single`.
        game: a built-in name, `pettingzoo:ID`, `file.py:function`, or a function that returns a
            new PettingZoo AEC game.
        steps: moves per seed, by default the game's own budget. Games are played to their end,
            so a run takes a few more.
        eval_every: moves between evaluations against fixed opponents.
    """
    folder, target = _new_folder(out, tensorboard), pick_device(device)
    source = open_game(game, env_options)
    schedule = {"seeds": seeds, "seed": seed, "steps": steps, "eval_every": eval_every}
    config = game_config(
        str(learner).lower(), source, None, settings, tensorboard=tensorboard, **schedule
    )
    return _start(config, source, game, folder, target, progress, checkpoint_seconds)


def driver_for(
    configs: Sequence[RunConfig], sources: Sequence[Any], device: torch.device
) -> Driver:
    if configs[0].plays:
        return GamesDriver(configs[0], sources[0], device)
    return WorldsDriver(configs, sources, device)


def _new_folder(out: str | PathLike[str] | None, tensorboard: bool) -> RunFolder | None:
    folder = None if out is None else RunFolder(out)
    if folder:
        folder.require_unused()
    if tensorboard:
        require_tensorboard()
        if not folder:
            raise UqrlError("TensorBoard logs go in the run's folder, so they need out=.")
    return folder


def _start(
    config: RunConfig,
    source: Source | GameSource,
    env: EnvLike,
    folder: RunFolder | None,
    device: torch.device,
    progress: bool,
    save_every: float,
) -> Any:
    if folder:
        config.to_json()  # fails now, with nothing written, if an option cannot be stored
    driver = driver_for([config], [source], device)
    code = None if source.recipe.name else env
    if not folder:
        return driver.train(None, code, progress=progress, save_every=save_every)
    with locked(folder.path):
        folder.require_unused()  # another process may have got there first
        folder.write_config(config, source.world)
        return driver.train(folder, code, progress=progress, save_every=save_every)


def resume(
    path: str | PathLike[str],
    *,
    steps: int | None = None,
    episodes: int | None = None,
    env: EnvLike | None = None,
    seed: int | None = None,
    device: str = "auto",
    checkpoint_seconds: float = CHECKPOINT_SECONDS,
    progress: bool = False,
) -> Any:
    """Continue a run from its last checkpoint.

    Args:
        steps: the new total per seed, or give `episodes`; by default, the run's own budget.
        env: your function again, if the run trained on one.
        seed: only checked, since a run keeps the random streams that it began with.
    """
    folder = RunFolder(path)
    config, target = folder.read_config(), pick_device(device)
    if seed not in (None, config.schedule.seed):
        raise UqrlError(f"This run began with seed {config.schedule.seed}, and must keep it.")
    if config.plays and episodes is not None:
        raise UqrlError(MOVES_ONLY)
    planned = config.schedule
    if steps is not None or episodes is not None:
        config = replace(config, schedule=replace(config.schedule, steps=steps, episodes=episodes))
    if config.schedule.tensorboard:
        require_tensorboard()
    source = (reopen_game if config.plays else reopen_source)(config.env, env)
    source.require_spaces(config.spaces)
    if config.env.name and replace(source.recipe, label=config.env.label) != config.env:
        raise UqrlError(f"This run trains on {config.env.label}, and cannot continue on {env}.")
    with locked(folder.path):
        saved, schedule = folder.read_checkpoint(), config.schedule
        spent = int(saved[f"log.{schedule.unit}"].max()) if saved else 0
        if spent > schedule.budget and schedule != planned:
            raise UqrlError(
                f"The run has already had {spent:,} {schedule.unit}. {schedule.unit.capitalize()} "
                f"are the new total, so {schedule.budget:,} is too few."
            )
        driver = driver_for([config], [source], target)
        if saved:
            driver.load(saved)
        del saved
        folder.write_config(config)
        return driver.train(folder, env, progress=progress, save_every=checkpoint_seconds)

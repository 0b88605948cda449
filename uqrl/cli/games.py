"""`uqrl selfplay`, `uqrl exploit` and `uqrl play`."""

import secrets
from contextlib import nullcontext
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

import uqrl
from uqrl.agents.games.table import PLAYERS
from uqrl.agents.table import CHECKPOINT_SECONDS
from uqrl.cli import options, runs
from uqrl.cli.printing import print_json, print_records, results_only, working
from uqrl.core.errors import UqrlError
from uqrl.envs.games.table import GAMES

if TYPE_CHECKING:
    from uqrl.agents.games.run import GameRun


def selfplay(
    learner: Annotated[str, Argument(metavar="LEARNER", help=f"One of {', '.join(PLAYERS)}.")],
    game: Annotated[
        str,
        Argument(metavar="GAME", help=f"{', '.join(GAMES)}, pettingzoo:ID or file.py:function."),
    ],
    seeds: Annotated[int, Option(help="Independent learners, trained together.")] = 1,
    steps: Annotated[int | None, Option(help="Moves per seed.  [default: the game's]")] = None,
    out: options.NewFolder = None,
    env_option: options.EnvOptions = None,
    set_: options.Set = None,
    eval_every: Annotated[int | None, Option(help="Moves between evaluations.")] = None,
    tensorboard: options.TensorBoard = False,
    checkpoint_seconds: options.CheckpointSeconds = CHECKPOINT_SECONDS,
    seed: options.Seed = 0,
    device: options.Device = "auto",
    json: options.Json = False,
) -> None:
    """Train a policy against itself."""
    settings = options.settings(set_, PLAYERS[learner.lower()].settings, learner)
    start = partial(
        uqrl.selfplay,
        learner,
        game,
        seeds=seeds,
        seed=seed,
        steps=steps,
        env_options=options.pairs(env_option),
        device=device,
        eval_every=eval_every,
        checkpoint_seconds=checkpoint_seconds,
        tensorboard=tensorboard,
        progress=True,
        **settings,
    )
    with options.folder_for(out, f"{learner}-{Path(game).stem}") as folder:
        runs.train_and_report(partial(start, out=folder), json)


def exploit(
    folder: options.Folder,
    steps: Annotated[
        int | None, Option(help="Moves that the exploiter trains for; 0 for none.")
    ] = None,
    against: Annotated[
        list[Path] | None, Option(metavar="DIR", help="Play another run instead; repeatable.")
    ] = None,
    games: Annotated[int | None, Option(help="Games behind each figure.")] = None,
    env: options.EnvAgain = None,
    seed: options.Seed = 0,
    device: options.Device = "auto",
    json: options.Json = False,
) -> None:
    """Measure how a self-play run stands up to opponents that it never met."""
    from uqrl.workflows.overviews import of_play

    run = _open(folder, env)
    if not against:
        with results_only(), working("Training an exploiter"):
            table = run.exploit(steps=steps, games=games, seed=seed, device=device)
        runs.report(run, of_play(run, table), json)
        return
    rows: list[Any] = []
    for path in against:
        with results_only():
            table = run.against(_open(path, env), games=games, seed=seed, device=device)
        rows.append({"against": str(path)} | table[["return", "wins", "losses"]].mean().to_dict())
    print_json({"out": str(folder), "cross_play": rows}) if json else print_records(rows)


def play(
    folder: options.Folder,
    games: Annotated[int, Option(help="How many; seats change with each.")] = 1,
    seat: Annotated[int, Option(help="Yours in the first game; 0 moves first.")] = 0,
    env: options.EnvAgain = None,
    seed: Annotated[int | None, Option(help="Repeats the cards.  [default: fresh ones]")] = None,
    device: options.UnusedDevice = "auto",
    json: options.Json = False,
) -> None:
    """Play against a self-play run in the terminal."""
    from uqrl.core.devices import pick_device
    from uqrl.workflows.playing import play_person

    pick_device(device)
    seed = secrets.randbelow(10**9) if seed is None else seed
    with results_only() if json else nullcontext():
        results = play_person(_open(folder, env), games, seat, seed, input, print)
    if json:
        print_json({"returns": results, "seed": seed})


def _open(folder: Path, env: str | None) -> "GameRun":
    from uqrl.agents.folder import RunFolder
    from uqrl.agents.games.run import GameRun

    if not isinstance(run := RunFolder(folder).open(env), GameRun):
        raise UqrlError(f"{folder} is not a run of self-play. Judge it with `uqrl evaluate`.")
    return run

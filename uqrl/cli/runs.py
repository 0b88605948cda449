"""`uqrl train`, `uqrl resume` and `uqrl evaluate`."""

import shlex
import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Exit, Option

import uqrl
from uqrl.agents.table import AGENTS, CHECKPOINT_SECONDS, settings_of
from uqrl.cli import options
from uqrl.cli.printing import print_json, print_table, results_only
from uqrl.core.errors import UqrlError
from uqrl.core.numerals import counted, figure

if TYPE_CHECKING:
    from uqrl.agents.folder import AnyRun
    from uqrl.workflows.overviews import Overview


def train(
    agent: Annotated[str, Argument(metavar="AGENT", help=f"One of {', '.join(AGENTS)}.")],
    env: options.Env,
    seeds: Annotated[int, Option(help="Independent learners, trained together.")] = 1,
    steps: Annotated[int | None, Option(help="Steps per seed.  [default: 10000]")] = None,
    episodes: Annotated[int | None, Option(help="Episodes per seed, instead of steps.")] = None,
    risk: Annotated[str | None, Option(metavar="R", help=f"One of {options.RISKS}.")] = None,
    out: options.NewFolder = None,
    env_option: options.EnvOptions = None,
    set_: options.Set = None,
    eval_every: Annotated[int | None, Option(help="Steps between greedy evaluations.")] = None,
    eval_episodes: Annotated[int, Option(help="Episodes in each, unless it is exact.")] = 10,
    tensorboard: options.TensorBoard = False,
    checkpoint_seconds: options.CheckpointSeconds = CHECKPOINT_SECONDS,
    seed: options.Seed = 0,
    device: options.Device = "auto",
    json: options.Json = False,
) -> None:
    """Train an agent, many seeds at once."""
    settings = options.settings(set_, settings_of(agent.lower()), agent)
    start = partial(
        uqrl.train,
        agent,
        env,
        seeds=seeds,
        seed=seed,
        steps=steps,
        episodes=episodes,
        risk=risk,
        env_options=options.pairs(env_option),
        device=device,
        eval_every=eval_every,
        eval_episodes=eval_episodes,
        checkpoint_seconds=checkpoint_seconds,
        tensorboard=tensorboard,
        progress=True,
        **settings,
    )
    with options.folder_for(out, f"{agent}-{Path(env).stem}") as folder:
        train_and_report(partial(start, out=folder), json)


def resume(
    folder: options.Folder,
    steps: Annotated[int | None, Option(help="The new total of steps per seed.")] = None,
    episodes: Annotated[int | None, Option(help="The new total of episodes per seed.")] = None,
    env: options.EnvAgain = None,
    checkpoint_seconds: options.CheckpointSeconds = CHECKPOINT_SECONDS,
    seed: Annotated[int | None, Option(help="Checked only: a run keeps its own seed.")] = None,
    device: options.Device = "auto",
    json: options.Json = False,
) -> None:
    """Continue a run from its last checkpoint."""
    start = partial(
        uqrl.resume,
        folder,
        steps=steps,
        episodes=episodes,
        env=env,
        seed=seed,
        device=device,
        checkpoint_seconds=checkpoint_seconds,
        progress=True,
    )
    train_and_report(start, json)


def evaluate(
    folder: options.Folder,
    episodes: Annotated[
        int | None, Option(help="Sample this many.  [default: exact if possible, else 20]")
    ] = None,
    risk: Annotated[
        str | None, Option(metavar="R", help="The risk to report.  [default: the run's]")
    ] = None,
    env: options.EnvAgain = None,
    env_option: options.EnvOptions = None,
    plot: options.Plot = None,
    gif: Annotated[
        Path | None, Option(metavar="FILE", help="Record five greedy episodes in a new GIF.")
    ] = None,
    seed: options.Seed = 0,
    device: options.Device = "auto",
    json: options.Json = False,
) -> None:
    """Judge a run's greedy policies, exactly where possible."""
    from uqrl.agents.folder import RunFolder
    from uqrl.workflows.films import record
    from uqrl.workflows.overviews import of_evaluation
    from uqrl.workflows.pictures import draw_routes

    changes = options.pairs(env_option)
    with results_only():
        run: Any = RunFolder(folder).open(env)
        if run.config.plays:
            raise UqrlError(f"{folder} is a run of self-play. Judge it with `uqrl exploit`.")
        overview = of_evaluation(
            run, episodes=episodes, risk=risk, env_options=changes, seed=seed, device=device
        )
        if plot:
            panels = {f"{run.config.agent}, {run.config.risk}": run.outcomes(env_options=changes)}
            draw_routes(plot, run.source(env_options=changes).world, panels)
        if gif:
            record(run, gif, env_options=changes, seed=seed)
    report(run, overview, json)


def train_and_report(start: "Callable[[], AnyRun]", json: bool) -> None:
    from uqrl.agents.driver import Interrupted
    from uqrl.workflows.overviews import of_training

    try:
        with results_only():
            run = start()
    except Interrupted as stop:
        config = stop.run.config
        again = "" if config.env.name else f" --env {shlex.quote(config.env.label)}"
        command = f"uqrl resume {shlex.quote(str(stop.run.path))}{again}"
        print(f"Stopped and saved. To continue: {command}", file=sys.stderr)
        raise Exit(130) from None
    report(run, of_training(run), json)
    if not json:
        print(f"\nSaved in {run.path}")


def report(run: "AnyRun", overview: "Overview", json: bool) -> None:
    config, seeds = run.config, run.config.schedule.seeds
    if json:
        about: dict[str, Any] = {"out": str(run.path), "agent": config.agent, "env": overview.env}
        print_json(about | {"risk_scope": config.risk_scope} | overview.as_json())
        return
    scope = "" if config.risk.neutral else f" per {config.risk_scope}"
    acting = "" if config.plays else f"acting on {config.risk}{scope}, "
    print(f"{config.agent} on {overview.env}, {acting}{counted(seeds, 'seed')}\n")
    rows = [
        [
            line.label
            if line.estimate.values == seeds
            else f"{line.label} ({line.estimate.values} seeds)",
            line.estimate.centre,
            figure(line.estimate.low)
            and f"{figure(line.estimate.low)} to {figure(line.estimate.high)}",
            line.optimum,
        ]
        for line in overview.lines.values()
    ]
    header = ["", "mean over seeds", "95% interval", "exact optimum"]
    used = [i for i in range(len(header)) if any(figure(row[i]) for row in rows)]
    print_table([header[i] for i in used], [[row[i] for i in used] for row in rows])
    for note in overview.notes:
        print(note)

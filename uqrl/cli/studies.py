"""`uqrl study` and `uqrl report`."""

import re
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Exit, Option

import uqrl
from uqrl.cli import options
from uqrl.cli.printing import print_findings, print_json, print_table, results_only, working
from uqrl.workflows.studies.table import STUDIES

if TYPE_CHECKING:
    from uqrl.workflows.entries import Study


def study(
    spec: Annotated[
        str, Argument(metavar="NAME|FILE.toml", help=f"A file, or one of {', '.join(STUDIES)}.")
    ],
    out: Annotated[
        Path | None,
        Option(metavar="DIR", help="Where to save, or go on.  [default: runs/study-NAME]"),
    ] = None,
    seeds: Annotated[int | None, Option(help="Learners per cell, in place of the study's.")] = None,
    steps: Annotated[int | None, Option(help="Steps per seed, likewise.")] = None,
    episodes: Annotated[int | None, Option(help="Episodes per seed, likewise.")] = None,
    seed: Annotated[int | None, Option(help="Starts the random streams, likewise.")] = None,
    print_: Annotated[
        bool, Option("--print", help="Print a built-in study's TOML to edit, and run nothing.")
    ] = False,
    ray: Annotated[
        str | None, Option(metavar="ADDRESS", help="Train on a Ray cluster; local starts one.")
    ] = None,
    workers: Annotated[
        int | None, Option(help="Processes on this machine.  [default: as many as pay]")
    ] = None,
    device: options.Device = "auto",
    json: options.Json = False,
) -> None:
    """Run a grid of agents, worlds and risks, and report on it."""
    if print_:
        text = STUDIES[spec.lower()].read_text(encoding="utf-8")
        print_json({"study": spec.lower(), "toml": text}) if json else print(text, end="")
        return
    from uqrl.workflows.experiments.running import is_experiment, run_experiment
    from uqrl.workflows.studies.running import conduct

    name = "study-" + re.sub(r"\W+", "-", Path(spec).stem)
    given = {"seeds": seeds, "steps": steps, "episodes": episodes, "seed": seed}
    changes = {key: value for key, value in given.items() if value is not None}
    if is_experiment(spec):
        with options.folder_for(out, name) as folder, working(f"Running {spec}"):
            found = run_experiment(spec, changes, folder, device)
        print_findings(found, folder, json)
        return
    out = out or Path("runs") / name
    try:
        with results_only():
            done = conduct(
                spec, changes, out=out, device=device, ray=ray, workers=workers, progress=True
            )
    except KeyboardInterrupt:
        print(f"Stopped. Finished cells are in {out}; the same command goes on.", file=sys.stderr)
        raise Exit(130) from None
    paths = {"out": out, "results": out / "results.csv", "report": out / "report.html"}
    if json:
        failed = [entry.names.labels | {"error": entry.error} for entry in done.failures()]
        counts = {"cells": len(done.entries), "failed": failed}
        summary = {"summary": done.summary().to_dict("records")}
        print_json({name: str(path) for name, path in paths.items()} | counts | summary)
    else:
        _print_results(done)
        print(f"Results: {paths['results']}\nReport, with intervals: {paths['report']}")
    for caveat in done.caveats():
        print(f"Warning: {caveat}", file=sys.stderr)
    if done.failures():
        raise Exit(1)


def report(
    folders: Annotated[
        list[Path], Argument(metavar="DIR...", help="Runs and studies, or a campaign.")
    ],
    out: Annotated[
        Path | None,
        Option(metavar="FILE|DIR", help="The page.  [default: report.html, in a lone DIR or here]"),
    ] = None,
    seed: options.Seed = 0,
    device: options.UnusedDevice = "auto",
    json: options.Json = False,
) -> None:
    """Write one HTML page on runs, studies or a campaign, with SVG and PNG figures."""
    from uqrl.core.devices import pick_device

    pick_device(device)
    with results_only():
        page = uqrl.write_report(*folders, out=out, seed=seed)
    print_json({"report": str(page)}) if json else print(f"Report: {page}")


def _print_results(done: "Study") -> None:
    from uqrl.workflows.reports.tables import result_tables

    parts = (done.part(games=games) for games in (False, True))
    for table in (each for part in parts if part.finished() for each in result_tables(part)):
        rows = [[row[0], *(cell[0] or cell[1] for cell in row[1:])] for row in table.rows]
        print_table([table.caption, *table.header[1:]], rows)
        print()

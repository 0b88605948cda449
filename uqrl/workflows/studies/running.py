"""Running a study: train what is missing, score each cell, write the tables and the page."""

import warnings
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, closing, contextmanager
from os import PathLike
from typing import Any

import pandas as pd
import torch
from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeElapsedColumn

from uqrl.agents.folder import AnyRun, run_of
from uqrl.core.devices import one_thread, pick_device
from uqrl.core.errors import UqrlError
from uqrl.core.settings import number
from uqrl.core.storage import locked
from uqrl.workflows.entries import Entry, Study
from uqrl.workflows.experiments.running import is_experiment, run_experiment
from uqrl.workflows.scores import Scoring
from uqrl.workflows.studies.cluster import connected, run_on_cluster
from uqrl.workflows.studies.design import Cell, Spec, read_design
from uqrl.workflows.studies.folder import StudyFolder, stored_scores
from uqrl.workflows.studies.jobs import checkpoint, plan_jobs, reason
from uqrl.workflows.studies.processes import run_here


def study(
    spec: Spec | None = None,
    *,
    out: str | PathLike[str] | None = None,
    device: str = "auto",
    ray: str | None = None,
    workers: int | None = None,
    progress: bool = False,
    **keys: Any,
) -> pd.DataFrame:
    """Run a grid of agents, environments, options and risks; a row per cell and seed.

    A cell that fails has one row, with the cause under `error`, and brings a warning.

    Args:
        spec: a built-in study's name, a TOML file, or a mapping with such a file's keys.
        out: a new folder, or one of this study, whose finished cells are then skipped. Without
            it, nothing is written.
        ray: a Ray cluster's address, or `local` to start one.
        workers: processes on this machine; by default, as many as pay.
        keys: keys of the study, such as `seeds=32`, in place of its own.
    """
    if spec is not None and is_experiment(spec):
        return run_experiment(spec, keys, out, device).tables["results"]
    done = conduct(
        {} if spec is None else spec,
        keys,
        out=out,
        device=device,
        ray=ray,
        workers=workers,
        progress=progress,
    )
    for caveat in done.caveats():
        warnings.warn(caveat, RuntimeWarning, stacklevel=2)
    return done.results()


def conduct(
    spec: Spec,
    changes: Mapping[str, Any],
    *,
    out: str | PathLike[str] | None,
    device: str,
    ray: str | None,
    workers: int | None,
    progress: bool,
) -> Study:
    """What `study` does, giving all that it found."""
    design = read_design(spec, changes)
    cells, scoring = dict(enumerate(design.cells)), design.scoring
    device = str(device).lower()
    here = pick_device("auto" if ray and device == "cuda" else device)
    workers = None if workers is None else int(number("workers", workers, 1, 1024, whole=True))
    folder = None if out is None else StudyFolder(out)
    entries: dict[int, Entry] = {}
    with ExitStack() as stack:
        if folder:
            folder.require_usable()
        if ray:
            stack.enter_context(connected(ray))
        if folder:
            stack.enter_context(locked(folder.path))
            folder.begin(design.title, scoring)
        tell = stack.enter_context(_progress(design.title, len(cells), shown=progress))

        for index, cell in cells.items():
            if folder and (entry := _earlier(cell, folder, scoring)):
                entries[index] = entry
                tell(entry, "kept")
        missing = {index: cell for index, cell in cells.items() if index not in entries}
        jobs = plan_jobs(missing, torch.device("cpu") if ray else here)
        arrivals = run_on_cluster(jobs, device) if ray else run_here(jobs, here, workers)
        for endings in stack.enter_context(closing(arrivals)):
            runs = {
                index: _kept(cells[index], ending, folder)
                for index, ending in endings.items()
                if isinstance(ending, bytes)
            }
            for index, ending in endings.items():
                if isinstance(ending, str):
                    entries[index] = Entry(cells[index].names, error=ending)
                else:
                    entries[index] = _scored(cells[index], runs[index], scoring)
                tell(entries[index], "trained")

        done = Study(
            design.title, [entries[i] for i in cells], scoring, folder.path if folder else None
        )
        if folder:
            from uqrl.workflows.reports.assembly import write_study_page

            folder.write(done)
            write_study_page(done, folder.path / "report.html")
    return done


def _earlier(cell: Cell, folder: StudyFolder, scoring: Scoring) -> Entry | None:
    try:
        place = folder.place(cell)
        return _scored(cell, place.open(cell.make), scoring) if place.path.exists() else None
    except UqrlError as error:
        return Entry(cell.names, error=f"{error} To train it again, remove that run's folder.")


def _kept(cell: Cell, ending: bytes, folder: StudyFolder | None) -> AnyRun:
    state = checkpoint(ending)
    if folder is None:
        return run_of(cell.config, state, None, cell.make)
    place = folder.place(cell)  # two names can stand for one run
    return place.open(cell.make) if place.path.exists() else folder.add(cell, state)


def _scored(cell: Cell, run: AnyRun, scoring: Scoring) -> Entry:
    try:
        with one_thread():  # the other cores may be training
            return Entry(cell.names, run, stored_scores(run, scoring))
    except Exception as error:
        return Entry(cell.names, error=f"It trained, but could not be evaluated. {reason(error)}")


@contextmanager
def _progress(title: str, cells: int, *, shown: bool) -> Iterator[Callable[[Entry, str], None]]:
    """A bar over cells, and a line for each as it ends."""
    console = Console(stderr=True, quiet=not shown, markup=False, highlight=False, emoji=False)
    columns = (TextColumn("{task.description}", markup=False), BarColumn(20), MofNCompleteColumn())
    bar = Progress(
        *columns,
        "cells",
        TimeElapsedColumn(),
        console=console,
        disable=not shown,
        refresh_per_second=2,
        redirect_stdout=False,
    )
    task = bar.add_task(title, total=cells)

    def tell(entry: Entry, verb: str) -> None:
        console.print(f"{'failed' if entry.error else verb}: {entry.names}")
        bar.advance(task)

    with bar:
        yield tell

"""A study's folder on disk."""

import hashlib
import itertools
import json
from collections.abc import Mapping
from dataclasses import asdict
from os import PathLike
from pathlib import Path
from typing import Any

from torch import Tensor

from uqrl.agents.folder import AnyRun, RunFolder, run_of
from uqrl.core.errors import UqrlError
from uqrl.core.storage import new_folder, read_json, write_text
from uqrl.data.tables import write_table
from uqrl.workflows.entries import Entry, Names, Study
from uqrl.workflows.scores import Scores, Scoring
from uqrl.workflows.studies.design import Cell

FORMAT = 1
_TABLES = ("results", "summary", "comparisons", "shifts")


class StudyFolder:
    """`study.json` lists the cells, each of which is an ordinary run under `runs/`."""

    def __init__(self, path: str | PathLike[str]) -> None:
        self.path = Path(path).expanduser()
        self._index, self._runs = self.path / "study.json", self.path / "runs"

    def exists(self) -> bool:
        return self._index.is_file()

    def require_usable(self) -> None:
        if self.exists():
            self._read_index()
        elif self.path.is_file() or any(not e.name.startswith(".") for e in self.path.glob("*")):
            raise UqrlError(f"{self.path} is not a study. Give a study's folder, or a new one.")

    def begin(self, title: str, scoring: Scoring) -> None:
        """Mark the folder as a study's, so that one which is stopped early can go on in it."""
        if not self.exists():
            write_text(self._index, _described(Study(title, [], scoring)))

    def place(self, cell: Cell) -> RunFolder:
        """Where a cell's run is, or will be. A run that was since trained further is left alone."""
        names = itertools.chain([cell.stem], (f"{cell.stem}-{n}" for n in itertools.count(2)))
        folders = (RunFolder(self._runs / name) for name in names)
        wanted = cell.config.to_json()
        return next(
            f for f in folders if not f.path.exists() or f.read_config().to_json() == wanted
        )

    def add(self, cell: Cell, state: Mapping[str, Tensor]) -> AnyRun:
        """Save a run, which appears whole or not at all."""
        path = self.place(cell).path
        run = run_of(cell.config, state, path, cell.make)
        with new_folder(path) as draft:
            world = cell.source().world if cell.config.env.built_in else None
            RunFolder(draft).write_config(cell.config, world)
            RunFolder(draft).write_results(state, run)
        return run

    def write(self, study: Study) -> None:
        """Write the index and tables. If the cells differ from the last ones, those are kept."""
        described = _described(study)
        if self._read_index()["cells"] and self._index.read_text(encoding="utf-8") != described:
            self._keep_earlier()
        write_text(self._index, described)
        for name in _TABLES:
            if not (table := getattr(study, name)()).empty:
                write_table(self.path / f"{name}.csv", table)

    def read(self) -> Study:
        index = self._read_index()
        try:
            scoring = Scoring(**index["scoring"])
            entries = [self._entry(cell, scoring) for cell in index["cells"]]
            return Study(index["title"], entries, scoring, self.path)
        except (LookupError, TypeError) as error:
            raise UqrlError(f"{self._index} is damaged: {error!r}.") from error

    def _entry(self, cell: Mapping[str, Any], scoring: Scoring) -> Entry:
        names = Names(**cell["names"])
        if cell["error"]:
            return Entry(names, error=cell["error"])
        run = RunFolder(self._runs / Path(cell["run"]).name).open()
        if asdict(run.config.schedule) != cell["schedule"]:
            return Entry(names, error=f"{run.path} has been resumed since. Run the study again.")
        return Entry(names, run, stored_scores(run, scoring))

    def _read_index(self) -> Any:
        index = read_json(self._index)
        if not isinstance(index, dict) or index.get("format") != FORMAT or "cells" not in index:
            raise UqrlError(
                f"{self._index} is not a study of format {FORMAT}. If it is newer, upgrade uqrl."
            )
        return index

    def _keep_earlier(self) -> None:
        folders = (self.path / "earlier" / str(number) for number in itertools.count(1))
        earlier = next(folder for folder in folders if not folder.exists())
        earlier.mkdir(parents=True)
        write_text(earlier / self._index.name, self._index.read_text(encoding="utf-8"))
        from uqrl.report.page import figure_files

        page = self.path / "report.html"
        for name in (*(f"{name}.csv" for name in _TABLES), *figure_files(page), page.name):
            if (self.path / name).exists():
                (self.path / name).rename(earlier / name)


def stored_scores(run: AnyRun, scoring: Scoring) -> Scores:
    """A run's scores, which are worked out once and kept in its folder, if it has one."""
    if run.path is None:
        return scoring.score(run)
    about = json.dumps([asdict(scoring), asdict(run.config.schedule)], sort_keys=True)
    path = run.path / f"scores-{hashlib.sha256(about.encode()).hexdigest()[:8]}.json"
    if not path.exists():
        write_text(path, scoring.score(run).to_json())
    return Scores.from_json(read_json(path))


def _described(study: Study) -> str:
    cells = [
        {
            "names": asdict(entry.names),
            "run": entry.folder,
            "schedule": entry.run and asdict(entry.run.config.schedule),
            "error": entry.error,
        }
        for entry in study.entries
    ]
    index = {"format": FORMAT, "title": study.title, "scoring": asdict(study.scoring)}
    return json.dumps(index | {"cells": cells}, indent=2) + "\n"

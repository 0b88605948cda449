"""A campaign's trials and results, in SQLite."""

import json
import zlib
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from uqrl.acquisition.records import Records, now
from uqrl.core.errors import UqrlError

FILE = "campaign.sqlite"


@dataclass(frozen=True)
class Trial:
    """One setting, and what came of it.

    Attributes:
        number: None until it is stored.
        settings: those that were run or, while it is pending, those that were asked for.
        batch: None for a trial that nobody asked for.
        pending: whether results are still to come.
        origin: for a replicate that was a copied row, the number of the trial that it copied.
        source: the file that its result came from.
    """

    settings: dict[str, Any]
    outcomes: dict[str, float] = field(default_factory=dict)
    failed: bool = False
    pending: bool = False
    notes: dict[str, str] = field(default_factory=dict)
    number: int | None = None
    batch: int | None = None
    id: str = ""
    origin: int | None = None
    source: str = field(default="", compare=False)

    @property
    def state(self) -> str:
        return "failed" if self.failed else "pending" if self.pending else "done"


class Journal(Records):
    """Results are only ever added. A trial's is its latest from an import that still stands."""

    FORMAT, ENTRIES = 1, "results"
    TABLES = (
        "CREATE TABLE trials (number INTEGER PRIMARY KEY, id TEXT, batch INTEGER, settings TEXT, "
        "time TEXT, released INTEGER)",
        # A result is JSON, with the settings that were run, outcomes, failed, pending, notes
        # and origin.
        "CREATE TABLE results "
        "(number INTEGER PRIMARY KEY, import INTEGER, trial INTEGER, result TEXT)",
    )

    @classmethod
    def in_folder(cls, folder: Path) -> "Journal":
        if not (folder / FILE).is_file():
            raise UqrlError(f"There is no campaign in {folder}.")
        return cls(folder / FILE)

    def trials(self, *, released: bool = False) -> list[Trial]:
        """Those with a result or pending. With `released`, as if none had been given up."""
        query = (
            "SELECT trial, result, source FROM results JOIN imports ON import = imports.number "
            "WHERE NOT undone ORDER BY results.number"
        )
        results, found = {number: rest for number, *rest in self.database.execute(query)}, []
        for number, id_, batch, settings, _, gone in self.database.execute("SELECT * FROM trials"):
            if number in results:
                fields = json.loads(results[number][0]) | {"source": results[number][1]}
            elif batch is not None:
                fields = {"settings": json.loads(settings), "pending": True}
            else:
                continue
            if gone and not released:
                if fields["pending"] and not fields.get("outcomes"):
                    continue
                fields["pending"] = False
            found.append(Trial(**fields, number=number, batch=batch, id=id_))
        return found

    def hand_out(self, settings: Iterable[Mapping[str, Any]]) -> list[Trial]:
        with self.writing():
            self.set_fact("batches", batch := self.fact("batches", 0) + 1)
            return [self._new(dict(each), batch) for each in settings]

    def release(self, numbers: Iterable[int | None]) -> None:
        with self.writing():
            query = "UPDATE trials SET released = 1 WHERE number = ?"
            self.database.executemany(query, ([number] for number in numbers))

    def record(self, trials: Iterable[Trial], source: str) -> int:
        """Store results as one import, and give its number."""
        with self.writing():
            made = self.new_import(source)
            for trial in trials:
                parts = ("settings", "outcomes", "failed", "pending", "notes", "origin")
                result = json.dumps({part: getattr(trial, part) for part in parts})
                entry = [made, trial.number or self._new(trial.settings, None).number, result]
                self.database.execute("INSERT INTO results VALUES (NULL, ?, ?, ?)", entry)
        return made

    def _new(self, settings: dict[str, Any], batch: int | None) -> Trial:
        """The id has a check on the settings, which tells it from another campaign's."""
        (last,) = self.database.execute("SELECT MAX(number) FROM trials").fetchone()
        number, text = (last or 0) + 1, json.dumps(settings)
        id_ = f"t{number}-{zlib.crc32(text.encode()) >> 12:05x}"
        entry = [number, id_, batch, text, now()]
        self.database.execute("INSERT INTO trials VALUES (?, ?, ?, ?, ?, 0)", entry)
        return Trial(settings, pending=True, number=number, batch=batch, id=id_)

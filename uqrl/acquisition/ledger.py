"""Who labeled what, and what is handed out, in SQLite."""

import json
from collections.abc import Collection, Iterable, Mapping
from pathlib import Path
from typing import Any

from uqrl.acquisition.records import Records, now
from uqrl.core.errors import UqrlError, listed

FILE = "project.sqlite"  # of a labeling project
_WITH_IMPORTS = "labels JOIN imports ON import = imports.number"


class Ledger(Records):
    """Labels are only ever added. A row's label is its latest from an import that still stands."""

    FORMAT, ENTRIES = 1, "labels"
    TABLES = (
        # A label is JSON, and null for a row that was skipped.
        "CREATE TABLE labels "
        "(number INTEGER PRIMARY KEY, import INTEGER, row INTEGER, label TEXT, who TEXT)",
        "CREATE TABLE pending (row INTEGER PRIMARY KEY, batch INTEGER, who TEXT, time TEXT)",
    )

    @classmethod
    def in_folder(cls, folder: Path) -> "Ledger":
        if not (folder / FILE).is_file():
            raise UqrlError(f"{folder} is not a labeling project: it has no {FILE}.")
        return cls(folder / FILE)

    def answers(self) -> dict[int, Any]:
        """Each row's label, or None if it was skipped, in the order that they first came."""
        query = f"SELECT row, label FROM {_WITH_IMPORTS} WHERE NOT undone ORDER BY labels.number"
        return {row: json.loads(label) for row, label in self.database.execute(query)}

    def labels(self) -> dict[int, Any]:
        return {row: label for row, label in self.answers().items() if label is not None}

    def history(self) -> list[dict[str, Any]]:
        """Every label that was ever given, in order."""
        names = ("import", "row", "label", "who", "source", "time", "undone")
        query = f"SELECT {', '.join(names)} FROM {_WITH_IMPORTS} ORDER BY labels.number"
        found = (dict(zip(names, row, strict=True)) for row in self.database.execute(query))
        return [
            each | {"label": json.loads(each["label"]), "undone": bool(each["undone"])}
            for each in found
        ]

    def pending(self) -> dict[int, tuple[int, str]]:
        """The batch and the holder of each row that is handed out."""
        query = "SELECT row, batch, who FROM pending ORDER BY row"
        return {row: (batch, who) for row, batch, who in self.database.execute(query)}

    def hand_out(self, rows: Iterable[int], who: str) -> int:
        """Mark rows as pending, and give their batch's number."""
        with self.writing():
            self.set_fact("batches", batch := self.fact("batches", 0) + 1)
            entries = ((int(row), batch, who, now()) for row in rows)
            self.database.executemany("INSERT INTO pending VALUES (?, ?, ?, ?)", entries)
        return batch

    def release(self, rows: Iterable[int]) -> None:
        with self.writing():
            self.database.executemany("DELETE FROM pending WHERE row = ?", ([int(r)] for r in rows))

    def release_batches(self, batches: Collection[int], who: str | None) -> int:
        """Free the pending rows of some batches or of one holder, or else all; count them."""
        with self.writing():
            pending = self.pending()
            if absent := set(batches) - {batch for batch, _ in pending.values()}:
                raise UqrlError(f"No rows are pending in {listed('batch number', sorted(absent))}.")
            rows = [
                row
                for row, (batch, holder) in pending.items()
                if (not batches or batch in batches) and who in (None, holder)
            ]
            self.release(rows)
        return len(rows)

    def conflicts(self, answers: Mapping[int, Any]) -> dict[int, Any]:
        """The labels that `answers` would replace."""
        known = self.labels()
        return {row: known[row] for row, new in answers.items() if known.get(row, new) != new}

    def record(
        self, answers: Mapping[int, Any], who: Mapping[int, str], source: str
    ) -> tuple[int | None, int]:
        """Add the answers that are news as one import. Give its number, if any, and how many."""
        with self.writing():
            known = self.answers()
            news = {r: label for r, label in answers.items() if r not in known or known[r] != label}
            self.release(answers)
            if not news:
                return None, 0
            made = self.new_import(source)
            entries = [
                (made, row, json.dumps(label), who.get(row, "")) for row, label in news.items()
            ]
            self.database.executemany("INSERT INTO labels VALUES (NULL, ?, ?, ?, ?)", entries)
        return made, len(news)

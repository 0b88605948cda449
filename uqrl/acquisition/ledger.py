"""Who labeled what, and what is handed out, in SQLite."""

import json
import sqlite3
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from datetime import UTC, datetime
from pathlib import Path
from threading import RLock
from typing import Any

from uqrl.core.errors import UqrlError, listed

FORMAT = 1
_WAIT_SECONDS = 600  # for another writer, who may be choosing a batch
_WITH_IMPORTS = "labels JOIN imports ON import = imports.number"
_TABLES = (
    "CREATE TABLE facts (name TEXT PRIMARY KEY, value TEXT NOT NULL)",
    "CREATE TABLE imports (number INTEGER PRIMARY KEY, source TEXT, time TEXT, undone INTEGER)",
    # A label is JSON, and null for a row that was skipped.
    "CREATE TABLE labels "
    "(number INTEGER PRIMARY KEY, import INTEGER, row INTEGER, label TEXT, who TEXT)",
    "CREATE TABLE pending (row INTEGER PRIMARY KEY, batch INTEGER, who TEXT, time TEXT)",
)


class Ledger:
    """Labels are only ever added. A row's label is its latest from an import that still stands."""

    def __init__(self, path: Path | None) -> None:
        self._path, self._lock = path, RLock()
        try:
            self.database = sqlite3.connect(
                path or ":memory:", _WAIT_SECONDS, isolation_level=None, check_same_thread=False
            )
            if self._is_blank():
                self._lay_out()
            known = self.fact("format") == FORMAT
        except sqlite3.Error as error:
            raise UqrlError(f"Cannot open {path}: {error}.") from error
        if not known:
            raise UqrlError(f"{path} is not of format {FORMAT}. If it is newer, upgrade uqrl.")

    def _is_blank(self) -> bool:
        return not self.database.execute("SELECT COUNT(*) FROM sqlite_master").fetchall()[0][0]

    def _lay_out(self) -> None:
        with self.writing():
            if self._is_blank():  # another process may have got there first
                for table in _TABLES:
                    self.database.execute(table)
                self.set_fact("format", FORMAT)

    @contextmanager
    def writing(self) -> Iterator[None]:
        """All that is inside happens or none of it, and other writers wait."""
        with self._lock:  # threads share the connection, and so would share a transaction
            if self.database.in_transaction:
                yield
                return
            try:
                self.database.execute("BEGIN IMMEDIATE")
                with self.database:
                    yield
            except sqlite3.Error as error:
                raise UqrlError(f"Cannot use {self._path}: {error}. Nothing changed.") from error

    def fact(self, name: str, default: Any = None) -> Any:
        found = self.database.execute("SELECT value FROM facts WHERE name = ?", [name]).fetchone()
        return json.loads(found[0]) if found else default

    def set_fact(self, name: str, value: Any) -> None:
        self.database.execute("REPLACE INTO facts VALUES (?, ?)", [name, json.dumps(value)])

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
            entries = ((int(row), batch, who, _now()) for row in rows)
            self.database.executemany("INSERT INTO pending VALUES (?, ?, ?, ?)", entries)
        return batch

    def release(self, rows: Iterable[int]) -> None:
        with self.writing():
            self.database.executemany("DELETE FROM pending WHERE row = ?", ([int(r)] for r in rows))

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
            made = self.database.execute(
                "INSERT INTO imports VALUES (NULL, ?, ?, 0)", [source, _now()]
            )
            entries = [
                (made.lastrowid, row, json.dumps(label), who.get(row, ""))
                for row, label in news.items()
            ]
            self.database.executemany("INSERT INTO labels VALUES (NULL, ?, ?, ?, ?)", entries)
        return made.lastrowid, len(news)

    def undo(self, number: int | None = None) -> tuple[int, str, int]:
        """Take back an import, by default the last. Give its number, its source and its size."""
        with self.writing():
            standing = dict(
                self.database.execute("SELECT number, source FROM imports WHERE NOT undone")
            )
            if (
                number := max(standing, default=None) if number is None else number
            ) not in standing:
                others = (
                    f"Those that stand are {listed('import', sorted(standing)[::-1])}"
                    if standing
                    else "None stands"
                )
                raise UqrlError(f"There is no such import to undo. {others}.")
            self.database.execute("UPDATE imports SET undone = 1 WHERE number = ?", [number])
            (size,) = self.database.execute(
                "SELECT COUNT(*) FROM labels WHERE import = ?", [number]
            ).fetchone()
        return int(number or 0), standing[number], size


def _now() -> str:
    return datetime.now(UTC).isoformat(timespec="seconds")

"""An SQLite file of facts, and of imports that can be taken back."""

import json
import sqlite3
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import UTC, datetime
from pathlib import Path
from threading import RLock
from typing import Any, ClassVar

from uqrl.core.errors import UqrlError, listed

_WAIT_SECONDS = 600  # for another writer, who may be choosing a batch
_TABLES = (
    "CREATE TABLE facts (name TEXT PRIMARY KEY, value TEXT NOT NULL)",
    "CREATE TABLE imports (number INTEGER PRIMARY KEY, source TEXT, time TEXT, undone INTEGER)",
)


class Records:
    """A subclass adds its `TABLES`, of which `ENTRIES` holds what imports brought."""

    FORMAT: ClassVar[int]
    TABLES: ClassVar[tuple[str, ...]]
    ENTRIES: ClassVar[str]

    def __init__(self, path: Path | None) -> None:
        self._path, self._lock = path, RLock()
        try:
            self.database = sqlite3.connect(
                path or ":memory:", _WAIT_SECONDS, isolation_level=None, check_same_thread=False
            )
            if self._is_blank():
                self._lay_out()
            known = self.fact("format") == self.FORMAT
            self.database.execute(f"SELECT 1 FROM {self.ENTRIES} LIMIT 1")  # or it is another kind
        except sqlite3.Error as error:
            raise UqrlError(f"Cannot open {path}: {error}.") from error
        if not known:
            raise UqrlError(f"{path} is not of format {self.FORMAT}. If it is newer, upgrade uqrl.")

    def _is_blank(self) -> bool:
        return not self.database.execute("SELECT COUNT(*) FROM sqlite_master").fetchall()[0][0]

    def _lay_out(self) -> None:
        with self.writing():
            if self._is_blank():  # another process may have got there first
                for table in (*_TABLES, *self.TABLES):
                    self.database.execute(table)
                self.set_fact("format", self.FORMAT)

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

    def new_import(self, source: str) -> int:
        query = "INSERT INTO imports VALUES (NULL, ?, ?, 0)"
        return self.database.execute(query, [source, now()]).lastrowid or 0

    def undo(self, number: int | None = None) -> tuple[int, str, int]:
        """Take back an import, by default the last. Give its number, its source and its size."""
        with self.writing():
            standing = dict(
                self.database.execute("SELECT number, source FROM imports WHERE NOT undone")
            )
            number = max(standing, default=None) if number is None else number
            if number not in standing:
                others = (
                    f"Those that stand are {listed('import', sorted(standing)[::-1])}"
                    if standing
                    else "None stands"
                )
                raise UqrlError(f"There is no such import to undo. {others}.")
            self.database.execute("UPDATE imports SET undone = 1 WHERE number = ?", [number])
            (size,) = self.database.execute(
                f"SELECT COUNT(*) FROM {self.ENTRIES} WHERE import = ?", [number]
            ).fetchone()
        return int(number or 0), standing[number], size


def now() -> str:
    return datetime.now(UTC).isoformat(timespec="seconds")

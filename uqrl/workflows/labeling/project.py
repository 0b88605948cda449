"""A labeling project's store: `project.sqlite`, which holds the pool as well as the ledger."""

import json
from collections.abc import Iterable, Sequence
from dataclasses import asdict, dataclass
from functools import cached_property
from hashlib import sha256
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from rich.console import Console
from rich.progress import track

from uqrl.acquisition.ledger import FILE, Ledger
from uqrl.core.settings import device_name
from uqrl.data.columns import typed
from uqrl.data.tables import folded

if TYPE_CHECKING:
    from uqrl.acquisition.student import Student

ID, LABEL, SKIP = "uqrl_id", "uqrl_label", "uqrl:skip"
_TABLES = (
    # `cells` is JSON, and `image` a path. `holdout` ranks the rows that estimate accuracy.
    "CREATE TABLE pool (row INTEGER PRIMARY KEY, cells TEXT, image TEXT, holdout INTEGER)",
    "CREATE TABLE vectors (row INTEGER PRIMARY KEY, vector BLOB)",
    "CREATE TABLE notes (row INTEGER, name TEXT, text TEXT, PRIMARY KEY (row, name))",
)
_EMBEDDED_AT_ONCE = {"text": 512, "images": 64}


@dataclass(frozen=True)
class Plan:
    """What `init` settled.

    Attributes:
        kind: where features come from: `table`, `text`, `images` or `features`.
        inputs: the columns that they come from.
        token: random, and part of every `uqrl_id`, so that another project's file is noticed.
        attrs: the pool file's separator and decimal mark, which batches keep.
    """

    kind: str
    columns: list[str]
    inputs: list[str]
    id_column: str | None
    label_column: str | None
    encoder: str | None
    task: str
    classes: list[str] | None
    strategy: str | None
    seed: int
    token: str
    attrs: dict[Any, Any]


class Project:
    def __init__(self, folder: Path, device: str = "auto") -> None:
        self.folder, self._device_name = folder, device_name(device)
        self.ledger = Ledger.in_folder(folder)
        self._database = self.ledger.database
        self.plan = Plan(**self.ledger.fact("plan"))

    @classmethod
    def create(cls, folder: Path, plan: Plan) -> "Project":
        ledger = Ledger(folder / FILE)
        with ledger.writing():
            for table in _TABLES:
                ledger.database.execute(table)
            ledger.set_fact("plan", asdict(plan))
        ledger.database.close()
        return cls(folder, "cpu")

    def __len__(self) -> int:
        return self._database.execute("SELECT COUNT(*) FROM pool").fetchone()[0]

    def append(self, table: pd.DataFrame, images: Sequence[Path] | None, vectors: Any) -> range:
        """Add rows to the pool, and give their positions."""
        rows = range(len(self), len(self) + len(table))
        cells = table.reindex(columns=self.plan.columns).astype(object)
        lines = (
            json.dumps(line, default=str)
            for line in cells.where(cells.notna(), None).to_numpy().tolist()
        )
        paths = map(str, images) if images else [None] * len(table)
        self._database.executemany(
            "INSERT INTO pool VALUES (?, ?, ?, NULL)", zip(rows, lines, paths, strict=True)
        )
        if vectors is not None:
            self._store_vectors(rows, vectors)
        return rows

    def table(self, rows: Iterable[int] | None = None) -> pd.DataFrame:
        """Some rows of the pool, or all, indexed by position."""
        if rows is None:
            found = self._database.execute("SELECT row, cells FROM pool ORDER BY row").fetchall()
        else:
            query = "SELECT row, cells FROM pool WHERE row = ?"
            found = [self._database.execute(query, [int(row)]).fetchone() for row in rows]
        lines = [json.loads(cells) for _, cells in found]
        table = pd.DataFrame(lines, [row for row, _ in found], self.plan.columns, dtype=object)
        table.attrs = dict(self.plan.attrs)
        return table

    def sheet(self, rows: Iterable[int]) -> pd.DataFrame:
        """Those rows of the table, each after its id."""
        (table := self.table(rows)).insert(0, ID, [*map(self.id_of, table.index)])
        return table

    def id_of(self, row: int) -> str:
        """It has letters, so that no spreadsheet takes it for a number or a date."""
        return f"r{row}-{sha256(f'{self.plan.token} {row}'.encode()).hexdigest()[:6]}"

    def row_of(self, uqrl_id: Any) -> int | None:
        digits = folded(uqrl_id)[1:].partition("-")[0]
        fits = (
            digits.isdecimal() and len(digits) < 12 and self.id_of(int(digits)) == folded(uqrl_id)
        )
        return int(digits) if fits and int(digits) < self._size else None

    def hold_out(self, rows: Iterable[int]) -> None:
        self._database.executemany(
            "UPDATE pool SET holdout = ? WHERE row = ?", enumerate(map(int, rows))
        )

    def holdout(self) -> list[int]:
        """In the random order in which they are handed out."""
        query = "SELECT row FROM pool WHERE holdout IS NOT NULL ORDER BY holdout"
        return [row for (row,) in self._database.execute(query)]

    def training_labels(self) -> dict[int, Any]:
        held = set(self.holdout())
        return {row: label for row, label in self.ledger.labels().items() if row not in held}

    def note(self, notes: Iterable[tuple[int, str, str]]) -> None:
        self._database.executemany("REPLACE INTO notes VALUES (?, ?, ?)", notes)

    def notes(self) -> pd.DataFrame:
        """The columns that people added to batches, indexed by position."""
        found = pd.DataFrame(
            self._database.execute("SELECT * FROM notes").fetchall(),
            columns=["row", "name", "text"],
        )
        return found.pivot(index="row", columns="name", values="text")

    def embed(self) -> int:
        """Embed the rows that have no vector yet, keeping each part as it is done; count them."""
        query = (
            "SELECT row, image FROM pool WHERE row NOT IN (SELECT row FROM vectors) ORDER BY row"
        )
        if not self.plan.encoder or not (missing := self._database.execute(query).fetchall()):
            return 0
        from uqrl.core.devices import pick_device
        from uqrl.data.embedding import load_encoder

        encode = load_encoder(self.plan.kind, self.plan.encoder, pick_device(self._device_name))
        size = _EMBEDDED_AT_ONCE[self.plan.kind]
        for first in track(range(0, len(missing), size), "Embedding", console=Console(stderr=True)):
            rows, images = zip(*missing[first : first + size], strict=True)
            texts = self.table(rows)[self.plan.inputs[0]]
            vectors = encode([*map(Path, images)] if images[0] else [*map(str, texts)])
            with self.ledger.writing():
                self._store_vectors(rows, vectors)
        return len(missing)

    @cached_property
    def student(self) -> "Student":
        from uqrl.acquisition.student import Student

        self.embed()
        plan = self.plan
        features = typed(self.table()[plan.inputs]) if plan.kind == "table" else self.vectors()
        return Student(features, plan.task, None, plan.strategy, plan.seed, self._device_name)

    def vectors(self, most: int = -1) -> NDArray[np.float32]:
        joined = bytearray()
        count = 0
        for (vector,) in self._database.execute(
            "SELECT vector FROM vectors ORDER BY row LIMIT ?", [most]
        ):
            joined += vector
            count += 1
        return np.frombuffer(joined, "<f4").reshape(count, -1)

    @cached_property
    def _size(self) -> int:
        return len(self)

    def _store_vectors(self, rows: Iterable[int], vectors: Any) -> None:
        blobs = (np.asarray(vector, "<f4").tobytes() for vector in vectors)
        self._database.executemany(
            "REPLACE INTO vectors VALUES (?, ?)", zip(rows, blobs, strict=True)
        )

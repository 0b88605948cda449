"""Reading labels back: all of a file's, or none."""

from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from uqrl.core.errors import UqrlError, listed, require_none
from uqrl.data.columns import TextColumn
from uqrl.data.tables import as_text, find_column, folded, read_table
from uqrl.workflows.labeling import studio
from uqrl.workflows.labeling.names import comparable, resolved
from uqrl.workflows.labeling.project import ID, LABEL, SKIP, Project

_MOST_QUERIES = 10


@dataclass(frozen=True)
class Sheet:
    """Pool rows, their labels as typed, and who typed them, indexed as the file's rows are."""

    source: Path | str
    rows: "pd.Series[int]"
    labels: "pd.Series[Any]"
    who: "pd.Series[str]"


@dataclass(frozen=True)
class Imported:
    """What came of a sheet. `number` is the import's, or None if it held no news."""

    number: int | None
    added: int
    unchanged: int
    blank: int
    new_classes: list[str]


def add_file(
    project: Project, path: Path, *, who: str, replace: bool, new_classes: Collection[str]
) -> Imported:
    """Read a batch, or an export of Label Studio's."""
    if path.suffix.lower() == ".json":
        table = studio.read_export(path)
    else:
        table = studio.from_flat_export(read_table(path, [ID]))
    if ID not in map(folded, table):
        raise UqrlError(f"{path} is not a batch: it has no column {ID}.")
    ids, labels = (table[find_column(table, name)] for name in (ID, LABEL))
    ids = ids.map(as_text)
    require_none(
        ((ids == "") & (labels.map(as_text) != "")).to_numpy(),
        f"{path} has a label with no {ID}",
        table.index,
    )
    table, rows = table[ids != ""], ids[ids != ""].map(project.row_of)
    if len(rows) and rows.isna().all():
        raise UqrlError(f"No {ID} in {path} is this project's. Is it a batch from another project?")
    require_none(rows.isna().to_numpy(), f"{path} has an unknown {ID}", table.index)
    authors = table[studio.WHO].map(as_text) if studio.WHO in table else pd.Series("", table.index)
    sheet = Sheet(path, rows.astype(int), labels[ids != ""], authors.replace("", who))

    own = {folded(name): name for name in project.plan.columns}
    kept = [name for name in table if folded(name) in own]
    now = comparable(table[kept])
    sent = comparable(project.table(sheet.rows)[[own[folded(name)] for name in kept]])
    every = set(sent)
    moved = np.array([a != b and a in every for a, b in zip(now, sent, strict=True)], bool)
    require_none(
        moved, f"Was one column sorted alone? {path} has another {ID}'s cells", table.index
    )
    added = [
        name for name in table if folded(name) not in own and not folded(name).startswith("uqrl_")
    ]
    with project.ledger.writing():
        imported = record(project, sheet, replace=replace, new_classes=new_classes)
        notes = (
            (row, name, as_text(cell))
            for name in added
            for row, cell in zip(sheet.rows.tolist(), table[name], strict=True)
        )
        project.note(note for note in notes if note[2])  # type: ignore[misc]
    return imported


def record(
    project: Project, sheet: Sheet, *, replace: bool, new_classes: Collection[str]
) -> Imported:
    texts = sheet.labels.map(as_text).astype(object)
    given, skipped = texts != "", texts.map(folded) == SKIP
    with project.ledger.writing():
        known = known_classes(project)
        values = pd.Series(None, texts.index, dtype=object).where(skipped, None)
        if project.plan.task == "regression":
            values[given & ~skipped] = _numbers(project, sheet, sheet.labels[given & ~skipped])
        else:
            values[given & ~skipped] = _classes(
                project, sheet, texts[given & ~skipped], new_classes
            )
        rows, found = (
            sheet.rows[given].tolist(),
            [None if skip else v for v, skip in zip(values[given], skipped[given], strict=True)],
        )
        answers, lines = dict(zip(rows, found, strict=True)), texts.index[given]
        torn = {row for row, value in zip(rows, found, strict=True) if answers[row] != value}
        require_none(
            np.isin(rows, [*torn]), f"{sheet.source} gives one {ID} different labels,", lines
        )
        if not replace and (conflicts := project.ledger.conflicts(answers)):
            changes = (
                f"{line} ({conflicts[row]!r} before)"
                for line, row in zip(lines, rows, strict=True)
                if row in conflicts
            )
            raise UqrlError(
                f"{sheet.source} changes the label in {listed('row', changes)}. "
                "To accept that, give --replace."
            )
        who = dict(zip(rows, sheet.who[given], strict=True))
        number, added = project.ledger.record(answers, who, Path(sheet.source).name)
        new = [name for name in known_classes(project) if name not in known]
    return Imported(number, added, len(answers) - added, int((~given).sum()), new)


def known_classes(project: Project) -> list[str]:
    if project.plan.task == "regression":
        return []
    return project.plan.classes or sorted(set(project.ledger.labels().values()))


def _classes(
    project: Project, sheet: Sheet, texts: "pd.Series[str]", new: Collection[str]
) -> list[str]:
    meanings, queries = resolved(
        texts, known_classes(project), fixed=bool(project.plan.classes), new=new
    )
    if queries:
        lines = [
            f"{text!r} in {listed('row', texts.index[texts == text])}. {query}"
            for text, query in queries.items()
        ]
        more = [f"And {len(lines) - _MOST_QUERIES} more."] * (len(lines) > _MOST_QUERIES)
        opening = f"Nothing was added, as {sheet.source} has labels in doubt:"
        raise UqrlError("\n  ".join([opening, *lines[:_MOST_QUERIES], *more]))
    return [meanings[text] for text in texts]


def _numbers(project: Project, sheet: Sheet, cells: "pd.Series[Any]") -> list[float]:
    numbers = TextColumn(cells.astype(object)).numbers() if len(cells) else np.zeros(0)
    require_none(
        ~np.isfinite(numbers), f"{sheet.source} has no finite number as its label", cells.index
    )
    return numbers.tolist()

"""A table with a target column, as inputs and targets for the task that the target implies."""

from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from uqrl.core.errors import UqrlError, unknown
from uqrl.data.columns import typed
from uqrl.data.tables import find_column, folded, is_identifier, read_table
from uqrl.heads.table import TASKS

_FEWEST_ROWS = 10
_MOST_CODES = 20  # distinct whole numbers that are taken for classes
_SUMMARIES = ("total", "totals", "grand total", "sum", "average", "mean")


@dataclass(frozen=True)
class Labelled:
    """The rows that have a target, which are at `places` among the file's."""

    inputs: pd.DataFrame
    targets: "pd.Series[Any]"
    target: str
    task: str
    reason: str
    ignored: list[str]
    places: NDArray[np.int64]
    rows_in_file: int


def labelled_table(
    path: Path,
    target: str,
    task: str | None,
    ignore: Collection[str],
    only: Collection[str] | None = None,
) -> Labelled:
    """The inputs are all columns but `ignore` and identifiers or, left as text, `only` those."""
    if (task := task and task.lower()) and task not in TASKS:
        raise unknown("task", task, TASKS)
    raw = read_table(path, expected=[target])
    target = find_column(raw, target)
    for name, cell in raw.iloc[-1].items():
        if folded(cell).rstrip(":") in _SUMMARIES and (raw[name] == cell).sum() == 1:
            raise UqrlError(
                f"Row {raw.index[-1]} of {path} is a summary ({cell}), not data. Remove it."
            )
    texts = [find_column(raw, name) for name in only or ()]
    ignored = [find_column(raw, name) for name in ignore]
    ignored += [
        name for name in raw if (is_identifier(raw[name]) if only is None else name not in texts)
    ]
    ignored = [name for name in dict.fromkeys(ignored) if name != target]
    own = [target]
    table = typed(
        raw.drop(columns=ignored),
        own * (task == "regression"),
        texts + own * (task == "classification"),
    )
    places = np.flatnonzero(table[target].notna())
    inputs, targets = table.drop(columns=target).iloc[places], table[target].iloc[places]
    if len(places) < _FEWEST_ROWS or (inputs.empty and only is None):
        raise UqrlError(
            f"A model needs {_FEWEST_ROWS} rows with a {target}, and a column to predict it from. "
            f"{path} has {len(places)} such rows and {inputs.shape[1]} such columns."
        )
    task, reason = (task, "as asked") if task else _inferred(targets)
    targets = _labels(targets) if task == "classification" else targets
    return Labelled(inputs, targets, str(target), task, reason, ignored, places, len(raw))


def _inferred(targets: "pd.Series[Any]") -> tuple[str, str]:
    if not pd.api.types.is_numeric_dtype(targets) or pd.api.types.is_bool_dtype(targets):
        return "classification", "since it holds text"
    distinct = targets.nunique()
    if (targets % 1 == 0).all() and distinct <= min(_MOST_CODES, len(targets) / 5):
        return "classification", f"since it holds only {distinct} different whole numbers"
    return "regression", f"since it holds {distinct:,} different numbers"


def _labels(targets: "pd.Series[Any]") -> "pd.Series[Any]":
    """Whole numbers without a point, and each text in its commonest spelling."""
    if targets.dtype.kind == "f" and (targets % 1 == 0).all():
        return targets.astype(np.int64)
    texts = targets.astype(str).str.strip()
    spellings = {folded(text): text for text in texts.value_counts().index[::-1]}
    if len(spellings) > max(len(texts) / 2, 2):
        raise UqrlError(
            f"{targets.name!r} has {len(spellings):,} different labels in {len(texts):,} rows, "
            f"such as {texts.iloc[0]!r}, which is too many to learn as classes."
        )
    return texts.map(folded).map(spellings)

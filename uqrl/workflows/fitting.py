"""Fitting a model to a table, and scoring it on rows that it did not see."""

import re
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import torch
from sklearn.base import clone

from uqrl.assess.metrics import classification_metrics, regression_metrics
from uqrl.core.beliefs import positions
from uqrl.core.errors import UqrlError, unknown
from uqrl.data.columns import typed
from uqrl.data.features import Encoder
from uqrl.data.tables import find_column, folded, read_table
from uqrl.data.targets import as_numbers, classes_of
from uqrl.heads import feeding, saving
from uqrl.heads.estimators import Classifier, Regressor
from uqrl.heads.table import DEFAULT_HEAD, HEADS
from uqrl.heads.wrapping import TASKS

COVERAGE, _HELD_OUT, _FEWEST_ROWS = 0.9, 0.2, 10
_MOST_CODES = 20  # distinct whole numbers that are taken for classes
_NAMES_AN_ID = re.compile(r"(?i:(^|[\s_.-])(id|index|row)$|^(column|unnamed:) \d+$)|[a-z]I[dD]$")


@dataclass(frozen=True)
class Fitted:
    """A saved model, with what was decided on the way and its held-out scores.

    Attributes:
        columns: the inputs' names, under `numbers`, `categories` and `ignored`.
    """

    model: Any
    target: str
    task: str
    reason: str
    rows: int
    unlabeled: int
    held_out: int
    columns: dict[str, list[str]]
    scores: dict[str, float]


def fit_table(
    path: Path,
    target: str,
    out: Path,
    *,
    task: str | None,
    ignore: Collection[str],
    head: str | None,
    settings: Mapping[str, Any],
    **options: Any,
) -> Fitted:
    """Score a model on a held-out fifth of the rows, then fit it on all and save it."""
    HEADS[(head or DEFAULT_HEAD).lower()].settings.from_options(
        settings, f"{head or DEFAULT_HEAD} setting"
    )
    saving.require_unused(out)
    raw = read_table(path, expected=[target])
    target = find_column(raw, target)
    ignored = [find_column(raw, name) for name in ignore]
    ignored += [name for name in raw if _is_identifier(raw[name])]
    ignored = [name for name in dict.fromkeys(ignored) if name != target]
    task = task and _task_named(task)
    kinds = {"numbers" if task == "regression" else "texts": [target]} if task else {}
    table = typed(raw.drop(columns=ignored), **kinds)
    labelled = table.dropna(subset=target)
    inputs, targets = labelled.drop(columns=target), labelled[target]
    if len(labelled) < _FEWEST_ROWS or inputs.empty:
        raise UqrlError(
            f"A model needs {_FEWEST_ROWS} rows with a {target}, and a column to predict it from. "
            f"{path} has {len(labelled)} such rows and {inputs.shape[1]} such columns."
        )
    task, reason = (task, "as asked") if task else _inferred(targets)
    model: Any
    encoded: Any
    if task == "classification":
        targets = _labels(targets)
        model = Classifier(head, **options, **settings)
        encoded = positions(targets, classes_of(targets))
    else:
        model, encoded = Regressor(head, **options, **settings), as_numbers(targets)

    kept, aside = feeding.split(torch.tensor(encoded), _HELD_OUT, model.seed)
    trial = clone(model).fit(inputs.iloc[kept], targets.iloc[kept])
    scores = _scores(trial, inputs.iloc[aside], targets.iloc[aside])
    saving.save(model.fit(inputs, targets), out, notes={"target": str(target)})
    counts = len(labelled), len(table) - len(labelled), len(aside)
    return Fitted(
        model, str(target), task, reason, *counts, _roles(model.encoder_, ignored), scores
    )


def _task_named(task: str) -> str:
    if task.lower() not in TASKS:
        raise unknown("task", task, TASKS)
    return task.lower()


def _is_identifier(column: "pd.Series[Any]") -> bool:
    """A row number would let a model learn the order of a sorted table."""
    return bool(_NAMES_AN_ID.search(str(column.name))) and column.astype(str).is_unique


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
            "which is too many to learn as classes."
        )
    return texts.map(folded).map(spellings)


def _scores(model: Any, inputs: pd.DataFrame, targets: "pd.Series[Any]") -> dict[str, float]:
    """Coverage is that of the model's own 90% intervals or sets."""
    belief = model.belief(inputs)
    if isinstance(model, Classifier):
        scores = classification_metrics(targets, belief.probs, classes=model.classes_)
        own = np.arange(len(targets)), positions(targets, model.classes_)
        return scores | {"coverage": float(model.set_of(belief, COVERAGE).numpy()[own].mean())}
    (low, high), truth = model.interval_of(belief, COVERAGE).numpy().T, as_numbers(targets)
    return regression_metrics(truth, belief.mean, belief.total.sqrt()) | {
        "nll": -float(belief.log_prob(truth).mean()),
        "coverage": float(((low <= truth) & (truth <= high)).mean()),
    }


def _roles(encoder: Encoder, ignored: list[str]) -> dict[str, list[str]]:
    roles: dict[str, list[str]] = {"numbers": [], "categories": [], "ignored": list(ignored)}
    for column in encoder.columns:
        role = "categories" if column.categories else "numbers" if column.used else "ignored"
        roles[role].append(column.name)
    return roles

"""Fitting a model to a table, and scoring it on rows that it did not see."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import torch
from sklearn.base import clone

from uqrl.assess.classes import classification_metrics
from uqrl.assess.numbers import regression_metrics
from uqrl.core.beliefs import positions
from uqrl.core.storage import require_empty
from uqrl.data.features import Encoder
from uqrl.data.targets import as_numbers, classes_of
from uqrl.heads import feeding, saving
from uqrl.heads.estimators import Classifier, Regressor
from uqrl.workflows.labelled import labelled_table

COVERAGE, _HELD_OUT = 0.9, 0.2
_SHOWN = ("accuracy", "log_loss", "brier", "ece", "auroc", "rmse", "mae", "nll", "crps", "coverage")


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
    require_empty(out)
    table = labelled_table(path, target, task, ignore)
    inputs, targets, task = table.inputs, table.targets, table.task
    model: Any
    encoded: Any
    if task == "classification":
        model = Classifier(head, **options, **settings)
        encoded = positions(targets, classes_of(targets))
    else:
        model, encoded = Regressor(head, **options, **settings), as_numbers(targets)

    kept, aside = feeding.split(torch.tensor(encoded), _HELD_OUT, model.seed)
    trial = clone(model).fit(inputs.iloc[kept], targets.iloc[kept])
    every = held_out_scores(trial, inputs.iloc[aside], targets.iloc[aside])
    scores = {name: every[name] for name in _SHOWN if name in every}
    saving.save(model.fit(inputs, targets), out, notes={"target": table.target})
    counts = len(targets), table.rows_in_file - len(targets), len(aside)
    roles = _roles(model.encoder_, table.ignored)
    return Fitted(model, table.target, task, table.reason, *counts, roles, scores)


def held_out_scores(
    model: Any, inputs: pd.DataFrame, targets: "pd.Series[Any]"
) -> dict[str, float]:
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

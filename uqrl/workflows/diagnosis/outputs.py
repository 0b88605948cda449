"""Finding a model's outputs in a table, or making some."""

import re
from collections.abc import Collection
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from uqrl.core.errors import UqrlError, listed
from uqrl.data.columns import typed
from uqrl.data.tables import as_text, find_column, folded, read_table
from uqrl.heads import saving
from uqrl.heads.estimators import Classifier, Regressor
from uqrl.workflows.diagnosis.racing import splits
from uqrl.workflows.labelled import labelled_table
from uqrl.workflows.predicting import inputs_for

_LONE = ("prob", "proba", "probability")  # of the second of two classes
_PREFIXES = ("uqrl_p_", "p_", "prob_", "proba_", "probability_", "p ", ".pred_", "p", *_LONE)
_MEANS = ("mean", "mu", "prediction", "predicted", "pred", "y_pred", "uqrl_prediction")
_SDS = ("sd", "std", "sigma", "stdev", "y_std", "y_sd")
_VARIANCES = ["uqrl_epistemic", "uqrl_aleatoric"]
_FOLDS = 3


@dataclass(frozen=True)
class Outputs:
    """`columns` are (labels' positions, probabilities) or (y, mean, sd). `source` says whence."""

    columns: tuple[Any, ...]
    source: str

    @property
    def of_classes(self) -> bool:
        return len(self.columns) == 2


def read_outputs(
    path: Path, target: str, mean: str | None, sd: str | None, prefix: str | None
) -> Outputs | None:
    """The outputs in the columns that are named or, failing that, that have the usual names."""
    raw = read_table(path, [target])
    labels = raw[target := find_column(raw, target)].map(_class_name)
    raw, labels = raw[labels != ""], labels[labels != ""]
    names = {folded(name): name for name in raw if name != target}
    if "uqrl_confidence" in names and prefix is None:
        raise UqrlError(
            f"{path} has only each row's likeliest class. Give --model DIR and the table itself."
        )
    try:
        numbers = _of_numbers(raw, target, names, mean, sd) if prefix is None else None
        return numbers or _of_classes(raw, labels, names, prefix)
    except UqrlError as error:
        raise UqrlError(f"{path}: {error}") from None


def _of_numbers(
    raw: pd.DataFrame, target: Any, names: dict[str, Any], mean: str | None, sd: str | None
) -> Outputs | None:
    centre, spread = (
        find_column(raw, given) if given else next((names[n] for n in usual if n in names), None)
        for given, usual in ((mean, _MEANS), (sd, _SDS))
    )
    parts = [spread] if spread else [names[name] for name in _VARIANCES if name in names]
    if not (centre and parts):
        if mean or sd:
            raise UqrlError("Give both --mean and --sd.")
        return None
    if len({*(used := [target, centre, *parts])}) < len(used):
        raise UqrlError("The target, the mean and the sd must be three different columns.")
    table = _numbers(raw, used)
    widths = table[spread] if spread else table[parts].sum(axis=1) ** 0.5
    if (widths <= 0).any():
        raise UqrlError(f"The sd is 0 or less in {listed('row', widths.index[widths <= 0])}.")
    columns = table[target].to_numpy(), table[centre].to_numpy(), widths.to_numpy()
    return Outputs(columns, f"the {listed('column', used[1:])}")


def _of_classes(
    raw: pd.DataFrame, labels: "pd.Series[str]", names: dict[str, Any], prefix: str | None
) -> Outputs | None:
    classes = sorted(set(labels))
    for start in (*_PREFIXES, "") if prefix is None else [folded(prefix)]:
        own = {
            _class_name(key[len(start) :]): name
            for key, name in names.items()
            if key.startswith(start)
        }
        if len(classes) <= 2 and start in (*_LONE, prefix) and list(own) == [""]:
            own = {max([*classes, "1"] if len(classes) == 1 else classes): own[""]}
        if own.keys() & {*classes} or (prefix and not own.keys() & {*classes}):
            break
    else:
        return None
    table = _numbers(raw, [own[key] for key in classes if key in own])
    if len(table.columns) == 1 and len(own) == 1 and len(classes) == 2:
        table = pd.concat([table, 1 - table], axis=1).iloc[:, :: 1 if classes[0] in own else -1]
    elif lacking := [label for label in classes if label not in own]:
        raise UqrlError(
            f"There is no probability column for the {listed('label', lacking)}, such as "
            f"{start}{lacking[0]}."
        )
    for key, name in own.items():  # a class that never occurs may hold what is left
        if key not in classes and table.sum(axis=1).min() < 0.999 and (start or key.isdecimal()):
            with suppress(UqrlError):
                if (table.sum(axis=1) + (more := _numbers(raw, [name]))[name]).max() < 1.02:
                    table = table.join(more)
    source = f"the {listed('column', dict.fromkeys(table))}"
    if (off := ((table.sum(axis=1) - 1).abs() > 0.02) | (table.min(axis=1) < 0)).any():
        raise UqrlError(
            f"In {listed('row', table.index[off])}, {source} do not sum to 1, or one is negative."
        )
    return Outputs((pd.Index(classes).get_indexer(pd.Index(labels)), table.to_numpy(float)), source)


def _class_name(cell: Any) -> str:
    """In one letter case, and with 1.0 as 1."""
    return re.sub(r"^(-?\d+)[.,]0+$", r"\1", folded(as_text(cell)))


def outputs_of_model(path: Path, target: str, folder: Path, device: str) -> Outputs:
    model: Any = saving.load(folder, None, device)
    raw, _, inputs = inputs_for(model, folder, path)
    labels = raw[target := find_column(raw, target)].map(_class_name)
    inputs, raw, labels = (each[labels != ""] for each in (inputs, raw, labels))
    source = f"the model in {folder}"
    if isinstance(model, Regressor):
        model.require_unseen(inputs, truth := _numbers(raw, [target])[target].to_numpy())
        return Outputs((truth, *model.predict(inputs, return_std=True)), source)
    known = pd.Index([_class_name(label) for label in model.classes_.tolist()])
    if (truth := known.get_indexer(labels)).min() < 0:
        raise UqrlError(
            f"The model has no probability for the {listed('label', labels[truth < 0].unique())}."
        )
    model.require_unseen(inputs, model.classes_[truth])
    return Outputs((truth, model.predict_proba(inputs)), source)


def cross_validated(
    path: Path,
    target: str,
    task: str | None,
    ignore: Collection[str],
    head: str,
    seed: int,
    device: str,
) -> Outputs:
    table = labelled_table(path, target, task, ignore)
    classify, inputs = table.task == "classification", table.inputs
    codes, classes = pd.factorize(table.targets, sort=True)
    if classify and len(lone := classes[np.bincount(codes) == 1]):
        raise UqrlError(f"A class of one row cannot be cross-validated: {listed('label', lone)}.")
    found = np.zeros((len(codes), len(classes) if classify else 2))
    for split in splits(inputs, table.targets, classify, _FOLDS, seed):
        if split.unseen is None:
            model: Any = (Classifier if classify else Regressor)(head, seed=seed, device=device)
            model.fit(
                inputs[split.training], (codes if classify else table.targets)[split.training]
            )
            test = np.flatnonzero(~split.training)
            if classify:
                found[test[:, None], model.classes_] = model.predict_proba(inputs.iloc[test])
            else:
                found[test] = np.transpose(model.predict(inputs.iloc[test], return_std=True))
    source = f"{head}, cross-validated over {_FOLDS} folds"
    return Outputs(
        (codes, found) if classify else (table.targets.to_numpy(float), *found.T), source
    )


def _numbers(raw: pd.DataFrame, names: list[Any]) -> pd.DataFrame:
    table = typed(raw, names, texts=raw.columns.drop(names))[names].astype(float)
    for name in names:
        if (bad := ~np.isfinite(table[name])).any():
            raise UqrlError(
                f"Column {name!r} has no finite number in {listed('row', table.index[bad])}."
            )
    return table

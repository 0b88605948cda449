"""Finding a model's outputs in a table, or making some."""

from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from uqrl.core.errors import UqrlError, listed
from uqrl.data.columns import typed
from uqrl.data.tables import find_column, folded, read_table
from uqrl.heads import saving
from uqrl.heads.estimators import Classifier, Regressor
from uqrl.workflows.diagnosis.comparing import splits
from uqrl.workflows.labeling.names import as_text
from uqrl.workflows.labelled import labelled_table
from uqrl.workflows.predicting import inputs_for

_PREFIXES = ("uqrl_p_", "p_", "prob_", "proba_", "probability_", "p ", "p")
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
    labels = raw[target := find_column(raw, target)].map(as_text)
    raw, labels = raw[labels != ""], labels[labels != ""]
    names = {folded(name): name for name in raw if name != target}
    if prefix is None:
        usual = [next((names[n] for n in known if n in names), None) for known in (_MEANS, _SDS)]
        centre, spread = (
            (given and find_column(raw, given)) or own
            for given, own in zip((mean, sd), usual, strict=True)
        )
        parts = [spread] if spread else [names[name] for name in _VARIANCES if name in names]
        if centre and parts and "uqrl_confidence" not in names:
            table = _numbers(raw, [target, centre, *parts])
            widths = table[spread] if spread else table[parts].sum(axis=1) ** 0.5
            if (widths <= 0).any():
                raise UqrlError(
                    f"{path} has an sd of 0 or less in {listed('row', widths.index[widths <= 0])}."
                )
            return Outputs(
                (table[target].to_numpy(), table[centre].to_numpy(), widths.to_numpy()),
                f"columns {centre} and {' and '.join(parts)}",
            )
        if mean or sd:
            raise UqrlError("Give both --mean and --sd.")
    classes = list(dict.fromkeys(labels.map(folded)))
    for start in (*_PREFIXES, "") if prefix is None else [prefix.casefold()]:
        own = {
            key.removeprefix(start).strip(): name
            for key, name in names.items()
            if key.startswith(start)
        }
        if prefix is None and not own.keys() & set(classes):
            continue
        own = (
            own
            if len(start) > 1 or prefix
            else {key: name for key, name in own.items() if key in classes}
        )
        table = _numbers(raw, list(own.values()))
        if len(own) == 1 and len(classes) == 2 and own.keys() & set(classes):
            own[next(key for key in classes if key not in own)], table[None] = (
                None,
                1 - table.iloc[:, 0],
            )
        if lacking := [label for label in classes if label not in own]:
            raise UqrlError(
                f"{path} has no probability column for the {listed('label', lacking)}, such as {start}{lacking[0]}."
            )
        if (off := ((table.sum(axis=1) - 1).abs() > 0.02) | (table.min(axis=1) < 0)).any():
            raise UqrlError(
                f"The probabilities do not sum to 1, or one is negative, in {listed('row', table.index[off])} of {path}."
            )
        truth = pd.Index(list(own)).get_indexer(labels.map(folded))
        return Outputs(
            (truth, table.to_numpy(float)), f"the {listed('column', filter(None, own.values()))}"
        )
    if "uqrl_confidence" in names:
        raise UqrlError(
            f"{path} has only each row's likeliest class. Give --model DIR and the table itself."
        )
    return None


def outputs_of_model(path: Path, target: str, folder: Path, device: str) -> Outputs:
    model: Any = saving.load(folder, None, device)
    raw, _, inputs = inputs_for(model, folder, path)
    labels = raw[target := find_column(raw, target)].map(as_text)
    inputs, raw, labels = (each[labels != ""] for each in (inputs, raw, labels))
    source = f"the model in {folder}"
    if isinstance(model, Regressor):
        return Outputs(
            (_numbers(raw, [target])[target].to_numpy(), *model.predict(inputs, return_std=True)),
            source,
        )
    known = pd.Index([folded(as_text(label)) for label in model.classes_.tolist()])
    if (truth := known.get_indexer(labels.map(folded))).min() < 0:
        raise UqrlError(
            f"The model has no probability for the {listed('label', labels[truth < 0].unique())}."
        )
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
    source = f"{head}, cross-validated over {_FOLDS} folds, as the table holds no predictions"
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

"""Cross-validating heads on a table, within a time budget."""

import time
import warnings
from collections.abc import Sequence
from concurrent.futures import wait
from dataclasses import dataclass
from typing import Any

import loky
import numpy as np
import pandas as pd
import torch
from sklearn.metrics import roc_auc_score

from uqrl.core.devices import pick_device
from uqrl.data.features import Encoder
from uqrl.heads.estimators import Classifier, Regressor
from uqrl.heads.table import HEADS, HeadRow
from uqrl.workflows.fitting import held_out_scores
from uqrl.workflows.studies.jobs import reason
from uqrl.workflows.studies.processes import settle

_UNSEEN_SHARE = 0.2
_LAST = ("repulsive", "hmc")  # the slowest, which a short budget then drops first
_COSTS = {"novelty": "novelty AUROC", "seconds": "seconds"}
MEASURES = {
    True: {"log_loss": "log loss", "accuracy": "accuracy", "ece": "ECE"} | _COSTS,
    False: {"nll": "NLL", "rmse": "RMSE", "coverage": "coverage at 90%"} | _COSTS,
}


@dataclass(frozen=True)
class Split:
    """Rows to train on and to test on. `unseen` marks test rows of a kind that training lacks."""

    inputs: pd.DataFrame
    targets: "pd.Series[Any]"
    classify: bool
    training: Any
    unseen: Any = None

    def scores(self, head: str, row: HeadRow, seed: int, device: str) -> dict[str, float]:
        HEADS.setdefault(head, row)  # a user's own, in another process
        row.head_class()  # so that its import is not timed
        began, test = time.perf_counter(), ~self.training
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always", RuntimeWarning)
            model = (Classifier if self.classify else Regressor)(head, seed=seed, device=device)
            model.fit(self.inputs[self.training], self.targets[self.training])
        if self.unseen is not None:
            doubt = model.belief(self.inputs[test]).epistemic
            return {"novelty": float(roc_auc_score(self.unseen[test], doubt))}
        test &= self.targets.isin(model.classes_).to_numpy() if self.classify else True
        scores = held_out_scores(model, self.inputs[test], self.targets[test])
        wary = any(each.category is RuntimeWarning for each in caught)
        return scores | {"seconds": time.perf_counter() - began, "warned": wary}


def splits(
    inputs: pd.DataFrame, targets: "pd.Series[Any]", classify: bool, folds: int, seed: int
) -> list[Split]:
    """The folds, each even in the target, with one that holds out classes or a region second."""
    codes = pd.factorize(targets, sort=True)[0]
    fold = np.lexsort((np.random.default_rng(seed).random(len(codes)), codes)).argsort() % folds
    found = [Split(inputs, targets, classify, fold != each) for each in range(folds)]
    if classify and codes.max() > 1:
        count = max(round(_UNSEEN_SHARE * (codes.max() + 1)), 1)
        unseen = np.isin(codes, np.random.default_rng(seed).permutation(codes.max() + 1)[:count])
    else:  # one end of the inputs' principal axis
        encoded = Encoder.fit(inputs).encode(inputs)
        along = encoded @ np.linalg.eigh(encoded.T @ encoded)[1][:, -1]
        unseen = along > np.quantile(along, 1 - _UNSEEN_SHARE)
    if unseen.any() and (~unseen & (fold == 0)).any():
        found.insert(1, Split(inputs, targets, classify, ~unseen & (fold != 0), unseen))
    return found


def race(
    heads: Sequence[str], parts: Sequence[Split], seconds: float, seed: int, device: str
) -> tuple[pd.DataFrame, dict[str, str]]:
    """A row for each head and split that ended in time, and why any other head has none.

    Fits run in processes, so that one which overruns the budget can be stopped.
    """
    workers = 1 if pick_device(device).type == "cuda" else min(torch.get_num_threads(), 8)
    pool = loky.ProcessPoolExecutor(workers, initializer=settle, initargs=(1,))
    jobs = sorted(
        ((head, index) for index in range(len(parts)) for head in heads),
        key=lambda job: job[1] + 1.5 * (job[0] in _LAST),
    )
    try:
        futures = {
            job: pool.submit(parts[job[1]].scores, job[0], HEADS[job[0]], seed, device)
            for job in jobs
        }
        done = wait(futures.values(), seconds).done
    finally:
        pool.shutdown(kill_workers=True)
    rows, missing = [], dict.fromkeys(heads, "ran out of time")
    for (head, index), future in futures.items():
        if future in done and (error := future.exception()):
            missing[head] = f"failed. {reason(error)}"
        elif future in done:
            rows.append({"head": head, "split": index} | future.result())
    table = pd.DataFrame(
        rows,
        columns=[*dict.fromkeys(["head", "seconds", "novelty", *(k for r in rows for k in r)])],
    )
    ranked = set(table.dropna(subset="seconds")["head"])
    return table[table["head"].isin(ranked)], {
        h: why for h, why in missing.items() if h not in ranked
    }


def ranking(table: pd.DataFrame, classify: bool) -> pd.DataFrame:
    """The folds that every head finished, the best head first, each with its novelty figure."""
    folds = table.dropna(subset="seconds").drop(columns="novelty")
    shared = folds.groupby("split")["head"].transform("count") == folds["head"].nunique()
    folds = (folds[shared] if shared.any() else folds).join(
        table.groupby("head")["novelty"].max(), on="head"
    )
    means = folds.groupby("head")[next(iter(MEASURES[classify]))].transform("mean")
    return folds.iloc[means.argsort(kind="stable")].reset_index(drop=True)


def unconverged(ranked: pd.DataFrame) -> list[str]:
    heads = ranked["head"][ranked["warned"].astype(bool)].unique()
    return [f"{head} did not converge." for head in heads]

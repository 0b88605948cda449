"""Scores of predictions and of their uncertainty, for any model's outputs."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.special import ndtr, ndtri
from scipy.stats import rankdata

from uqrl.core.arrays import as_array
from uqrl.core.beliefs import positions
from uqrl.core.errors import UqrlError
from uqrl.core.settings import number

Floats = NDArray[np.float64]
_BINS = 15


def classification_metrics(
    y: ArrayLike, probs: ArrayLike, *, classes: ArrayLike | None = None
) -> dict[str, float]:
    """Accuracy, log loss, Brier score, ECE, and the AUROC of confidence against correctness.

    The ECE has 15 bins of equal width. The AUROC is NaN if all rows are right, or all wrong.

    Args:
        y: labels among `classes`, or else the columns' positions.
        probs: `rows x classes`.
    """
    table = _finite("probs", probs, 2)
    if table.min() < 0 or (abs(table.sum(axis=1) - 1) > 1e-3).any():
        raise UqrlError("Each row of probs must be at least 0 and sum to 1. Are these logits?")
    names = np.arange(table.shape[1]) if classes is None else np.asarray(classes)
    if len(truth := positions(y, names)) != len(table) or len(names) != table.shape[1]:
        raise UqrlError(
            f"probs has shape {table.shape}, for {len(truth)} labels of {len(names)} classes."
        )
    chance, confidence = table[np.arange(len(table)), truth], table.max(axis=1)
    right = table.argmax(axis=1) == truth
    bins = np.minimum((confidence * _BINS).astype(int), _BINS - 1)
    hits, misses = right.sum(), (~right).sum()
    wins = rankdata(confidence)[right].sum() - hits * (hits + 1) / 2
    return {
        "accuracy": float(right.mean()),
        "log_loss": float(-np.log(chance.clip(np.finfo(float).eps)).mean()),
        "brier": float(((table**2).sum(axis=1) - 2 * chance + 1).mean()),
        "ece": float(abs(np.bincount(bins, confidence - right)).sum() / len(table)),
        "auroc": float(wins / (hits * misses)) if hits and misses else np.nan,
    }


def regression_metrics(
    y: ArrayLike, mean: ArrayLike, sd: ArrayLike, *, coverage: float = 0.9
) -> dict[str, float]:
    """RMSE and MAE; and, for Gaussian predictions, NLL, CRPS and a central interval's coverage."""
    truth, centre, spread = (_finite(n, v, 1) for n, v in {"y": y, "mean": mean, "sd": sd}.items())
    if not len(truth) == len(centre) == len(spread):
        raise UqrlError(f"y, mean and sd have {len(truth)}, {len(centre)} and {len(spread)} rows.")
    if spread.min() <= 0:
        raise UqrlError(f"sd must be above 0, but is {spread.min()} in row {spread.argmin()}.")
    errors = truth - centre
    z = errors / spread
    log_density = -(z**2 + np.log(2 * np.pi)) / 2
    crps = spread * (z * (2 * ndtr(z) - 1) + 2 * np.exp(log_density) - np.pi**-0.5)
    reach = ndtri((1 + number("coverage", coverage, 0, 1)) / 2)
    return {
        "rmse": float(np.sqrt((errors**2).mean())),
        "mae": float(abs(errors).mean()),
        "nll": float((np.log(spread) - log_density).mean()),
        "crps": float(crps.mean()),
        "coverage": float((abs(z) <= reach).mean()),
    }


def _finite(name: str, values: Any, axes: int) -> Floats:
    array = as_array(values).astype(float, copy=False)
    array = array[:, 0] if axes == 1 and array.shape[1:] == (1,) else array
    if array.ndim != axes or not array.size:
        raise UqrlError(
            f"{name} must be a {axes}-D array with some rows, not of shape {array.shape}."
        )
    if not np.isfinite(array).all():
        raise UqrlError(
            f"{name} is NaN or infinite in row {np.argwhere(~np.isfinite(array))[0, 0]}."
        )
    return array

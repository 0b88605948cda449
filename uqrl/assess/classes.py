"""Scores of class probabilities, from any model."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray
from scipy.special import betaincinv

from uqrl.assess.checks import Floats, finite
from uqrl.core.arrays import as_array
from uqrl.core.errors import UqrlError, listed
from uqrl.core.settings import number

BINS = 15
_NUMBERS_AT_ONCE = 2**19
_SUM_TOLERANCE = 0.02  # for half precision, and for tables rounded to two or three decimals
_MOST_THRESHOLDS = 200


class Threshold(NamedTuple):
    """Keep the rows with at least this `confidence`. They are that share, with that error rate."""

    confidence: float
    kept: float
    error_rate: float


@dataclass(frozen=True)
class Outcomes:
    """What the scores need of each row, and sums for each class and bin.

    Attributes:
        excess: probabilities less hits, `classes x bins`.
    """

    confidence: Floats
    right: NDArray[np.bool_]
    log_loss: float
    brier: float
    excess: Floats

    @classmethod
    def of(cls, y: ArrayLike, probs: Any, classes: ArrayLike | None = None) -> "Outcomes":
        table = finite("probs", probs, 1 if np.ndim(probs[:1]) == 1 else 2)
        if table.ndim == 1:  # of the second of two classes
            table = np.column_stack([1 - table.astype(float), table])
        truth, (rows, width) = truths(y, table.shape, classes), table.shape
        confidence, right = np.empty(rows), np.empty(rows, bool)
        losses, brier, excess = 0.0, 0.0, np.zeros(width * BINS)
        for first in range(0, rows, size := max(_NUMBERS_AT_ONCE // width, 1)):
            part, own = _normalised(table[first : first + size], first), truth[first : first + size]
            hits = np.arange(len(part)), own
            confidence[first : first + size] = part.max(axis=1)
            right[first : first + size] = part.argmax(axis=1) == own
            with np.errstate(divide="ignore"):
                losses -= np.log(part[hits]).sum()
            bins = binned(part) + BINS * np.arange(width)
            part[hits] -= 1
            brier += np.square(part).sum()
            excess += np.bincount(bins.ravel(), part.ravel(), len(excess))
        return cls(
            confidence, right, losses / rows + 0.0, brier / rows, excess.reshape(width, BINS)
        )

    def scores(self) -> dict[str, float]:
        rows, (confidence, errors) = len(self.right), self.ranked
        wrong, misses = np.sort(self.confidence[~self.right]), int((~self.right).sum())
        sure = confidence[errors == 0]
        wins = sum(wrong.searchsorted(sure, side).sum() for side in ("left", "right")) / 2
        gaps = self.confidence - self.right
        return {
            "accuracy": 1 - misses / rows,
            "log_loss": float(self.log_loss),
            "brier": float(self.brier),
            "ece": float(abs(np.bincount(binned(self.confidence), gaps)).sum() / rows),
            "ece_equal_mass": float(abs(np.bincount(self.by_mass(), gaps)).sum() / rows),
            "ece_per_class": float(abs(self.excess).sum(axis=1).mean() / rows),
            "auroc": float(wins / (misses * len(sure))) if 0 < misses < rows else np.nan,
            "aurc": float(
                np.average((curve := self.rejection())[2], weights=np.diff(curve[1], prepend=0))
            ),
        }

    def by_mass(self) -> NDArray[np.int64]:
        """Each row's bin, of about as many rows each. Equal confidences share one."""
        ranked = self.ranked[0][::-1]
        return ranked[np.arange(1, BINS) * len(ranked) // BINS].searchsorted(
            self.confidence, "right"
        )

    def reliability(self, bins: NDArray[np.int64]) -> tuple[Floats, ...]:
        """Each bin's mean confidence and accuracy, and the ends of that's 95% interval."""
        counts, hits, sums = (
            np.bincount(bins, each) for each in (None, self.right, self.confidence)
        )
        counts, hits, sums = (each[counts > 0] for each in (counts, hits, sums))
        low, high = 1 - _upper(counts - hits, counts, 0.975), _upper(hits, counts, 0.975)
        return sums / counts, hits / counts, low, high

    def rejection(self) -> tuple[Floats, NDArray[np.intp], Floats]:
        """Each distinct confidence, from the highest; the rows kept; and their error rate."""
        confidence, errors = self.ranked
        last = np.flatnonzero(np.diff(confidence, append=-1))
        return confidence[last], last + 1, errors.cumsum(dtype=np.int32)[last] / (last + 1)

    def threshold(self, error_rate: float, assurance: float) -> Threshold | None:
        number("error_rate", error_rate, 0, 1)
        confidence, kept, rates = self.rejection()
        some = np.unique(
            np.linspace(0, len(kept) - 1, _MOST_THRESHOLDS if assurance else len(kept)).astype(int)
        )
        bounds = rates[some]
        if number("assurance", assurance, 0, 1):
            bounds = _upper((rates * kept)[some].round(), kept[some], assurance)
        if not len(meeting := some[bounds <= error_rate]):
            return None
        return Threshold(
            *(float(each[meeting[-1]]) for each in (confidence, kept / kept[-1], rates))
        )

    @cached_property
    def ranked(self) -> tuple[Floats, NDArray[np.bool_]]:
        """Confidences from the highest, and which of those rows are wrong."""
        order = self.confidence.argsort()[::-1]
        return self.confidence[order], ~self.right[order]


def classification_metrics(
    y: ArrayLike, probs: ArrayLike, *, classes: ArrayLike | None = None
) -> dict[str, float]:
    """Accuracy, log loss, Brier score, three ECEs, and how well confidence ranks errors.

    The AUROC is NaN if all rows are right, or all wrong. The log loss is infinite if a true class
    has probability 0.

    Args:
        y: labels among `classes`, or else the columns' positions.
        probs: `rows x classes`.
    """
    return Outcomes.of(y, probs, classes).scores()


def rejection_threshold(
    y: ArrayLike,
    probs: ArrayLike,
    error_rate: float,
    *,
    classes: ArrayLike | None = None,
    assurance: float = 0.95,
) -> Threshold | None:
    """The lowest confidence above which errors are within `error_rate`, or None if there is none.

    Args:
        assurance: of the one-sided bound on the rate that must meet it. With 0, these rows' own
            rate must, and new rows' will be higher about half the time.
    """
    return Outcomes.of(y, probs, classes).threshold(error_rate, assurance)


def truths(y: Any, shape: tuple[int, ...], classes: Any) -> NDArray[np.intp]:
    """The column of each label."""
    labels = as_array(y).ravel()
    names = np.arange(shape[1]) if classes is None else np.asarray(classes)
    if not pd.Index(names).is_unique:
        raise UqrlError("classes names a class twice.")
    if (len(labels), len(names)) != shape:
        raise UqrlError(
            f"probs has shape {shape}, for {len(labels)} labels of {len(names)} classes."
        )
    labels = labels.astype(int) if labels.dtype == bool and names.dtype.kind in "iu" else labels
    if (truth := pd.Index(names).get_indexer(pd.Index(labels))).min() < 0:
        raise UqrlError(
            f"The label {labels[truth.argmin(), None].tolist()[0]!r} has no probability column. "
            f"Those are for {listed('label', names.tolist())}."
        )
    return truth


def binned(probs: Floats) -> NDArray[np.int64]:
    return np.minimum((probs * BINS).astype(np.int64), BINS - 1)


def _normalised(part: NDArray[Any], first: int) -> Floats:
    totals = part.sum(axis=1, keepdims=True, dtype=float)
    if (bad := (part.min(axis=1) < 0) | (abs(totals[:, 0] - 1) > _SUM_TOLERANCE)).any():
        raise UqrlError(
            f"Each row of probs must be at least 0 and sum to 1, and row {first + bad.argmax()} "
            f"is {part[bad.argmax()][:5].round(3)}. Are these logits?"
        )
    return part / np.where(abs(totals - 1) > 1e-9, totals, 1)  # or rounding would part ties


def _upper(hits: Any, counts: Any, level: float) -> Floats:
    """Clopper and Pearson's bound on a rate."""
    return np.where(hits < counts, betaincinv(hits + 1, np.maximum(counts - hits, 1), level), 1)

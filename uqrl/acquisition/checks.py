"""Checking what users pass as a pool, without copying it."""

from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from uqrl.core.arrays import as_array
from uqrl.core.beliefs import Belief, ClassBelief
from uqrl.core.errors import UqrlError, listed, require_none

_NUMBERS_AT_ONCE = 2**22


def as_features(given: Any) -> NDArray[Any]:
    table = _numbers("features", given)
    if table.ndim != 2 or not table.size:
        raise UqrlError(f"features must be rows x width, not of shape {table.shape}.")
    faulty = [~np.isfinite(table[rows]).all(axis=1) for rows in _parts(*table.shape)]
    require_none(np.concatenate(faulty), "The features are NaN or infinite")
    return table


def as_probs(given: Any) -> NDArray[Any]:
    """As `draws x rows x classes`."""
    draws = _numbers("probs", given)
    if draws.ndim not in (2, 3) or draws.shape[-1] < 2 or not draws.size:
        raise UqrlError(
            f"probs must be rows x classes, or draws x rows x classes, not of shape {draws.shape}."
        )
    draws = draws[None] if draws.ndim == 2 else draws
    faulty = []
    for rows in _parts(draws.shape[1], draws[:, 0].size):
        sums = draws[:, rows].sum(axis=2, dtype=float)
        faulty.append(~((abs(sums - 1) < 0.02) & (draws[:, rows].min(axis=2) >= 0)).all(axis=0))
    problem = (
        "probs must be at least 0 and sum to 1; if they are logits, apply softmax. They do not"
    )
    require_none(np.concatenate(faulty), problem)
    return draws


def as_belief(given: Any) -> NDArray[Any] | Belief | None:
    if isinstance(given, ClassBelief):
        return as_probs(given.draws)
    if isinstance(given, Belief):
        if given.draws.values.ndim != 3:
            raise UqrlError("The belief must be about one number for each row.")
        require_none(~as_array(given.total.isfinite()), "The belief is NaN or infinite")
    elif given is not None:
        raise UqrlError(
            f"belief must come from a model's belief(), not be a {type(given).__name__}."
        )
    return given


def pool_size(features: NDArray[Any] | None, beliefs: Any) -> int:
    sizes = [] if features is None else [len(features)]
    if beliefs is not None:
        sizes.append(
            (beliefs if isinstance(beliefs, np.ndarray) else beliefs.draws.values).shape[1]
        )
    if not sizes:
        raise UqrlError("Give features=, probs= or belief=, for every row of the pool.")
    if sizes[0] != sizes[-1]:
        raise UqrlError(
            f"There are {sizes[0]:,} rows of features but {sizes[1]:,} of predictions. Both are "
            "for the whole pool, labeled rows included."
        )
    return sizes[0]


def as_rows(name: str, given: Iterable[int] | None, size: int) -> NDArray[np.int64]:
    """Positions, from positions or from a mask over the pool."""
    rows = as_array(
        [] if given is None else [*given] if isinstance(given, set | dict) else given
    ).ravel()
    if rows.dtype == bool and len(rows) == size:
        return np.flatnonzero(rows)
    if len(rows) and rows.dtype.kind not in "iu":
        raise UqrlError(f"{name} must be positions of rows, or a mask over all {size:,} of them.")
    if len(outside := rows[(rows < 0) | (rows >= size)]):
        raise UqrlError(f"{name} has {listed('row', outside)}, outside the pool of {size:,}.")
    return rows.astype(np.int64)


def _numbers(name: str, given: Any) -> NDArray[Any]:
    try:
        array = as_array(given)
        return array if array.dtype.kind in "fiub" else array.astype(float)
    except (TypeError, ValueError) as error:
        raise UqrlError(f"{name} must be numbers: {error}.") from error


def _parts(rows: int, width: int) -> Iterable[slice]:
    size = max(_NUMBERS_AT_ONCE // width, 1)
    return (slice(first, first + size) for first in range(0, rows, size))

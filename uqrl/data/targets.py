"""The labels or numbers that a model is to predict."""

import warnings
from typing import Any

import numpy as np
import pandas as pd
import torch
from numpy.typing import NDArray
from sklearn.exceptions import DataConversionWarning

from uqrl.core.arrays import as_array
from uqrl.core.errors import UqrlError

MAX_CLASSES = 10_000


def as_targets(given: Any, rows: int) -> "pd.Series[Any]":
    """One value for each of `rows`, none of them missing."""
    if given is None:
        raise UqrlError("This requires y to be passed, but the target y is None.")
    if isinstance(given, torch.Tensor):
        given = as_array(given)
    if not isinstance(given, pd.Series):
        array = np.asarray(given, dtype=object if isinstance(given, list | tuple) else None)
        if array.ndim == 2 and array.shape[1] == 1:
            message = "A column-vector y was passed when a 1d array was expected."
            warnings.warn(message, DataConversionWarning, stacklevel=3)
        elif array.ndim != 1:
            raise UqrlError(f"y should be a 1d array, with one target per row, not {array.shape}.")
        given = pd.Series(array.ravel(), dtype=object if array.dtype.kind in "OUS" else None)
    if len(given) != rows:
        raise UqrlError(f"There are {rows:,} rows of inputs but {len(given):,} targets.")
    if (gaps := given.isna().to_numpy()).any():
        raise UqrlError(f"The target is missing (NaN) in row {given.index[gaps.argmax()]}.")
    return given


def as_numbers(targets: "pd.Series[Any]") -> NDArray[np.float64]:
    numbers = pd.to_numeric(
        targets.astype(object) if targets.dtype == "category" else targets, errors="coerce"
    )
    if numbers.dtype.kind == "c":
        raise UqrlError("Complex data not supported, in the target.")
    if (stray := ~(np.abs(array := numbers.to_numpy(float, na_value=np.nan)) < 1e150)).any():
        place = stray.argmax()
        raise UqrlError(
            f"The target must be a finite number, but is {targets.iloc[place]} in row "
            f"{targets.index[place]}."
        )
    return array


def classes_of(targets: "pd.Series[Any]") -> NDArray[Any]:
    """The distinct labels, in order, and in their own type."""
    distinct = np.asarray(targets.astype(object).drop_duplicates().infer_objects())
    if (
        distinct.dtype.kind in "fc"
        and not (np.isfinite(distinct) & (distinct == distinct.round())).all()
    ):
        raise UqrlError("Unknown label type: continuous. To predict numbers, use a Regressor.")
    if len(distinct) > MAX_CLASSES:
        raise UqrlError(f"There are {len(distinct):,} classes, and the limit is {MAX_CLASSES:,}.")
    if len(distinct) == 1:
        raise UqrlError(f"The target has only one class, {distinct.tolist()[0]!r}. It needs two.")
    try:
        return np.sort(distinct)
    except TypeError:  # labels of several types
        return distinct[np.argsort([repr(label) for label in distinct])]

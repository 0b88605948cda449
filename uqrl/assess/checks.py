"""Checking the arrays that are to be scored."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from uqrl.core.arrays import as_array
from uqrl.core.errors import UqrlError

Floats = NDArray[np.float64]


def finite(name: str, values: Any, axes: int) -> NDArray[Any]:
    """Floats of that many axes, in their own precision, so that nothing large is copied."""
    try:
        array = as_array(values)
        array = array if array.dtype.kind == "f" else array.astype(float)
    except (TypeError, ValueError) as error:
        raise UqrlError(f"{name} must be numbers: {error}.") from None
    array = array[:, 0] if axes == 1 and array.shape[1:] == (1,) else array
    if array.ndim != axes or not array.size:
        raise UqrlError(
            f"{name} must be a {axes}-D array with some rows, not of shape {array.shape}."
        )
    if not np.isfinite([array.min(), array.max()]).all():
        row = np.argwhere(~np.isfinite(array))[0, 0]
        raise UqrlError(f"{name} is NaN or infinite in row {row}.")
    return array

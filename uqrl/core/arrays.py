"""NumPy arrays from whatever users pass."""

from typing import Any

import numpy as np
from numpy.typing import NDArray


def as_array(given: Any) -> NDArray[Any]:
    """From NumPy, Python, or a tensor on any device, with no copy where none is needed."""
    if hasattr(given, "detach"):
        given = given.detach().cpu()
        given = given.float() if str(given.dtype) == "torch.bfloat16" else given  # NumPy has none
    return np.asarray(given)


def thinned(count: int, most: int) -> slice:
    """At most `most` evenly spaced positions among `count`."""
    return slice(None, None, -(-count // most))

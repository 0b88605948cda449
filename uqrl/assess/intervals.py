"""Intervals over seeds."""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

_RESAMPLES = 2000
_FEWEST_VALUES = 3


class Estimate(NamedTuple):
    """A mean and its 95% interval, which is NaN where there are too few values to give one."""

    mean: float
    low: float
    high: float
    values: int


def mean_interval(values: ArrayLike, seed: int = 0) -> Estimate:
    """The mean of the values that are not NaN, with a percentile bootstrap interval."""
    known = np.asarray(values, dtype=float)
    known = known[~np.isnan(known)]
    if len(known) < _FEWEST_VALUES:
        return Estimate(float(known.mean()) if len(known) else np.nan, np.nan, np.nan, len(known))
    random = np.random.default_rng(seed)
    means = [known[random.integers(len(known), size=len(known))].mean() for _ in range(_RESAMPLES)]
    low, high = np.quantile(means, [0.025, 0.975]).tolist()
    return Estimate(float(known.mean()), low, high, len(known))

"""Scores of Gaussian predictions, from any model, as Chung et al. 2021 define them."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray
from scipy.special import ndtr, ndtri

from uqrl.assess.checks import Floats, finite
from uqrl.core.errors import UqrlError
from uqrl.core.settings import number, seed_number

EXPECTED = np.linspace(0, 1, 100)
"""The coverages at which calibration is judged."""
_LEVELS = np.linspace(0.01, 0.99, 99)
_GROUPS, _TRIALS = 10, 10


@dataclass(frozen=True)
class Errors:
    truth: Floats
    mean: Floats
    sd: Floats

    @classmethod
    def of(cls, y: ArrayLike, mean: ArrayLike, sd: ArrayLike) -> "Errors":
        given = {"y": y, "mean": mean, "sd": sd}
        parts = [
            finite(name, values, 1).astype(float, copy=False) for name, values in given.items()
        ]
        if len({*map(len, parts)}) > 1:
            raise UqrlError("y, mean and sd have {}, {} and {} rows.".format(*map(len, parts)))
        if (least := parts[2].min()) <= 0:
            raise UqrlError(f"sd must be above 0, but is {least} in row {parts[2].argmin()}.")
        return cls(*parts)

    @cached_property
    def z(self) -> Floats:
        return (self.truth - self.mean) / self.sd

    @cached_property
    def counts(self) -> NDArray[np.int64]:
        """How many rows first fall inside the central interval at each of `EXPECTED`."""
        return np.bincount(
            ndtri(0.5 + EXPECTED / 2).searchsorted(abs(self.z)), minlength=len(EXPECTED)
        )

    def scores(self, coverage: float = 0.9) -> dict[str, float]:
        z, sd, gaps = self.z, self.sd, _gaps(self.counts)
        before, after = gaps[:-1], gaps[1:]
        sizes = abs(before) + abs(after)
        # Where the curve crosses the line, there are two triangles.
        areas = np.divide(before**2 + after**2, sizes, out=sizes.copy(), where=before * after < 0)
        log_density = -(z**2 + np.log(2 * np.pi)) / 2
        quantiles, reaches = ndtri(_LEVELS), ndtri(0.5 + _LEVELS / 2)
        check = (sd @ z) * (_LEVELS - 1).sum() - sd.sum() * (_LEVELS - 1) @ quantiles
        check += _beyond(z, sd, quantiles).sum()
        interval = 2 * sd.sum() * reaches + 2 / (1 - _LEVELS) * _beyond(abs(z), sd, reaches)
        scores = self._accuracy() | {
            "nll": (np.log(sd) - log_density).mean(),
            "crps": sd @ (z * (2 * ndtr(z) - 1) + 2 * np.exp(log_density) - np.pi**-0.5) / len(z),
            "check": check / len(_LEVELS) / len(z),
            "interval": interval.mean() / len(z),
            "sharpness": np.sqrt(sd @ sd / len(z)),
            "coverage": (abs(z) <= ndtri((1 + number("coverage", coverage, 0, 1)) / 2)).mean(),
            "rms_calibration": np.sqrt(np.square(gaps).mean()),
            "mean_calibration": abs(gaps).mean(),
            "miscalibration_area": areas.mean() / 2,
        }
        return {name: float(value) for name, value in scores.items()}

    def groups(self, seed: int = 0) -> pd.DataFrame:
        """A random group's counts are hypergeometric, so no rows need be drawn."""
        random, rows, found = np.random.default_rng(seed_number(seed)), len(self.z), []
        for share in np.linspace(0, 1, 10):
            size = min(max(round(rows * share), 2), rows)
            gaps = _gaps(random.multivariate_hypergeometric(self.counts, size, (_TRIALS, _GROUPS)))
            each = abs(gaps).mean(axis=-1), np.sqrt(np.square(gaps).mean(axis=-1))
            worst = np.max(each, axis=-1)
            found.append((share, *worst.mean(axis=1), *worst.std(axis=1, ddof=1)))
        names = ["mean_calibration", "rms_calibration"]
        return pd.DataFrame(
            found, columns=["group_share", *names, *(f"{name}_sd" for name in names)]
        )

    def _accuracy(self) -> dict[str, float]:
        """R² and the correlation are NaN where nothing varies."""
        sizes, truth, mean = abs(self.truth - self.mean), self.truth, self.mean
        relative = np.divide(
            sizes, abs(truth) + abs(mean), out=np.zeros_like(sizes), where=sizes > 0
        )
        square, spread = sizes @ sizes / len(sizes), truth.std() if np.ptp(truth) else np.nan
        joint = (truth - truth.mean()) @ (mean - mean.mean()) / len(sizes)
        return {
            "rmse": np.sqrt(square),
            "mae": sizes.mean(),
            "mdae": float(np.median(sizes)),
            "marpd": 200 * relative.mean(),
            "r2": 1 - square / spread**2,
            "corr": joint / spread / (mean.std() if np.ptp(mean) else np.nan),
        }


def regression_metrics(
    y: ArrayLike, mean: ArrayLike, sd: ArrayLike, *, coverage: float = 0.9
) -> dict[str, float]:
    """Accuracy, scoring rules, sharpness, a central interval's coverage, and calibration."""
    return Errors.of(y, mean, sd).scores(coverage)


def group_calibration(
    y: ArrayLike, mean: ArrayLike, sd: ArrayLike, *, seed: int = 0
) -> pd.DataFrame:
    """Adversarial calibration: for each size, the worst of ten random groups (Zhao et al. 2020).

    Its mean and its sd are over ten trials.
    """
    return Errors.of(y, mean, sd).groups(seed)


def _gaps(counts: NDArray[np.int64]) -> Floats:
    """Observed less expected coverage."""
    return counts.cumsum(axis=-1) / counts.sum(axis=-1, keepdims=True) - EXPECTED


def _beyond(values: Floats, weights: Floats, edges: Floats) -> Floats:
    """For each edge, the sum of weights * max(values - edge, 0), from one pass over the rows."""
    bins = edges.searchsorted(values)
    mass, moment = (
        np.bincount(bins, each, len(edges) + 1)[:0:-1].cumsum()[::-1]
        for each in (weights, weights * values)
    )
    return moment - edges * mass

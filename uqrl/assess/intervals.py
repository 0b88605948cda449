"""Estimates over seeds, with 95% intervals."""

from collections.abc import Callable, Iterator, Sequence
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.special import ndtr, stdtrit

from uqrl.core.errors import UqrlError

_RESAMPLES = 2000
_FEWEST_VALUES = 3
_ROW_RESAMPLES, _MOST_RESAMPLED = 200, 4000
_COUNTS_AT_ONCE = 2**21
_STANDS_FOR_INFINITY = 1e300


class Estimate(NamedTuple):
    """A figure and its interval, which is NaN with under three values.

    Each field is a number, or an array with one for each column of the values.
    """

    centre: Any
    low: Any
    high: Any
    values: Any


def mean_interval(values: ArrayLike, seed: int = 0) -> Estimate:
    """The mean along the first axis, leaving out NaN, with a bootstrap interval."""
    return _bootstrap(values, lambda count: 0, seed)


def iqm_interval(values: ArrayLike, seed: int = 0) -> Estimate:
    """The same for the interquartile mean, which drops a quarter at each end, rounded down."""
    return _bootstrap(values, lambda count: count // 4, seed)


def probability_of_improvement(values: ArrayLike, rivals: ArrayLike) -> Estimate:
    """The chance that a random one of `values` exceeds a random one of `rivals`; a tie is half.

    The interval is of the score type (Newcombe 2006). A bootstrap would claim certainty whenever
    a few seeds all came out ahead.
    """
    ours, theirs = (np.sort(x[~np.isnan(x)]) for x in (_floats(values), _floats(rivals)))
    fewest = min(len(ours), len(theirs))
    if not fewest:
        return Estimate(np.nan, np.nan, np.nan, 0)
    beaten = theirs.searchsorted(ours, "left") + theirs.searchsorted(ours, "right")
    chance = float(beaten.mean() / (2 * len(theirs)))
    if fewest < _FEWEST_VALUES:
        return Estimate(chance, np.nan, np.nan, fewest)
    p, others = np.linspace(0, 1, 2001), (len(ours) + len(theirs)) / 2 - 1
    variance = p * (1 - p) * (1 + others * ((1 - p) / (2 - p) + p / (1 + p)))
    kept = np.r_[chance, p[(p - chance) ** 2 * len(ours) * len(theirs) <= 1.96**2 * variance]]
    return Estimate(chance, float(kept.min()), float(kept.max()), fewest)


def _floats(values: ArrayLike) -> NDArray[np.float64]:
    array = np.asarray(values, dtype=float)
    if not array.ndim:
        raise UqrlError(f"An estimate needs a value for each seed, not the one number {array}.")
    return array


def _bootstrap(values: ArrayLike, dropped: Callable[[int], int], seed: int) -> Estimate:
    """A resample is a count for each sorted value, so its trimmed mean is one dot product."""
    array = _floats(values)
    table = np.sort(array.reshape(len(array), int(np.prod(array.shape[1:]))), axis=0)  # NaN last
    table = table.clip(-_STANDS_FOR_INFINITY, _STANDS_FOR_INFINITY)  # which no weight of 0 spoils
    known = (~np.isnan(table)).sum(axis=0)
    figures = np.full((3, len(known)), np.nan)
    for count in set(known.tolist()) - {0}:
        ranked, cut = table[:count, known == count], dropped(count)
        figures[0, known == count] = ranked[cut : count - cut].mean(axis=0)
        if count < _FEWEST_VALUES:
            continue
        means = [weights @ ranked for weights in _resamples(count, cut, seed)]
        figures[1:, known == count] = np.quantile(np.concatenate(means), _tails(count), axis=0)
    figures = np.where(abs(figures) > 1e250, np.copysign(np.inf, figures), figures)
    columns = (part.reshape(array.shape[1:]) for part in (*figures, known))
    return Estimate(*(part if part.ndim else part.item() for part in columns))


def _resamples(count: int, cut: int, seed: int) -> Iterator[NDArray[np.float64]]:
    parts = -(-_RESAMPLES * count // _COUNTS_AT_ONCE)
    return (_weights(count, cut, (seed, part), -(-_RESAMPLES // parts)) for part in range(parts))


@lru_cache(maxsize=4)
def _weights(count: int, cut: int, seed: tuple[int, int], rows: int) -> NDArray[np.float64]:
    """Each sorted value's weight in the trimmed mean of each of some resamples."""
    counts = np.random.default_rng(seed).multinomial(count, np.full(count, 1 / count), rows)
    ends = counts.cumsum(axis=1).clip(cut, count - cut)
    return np.diff(ends, axis=1, prepend=cut) / (count - 2 * cut)


def _tails(count: int) -> list[float]:
    """Percentiles, moved out so that few seeds give as wide an interval as Student's t would
    (Hesterberg 2015). The plain 2.5% and 97.5% cover about 84% of the time with five.
    """
    tail = float(ndtr(np.sqrt(count / (count - 1)) * stdtrit(count - 1, 0.025)))
    return [tail, 1 - tail]


def row_intervals(
    scores: Callable[..., dict[str, float]], columns: Sequence[NDArray[Any]], seed: int = 0
) -> dict[str, Estimate]:
    """`scores(*columns)`, with the spread of bootstrap samples of the rows laid around each.

    Past a few thousand rows the samples are smaller, and their spread is scaled to suit.
    """
    rows, centres, random = len(columns[0]), scores(*columns), np.random.default_rng(seed)
    size = min(rows, _MOST_RESAMPLED)
    picks = random.integers(rows, size=(_ROW_RESAMPLES, size))
    samples = np.array([[*scores(*(column[own] for column in columns)).values()] for own in picks])
    found = {}
    for (name, centre), values in zip(centres.items(), samples.T, strict=True):
        values = values[np.isfinite(values)]
        ends = np.full(2, np.nan)
        if rows >= _FEWEST_VALUES and np.isfinite(centre) and len(values) > _ROW_RESAMPLES / 2:
            reach = np.quantile(values, [0.025, 0.975]) - np.median(values)
            ends = centre + reach * (size / rows) ** 0.5
            ends = ends.clip(
                0 if values.min() >= 0 <= centre else None,
                1 if values.max() <= 1 >= centre else None,
            )
        found[name] = Estimate(centre, float(ends[0]), float(ends[1]), rows)
    return found

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from uqrl.assess import iqm_interval, mean_interval, probability_of_improvement

samples = st.lists(st.integers(-5, 5), min_size=1, max_size=12)


def test_the_interval_agrees_with_students_t():
    values = np.random.default_rng(0).normal(3, 2, size=32)
    expected = stats.ttest_1samp(values, 0).confidence_interval()
    assert mean_interval(values)[1:3] == pytest.approx(tuple(expected), abs=0.08)


@given(samples)
def test_the_interquartile_mean_is_scipys(values):
    assert iqm_interval(values).centre == pytest.approx(stats.trim_mean(values, 0.25))


def test_its_interval_agrees_with_resampling_one_by_one():
    values = np.random.default_rng(0).exponential(size=200)
    plain = stats.bootstrap(
        [values], lambda x, axis: stats.trim_mean(x, 0.25, axis), method="percentile", rng=0
    )
    assert iqm_interval(values)[1:3] == pytest.approx(tuple(plain.confidence_interval), abs=0.015)


@pytest.mark.parametrize("interval", [mean_interval, iqm_interval])
@pytest.mark.parametrize(("seeds", "least"), [(5, 0.9), (10, 0.935), (30, 0.935)])
def test_intervals_cover_the_truth(interval, seeds, least):
    _, low, high, _ = interval(np.random.default_rng(1).normal(size=(seeds, 4000)))
    assert least < ((low < 0) & (high > 0)).mean() < 0.98


def test_missing_values_are_left_out_and_too_few_give_no_interval():
    estimate = mean_interval([[1, 1], [np.nan, 2], [np.nan, 3]])
    assert (estimate.centre.tolist(), estimate.values.tolist()) == ([1, 2], [1, 3])
    assert np.isnan(estimate.low).tolist() == [True, False]


def test_a_few_infinite_values_are_trimmed_and_many_are_not():
    assert iqm_interval([1, 2, 3, 4, np.inf])[::2] == (3, np.inf)
    assert iqm_interval([1, 2, 3, np.inf, np.inf]).centre == np.inf


@given(samples, samples)
def test_the_probability_of_improvement_counts_pairs(ours, theirs):
    pairs = [(a > b) + (a == b) / 2 for a in ours for b in theirs]
    assert probability_of_improvement(ours, theirs).centre == pytest.approx(np.mean(pairs))


@pytest.mark.parametrize("gap", [0, 1, 2.5])
def test_its_interval_covers_the_truth_even_when_few_seeds_all_win(gap):
    draws, truth = np.random.default_rng(0).normal(size=(1000, 2, 5)), stats.norm.cdf(gap / 2**0.5)
    ends = np.array([probability_of_improvement(a + gap, b)[1:3] for a, b in draws])
    assert 0.92 < ((ends[:, 0] <= truth) & (truth <= ends[:, 1])).mean() < 0.995

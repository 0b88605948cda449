import numpy as np
import pytest
from scipy import stats

from uqrl.assess.intervals import mean_interval


def test_the_interval_agrees_with_students_t():
    values = np.random.default_rng(0).normal(3, 2, size=32)
    expected = stats.ttest_1samp(values, 0).confidence_interval()
    assert mean_interval(values)[1:3] == pytest.approx(tuple(expected), abs=0.08)


def test_missing_values_are_left_out_and_too_few_give_no_interval():
    estimate = mean_interval([1, np.nan])
    assert (estimate.mean, estimate.values) == (1, 1)
    assert np.isnan(estimate.low)

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy import integrate, optimize, stats

from uqrl import UqrlError
from uqrl.core.distributions import Atoms, GaussianMixture
from uqrl.core.risk import Risk

RISKS = st.sampled_from(["mean", "mean-std:0.7", "quantile:0.3", "cvar:0.25", "cvar:0.999"])
SAMPLES = st.lists(st.integers(-50, 50), min_size=1, max_size=20)


def doubles(values):
    return torch.tensor(values, dtype=torch.float64)


def measure(risk, outcome, **direction):
    return float(Risk.parse(risk).of(outcome, **direction))


@pytest.mark.parametrize(
    ("risk", "gain", "cost"),
    [
        ("mean", 4, 4),
        ("mean-std:2", 4 - 2 * 12.5**0.5, 4 + 2 * 12.5**0.5),
        ("quantile:0.25", 1, 10),
        ("quantile:0.26", 2, 3),
        ("cvar:0.5", 1.5, 6.5),
        ("cvar:0.3", (0.25 * 1 + 0.05 * 2) / 0.3, (0.25 * 10 + 0.05 * 3) / 0.3),
        ("cvar:1", 4, 4),
    ],
)
def test_four_samples_worked_by_hand(risk, gain, cost):
    outcome = Atoms(doubles([3, 10, 1, 2]))
    assert measure(risk, outcome) == pytest.approx(gain)
    assert measure(risk, outcome, maximize=False) == pytest.approx(cost)


def test_a_gaussian_has_its_closed_forms():
    outcome = GaussianMixture(doubles([2]), variances=doubles([9]))
    z = stats.norm.ppf(0.1)
    assert measure("quantile:0.1", outcome) == pytest.approx(2 + 3 * z)
    assert measure("cvar:0.1", outcome) == pytest.approx(2 - 3 * stats.norm.pdf(z) / 0.1)
    assert measure("mean-std:0.5", outcome) == pytest.approx(0.5)


def test_a_mixture_agrees_with_quadrature():
    means, sds, weights = np.array([-3, 1]), np.array([0.5, 2]), np.array([0.2, 0.8])
    edge = optimize.brentq(lambda x: weights @ stats.norm.cdf(x, means, sds) - 0.3, -20, 20)
    tail, _ = integrate.quad(lambda x: x * (weights @ stats.norm.pdf(x, means, sds)), -30, edge)
    outcome = GaussianMixture(doubles(means), doubles(weights), variances=doubles(sds**2))
    assert measure("quantile:0.3", outcome) == pytest.approx(edge)
    assert measure("cvar:0.3", outcome) == pytest.approx(tail / 0.3)


@given(SAMPLES, RISKS)
def test_samples_weights_and_sharp_gaussians_agree(samples, risk):
    values, counts = doubles(samples).unique(return_counts=True)
    weights = counts.double() / len(samples)
    expected = pytest.approx(measure(risk, Atoms(doubles(samples))), abs=1e-9)
    assert measure(risk, Atoms(values, weights)) == expected
    assert measure(risk, GaussianMixture(values, weights, variances=0 * values)) == expected


@given(SAMPLES, RISKS, st.integers(-9, 9), st.integers(1, 9))
def test_a_risk_is_in_the_units_of_the_outcome(samples, risk, shift, scale):
    expected = shift + scale * measure(risk, Atoms(doubles(samples)))
    assert measure(risk, Atoms(shift + scale * doubles(samples))) == pytest.approx(
        expected, abs=1e-9
    )


@pytest.mark.parametrize(
    "text", ["", "cvar", "cvar:0", "cvar:1.5", "cvar:nan", "mean:1", "mean-std:-1", "var:0.1"]
)
def test_a_malformed_risk_is_named(text):
    with pytest.raises(UqrlError, match=f"risk '{text}'"):
        Risk.parse(text)


def test_case_spacing_and_a_decimal_comma_are_accepted():
    assert str(Risk.parse(" CVaR: 0,10 ")) == "cvar:0.1"


@given(
    st.sampled_from(["cvar", "quantile", "mean-std", "mean", ""]),
    st.text(":.,-e019naif ", max_size=6),
)
def test_any_text_is_a_risk_that_round_trips_or_a_message(kind, rest):
    try:
        risk = Risk.parse(kind + rest)
    except UqrlError as error:
        assert "risk" in str(error)
    else:
        assert Risk.parse(str(risk)) == risk

import numpy as np
import pytest
from scipy import special, stats

import uqrl
from uqrl.assess import classification_metrics
from uqrl.heads import Classifier, Regressor, wrap


def logits_and_labels(seed, rows=6000, shares=(1, 1, 1)):
    """Logits that are calibrated where the classes are equally common."""
    random = np.random.default_rng(seed)
    y = random.choice(3, rows, p=np.divide(shares, sum(shares)))
    return 1.5 * (1.5 * np.eye(3)[y] + random.normal(size=(rows, 3))), y


def line(seed, rows=2000):
    X = (random := np.random.default_rng(seed)).normal(size=(rows, 1))
    return X, X[:, 0] + random.exponential(size=rows) - 1


def overconfident():
    return wrap(lambda X: np.c_[X, np.full(len(X), 0.04)], task="regression")


def test_the_temperature_undoes_overconfidence():
    model = wrap(lambda logits: 3 * logits, *logits_and_labels(0))
    new = logits_and_labels(1)[0]
    np.testing.assert_allclose(model.predict_proba(new), special.softmax(new, axis=1), atol=0.03)


def test_rows_that_are_all_right_do_not_make_it_certain():
    logits = np.tile(np.eye(2), (10, 1))
    assert wrap(lambda x: 2 * x, logits, logits[:, 1]).predict_proba(logits).max() < 0.99


def test_isotonic_regression_mends_what_no_temperature_can():
    def warped(logits):
        return np.sign(centred := logits - logits.mean(axis=1, keepdims=True)) * centred**2 * 4

    model, (new, y) = wrap(warped, task="classification"), logits_and_labels(1)
    before = classification_metrics(y, model.predict_proba(new))
    probs = model.calibrate(*logits_and_labels(0), "isotonic").predict_proba(new)
    assert classification_metrics(y, probs)["ece"] < 0.03 < 0.1 < before["ece"]
    assert probs.min() > 0


def test_changed_class_shares_follow_bayes_rule_whether_given_or_estimated():
    (new, _), shares = logits_and_labels(1, shares=(7, 2, 1)), np.array([0.7, 0.2, 0.1])
    model, expected = (
        wrap(lambda x: x, task="classification", classes=list("abc")),
        special.softmax(new + np.log(shares), axis=1),
    )
    model.shift_classes({"c": 1, "a": 7, "b": 2}, trained=[1, 1, 1])
    np.testing.assert_allclose(model.predict_proba(new), expected)
    np.testing.assert_allclose(
        model.shift_classes(X=new, trained=[1, 1, 1]).predict_proba(new), expected, atol=0.04
    )


def test_variance_scaling_finds_the_true_sd():
    X, y = line(0)
    _, sd = overconfident().calibrate(X, y).predict(X[:3], return_std=True)
    np.testing.assert_allclose(sd, np.sqrt(np.mean((y - X[:, 0]) ** 2)))


def test_isotonic_regression_finds_the_true_shape():
    interval = overconfident().calibrate(*line(0), "isotonic").predict_interval([[0]], 0.8)
    np.testing.assert_allclose(interval[0], stats.expon.ppf([0.1, 0.9]) - 1, atol=0.15)


def test_conformal_coverage_is_that_of_the_theorem():
    """With 19 rows it is exactly 18 in 20, on average over them."""
    (X, y), (logits, labels) = line(0, 500), logits_and_labels(0, 500)
    intervals, sets = [], []
    for seed in range(1, 200):
        low, high = overconfident().calibrate(*line(seed, 19), "conformal").predict_interval(X).T
        intervals.append(np.mean((low <= y) & (y <= high)))
        model = wrap(lambda x: x / 9, task="classification")
        chosen = model.calibrate(*logits_and_labels(seed, 19), "conformal").predict_set(logits)
        sets.append(chosen[np.arange(500), labels].mean())
    assert np.mean(intervals) == pytest.approx(0.9, abs=0.025)
    assert 0.885 < np.mean(sets) < 0.94
    with pytest.raises(uqrl.UqrlError, match="at least 99 calibration rows, and there were 19"):
        model.predict_set(logits, 0.99)


def test_rows_that_were_trained_on_are_refused_even_after_loading():
    X, y = line(0, 300)
    Regressor("linear").fit(X[:200], y[:200]).save("model")
    with pytest.raises(uqrl.UqrlError, match="50 of these 150 rows were in training"):
        uqrl.load("model").calibrate(X[150:].astype(np.float32), y[150:])
    with pytest.raises(uqrl.UqrlError, match="at least 10 rows, not 5"):
        uqrl.load("model").calibrate(X[-5:], y[-5:])
    model = uqrl.load("model").calibrate(X[200:], y[200:], "conformal")
    model.save("calibrated")
    assert np.array_equal(uqrl.load("calibrated").predict_interval(X), model.predict_interval(X))


def test_rows_that_repeat_by_chance_are_not_refused():
    X = np.random.default_rng(0).integers(3, size=(400, 2))
    model = Classifier("linear").fit(X[:300], X[:300, 0] > 0).calibrate(X[300:], X[300:, 0] > 0)
    assert [name for name, _ in model.recalibrations_] == ["temperature"]


def test_fit_calibrates_on_rows_that_it_sets_aside():
    model = Regressor("linear", calibration="conformal").fit(*line(0, 1000))
    assert (len(model.seen_), len(model.recalibrations_[0][1]["scores"])) == (800, 200)
    (X, y) = line(1)
    low, high = model.predict_interval(X, 0.5).T
    assert np.mean((low <= y) & (y <= high)) == pytest.approx(0.5, abs=0.08)

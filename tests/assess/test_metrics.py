import numpy as np
import pytest
import torch
import uncertainty_toolbox.metrics as toolbox
from scipy import integrate, stats
from sklearn import metrics

from uqrl import UqrlError
from uqrl.assess import (
    classification_metrics,
    group_calibration,
    regression_metrics,
    rejection_threshold,
)
from uqrl.assess.intervals import row_intervals


def test_class_scores_are_scikit_learns():
    random = np.random.default_rng(0)
    probs, y = (random.multinomial(5, [0.5, 0.3, 0.2], 300) + 1) / 8, random.integers(3, size=300)
    scores = classification_metrics(np.array(list("xyz"))[y], probs, classes=list("xyz"))
    assert scores["log_loss"] == pytest.approx(metrics.log_loss(y, probs))
    assert scores["brier"] == pytest.approx(((probs - np.eye(3)[y]) ** 2).sum(axis=1).mean())
    assert scores["auroc"] == pytest.approx(
        metrics.roc_auc_score(probs.argmax(1) == y, probs.max(1))
    )


def test_the_ece_by_hand_with_full_confidence_in_the_last_bin():
    scores = classification_metrics([0, 1, 0, 0], [[1, 0], [1, 0], [0.7, 0.3], [0.7, 0.3]])
    assert scores["ece"] == pytest.approx(0.5 * 0.5 + 0.5 * 0.3)


def test_regression_scores_are_their_definitions():
    normal = stats.norm(1, 2)
    crps = integrate.quad(lambda x: (normal.cdf(x) - (x >= 5)) ** 2, -30, 30, points=[5])[0]
    expected = {"rmse": 4, "mae": 4, "nll": -normal.logpdf(5), "crps": crps, "coverage": 0}
    scores = regression_metrics([[5]], [1], [2])
    assert {name: scores[name] for name in expected} == pytest.approx(expected)
    assert regression_metrics([5], [1], [2], coverage=0.96)["coverage"] == 1


@pytest.mark.parametrize(
    ("attempt", "cause"),
    [
        (lambda: classification_metrics([0], [[2.0, -1.0]]), "logits"),
        (lambda: classification_metrics([2], [[0.5, 0.5]]), "label 2"),
        (
            lambda: regression_metrics([0, 1], [0, np.nan], [1, 1]),
            "mean is NaN or infinite in row 1",
        ),
        (lambda: regression_metrics([0], [0], [0]), "sd must be above 0"),
    ],
)
def test_bad_input_is_named(attempt, cause):
    with pytest.raises(UqrlError, match=cause):
        attempt()


def test_regression_scores_are_uncertainty_toolboxes():
    random = np.random.default_rng(0)
    mean, sd = random.normal(size=400), random.uniform(0.3, 2, 400)
    y = mean + random.standard_t(3, 400) * 0.7
    peer = toolbox.get_all_accuracy_metrics(mean, y, False)
    peer |= toolbox.get_all_scoring_rule_metrics(mean, sd, y, 99, True, False)
    calibration = toolbox.get_all_average_calibration(mean, sd, y, 100, False)
    peer |= dict(
        zip(
            ("rms_calibration", "mean_calibration", "miscalibration_area"),
            calibration.values(),
            strict=True,
        )
    )
    scores = regression_metrics(y, mean, sd)
    assert {name: scores[name] for name in peer} == pytest.approx(peer, rel=1e-9)
    groups = group_calibration(y, mean, sd)["mean_calibration"]
    assert groups.iloc[-1] == pytest.approx(peer["mean_calibration"]) and groups[1] > groups[8]


def test_the_other_eces_and_the_rejection_curve_by_brute_force():
    random = np.random.default_rng(1)
    probs, y = random.dirichlet([1, 1, 1], 300), random.integers(3, size=300)
    scores, order = classification_metrics(y, probs), probs.max(axis=1).argsort()
    right = (probs.argmax(axis=1) == y)[order]
    assert scores["ece_equal_mass"] == pytest.approx(
        abs((probs.max(1)[order] - right).reshape(15, 20).mean(1)).mean()
    )
    assert scores["aurc"] == pytest.approx(np.mean([1 - right[n:].mean() for n in range(300)]))
    gaps = [
        abs((probs[:, c] - (y == c))[probs[:, c] // (1 / 15) == b].sum())
        for c in range(3)
        for b in range(15)
    ]
    assert scores["ece_per_class"] == pytest.approx(sum(gaps) / 900)


def test_a_threshold_keeps_its_error_rate_on_new_rows():
    random, breaches = np.random.default_rng(2), 0
    for _ in range(60):
        sure = random.uniform(0.5, 1, 1500)
        found = rejection_threshold(random.random(1500) < sure, sure, 0.1)
        breaches += found.confidence < 0.8  # above t, the true rate is (1 - t) / 2
        assert found.kept > 0.1
    assert breaches <= 8 and rejection_threshold([1, 0], [0.9, 0.9], 0.1) is None


def test_extremes_and_half_precision():
    perfect = classification_metrics([0, 1], np.eye(2, dtype=np.float16))
    assert (
        np.isnan(perfect.pop("auroc"))
        and perfect.pop("accuracy") == 1
        and not any(perfect.values())
    )
    assert classification_metrics([1, 1], np.eye(2))["log_loss"] == np.inf
    thirds = torch.full((70_000, 3), 1 / 3, dtype=torch.bfloat16)
    assert classification_metrics([0] * 70_000, thirds)["log_loss"] == pytest.approx(np.log(3))
    assert regression_metrics(*np.full((3, 9), [[400], [0], [1]], np.float16))["rmse"] == 400


def test_an_interval_is_as_wide_as_a_means_standard_error():
    values = np.random.default_rng(3).normal(size=20_000)
    found = row_intervals(lambda each: {"mean": each.mean()}, [values])["mean"]
    assert found.high - found.low == pytest.approx(2 * 1.96 / 20_000**0.5, rel=0.2)

import numpy as np
import pytest
from scipy import integrate, stats
from sklearn import metrics

from uqrl import UqrlError
from uqrl.assess import classification_metrics, regression_metrics


def test_class_scores_are_scikit_learns():
    random = np.random.default_rng(0)
    probs, y = random.multinomial(8, [0.5, 0.3, 0.2], 300) / 8, random.integers(3, size=300)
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
    assert regression_metrics([[5]], [1], [2]) == pytest.approx(expected)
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

from functools import cache

import numpy as np
import pandas as pd
import pytest
import torch
from scipy.spatial.distance import cdist
from sklearn.datasets import load_digits, make_blobs
from sklearn.metrics import average_precision_score, roc_auc_score
from torch import nn

from uqrl import UqrlError
from uqrl.assess import (
    Explainer,
    OutlierDetector,
    PatchCounts,
    PixelDDU,
    audit_labels,
    generate_outliers,
    pixel_belief,
)
from uqrl.assess.outliers.steering import Steered
from uqrl.assess.table import DETECTORS
from uqrl.heads import Classifier, Regressor

DEVICES = ["cpu", pytest.param("cuda", marks=pytest.mark.gpu)]
PIXELS, DIGITS = load_digits(return_X_y=True)
KNOWN = np.flatnonzero(DIGITS < 7)[np.random.default_rng(0).permutation((DIGITS < 7).sum())]


@cache
def network():
    def make():
        return nn.Sequential(nn.Linear(64, 64), nn.ReLU(), nn.Linear(64, 7))

    model = Classifier(network=make, members=1, epochs=60, scale_inputs=False, device="cpu")
    return model.fit(PIXELS[KNOWN[:500]] / 16, DIGITS[KNOWN[:500]]).head_.module


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("method", DETECTORS)
def test_a_detector_finds_unseen_digits_and_keeps_its_false_alarm_rate(method, device):
    own = {"network": network()} if DETECTORS[method].needs and method != "epistemic" else {}
    detector = OutlierDetector(method, head="gp", device=device, **own)
    detector.fit(PIXELS[KNOWN[500:950]] / 16, DIGITS[KNOWN[500:950]])
    normal, strange = (detector.p_values(PIXELS[rows] / 16) for rows in (KNOWN[950:], DIGITS >= 7))
    assert 0.07 < (normal <= 0.2).mean() < 0.33  # three sds, with 112 calibration rows
    assert roc_auc_score(np.r_[0 * normal, 1 + 0 * strange], -np.r_[normal, strange]) > 0.72


def test_p_values_are_even_and_ignore_units():
    random, rates = np.random.default_rng(0), []
    for seed in range(60):
        rows = random.normal(size=(500, 3))
        rates.append(OutlierDetector(seed=seed).fit(rows[:396]).flag(rows[396:]).mean())
    assert np.mean(rates) == pytest.approx(0.05, abs=0.012)
    plain, scaled = (
        OutlierDetector().fit(rows * f).p_values(2 * rows * f) for f in (1, [1e-9, 1, 1e9])
    )
    assert np.array_equal(plain, scaled)


def test_mahalanobis_is_scipys():
    rows = np.random.default_rng(0).normal(size=(80, 3)) @ [[1, 1, 0], [0, 1, 1], [0, 0, 1]]
    detector = OutlierDetector("mahalanobis", device="cpu").fit(rows)
    kept, new = detector._reference.rows.points.numpy(), detector._rows(rows + 1, None).points
    peer = cdist(
        new, kept.mean(0)[None], "mahalanobis", VI=np.linalg.inv(np.cov(kept.T, bias=True))
    )
    assert detector.scores(rows + 1) == pytest.approx(peer[:, 0], rel=0.01)


def test_a_changed_constant_an_unseen_category_and_an_attack_all_show():
    table = pd.DataFrame({"x": np.linspace(0, 1, 200), "same": 7, "kind": ["a", "b"] * 100})
    new = pd.DataFrame({"x": [0.5] * 3, "same": [7, 8, 7], "kind": ["A", "a", "z"]})
    assert OutlierDetector().fit(table).flag(new).tolist() == [False, True, True]
    rows, labels = PIXELS[KNOWN] / 16, DIGITS[KNOWN]
    detector = OutlierDetector("combined", network=network()).fit(
        rows[500:1100], labels[500:1100], outliers=PIXELS[DIGITS == 9] / 16
    )
    assert (
        np.median(
            detector.p_values_of(detector.adversarial_scores(rows[1100:], labels[1100:], 0.2))
        )
        < 0.1
    )


@pytest.mark.parametrize(
    ("attempt", "cause"),
    [
        (
            lambda: OutlierDetector().fit(PIXELS[:40]).flag(PIXELS, 0.01),
            "Too few rows for an alarm",
        ),
        (lambda: OutlierDetector("energy").fit(PIXELS), "needs logits"),
        (lambda: OutlierDetector().fit(PIXELS).p_values(PIXELS[:, :9]), "9 features"),
        (lambda: OutlierDetector().p_values(PIXELS), "not been fitted"),
    ],
    ids=range(4),
)
def test_bad_input_is_named(attempt, cause):
    with pytest.raises(UqrlError, match=cause):
        attempt()


def test_steering_raises_the_words_and_what_is_kept_is_outside():
    words, starts = ["football", "stadium", "soccer"], ["How do I"] * 8
    writer = Steered("distilbert/distilgpt2", words, torch.device("cpu"))
    plain, steered = (
        sum(
            any(word in text for word in words)
            for text in writer.continued(starts, 6, 1, rounds, torch.Generator().manual_seed(0))
        )
        for rounds in (0, 1)
    )
    assert steered >= plain + 3
    texts = [
        f"How do I {verb} my {thing}?"
        for verb in ("open", "close", "check", "top up")
        for thing in ("card", "account", "wallet", "loan", "balance")
    ]
    written = generate_outliers(texts, 3, length=5)
    assert written and all(text.startswith("How do") for text in written)
    assert OutlierDetector().fit(texts).p_values(written).max() <= 1 / 6


@pytest.mark.parametrize("device", DEVICES)
def test_an_audit_finds_flipped_labels_and_spares_a_rare_kind(device):
    centres = [[0, 0, 0], [6, 0, 0], [0, 6, 0], [6, 6, 9]]
    rows, kinds = make_blobs([150, 150, 150, 10], 3, centers=centres, random_state=0)
    labels, flipped = kinds % 3, (np.arange(460) % 12 == 0) & (kinds < 3)
    found = audit_labels(rows, np.where(flipped, (labels + 1) % 3, labels), device=device)
    assert average_precision_score(flipped, found["suspicion"]) > 0.95
    assert (found["suggestion"] == labels)[flipped].mean() > 0.9
    assert (found["verdict"] == "mislabeled")[flipped].mean() > 0.8
    assert not (found["verdict"] == "mislabeled")[kinds == 3].any()


@pytest.mark.parametrize("device", DEVICES)
def test_explanations_lower_the_models_own_doubt_in_the_users_terms(device):
    random = np.random.default_rng(0)
    table = pd.DataFrame(
        {
            "age": random.integers(20, 70, 300),
            "pay": random.normal(3e4, 5e3, 300),
            "city": ["Oslo", "Rome"] * 150,
        }
    )
    labels = (table["age"] - 45) / 10 + (table["pay"] - 3e4) / 3e3 + 0.5 * random.normal(
        size=300
    ) > 0
    model = Classifier("linear", device=device).fit(table, labels)
    unsure = table.iloc[model.belief(table).total.topk(6).indices]
    explainer = Explainer(model, table, fixed=["Pay"])
    for method in ("clue", "delta-clue", "nabla-clue", "glam-clue"):
        found = explainer.explain(unsure, method)
        assert model.belief(found.changed).total.numpy() == pytest.approx(found.after, abs=1e-6)
        assert np.median(found.after / found.before) < (0.8 if method == "glam-clue" else 0.5)
        assert found.changed["age"].dtype.kind == "i" and found.changed["age"].between(20, 69).all()
        assert "pay" not in set(found.changes()["column"]) and set(found.changed["city"]) <= {
            "Oslo",
            "Rome",
        }
    with pytest.raises(UqrlError, match="follows gradients"):
        Explainer(Regressor(), table)


def test_patch_counts_by_hand():
    truth, doubt = np.zeros((1, 2, 7), int), np.array([[[0, 0, 0, 0, 1, 1, 1]] * 2])
    predicted = np.array([[[0, 0, 1, 1, 1, 1, 0]] * 2])
    counts = PatchCounts(0.5, size=2).add(predicted, truth, doubt).add(truth, truth + 255, doubt)
    assert counts.add(truth, truth, 0 * doubt).scores() == pytest.approx(
        {"accurate_given_certain": 5 / 6, "uncertain_given_inaccurate": 1 / 2, "pavpu": 6 / 8}
    )


@pytest.mark.parametrize("device", DEVICES)
def test_pixel_ddu_marks_a_patch_that_training_never_saw(device):
    torch.manual_seed(0)
    masks = (torch.rand(12, 8, 8) < 0.5).long()
    images = masks[:, None] + 0.1 * torch.randn(12, 3, 8, 8)
    net = nn.Sequential(nn.Conv2d(3, 6, 1), nn.Dropout2d(0.3), nn.Conv2d(6, 2, 1)).to(device)
    ddu = PixelDDU(net).fit(images, masks)
    images[:, 0, :2] += 2
    maps = ddu.maps(images)
    assert maps.epistemic[:, :2].min() > maps.epistemic[:, 2:].max() and net.training
    twice = pixel_belief([net, net], images)
    assert np.allclose(twice.entropy, maps.entropy, atol=1e-5) and twice.epistemic.max() < 1e-6
    assert pixel_belief(net, images).epistemic.mean() > 1e-4

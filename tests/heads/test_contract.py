"""What every supervised head must do."""

from functools import cache

import numpy as np
import pandas as pd
import pytest
import torch
from sklearn.datasets import make_blobs
from sklearn.utils.estimator_checks import check_estimator
from torch import nn

import uqrl
from uqrl.core import graphs
from uqrl.heads import Classifier, Regressor
from uqrl.heads.table import CLASSIFY, DRAW_FUNCTIONS, HEADS, REGRESS, TAKE_A_NETWORK

SMALL = {"hidden": (32, 32), "members": 4, "epochs": 150, "learning_rate": 0.01}
SMALL |= {"draws": 12, "chains": 1, "warmup": 15, "samples": 12, "depth": 4}
KINDS_OF_HEAD = [*[*HEADS][:7], "masksembles", "rvm", "nuq", "evidential"]
pytestmark = pytest.mark.filterwarnings("ignore:hmc has not converged")
KINDS = {CLASSIFY: Classifier, REGRESS: Regressor}
CASES = [(name, task, ()) for name, row in HEADS.items() for task in KINDS if task in row.abilities]
VARIANTS = [
    ("ensemble", CLASSIFY, (("adversarial", 0.05), ("dropout", 0.1))),
    ("gp", REGRESS, (("varying_noise", True),)),
    ("gp", REGRESS, (("exact_rows", 50), ("inducing", 40))),
    ("gp", CLASSIFY, (("exact_rows", 50), ("inducing", 40))),
    ("ensemble", CLASSIFY, (("mixup", 0.2), ("focal", 1), ("label_smoothing", 0.05))),
    ("repulsive", REGRESS, (("space", "weight"),)),
    ("linear", REGRESS, (("degree", 2),)),
]
every_head = pytest.mark.parametrize("case", CASES, ids=str)
every_variant = pytest.mark.parametrize("case", CASES + VARIANTS, ids=str)


def make(case, **changes):
    head, task, settings = case
    known = {name: v for name, v in SMALL.items() if name in HEADS[head].settings.describe()}
    return KINDS[task](head, **{"device": "cpu"} | known | dict(settings) | changes)


def data(case, seed=0, rows=160):
    if case[1] == CLASSIFY:
        X, y = make_blobs(rows, centers=[[0, 0], [4, 0], [0, 4]], random_state=seed)
        return X, np.array(["ant", "bee", "cat"])[y]
    X = (random := np.random.default_rng(seed)).normal(size=(rows, 2))
    return X, 2 * X[:, 0] - X[:, 1] + 0.5 * random.normal(size=rows)


@cache
def fitted(case):
    return make(case).fit(*data(case))


def parts(belief):
    centre = belief.probs if hasattr(belief, "probs") else belief.mean[:, None]
    return torch.column_stack([centre, belief.epistemic, belief.aleatoric])


@every_variant
def test_it_learns_and_its_uncertainties_add_up(case):
    X, y = data(case, seed=1, rows=500)
    model = fitted(case)
    belief = model.belief(X)
    for part in (belief.epistemic, belief.aleatoric, belief.total, belief.log_prob(y)):
        assert (part.shape, part.device.type, part.requires_grad) == ((500,), "cpu", False)
        assert part.isfinite().all()
    assert belief.epistemic.min() >= 0 < belief.epistemic.max()
    assert belief.aleatoric.min() >= 0
    torch.testing.assert_close(belief.epistemic + belief.aleatoric, belief.total)
    assert model.score(X, y) > 0.9
    if case[1] == REGRESS:
        low, high = model.predict_interval(X).T
        assert 0.78 < np.mean((low < y) & (y < high)) < 0.98
        assert (belief.risk("cvar:0.1") < belief.mean).all()
    else:
        np.testing.assert_allclose(model.predict_proba(X).sum(axis=1), 1)


@every_head
def test_it_doubts_more_far_from_the_data(case):
    near, angles = data(case, seed=1)[0], np.linspace(0, 2 * np.pi, 200)
    far = 30 * np.column_stack([np.cos(angles), np.sin(angles)])
    assert fitted(case).belief(far).epistemic.max() > 2 * fitted(case).belief(near).epistemic.mean()


@every_variant
def test_the_seed_decides_the_model_and_nothing_else_changes(case):
    X, y = data(case)
    before = torch.get_rng_state(), np.random.get_state()[1].copy(), X.copy()
    torch.set_default_dtype(torch.float64)
    try:
        again = parts(make(case).fit(X, y).belief(X))
    finally:
        torch.set_default_dtype(torch.float32)
    torch.testing.assert_close(again, parts(fitted(case).belief(X)), rtol=0, atol=0)
    assert torch.equal(before[0], torch.get_rng_state())
    assert np.array_equal(before[1], np.random.get_state()[1])
    assert np.array_equal(before[2], X)


@every_variant
def test_a_rows_belief_does_not_depend_on_its_batch(case):
    X, model = data(case, seed=1, rows=9000)[0], fitted(case)
    alone = torch.cat([parts(model.belief(X[[row]])) for row in (0, 4567, 8999)])
    torch.testing.assert_close(alone, parts(model.belief(X))[[0, 4567, 8999]], rtol=1e-6, atol=1e-9)


@every_variant
def test_a_change_of_units_carries_through(case):
    (X, y), factors, scale = data(case), np.array([1024, 2.0**-20]), 2.0**30
    expected = parts(fitted(case).belief(X))
    if case[1] == REGRESS:
        y, expected = y * scale, expected * torch.tensor([scale, scale**2, scale**2])
    torch.testing.assert_close(parts(make(case).fit(X * factors, y).belief(X * factors)), expected)


@every_variant
def test_a_saved_model_predicts_the_same(case):
    X, model = data(case)[0], fitted(case)
    model.save("model")
    loaded = uqrl.load("model", device="cpu")
    torch.testing.assert_close(parts(loaded.belief(X)), parts(model.belief(X)), rtol=0, atol=0)
    np.testing.assert_array_equal(loaded.predict(X), model.predict(X), strict=True)


@every_head
def test_awkward_data_gives_finite_beliefs(case):
    X, y = data(case, rows=24)
    frame = pd.DataFrame({"x": X[:, 0], "same": 7, "blank": np.nan, "kind": ["a", "b", None] * 8})
    lone = np.where(np.arange(24) == 0, "dodo", y) if case[1] == CLASSIFY else np.full(24, 3.0)
    new = frame.assign(kind="unseen", same=8, x=np.nan)
    for rows, targets in [
        (np.arange(24).repeat(3), y),
        (np.arange(24), lone),
        (np.arange(3), lone),
    ]:
        model = make(case).fit(frame.iloc[rows], targets[rows])
        assert parts(model.belief(pd.concat([frame, new]))).isfinite().all()
    if case[1] == REGRESS:
        np.testing.assert_allclose(model.predict(new), 3)


@pytest.mark.parametrize("case", [c for c in CASES if c[0] in KINDS_OF_HEAD], ids=str)
@pytest.mark.filterwarnings("ignore::sklearn.exceptions.SkipTestWarning")
def test_it_passes_scikit_learns_checks(case):
    """The checks are of the estimator, so a head of each build stands for its kind."""
    check_estimator(
        make(case, **({"epochs": 50} if "epochs" in HEADS[case[0]].settings.describe() else {}))
    )


@pytest.mark.gpu
@every_variant
def test_it_fits_on_cuda_as_eagerly_and_opens_on_the_cpu(case, monkeypatch):
    X, y = data(case)
    model = make(case, device="cuda").fit(X, y)
    model.save("model")
    assert model.score(*data(case, seed=1)) > 0.9
    on_card = parts(model.belief(X))
    torch.testing.assert_close(
        parts(uqrl.load("model", device="cpu").belief(X)), on_card, rtol=1e-5, atol=1e-6
    )
    monkeypatch.setattr(graphs, "_Graph", lambda stage: stage)
    torch.testing.assert_close(parts(make(case, device="cuda").fit(X, y).belief(X)), on_card)


def convolutional(shape, outputs):
    layers = nn.Conv2d(1, 4, 3), nn.BatchNorm2d(4), nn.ReLU(), nn.Dropout(0.1), nn.Flatten()
    return nn.Sequential(*layers, nn.Linear(16, outputs))


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
@pytest.mark.parametrize(
    "head", [n for n, r in HEADS.items() if {CLASSIFY, TAKE_A_NETWORK} <= {*r.abilities}]
)
def test_it_takes_a_convolutional_network_and_a_batch_that_members_do_not_divide(head, device):
    y = np.arange(61) % 2
    images = np.random.default_rng(0).normal(size=(61, 1, 4, 4)) + 2.0 * y[:, None, None, None]
    short = {"epochs": 40, "batch_size": 31} if head != "hmc" else {}
    model = make((head, CLASSIFY, ()), network=convolutional, device=device, **short).fit(images, y)
    model.save("model")
    loaded = uqrl.load("model", network=convolutional, device="cpu")
    assert loaded.score(images, y) > 0.85
    torch.testing.assert_close(
        parts(loaded.belief(images[:1])), parts(model.belief(images))[:1], rtol=0.02, atol=2e-3
    )


@pytest.mark.parametrize(
    "case",
    [c for c in CASES if c[1] == REGRESS and DRAW_FUNCTIONS in HEADS[c[0]].abilities],
    ids=str,
)
def test_a_surrogate_has_the_beliefs_moments_and_their_gradients(case):
    rows = torch.tensor(
        [[0.3, 0.2], [0.3, 0.2], [1.5, -2]], dtype=torch.float64, requires_grad=True
    )
    posterior, belief = (
        fitted(case).as_botorch().posterior(rows),
        fitted(case).belief(rows.detach()),
    )
    torch.testing.assert_close(posterior.mean[:, 0].detach(), belief.mean)
    torch.testing.assert_close(posterior.variance[:, 0].detach(), belief.epistemic)
    torch.testing.assert_close(*posterior.rsample()[0, :2], rtol=0, atol=1e-3)
    assert torch.autograd.grad(posterior.mean.sum(), rows)[0][0, 0] > 0.5

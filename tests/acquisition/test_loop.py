from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
import torch
from sklearn.datasets import load_digits, make_blobs, make_friedman1
from sklearn.ensemble import RandomForestRegressor
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.gaussian_process.kernels import Matern
from sklearn.kernel_ridge import KernelRidge
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.pipeline import make_pipeline
from sklearn.svm import LinearSVC

from uqrl import UqrlError
from uqrl.acquisition import LabelingLoop, kernel_model, student
from uqrl.acquisition.kernel_model import KernelClassifier
from uqrl.core.beliefs import ClassBelief
from uqrl.workflows.labeling.simulation import learning_curve

X, Y = make_blobs(300, centers=5, cluster_std=0.4, random_state=3)


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
def test_the_default_needs_under_half_of_randoms_labels_on_digits(device):
    pixels, digits = load_digits(return_X_y=True)
    data = pixels[::2], digits[::2], pixels[1::2], digits[1::2]
    *_, (_, ours) = learning_curve(*data, 50, 10, device=device)
    assert ours > np.mean(
        [next(learning_curve(*data, 100, 100, strategy="random", seed=s))[1] for s in range(5)]
    )


def test_from_no_labels_it_finds_every_cluster_and_takes_in_late_classes():
    loop = LabelingLoop(X)
    rows = loop.ask(5)
    assert sorted(Y[rows]) == [0, 1, 2, 3, 4]
    for count, row in enumerate(rows, start=1):
        loop.tell([row], [f"class {Y[row]}"])
        assert loop.predict_proba(X).shape == (300, count) == (300, len(loop.classes_))
    assert loop.predict().tolist() == [f"class {y}" for y in Y]


@pytest.mark.parametrize(
    "options",
    [
        {"model": "linear"},
        {"model": LogisticRegression()},
        {"model": LinearSVC()},
        {"strategy": "bald"},
        {"strategy": lambda probs: -probs.max(1)},
    ],
    ids=["head", "probabilities", "scores", "draws", "function"],
)
def test_any_model_serves_and_no_row_comes_twice(options):
    loop, seen = LabelingLoop(pd.DataFrame(X), **options), []
    for _ in range(3):
        rows = loop.ask(10)
        loop.tell(rows[:7], Y[rows[:7]])
        seen += rows.tolist()
    assert (len(set(seen)), len(loop.pending), len(loop.labeled)) == (30, 9, 21)
    assert np.mean(loop.predict() == Y) > 0.75
    assert not hasattr(options.get("model"), "coef_")


@pytest.mark.parametrize("model", [None, Ridge(), RandomForestRegressor(10)], ids=str)
def test_regression(model):
    features, y = make_friedman1(600, random_state=0)
    *_, (_, error) = learning_curve(
        features[:400], y[:400], features[400:], y[400:], 60, 20, task="regression", model=model
    )
    assert error < (0.3 if model is None else 0.75) * y.std()


def test_texts_go_to_a_pipeline_and_outside_outputs_need_no_model():
    texts = [f"{word} {n}" for n in range(20) for word in ("good film", "bad play")]
    loop = LabelingLoop(texts, model=make_pipeline(CountVectorizer(), LogisticRegression()))
    for _ in range(2):
        rows = loop.ask(6)
        loop.tell(rows, rows % 2 == 0)
    assert loop.predict(["good", "bad"]).tolist() == [True, False]
    probs = np.tile([0.9, 0.1], (40, 1))
    probs[[7, 21]] = 0.5
    for outputs in ({"probs": probs}, {"belief": ClassBelief(torch.tensor(probs)[None])}):
        assert sorted(LabelingLoop(texts).ask(2, **outputs)) == [7, 21]


def test_a_large_pool_is_sampled_and_rows_keep_their_positions(monkeypatch):
    monkeypatch.setattr(student, "MOST_CONSIDERED", 60)
    loop = LabelingLoop(X)
    loop.tell(known := np.flatnonzero(Y < 4)[::3], Y[known])
    loop.skip(skipped := np.flatnonzero(Y == 4)[:30])
    rows = loop.ask(4)
    assert 4 in Y[rows]
    assert not np.isin(rows, [*known, *skipped]).any()


def test_a_file_keeps_labels_and_pending_rows_and_knows_its_pool():
    first = LabelingLoop(X, path="loop.sqlite")
    rows = first.ask(6)
    first.tell(rows[:4], torch.tensor(Y[rows[:4]]))
    second = LabelingLoop(np.r_[X, X[:5] + 1].astype(np.float32), path="loop.sqlite")
    assert (second.labels.tolist(), second.pending.tolist()) == (
        Y[rows[:4]].tolist(),
        sorted(rows[4:]),
    )
    assert not np.isin(second.ask(299), rows).any()
    second.release()
    assert not len(first.pending)
    with pytest.raises(UqrlError, match=r"pool differs from that of loop\.sqlite in rows 0, 1"):
        LabelingLoop(np.r_[X, X[:5]][::-1], path="loop.sqlite")


def test_a_tell_is_all_or_nothing_and_changes_a_label_only_if_asked():
    loop = LabelingLoop(X)
    loop.tell([1], ["a"])
    for rows, labels, cause in [
        ([2, 1], ["b", "b"], "for row 1. To change"),
        ([2, 2], ["a", "b"], "Two different labels"),
        ([2, 300], ["a", "b"], "outside the pool"),
        ([2, 3], ["a", None], "missing"),
        ([2, 3], ["a"], "2 rows of inputs but 1 targets"),
    ]:
        with pytest.raises(UqrlError, match=cause):
            loop.tell(rows, labels)
    assert loop.labeled.tolist() == [1]
    loop.tell([1], ["b"], replace=True)
    assert loop.labels.tolist() == ["b"]


@pytest.mark.parametrize("centres", [2000, 150])
def test_the_default_model_is_kernel_ridge(centres, monkeypatch):
    monkeypatch.setattr(kernel_model, "_MOST_CENTRES", centres)
    views = torch.tensor(X).float()[:, None].expand(-1, 2, -1)
    logs = np.log(KernelClassifier(100, 0).fit(views[:200], Y[:200]).predict_proba(views[200:]))
    kernel = Matern((3 * 100 / 6) ** 0.5, nu=1.5)
    ridge = KernelRidge(alpha=0.05, kernel="precomputed").fit(kernel(X[:200]), np.eye(5)[Y[:200]])
    scores = ridge.predict(kernel(X[200:], X[:200]))
    assert np.corrcoef(np.diff(logs).ravel(), np.diff(scores).ravel())[0, 1] > 0.9999


def test_threads_that_ask_at_once_get_different_rows():
    loop = LabelingLoop(X)
    with ThreadPoolExecutor(4) as threads:
        assert len(set(np.concatenate(list(threads.map(loop.ask, [20] * 8))))) == 160

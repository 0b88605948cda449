import itertools

import numpy as np
import pandas as pd
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy import special, stats
from scipy.spatial.distance import cdist

from uqrl import UqrlError
from uqrl.acquisition import herding, select
from uqrl.acquisition.table import CLASSES, STRATEGIES
from uqrl.core.beliefs import Belief
from uqrl.core.distributions import GaussianMixture
from uqrl.heads import Regressor

RANDOM = np.random.default_rng(0)
FEATURES, DRAWS = RANDOM.normal(size=(80, 5)), RANDOM.dirichlet([0.7] * 3, size=(6, 80))
PROBS, MEANS = DRAWS.mean(axis=0), RANDOM.normal(size=(6, 80))
NUMBERS = Belief(
    GaussianMixture(torch.tensor(MEANS)[..., None], variances=torch.full((1, 1, 1), 0.5))
)
KNOWN = list(range(0, 60, 2))


def entropy(probs):
    return special.entr(probs).sum(axis=-1)


def greedy(count, gain, taken=()):
    chosen = []
    for _ in range(count):
        rest = [row for row in range(80) if row not in (*chosen, *taken)]
        chosen.append(max(rest, key=lambda row: gain(row, chosen)))
    return chosen


@pytest.mark.parametrize("strategy", STRATEGIES)
@given(st.integers(0, 12), st.sets(st.integers(0, 11)), st.booleans(), st.booleans())
def test_it_gives_that_many_distinct_open_rows_or_says_how_many_are_left(
    strategy, count, shut, equal, numbers
):
    rows, shut = np.zeros(12, int) if equal else np.arange(12), sorted(shut)
    roles = {"labeled": shut[::3], "pending": shut[1::3], "exclude": shut[2::3]}
    outputs = {"features": FEATURES[rows], "probs": DRAWS[:, rows]}
    if numbers and CLASSES not in STRATEGIES[strategy].needs:
        outputs |= {"probs": None, "belief": NUMBERS.of_rows(torch.tensor(rows), "cpu")}
    if count > 12 - len(shut):
        with pytest.raises(UqrlError, match=f"only {12 - len(shut)} are left"):
            select(count, strategy=strategy, **outputs, **roles)
        return
    chosen, again = (
        select(count, strategy=strategy, sample=1, **outputs, **roles) for _ in range(2)
    )
    assert len(set(chosen) - set(shut)) == len(chosen) == count
    assert np.array_equal(chosen, again)


@pytest.mark.parametrize(
    ("strategy", "scores"),
    [
        ("margin", -np.diff(np.sort(PROBS))[:, -1]),
        ("least-confidence", -PROBS.max(axis=1)),
        ("entropy", entropy(PROBS)),
        ("bald", entropy(PROBS) - entropy(DRAWS).mean(axis=0)),
        ("disagreement", DRAWS.var(axis=0).sum(axis=1)),
        (lambda probs, features: probs[0, :, 0] * features[:, 0], DRAWS[0, :, 0] * FEATURES[:, 0]),
        (lambda belief: belief.aleatoric, entropy(DRAWS).mean(axis=0)),
    ],
)
def test_scores_are_their_definitions(strategy, scores):
    assert (
        select(9, strategy=strategy, probs=DRAWS, features=FEATURES).tolist()
        == np.argsort(-scores)[:9].tolist()
    )


def test_epig_is_the_mean_mutual_information_with_other_rows():
    joint = np.einsum("kia,kjb->ijab", DRAWS, DRAWS) / 6
    apart = np.einsum("ia,jb->ijab", PROBS, PROBS)
    scores = special.rel_entr(joint, apart).sum(axis=(2, 3)).mean(axis=1)
    assert select(9, strategy="epig", probs=DRAWS).tolist() == np.argsort(-scores)[:9].tolist()
    covariance = np.cov(MEANS.T, bias=True)
    scores = -np.log1p(-(covariance**2) / np.outer(*[covariance.diagonal() + 0.5] * 2)).mean(axis=1)
    assert select(9, strategy="epig", belief=NUMBERS).tolist() == np.argsort(-scores)[:9].tolist()


def test_batch_bald_is_greedy_on_the_joint_information():
    def of_classes(row, chosen):
        rows = [*chosen, row]
        labelings = np.array(
            [
                DRAWS[:, rows, each].prod(axis=1)
                for each in itertools.product(range(3), repeat=len(rows))
            ]
        )
        return entropy(labelings.mean(axis=1)) - entropy(DRAWS[:, rows]).sum(axis=1).mean()

    def of_numbers(row, chosen):
        return np.linalg.slogdet(
            np.cov(MEANS[:, [*chosen, row]].T, bias=True) / 0.5 + np.eye(len(chosen) + 1)
        )[1]

    assert select(4, strategy="batch-bald", probs=DRAWS).tolist() == greedy(4, of_classes)
    assert select(7, strategy="batch-bald", belief=NUMBERS).tolist() == greedy(7, of_numbers)


def test_coreset_and_lcmd_are_their_plain_loops():
    squares = cdist(FEATURES, FEATURES, "sqeuclidean")

    def farthest(row, chosen):
        return squares[row, KNOWN + chosen].min()

    def in_the_largest(row, chosen):
        gaps, clusters = (
            squares[:, KNOWN + chosen].min(axis=1),
            squares[:, KNOWN + chosen].argmin(axis=1),
        )
        return gaps[row] * (clusters[row] == np.bincount(clusters, gaps).argmax())

    for strategy, gain in {"coreset": farthest, "lcmd": in_the_largest}.items():
        chosen = select(
            20, strategy=strategy, features=1e9 + FEATURES, labeled=KNOWN[:20], pending=KNOWN[20:]
        )
        assert chosen.tolist() == greedy(20, gain, KNOWN)


def test_uherding_is_greedy_on_uncertain_coverage(monkeypatch):
    monkeypatch.setattr(
        herding,
        "bandwidth",
        lambda points, *_: (
            4 * float(points.var(dim=0).sum()) / FEATURES[open_].var(axis=0, ddof=1).sum()
        ),
    )
    open_ = np.setdiff1d(range(80), KNOWN)
    likeness = np.exp(-cdist(FEATURES, FEATURES, "sqeuclidean") / 4)
    doubt = 1 - np.diff(np.sort(PROBS))[:, -1]

    def gain(row, chosen):
        return doubt @ (likeness[row] - likeness[KNOWN + chosen].max(axis=0)).clip(0)

    assert select(25, features=FEATURES, probs=PROBS, labeled=KNOWN).tolist() == greedy(
        25, gain, KNOWN
    )


def test_badge_and_power_bald_draw_in_the_right_proportions():
    errors = PROBS[:6] - np.eye(3)[PROBS[:6].argmax(axis=1)]
    gradients = np.einsum("ic,if->icf", errors, FEATURES[:6]).reshape(6, -1)
    first = np.linalg.norm(gradients, axis=1).argmax()
    weights = {
        "badge": (1, ((gradients - gradients[first]) ** 2).sum(axis=1)),
        "power-bald": (0, entropy(PROBS[:6]) - entropy(DRAWS[:, :6]).mean(axis=0)),
    }
    for strategy, (place, weight) in weights.items():
        picks = [
            select(2, strategy=strategy, features=FEATURES[:6], probs=DRAWS[:, :6], seed=s)[place]
            for s in range(800)
        ]
        counts = np.bincount(picks, minlength=6)[weight > 0]
        assert stats.chisquare(counts, 800 * weight[weight > 0] / weight.sum()).pvalue > 0.01


def test_a_sample_of_a_large_pool_still_finds_the_few_uncertain_rows():
    probs = np.tile([0.9999, 0.0001], (5000, 1))
    probs[::500] = 0.5
    features = np.random.default_rng(0).normal(size=(5000, 30))
    chosen = select(5, features=features, probs=probs, labeled=range(1, 41), sample=100)
    assert (chosen % 500 == 0).all()


def test_any_container_gives_the_same_rows_and_is_left_as_it_was():
    np.save("features.npy", FEATURES)
    expected = select(5, features=FEATURES, probs=PROBS, labeled=KNOWN)
    for features, probs, labeled in [
        (np.load("features.npy", mmap_mode="r"), PROBS.tolist(), set(KNOWN)),
        (
            pd.DataFrame(FEATURES, index=range(80, 0, -1)),
            pd.DataFrame(PROBS),
            np.isin(range(80), KNOWN),
        ),
        (torch.from_numpy(FEATURES), torch.tensor(PROBS, requires_grad=True), torch.tensor(KNOWN)),
    ]:
        assert np.array_equal(select(5, features=features, probs=probs, labeled=labeled), expected)
    assert np.array_equal(FEATURES, np.load("features.npy"))


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ({"probs": np.log(PROBS)}, "logits, apply softmax.* rows 0, 1"),
        (
            {"features": np.where(np.arange(80)[:, None] == 7, np.nan, FEATURES)},
            "NaN or infinite in row 7",
        ),
        ({"features": FEATURES[1:], "probs": PROBS}, "79 rows of features but 80"),
        ({"probs": PROBS, "labeled": [80]}, "row 80, outside the pool"),
        ({"probs": PROBS, "strategy": "bald"}, "several draws.*these work: margin"),
        ({"probs": PROBS, "strategy": "badge"}, "give features="),
        ({"probs": PROBS, "strategy": "margn"}, "Did you mean 'margin'"),
        ({"belief": NUMBERS, "strategy": "margin"}, "class probabilities"),
        ({"probs": PROBS, "strategy": lambda probs: probs}, "must give 80 scores"),
        ({"probs": PROBS, "strategy": lambda p: p[:, 0] * np.nan}, "gave NaN"),
        (
            {
                "belief": Regressor("linear").fit(FEATURES, MEANS[0]).belief(FEATURES),
                "strategy": "epig",
            },
            "whole function",
        ),
        ({}, "Give features="),
    ],
)
def test_bad_input_is_named(arguments, cause):
    with pytest.raises(UqrlError, match=cause):
        select(3, **arguments)


@pytest.mark.gpu
@pytest.mark.parametrize("strategy", STRATEGIES)
def test_cuda_chooses_what_the_cpu_does(strategy):
    given = {"strategy": strategy, "features": FEATURES, "probs": DRAWS, "labeled": KNOWN}
    assert np.array_equal(select(5, device="cuda", **given), select(5, device="cpu", **given))

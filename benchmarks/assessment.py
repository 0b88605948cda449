"""Assessment: python -m benchmarks.assessment --data DIR [PART...]"""

import time
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.datasets import load_digits
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import average_precision_score, roc_auc_score
from sklearn.model_selection import cross_val_predict, train_test_split

from benchmarks.heads import banking77
from benchmarks.timing import header, row, run_parts, watched
from uqrl import assess
from uqrl.assess.spacing import embedded
from uqrl.assess.table import DETECTORS
from uqrl.core.devices import pick_device
from uqrl.heads import Classifier
from uqrl.workflows.diagnosis.screening import judge_detectors


def data_sets(data: Path) -> dict:
    return {"digits": load_digits(return_X_y=True), "Banking77": banking77(data)[::2]}


def metrics(_) -> None:
    import uncertainty_toolbox

    header("work", "seconds", "GiB beyond the input", "note")
    random = np.random.default_rng(0)
    mean, sd = random.normal(size=10**7), random.uniform(0.5, 2, 10**7)
    y = mean + random.normal(size=10**7)
    few = y[: 10**5], mean[: 10**5], sd[: 10**5]
    assess.regression_metrics(*(each[:9] for each in few))
    with watched() as ours:
        scores, _ = assess.regression_metrics(*few), assess.group_calibration(*few)
    with watched() as theirs:
        peer = uncertainty_toolbox.get_all_metrics(few[1], few[2], few[0], verbose=False)
    worst = max(
        abs(scores[n] - v) for part in ("accuracy", "scoring_rule") for n, v in peer[part].items()
    )
    row(
        "100,000 rows, uqrl",
        f"{ours.seconds:.3f}",
        "",
        f"{theirs.seconds / ours.seconds:,.0f}x; scores differ by {worst:.0e} at most",
    )
    row("100,000 rows, uncertainty-toolbox", f"{theirs.seconds:.1f}", "", "")
    with watched() as cost:
        assess.regression_metrics(y, mean, sd)
    row("10,000,000 numbers", f"{cost.seconds:.1f}", f"{cost.gibibytes:.2f}", "")
    probs = random.random((10**7, 10), "f") ** 4
    probs /= probs.sum(axis=1, keepdims=True)
    with watched() as cost:
        assess.classification_metrics(random.integers(10, size=10**7), probs)
    row("10,000,000 rows of 10 classes", f"{cost.seconds:.1f}", f"{cost.gibibytes:.2f}", "")


def detectors(data: Path) -> None:
    found = {}
    for (name, (X, y)), seeds in zip(data_sets(data).items(), (3, 1), strict=True):
        tables = [judge_detectors(X, y, DETECTORS, seed=seed) for seed in range(seeds)]
        found[name] = pd.concat(tables).groupby("detector", sort=False).mean().iloc[:, :2]
    header("detector", *(f"{name}, {kind}" for name in found for kind in ("held out", "FGSM")))
    for name, values in pd.concat(found, axis=1).iterrows():
        row(name, *(f"{value:.3f}" for value in values))


def alarms(data: Path) -> None:
    """Over 50 splits, each of 2,000 rows at most. With labels, the classifier takes the time."""
    header("false alarms at 5%", "without labels", "with labels")
    for name, (X, y) in data_sets(data).items():
        rates = []
        for seed in range(50):
            rows, test, labels, _ = train_test_split(
                X, y, train_size=min(2000, len(y) - 500), test_size=500, random_state=seed
            )
            rates.append(
                [
                    assess.OutlierDetector(seed=seed).fit(rows, own).flag(test).mean()
                    for own in (None, labels)
                ]
            )
        row(name, *(f"{rate:.2%}" for rate in np.mean(rates, axis=0)))


def pnpood(data: Path) -> None:
    """One network's entropy on 58 intents, with 200 generated texts as outliers or none."""
    table, (X, y) = pd.read_csv(data / "banking77" / "train.csv"), data_sets(data)["Banking77"]
    random = np.random.default_rng(0)
    unseen, test = np.isin(y, random.permutation(np.unique(y))[:19]), random.random(len(y)) < 0.25
    known, texts = ~unseen & ~test, table["text"].to_numpy()
    header("outliers in training", "texts kept", "seconds", "AUROC on held-out intents")
    for name, steer in (("none", None), ("unsteered", False), ("PPLM", True)):
        began = time.perf_counter()
        written = (
            []
            if steer is None
            else assess.generate_outliers(random.permutation(texts[known])[:2000], 200, steer=steer)
        )
        seconds, vectors = (
            time.perf_counter() - began,
            embedded(written, "text", None, pick_device("cpu")) if written else None,
        )
        fits = (
            assess.OutlierDetector("entropy", seed=s).fit(X[known], y[known], outliers=vectors)
            for s in range(3)
        )
        areas = [roc_auc_score(unseen[test], each.scores(X[test])) for each in fits]
        row(
            name,
            len(written),
            f"{seconds:.0f}",
            f"{np.mean(areas):.3f} ({min(areas):.3f} to {max(areas):.3f})",
        )


def audit(data: Path) -> None:
    """cleanlab ranks by five folds of logistic regression, with the best of three C and scores."""
    from cleanlab.rank import get_label_quality_scores

    header(
        "10% flipped",
        "uqrl",
        "cleanlab at its best",
        "VoG alone",
        "verdict: precision, recall",
        "seconds",
    )
    for name, (X, y) in data_sets(data).items():
        random, (classes, true) = np.random.default_rng(0), np.unique(y, return_inverse=True)
        flipped = random.random(len(y)) < 0.1
        labels = (true + flipped * random.integers(1, len(classes), len(y))) % len(classes)
        with watched() as cost:
            found = assess.audit_labels(X, labels)
        unit, peers = X / np.linalg.norm(X, axis=1).mean(), []
        for strength in (1, 10, 100):
            probs = cross_val_predict(
                LogisticRegression(C=strength, max_iter=300), unit, labels, method="predict_proba"
            )
            for method in ("self_confidence", "normalized_margin", "confidence_weighted_entropy"):
                peers.append(-get_label_quality_scores(labels, probs, method=method))
        ours, vog, *theirs = (
            average_precision_score(flipped, each)
            for each in (found["suspicion"], found["vog"], *peers)
        )
        called = (found["verdict"] == "mislabeled").to_numpy()
        row(
            name,
            f"{ours:.4f}",
            f"{max(theirs):.4f}",
            f"{vog:.3f}",
            f"{flipped[called].mean():.2f}, {called[flipped].mean():.2f}",
            f"{cost.seconds:.0f}",
        )


def explain(_) -> None:
    X, test, y, _ = train_test_split(*load_digits(return_X_y=True), random_state=0)
    model = Classifier().fit(X, y)
    unsure, explainer = test[model.belief(test).total.topk(50).indices], assess.Explainer(model, X)
    explainer.explain(unsure[:1], "glam-clue")  # which learns its shifts
    header(
        "50 least certain digits",
        "entropy halved",
        "mean change, sds",
        "ms a row, together",
        "alone",
    )
    for method in ("clue", "glam-clue"):
        began, found = time.perf_counter(), explainer.explain(unsure, method)
        together, began = time.perf_counter() - began, time.perf_counter()
        for each in unsure[:5]:
            explainer.explain(each[None], method)
        alone = time.perf_counter() - began
        row(
            method,
            f"{(found.after <= found.before / 2).mean():.0%}",
            f"{found.distance.mean():.1f}",
            f"{20 * together:.2f}",
            f"{200 * alone:.1f}",
        )


if __name__ == "__main__":
    parts = (metrics, detectors, alarms, pnpood, audit, explain)
    run_parts(__doc__, {part.__name__: part for part in parts})

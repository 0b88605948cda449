"""The supervised heads against their targets: python -m benchmarks.heads --data DIR [PART...]

DIR holds uci/NAME.csv with uci/NAME.test-rows.txt, and banking77/train.csv and test.csv.
"""

import time
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd
import torch
from sklearn import datasets
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.metrics import log_loss
from sklearn.model_selection import train_test_split
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from benchmarks.peers.plain_ensemble import plain_ensemble
from benchmarks.timing import header, in_parallel, row, run_parts, verdict, watched
from uqrl.data.embedding import DEFAULT_ENCODERS, load_encoder
from uqrl.heads import Classifier, Regressor

# RMSE and log-likelihood: of Deep Ensembles as published, and the best of the published three.
PUBLISHED = {
    "concrete": ((6.03, -3.06), (4.15, -2.83)),
    "energy": ((2.09, -1.38), (0.42, -0.53)),
    "kin8nm": ((0.09, 1.20), (0.08, 1.20)),
    "wine": ((0.64, -0.94), (0.61, -0.93)),
    "yacht": ((1.58, -1.18), (0.48, -0.16)),
}


def one_split(table: np.ndarray, test_rows: str) -> list[float]:
    test = np.isin(np.arange(len(table)), np.array(test_rows.split(), int))
    began = time.perf_counter()
    model = Regressor(device="cpu").fit(table[~test, :-1], table[~test, -1])
    seconds, belief, y = (
        time.perf_counter() - began,
        model.belief(table[test, :-1]),
        table[test, -1],
    )
    low, high = model.predict_interval(table[test, :-1]).T
    rmse = np.sqrt(np.mean((belief.mean.numpy() - y) ** 2))
    return [rmse, belief.log_prob(y).mean().item(), np.mean((low <= y) & (y <= high)), seconds]


def uci(data: Path) -> None:
    header(
        "set", "RMSE", "log-likelihood", "90% coverage", "a fit", "Deep Ensembles", "best published"
    )
    for name, published in PUBLISHED.items():
        table = pd.read_csv(data / f"uci/{name}.csv").to_numpy()
        splits = (data / f"uci/{name}.test-rows.txt").read_text().splitlines()
        results = np.array(in_parallel(one_split, [(table, rows) for rows in splits]))
        (rmse, likelihood, coverage, seconds), errors = (
            results.mean(0),
            results.std(0, ddof=1) / len(splits) ** 0.5,
        )
        rivals = (
            verdict(f"{r:.2f} / {ll:.2f}", round(rmse, 2) < r and round(likelihood, 2) > ll)
            for r, ll in published
        )
        ours = f"{rmse:.3g} ± {errors[0]:.1g}", f"{likelihood:.2f} ± {errors[1]:.2f}"
        row(name, *ours, f"{coverage:.1%}", f"{seconds:.1f} s", *rivals)


@cache
def banking77(data: Path) -> tuple:
    """Train and test features, then labels. The features are kept in runs/, for the next time."""
    train, test = (pd.read_csv(data / f"banking77/{part}.csv") for part in ("train", "test"))
    if not (kept := Path("runs/banking77-features.npy")).exists():
        embed = load_encoder("text", DEFAULT_ENCODERS["text"], torch.device("cpu"))
        kept.parent.mkdir(exist_ok=True)
        np.save(kept, embed([*train["text"], *test["text"]]))
    features = np.split(np.load(kept), [len(train)])
    return *features, train["category"].to_numpy(str), test["category"].to_numpy(str)


def classes(data: Path) -> None:
    def splits(load) -> list:
        X, y = load(return_X_y=True)
        return [
            train_test_split(X, y, test_size=0.2, stratify=y, random_state=s) for s in range(10)
        ]

    contestants = {
        "uqrl": lambda: Classifier(device="cpu"),
        "MLP": lambda: MLPClassifier(random_state=0),
        "MLP, scaled": lambda: make_pipeline(StandardScaler(), MLPClassifier(random_state=0)),
        "boosting": lambda: HistGradientBoostingClassifier(random_state=0),
    }
    sets = {
        "digits": splits(datasets.load_digits),
        "breast cancer": splits(datasets.load_breast_cancer),
        "Banking77": [banking77(data)],
    }
    header("log loss (time of a fit)", *contestants, "target")
    for name, parts in sets.items():
        losses, cells = [], []
        for make in contestants.values():
            began = time.perf_counter()
            losses.append(
                np.mean([log_loss(z, make().fit(X, y).predict_proba(W)) for X, W, y, z in parts])
            )
            cells.append(f"{losses[-1]:.3f} ({(time.perf_counter() - began) / len(parts):.1f} s)")
        row(name, *cells, verdict("no worse", losses[0] <= min(losses[1:])))


def speed(data: Path) -> None:
    header(
        "10 networks of 64 x 64, 100 epochs",
        "uqrl",
        "plain torch",
        "speed-up",
        "RMSE, uqrl / plain",
    )
    for name in ("concrete", "kin8nm"):
        table = pd.read_csv(data / f"uci/{name}.csv").to_numpy()
        X, W, y, z = train_test_split(table[:, :-1], table[:, -1], test_size=0.1, random_state=0)
        shape = {"members": 10, "hidden": (64, 64), "batch_size": 128, "learning_rate": 4e-3}

        def ours(epochs: int, X=X, y=y, W=W, shape=shape) -> np.ndarray:
            model = Regressor(epochs=epochs, patience=0, ramps=0, device="cpu", **shape)
            return model.fit(X, y).predict(W)

        def plain(epochs: int, X=X, y=y, W=W, shape=shape) -> np.ndarray:
            return plain_ensemble(X, y, W, epochs=epochs, **shape)

        seconds, errors = [], []
        for contestant in (ours, plain):
            contestant(1)  # imports and first calls
            began = time.perf_counter()
            errors.append(np.sqrt(np.mean((contestant(100) - z) ** 2)))
            seconds.append(time.perf_counter() - began)
        ratio = seconds[1] / seconds[0]
        times = (f"{each:.1f} s" for each in seconds)
        row(
            name,
            *times,
            f"{ratio:.1f}x ({verdict('4x', ratio >= 4)})",
            "{:.3g} / {:.3g}".format(*errors),
        )


def scale(_: Path) -> None:
    header("work", "time", "memory beyond input and result", "result")
    X, y = datasets.make_friedman1(1_000_000, noise=1, random_state=0)
    for head, targets in [("ensemble", y), ("ensemble", y // 3), ("gp", y), ("linear", y)]:
        kind = Regressor if targets is y else Classifier
        model = kind(head, device="cpu").fit(X[:1000], targets[:1000])
        with watched() as cost:
            draws = model.belief(X).draws
        size = draws.nbytes if kind is Classifier else draws.values.nbytes + draws.variances.nbytes
        del draws
        extra = max(cost.gibibytes - size / 2**30, 0)
        work = f'`{kind.__name__}("{head}").belief`, 1,000,000 rows'
        row(work, f"{cost.seconds:.0f} s", f"{extra:.2f} GiB", verdict("1 GiB", extra < 1))
    for head, rows in [
        ("gp", 10_000),
        ("gp", 100_000),
        ("gp", 990_000),
        ("ensemble", 10_000),
        ("ensemble", 100_000),
    ]:
        with watched() as cost:
            model = Regressor(head, device="cpu").fit(X[:rows], y[:rows])
        rmse = np.sqrt(np.mean((model.predict(X[-10_000:]) - y[-10_000:]) ** 2))
        work = f'`Regressor("{head}").fit`, {rows:,} rows'
        row(work, f"{cost.seconds:.0f} s", f"{cost.gibibytes:.2f} GiB", f"RMSE {rmse:.3f}; noise 1")


PARTS = {part.__name__: part for part in (speed, scale, classes, uci)}

if __name__ == "__main__":
    run_parts(__doc__, PARTS, "scikit-learn")

"""Active learning against its targets: python -m benchmarks.labeling --data DIR [PART...]"""

import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn import datasets
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import train_test_split
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from benchmarks.heads import PUBLISHED, banking77
from benchmarks.timing import command, header, in_parallel, row, run_parts, verdict, watched
from uqrl.acquisition import LabelingLoop, select
from uqrl.acquisition.space import Space
from uqrl.workflows.labeling.simulation import learning_curve

SEEDS = 5


def curve(data: tuple, budget: int, batch: int, options: dict) -> list[float]:
    X, W, y, z = data
    return [
        score for _, score in learning_curve(X, y, W, z, budget, batch, device="cpu", **options)
    ]


def intents(data: Path) -> None:
    """The default picks the same rows for any seed, so each seed leaves out 2% of the pool."""
    X, W, y, z = banking77(data)
    pools = [np.random.default_rng(seed).random(len(X)) < 0.98 for seed in range(SEEDS)]
    header("Banking77: model, strategy", *range(100, 501, 100))
    for name, model in {
        "default": None,
        "logistic": LogisticRegression(C=100, max_iter=300),
    }.items():
        for strategy in (None, "margin", "random"):
            jobs = [
                ((X[p], W, y[p], z), 500, 100, {"model": model, "strategy": strategy, "seed": s})
                for s, p in enumerate(pools)
            ]
            means = np.mean(in_parallel(curve, jobs), axis=0)
            row(f"{name}, {strategy or 'default'}", *(f"{100 * each:.1f}" for each in means))


def areas(sets: dict, models: dict, rival: str, task: str, seeds: int) -> None:
    header("set", "model", "default", rival, "random", f"default less {rival}")
    for name, (X, y, batch) in sets.items():
        splits = [train_test_split(X, y, test_size=0.3, random_state=s) for s in range(seeds)]
        for label, model in models.items():
            found = []
            for strategy in (None, rival, "random"):
                options = {"model": model, "strategy": strategy, "task": task}
                jobs = [
                    (each, 10 * batch, batch, options | {"seed": s})
                    for s, each in enumerate(splits)
                ]
                found.append(np.mean(in_parallel(curve, jobs), axis=1))
            gap = found[0] - found[1]
            row(
                name,
                label,
                *(f"{each.mean():.3f}" for each in found),
                f"{gap.mean():+.3f} ± {gap.std(ddof=1) / seeds**0.5:.3f}",
            )


def tables(_: Path) -> None:
    skewed = datasets.make_classification(
        4000, 15, n_informative=6, weights=[0.93], flip_y=0.005, random_state=0
    )
    sets = {
        "digits": (*datasets.load_digits(return_X_y=True), 15),
        "breast cancer": (*datasets.load_breast_cancer(return_X_y=True), 8),
        "imbalanced, 7%": (*skewed, 20),
    }
    logistic = make_pipeline(StandardScaler(), LogisticRegression(max_iter=300))
    areas(sets, {"default": None, "logistic": logistic}, "margin", "classification", 20)


def plain_lcmd(data: tuple, batch: int, seed: int) -> float:
    """The same model, with LCMD on the standardised inputs."""
    X, W, y, z = data
    loop, errors = LabelingLoop(X, task="regression", strategy="lcmd", seed=seed, device="cpu"), []
    for _ in range(10):
        rows = loop.ask(batch, features=StandardScaler().fit_transform(X))
        loop.tell(rows, y[rows])
        errors.append(np.sqrt(np.mean((loop.predict(W) - z) ** 2)))
    return np.mean(errors)


def regression(data: Path) -> None:
    header("mean RMSE", "default", "LCMD on the inputs", "random", "default less LCMD")
    for name in PUBLISHED:
        table, batch = (
            pd.read_csv(data / f"uci/{name}.csv").to_numpy(),
            10 if name == "yacht" else 20,
        )
        splits = [
            train_test_split(table[:, :-1], table[:, -1], test_size=0.3, random_state=s)
            for s in range(10)
        ]
        ours, random = (
            np.mean(
                in_parallel(
                    curve,
                    [
                        (
                            each,
                            10 * batch,
                            batch,
                            {"task": "regression", "strategy": strategy, "seed": s},
                        )
                        for s, each in enumerate(splits)
                    ],
                ),
                axis=1,
            )
            for strategy in (None, "random")
        )
        plain = np.array(
            in_parallel(plain_lcmd, [(each, batch, s) for s, each in enumerate(splits)])
        )
        gap = f"{(ours - plain).mean():+.3f} ± {(ours - plain).std(ddof=1) / 10**0.5:.3f}"
        row(name, *(f"{each.mean():.3f}" for each in (ours, plain, random)), gap)


def speed(data: Path) -> None:
    from skactiveml.classifier import SklearnClassifier
    from skactiveml.pool import Badge, CoreSet, MaxHerding

    X, _, names, _ = banking77(data)
    X, y = X[:10_000], np.unique(names, return_inverse=True)[1][:10_000]
    known = np.random.default_rng(0).permutation(len(X))[:500]
    partly = np.where(np.isin(np.arange(len(X)), known), y, np.nan)
    model = SklearnClassifier(LogisticRegression(C=100), classes=np.arange(77)).fit(X, partly)
    probs = model.predict_proba(X)
    peers = {
        "badge": (
            50,
            lambda: Badge(random_state=0).query(X, partly, model, fit_clf=False, batch_size=100),
        ),
        "uherding": (10, lambda: MaxHerding(random_state=0).query(X, partly, batch_size=100)),
        "coreset": (2, lambda: CoreSet(random_state=0).query(X, partly, batch_size=100)),
    }
    header("100 rows of 10,000 x 384", "uqrl", "scikit-activeml", "speed-up")
    select(1, features=X[:9], device="cpu")
    for strategy, (target, peer) in peers.items():
        with watched() as ours:
            select(100, strategy=strategy, features=X, probs=probs, labeled=known, device="cpu")
        with watched() as theirs:
            peer()
        ratio = theirs.seconds / ours.seconds
        costs = (f"{each.seconds:.2f} s, {each.gibibytes:.2f} GiB" for each in (ours, theirs))
        row(
            f"`{strategy}`",
            *costs,
            f"{ratio:.0f}x ({verdict(f'{target}x', ratio >= target and ours.gibibytes < 1)})",
        )


def large(data: Path) -> None:
    X, _, names, _ = banking77(data)
    header("work", "result", "target")
    random = np.random.default_rng(0)
    origin = random.integers(len(X), size=1_000_000)
    pool = X[origin]
    for part in np.split(pool, 100):
        part += 0.02 * random.standard_normal(part.shape, np.float32)
    with watched() as cost:
        loop = LabelingLoop(pool, device="cpu")
        loop.tell(range(500), names[origin[:500]])
        loop.ask(1000)
    met = cost.seconds < 60 and cost.gibibytes < 2
    row(
        "a new loop's `ask(1000)` of 1,000,000 x 384",
        f"{cost.seconds:.0f} s, {cost.gibibytes:.2f} GiB",
        verdict("60 s, 2 GiB", met),
    )
    with tempfile.TemporaryDirectory() as scratch:
        folder, table = Path(scratch), pd.read_csv(data / "banking77/train.csv")
        np.save(folder / "f.npy", X)
        table.assign(category=table["category"].where(random.random(len(X)) < 0.05)).to_csv(
            folder / "pool.csv", index=False
        )
        classes = ",".join(np.unique(names))
        command(
            "label",
            "init",
            folder / "p",
            folder / "pool.csv",
            "--features",
            folder / "f.npy",
            "--label",
            "category",
            "--classes",
            classes,
        )
        seconds, _ = command("label", "next", folder / "p", "-n", 100, "--device", "cpu")
    row(
        "`uqrl label next` on Banking77, with 500 labels",
        f"{seconds:.1f} s",
        verdict("10 s", seconds < 10),
    )


def sampled_curve(data: tuple, sample: int, seed: int) -> float:
    X, W, y, z = data
    loop, space = (
        LabelingLoop(X, device="cpu"),
        Space(X, 0, "cpu").smoothed_at(np.arange(len(X)))[:, 1],
    )
    for turn in range(4):
        probs = loop.predict_proba() if turn else None
        rows = select(
            100,
            features=space,
            probs=probs,
            labeled=loop.labeled,
            sample=sample,
            seed=seed,
            device="cpu",
        )
        loop.tell(rows, y[rows])
    return np.mean(loop.predict(W) == z)


def sampling(data: Path) -> None:
    header("rows that `uherding` looks at", "accuracy on Banking77 at 400 labels")
    for sample in (10_003, 2000, 400):
        found = in_parallel(sampled_curve, [(banking77(data), sample, seed) for seed in range(4)])
        row(f"{sample:,}", f"{100 * np.mean(found):.1f}")


PARTS = {part.__name__: part for part in (speed, large, intents, tables, regression, sampling)}

if __name__ == "__main__":
    run_parts(__doc__, PARTS, "scikit-learn", "scikit-activeml")

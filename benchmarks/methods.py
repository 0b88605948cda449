"""The further heads: python -m benchmarks.methods --data DIR [PART...]"""

import time
from pathlib import Path

import numpy as np
import pandas as pd
import torch
from sklearn.datasets import load_digits, make_moons
from sklearn.linear_model import LinearRegression
from sklearn.model_selection import train_test_split
from torch import nn

from benchmarks.timing import header, in_parallel, row, run_parts, watched
from uqrl.heads import Classifier, Regressor
from uqrl.heads.table import CLASSIFY, HEADS, REGRESS
from uqrl.workflows.experiments.heads import GAP, far_auroc, with_gap

ONE_PASS = ("ddu", "duq", "nuq")


def digits():
    return train_test_split(*load_digits(return_X_y=True), random_state=0)


def concrete(data: Path):
    table = pd.read_csv(data / "uci" / "concrete.csv")
    return train_test_split(table.drop(columns="y"), table["y"], random_state=0)


def rmse(model, X, X_test, y, y_test) -> float:
    return float(np.sqrt(np.mean((model.fit(X, y).predict(X_test) - y_test) ** 2)))


def one_head(name: str, data: Path) -> list[str]:
    X, X_test, y, y_test = digits()
    cells, abilities = ["", ""], HEADS[name].abilities
    if CLASSIFY in abilities:
        cells[0] = f"{Classifier(name).fit(X, y).score(X_test, y_test):.1%}"
    if REGRESS in abilities:
        ours, line = (rmse(m, *concrete(data)) for m in (Regressor(name), LinearRegression()))
        cells[1] = f"{ours / line:.2f}"
    return cells


def defaults(data: Path) -> None:
    header("head", "accuracy on digits", "RMSE on concrete, over a linear model's")
    names = [*HEADS][7:]
    for name, cells in zip(names, in_parallel(one_head, [(n, data) for n in names]), strict=True):
        row(name, *cells)


def convolutional():
    convolutions = (
        nn.Conv2d(1, 16, 3, padding=1),
        nn.ReLU(),
        nn.Conv2d(16, 32, 3, padding=1),
        nn.ReLU(),
    )
    return nn.Sequential(
        *convolutions, nn.Flatten(), nn.Linear(2048, 64), nn.ReLU(), nn.Linear(64, 10)
    )


def one_pass(_) -> None:
    header("head", "far AUROC, least of 3 seeds", "s for 20,000 beliefs", "against the ensemble")
    images, labels = load_digits().images[:, None], load_digits().target
    many, seconds = np.resize(images, (20_000, 1, 8, 8)), {}
    for name in ("ensemble", *ONE_PASS):
        model = Classifier(name, network=convolutional, epochs=1).fit(images, labels)
        with watched() as cost:
            model.belief(many)
        seconds[name] = cost.seconds
        moons = (make_moons(500, noise=0.1, random_state=seed) for seed in range(3))
        areas = [far_auroc(Classifier(name, seed=s).fit(*each), s) for s, each in enumerate(moons)]
        row(
            name,
            f"{min(areas):.3f}",
            f"{cost.seconds:.2f}",
            f"{seconds['ensemble'] / cost.seconds:.1f}x",
        )


def sd_in_gap(name: str, seed: int):
    return Regressor(name, seed=seed).fit(*with_gap(seed)).belief(GAP).epistemic.sqrt().numpy()


def gap(_) -> None:
    header("head", "mean epistemic sd in the gap", "mean distance from hmc's, by seed")
    sds = {
        n: np.array(in_parallel(sd_in_gap, [(n, s) for s in range(5)]))
        for n in ("hmc", "repulsive", "ensemble")
    }
    for name, own in sds.items():
        row(name, f"{own.mean():.3f}", abs(own - sds["hmc"]).mean(axis=1).round(2))


def peers(_) -> None:
    """The same network, batch size, step size and number of steps; accuracy on digits."""
    from benchmarks.peers import lightning_heads as peer

    header("head", "uqrl", "torch-uncertainty", "Lightning-UQ-Box", "against the faster")
    X, X_test, y, y_test = digits()
    tensors = [
        (torch.tensor((a - X.mean(0)) / X.std(0).clip(1)).float(), torch.tensor(b))
        for a, b in ((X, y), (X_test, y_test))
    ]
    peer.trained(peer.TORCH_UNCERTAINTY["mc-dropout"], False, *tensors, 1)
    for name in peer.TORCH_UNCERTAINTY:
        Classifier(name, epochs=1).fit(X, y)
        began = time.perf_counter()
        model = Classifier(name, hidden=100, ramps=0, epochs=100, patience=0).fit(X, y)
        found = [(time.perf_counter() - began, model.score(X_test, y_test))]
        for makers, named in ((peer.TORCH_UNCERTAINTY, False), (peer.UQ_BOX, True)):
            found.append(name in makers and peer.trained(makers[name], named, *tensors, 110))
        fastest = min(each[0] for each in found[1:] if each)
        row(
            name,
            *(f"{each[0]:.2f} s, {each[1]:.1%}" if each else "" for each in found),
            f"{fastest / found[0][0]:.1f}x",
        )


def regression_peers(data: Path) -> None:
    """As `peers`, with the RMSE on concrete, for a lone network."""
    from benchmarks.peers import lightning_heads as peer

    header("head", "uqrl", "Lightning-UQ-Box", "speed-up")
    X, X_test, y, y_test = (part.to_numpy() for part in concrete(data))
    tensors = [
        (
            torch.tensor((a - X.mean(0)) / X.std(0)).float(),
            torch.tensor((b - y.mean()) / y.std()).float()[:, None],
        )
        for a, b in ((X, y), (X_test, y_test))
    ]
    for name, make in peer.REGRESSORS.items():
        own = {"members": 1} if name == "quantile" else {"strays": 0, "penalty": 0.01}
        Regressor(name, epochs=1).fit(X, y)
        peer.trained(make, True, *tensors, 1)
        began = time.perf_counter()
        model = Regressor(name, hidden=100, ramps=0, epochs=180, patience=0, **own)
        error, ours = rmse(model, X, X_test, y, y_test), time.perf_counter() - began
        theirs, their_error = peer.trained(make, True, *tensors, 210)
        cells = f"{ours:.2f} s, {error:.2f}", f"{theirs:.2f} s, {their_error * y.std():.2f}"
        row(name, *cells, f"{theirs / ours:.1f}x")


def memory(_) -> None:
    header("work", "seconds", "GiB")
    random = np.random.default_rng(0)
    for name, rows, classes, hidden in (
        ("nuq", 100_000, 10, (64, 64)),
        ("ddu", 50_000, 1000, (512,)),
    ):
        labels = random.integers(classes, size=rows)
        X = random.normal(size=(classes, 512 if name == "ddu" else 32)).astype("f")[labels]
        X += random.standard_normal(X.shape, "f")
        with watched() as cost:
            Classifier(name, hidden=hidden, epochs=1).fit(X, labels).belief(X[:5000])
        row(
            f"{name}: {rows:,} rows, {classes:,} classes, 5,000 beliefs",
            f"{cost.seconds:.0f}",
            f"{cost.gibibytes:.2f}",
        )


if __name__ == "__main__":
    parts = {
        "defaults": defaults,
        "one-pass": one_pass,
        "gap": gap,
        "peers": peers,
        "regression-peers": regression_peers,
        "memory": memory,
    }
    run_parts(__doc__, parts)

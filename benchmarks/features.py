"""Every feature, at its usual size and at ten times that: python -m benchmarks.features [PART...]

A command is timed whole, with its files and its page. The same job in Python, and its peer, start
from arrays in memory, after a first call has paid for the imports.
"""

import tempfile
from collections.abc import Callable, Iterator
from contextlib import chdir
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.datasets import make_classification, make_friedman1

import uqrl
from benchmarks.peers import everyday as peers
from benchmarks.timing import command, header, row, run_parts, watched
from uqrl import assess
from uqrl.acquisition import Campaign, Float, LabelingLoop
from uqrl.heads import Classifier, Regressor


@dataclass
class Job:
    size: str
    words: str
    python: Callable[[], object] | None = None
    peer: Callable[[], object] | None = None


def saved(name: str, inputs: np.ndarray, **columns: np.ndarray) -> None:
    pd.DataFrame(inputs).add_prefix("x").assign(**columns).round(5).to_csv(name, index=False)


def classes(rows: int) -> tuple[np.ndarray, np.ndarray]:
    return make_classification(rows, 20, n_informative=10, n_classes=5, random_state=7)


def agents(scale: float) -> Iterator[Job]:
    seeds, world = max(int(8 * scale), 1), {"map_seed": 77, "rows": 7, "columns": 7}
    steps, options = int(5000 * min(scale, 1)), [f"--env-option {k}={v}" for k, v in world.items()]
    size, options = f"{seeds} seeds x {steps:,} steps", " ".join(options)
    train = partial(uqrl.train, env="random-map", seeds=seeds, steps=steps, env_options=world)
    for agent in ("dqn", "safe-explorer"):
        words = f"train {agent} random-map {options} --seeds {seeds} --steps {steps} --out {agent}"
        yield Job(size, words, partial(train, agent))
    yield Job(size, "evaluate dqn", lambda: uqrl.load("dqn").evaluate())
    yield Job(size, "report dqn safe-explorer", lambda: uqrl.write_report("dqn", "safe-explorer"))
    grid = {"agent": ["dqn", "safe-explorer"], "env_options.wind": [0.03, 0.07]}
    Path("s.toml").write_text(
        f'env = "cliff-falls"\nseeds = {seeds}\nsteps = {steps}\n[vary]\n'
        + "\n".join(f"{key} = {values}" for key, values in grid.items())
    )
    yield Job(f"4 cells of {size}", "study s.toml", lambda: uqrl.study("s.toml"))
    side = max(round(7 * scale**0.5), 4)
    world |= {"rows": side, "columns": side, "horizon": 4 * side}
    options = " ".join(f"--env-option {key}={value}" for key, value in world.items())
    solve = partial(uqrl.solve, "random-map", risk="cvar:0.1", env_options=world)
    yield Job(f"{side} x {side} cells", f"solve random-map --risk cvar:0.1 {options}", solve)


def games(scale: float) -> Iterator[Job]:
    steps = int(200_000 * scale)
    size, play = f"{steps:,} moves", partial(uqrl.selfplay, "iet", "texas-holdem", steps=steps)
    yield Job(size, f"selfplay iet texas-holdem --steps {steps} --out run", play)
    yield Job(size, "exploit run", lambda: uqrl.load("run").exploit())


def models(scale: float) -> Iterator[Job]:
    X, y = make_friedman1(int(2000 * scale), 20, noise=1, random_state=7)
    W, z = make_friedman1(10 * len(X), 20, noise=1, random_state=8)
    saved("fit.csv", X, y=y)
    saved("new.csv", W, y=z)
    ours, theirs = Regressor(), peers.mlp_ensemble()
    words = "fit fit.csv --target y --out model"
    yield Job(f"{len(X):,} rows", words, lambda: ours.fit(X, y), lambda: theirs.fit(X, y))
    words, size = "predict model new.csv", f"{len(W):,} rows"
    yield Job(size, words, lambda: ours.predict(W, True), lambda: peers.spread(theirs, W))
    mean, sd = ours.predict(W, return_std=True)
    saved("outputs.csv", W[:, :0], y=z, mean=mean, sd=sd)
    yield Job(
        size,
        "assess outputs.csv --target y",
        lambda: assess.regression_metrics(z, mean, sd),
        lambda: peers.regression_scores(z, mean, sd),
    )
    yield Job(f"{len(X):,} rows", "compare fit.csv --target y --head ensemble,gp,linear --folds 2")


def diagnoses(scale: float) -> Iterator[Job]:
    (X, W), (y, _) = (np.split(each, 2) for each in classes(int(4000 * scale)))
    saved("known.csv", X, y=y)
    saved("new.csv", W)
    size = f"{len(X):,} rows"
    yield Job(
        size,
        "outliers known.csv new.csv --ignore y",
        lambda: assess.OutlierDetector().fit(X).p_values(W),
        lambda: peers.neighbour_distances(X, W),
    )
    words = "audit known.csv --label y"
    yield Job(size, words, lambda: assess.audit_labels(X, y), lambda: peers.label_issues(X, y))
    yield Job(
        size,
        "explain known.csv --target y",
        lambda: assess.Explainer(Classifier().fit(X, y), X).explain(W[:10]),
    )


def labeling(scale: float) -> Iterator[Job]:
    X, y = classes(int(5000 * scale))
    size, known = f"{len(X):,} rows", np.arange(len(X)) < len(X) // 25
    saved("pool.csv", X, y=np.where(known, y.astype(str), ""))
    saved("all.csv", X, y=y)

    def ask() -> None:
        loop.tell(known, y[known])
        loop.ask(50)

    loop = LabelingLoop(X)
    yield Job(size, "label init p pool.csv --label y", lambda: LabelingLoop(X))
    peer = partial(peers.herding, X, np.where(known, y, np.nan), 50) if scale <= 1 else None
    yield Job(size, "label next p -n 50 --out batch.csv", ask, peer)
    pd.read_csv("batch.csv").assign(uqrl_label=1).to_csv("batch.csv", index=False)
    yield Job(size, "label add p batch.csv", lambda: loop.tell(loop.pending, y[loop.pending]))
    yield Job(size, "label predict p", loop.predict)
    yield Job(size, "label status p")
    yield Job(size, "label export p")
    yield Job(size, "label simulate all.csv --label y --seeds 1 --budget 200 --batch 50")


def campaigns(scale: float) -> Iterator[Job]:
    X, y = make_friedman1(int(max(100 * scale, 20)), 8, noise=0.5, random_state=7)
    saved("log.csv", X, y=y)
    names, size = [f"x{axis}" for axis in range(8)], f"{len(X):,} results"
    Path("space.toml").write_text(
        'objectives = { y = "maximize" }\n[parameters]\n'
        + "\n".join(f"{name} = {{ low = 0.0, high = 1.0 }}" for name in names)
    )
    campaign = Campaign(dict.fromkeys(names, Float(0, 1)), maximize=True)
    trials = pd.DataFrame(X, columns=names).to_dict("records")
    theirs = peers.study_of(trials, y)
    yield Job(size, "optimize init c space.toml")
    yield Job(size, "optimize add c log.csv", lambda: campaign.tell(trials, y))
    yield Job(size, "optimize next c -n 4", lambda: campaign.ask(4), lambda: theirs.ask(4))
    yield Job(size, "optimize best c", campaign.best)
    yield Job(size, "optimize status c")
    yield Job(size, "optimize export c")
    yield Job(size, "report c", lambda: uqrl.write_report("c"))


def timed(call: Callable[[], object] | None) -> str:
    if call is None:
        return ""
    with watched() as cost:
        call()
    return f"{cost.seconds:.2f} s, {cost.gibibytes:.2f}"


def measure(jobs: Callable[[float], Iterator[Job]], _: Path) -> None:
    header("command", "size", "command line, s and GiB", "Python", "peer")
    for scale in (0.1, 1, 10):  # the first pays for the imports, and is not shown
        with tempfile.TemporaryDirectory() as folder, chdir(folder):
            for job in jobs(scale):
                seconds, peak = command(*job.words.split())
                cells = f"{seconds:.1f} s, {peak:.2f}", timed(job.python), timed(job.peer)
                if scale >= 1:
                    row(f"`{' '.join(job.words.split()[:2])}`", job.size, *cells)


if __name__ == "__main__":
    parts = (agents, games, models, diagnoses, labeling, campaigns)
    run_parts(__doc__, {part.__name__: partial(measure, part) for part in parts})

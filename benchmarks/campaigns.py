"""Campaigns beside Optuna and BoTorch: python -m benchmarks.campaigns --data DIR [PART...]"""

import json
import time
from pathlib import Path

import numpy as np
import pandas as pd
import torch
from botorch.acquisition.multi_objective.logei import qLogNoisyExpectedHypervolumeImprovement
from botorch.optim import optimize_acqf
from botorch.test_functions import BraninCurrin, Hartmann
from botorch.utils.multi_objective.box_decompositions import DominatedPartitioning

import uqrl
from benchmarks.optimisers import OPTIMISERS, fitted, regret
from benchmarks.problems import REPORTED, moved
from benchmarks.timing import header, in_parallel, row, run_parts, watched
from uqrl.acquisition import Float
from uqrl.assess.intervals import mean_interval
from uqrl.core.numerals import figure

SEEDS = range(32)
KEPT = Path("runs/botorch-regrets.json")  # BoTorch takes two hours, so its results are kept


def shown(values) -> str:
    centre, low, high = (figure(part, 3) for part in mean_interval(values)[:3])
    return f"{centre} ({low} to {high})"


def one_regret(optimiser: str, name: str, data: Path, seed: int) -> tuple[float, float]:
    return regret(optimiser, REPORTED[name](data, seed), seed)


def botorch(data: Path) -> None:
    """Seed by seed, so that it can be stopped and continued."""
    kept = json.loads(KEPT.read_text()) if KEPT.exists() else {}
    KEPT.parent.mkdir(exist_ok=True)
    for seed in SEEDS:
        if names := [name for name in REPORTED if f"{name} {seed}" not in kept]:
            found = in_parallel(one_regret, [("BoTorch", name, data, seed) for name in names])
            kept |= {f"{name} {seed}": each for name, each in zip(names, found, strict=True)}
            KEPT.write_text(json.dumps(kept))


def regrets(data: Path) -> None:
    header("mean regret, and median seconds", *OPTIMISERS, "its seeds")
    for name in REPORTED:
        jobs = [(each, name, data, seed) for seed in SEEDS for each in ("uqrl", "Optuna")]
        found, kept = np.array(in_parallel(one_regret, jobs)), json.loads(KEPT.read_text())
        peer = np.array([kept[key] for seed in SEEDS if (key := f"{name} {seed}") in kept])
        results = found[::2], found[1::2], peer
        row(
            name,
            *(f"{shown(each[:, 0])}; {np.median(each[:, 1]):.1f} s" for each in results),
            len(peer),
        )


def speed(data: Path) -> None:
    """Hartmann-6. Later suggestions let a peer start from its last fit."""
    header("results", "optimiser", "first suggestion, s", "later ones, s", "GiB")
    problem, random = moved(Hartmann(6), 0, 0), np.random.default_rng(0)
    for name in OPTIMISERS:  # so that no import is timed
        regret(name, moved(Hartmann(6), 0, 12), 0)
    for size, names in ((200, ("uqrl", "Optuna")), (1000, ("uqrl", "Optuna")), (10_000, ["uqrl"])):
        points = [dict(zip(problem.space, each, strict=True)) for each in random.random((size, 6))]
        values = list(map(problem.truth, points))
        for name in names:
            searcher, costs = OPTIMISERS[name](problem, 0), []
            searcher.tell(points, values)
            for _ in range(8 if size == 200 else 4):
                with watched() as cost:
                    asked = searcher.ask(1)
                searcher.tell(asked, [problem.truth(asked[0])])
                costs.append(cost)
            later = np.median([cost.seconds for cost in costs[1:]])
            peak = max(cost.gibibytes for cost in costs)
            row(f"{size:,}", name, f"{costs[0].seconds:.3f}", f"{later:.3f}", f"{peak:.2f}")


def noisy_peak(risk: str, seed: int, second: float) -> float:
    """The true cvar:0.1 of the pick. A hill of height 1 is ten times as noisy as a `second`."""
    random = np.random.default_rng([seed, 5])
    wild = random.uniform(0.1, 0.35, 2)
    wild, calm = np.where(random.random(2) < 0.5, [wild, wild + 0.5], [1 - wild, 0.5 - wild])

    def moments(x: float, y: float) -> tuple[float, float]:
        high, low = (np.exp(-np.square([x, y] - top).sum() / 0.1) for top in (wild, calm))
        return high + second * low, 0.05 + 0.45 * high

    space = {"x": Float(0, 1), "y": Float(0, 1)}
    campaign = uqrl.optimize(
        lambda x, y: random.normal(*moments(x, y)),
        space,
        trials=60,
        maximize=True,
        risk=risk,
        seed=seed,
    )
    mean, sd = moments(**campaign.best().settings)
    return mean - 1.755 * sd


def barrel(risk: str, seed: int, data: Path) -> tuple[float, float]:
    """The worst and the mean of the picked structure's measurements. A trial draws one of them."""
    table = pd.read_csv(data / "experiments" / "crossed_barrel.csv")
    measured = table.groupby(["n", "theta", "r", "t"])["toughness"].agg(list).to_dict()
    random, shapes = np.random.default_rng([seed, 6]), table.drop(columns="toughness")
    campaign = uqrl.optimize(
        lambda n, theta, r, t: random.choice(measured[n, theta, r, t]),
        shapes,
        trials=60,
        maximize=True,
        risk=risk,
        revisit=True,
        seed=seed,
    )
    picked = measured[tuple(campaign.best().settings.values())]
    return min(picked), np.mean(picked)


def risks(data: Path) -> None:
    header("after 60 trials", "cvar:0.1", "mean", "averse is better", "is worse")
    jobs = [(risk, seed) for risk in ("cvar:0.1", "mean") for seed in SEEDS]
    barrels = np.array(in_parallel(barrel, [(*job, data) for job in jobs])).T
    for name, values in {
        "calm hill of 0.8: true cvar:0.1": in_parallel(noisy_peak, [(*j, 0.8) for j in jobs]),
        "calm hill of 0.5: true cvar:0.1": in_parallel(noisy_peak, [(*j, 0.5) for j in jobs]),
        "crossed barrel: worst measurement": barrels[0],
        "crossed barrel: mean measurement": barrels[1],
    }.items():
        averse, neutral = np.reshape(values, (2, -1))
        counts = (f"{wins.sum()} of {len(SEEDS)}" for wins in (averse > neutral, averse < neutral))
        row(name, shown(averse), shown(neutral), *counts)


def front(optimiser: str, seed: int, trials: int = 40) -> tuple[float, float]:
    """Hypervolume above the problem's usual reference point, which uqrl hears as limits."""
    problem, names, began = BraninCurrin(negate=True), ["branin", "currin"], time.process_time()
    if optimiser != "BoTorch":
        floors = [f"{n} >= {at}" for n, at in zip(names, problem.ref_point.tolist(), strict=True)]
        campaign = uqrl.optimize(
            lambda x, y: problem(torch.tensor([[x, y]], dtype=torch.float64))[0],
            {"x": Float(0, 1), "y": Float(0, 1)},
            trials=trials,
            objectives=dict.fromkeys(names, "maximize"),
            limits=floors if optimiser == "uqrl" else [],
            seed=seed,
        )
        outputs = torch.tensor(campaign.trials()[names].to_numpy())
    else:
        torch.manual_seed(seed)
        inputs = torch.quasirandom.SobolEngine(2, True, seed).draw(6, dtype=torch.float64)
        while len(inputs) < trials:
            criterion = qLogNoisyExpectedHypervolumeImprovement(
                fitted(inputs, problem(inputs)), problem.ref_point, inputs, prune_baseline=True
            )
            found = optimize_acqf(criterion, problem.bounds, 1, num_restarts=10, raw_samples=512)
            inputs = torch.cat([inputs, found[0]])
        outputs = problem(inputs)
    volume = DominatedPartitioning(problem.ref_point, outputs).compute_hypervolume()
    return float(volume), time.process_time() - began


def fronts(data: Path) -> None:
    header("Branin-Currin, 40 trials", "seeds", "hypervolume", "median seconds")
    for name, seeds in (
        ("uqrl", SEEDS),
        ("uqrl, not told the point", SEEDS),
        ("BoTorch", SEEDS[:8]),
    ):
        volumes, seconds = np.transpose(in_parallel(front, [(name, seed) for seed in seeds]))
        row(name, len(seeds), shown(volumes), f"{np.median(seconds):.1f}")


if __name__ == "__main__":
    parts = {part.__name__: part for part in (botorch, regrets, speed, risks, fronts)}
    run_parts(__doc__, parts, "botorch", "optuna")

"""Problems for optimisers. Each is maximised, and a seed moves and permutes its optimum."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
import torch
from botorch import test_functions


@dataclass
class Problem:
    """`space` gives each parameter's (low, high), whole numbers if those are, or a list."""

    space: dict[str, tuple | list]
    truth: Callable[[dict], float]
    optimum: float
    trials: int
    noise: float = 0.0
    batch: int = 1


def moved(function, seed: int, trials: int, noise: float = 0.0) -> Problem:
    """The function in a box shifted by up to a fifth, with its axes shuffled and flipped."""
    random = np.random.default_rng([seed, 1])
    (low, high), size = function.bounds.numpy(), function.dim
    place = (function.optimizers[0].numpy() - low) / (high - low)
    shift = random.uniform(np.maximum(place - 0.95, -0.2), np.minimum(place - 0.05, 0.2))
    order, flipped = random.permutation(size), random.random(size) < 0.5

    def truth(point: dict) -> float:
        unit = np.array([point[f"x{axis}"] for axis in order])
        unit = np.where(flipped, 1 - unit, unit) + shift
        return -float(function._evaluate_true(torch.tensor(low + unit * (high - low))[None]))

    space = {f"x{axis}": (0.0, 1.0) for axis in range(size)}
    return Problem(space, truth, -function.optimal_value, trials, noise)


def mixed(seed: int) -> Problem:
    """Three floats, a whole number and two choices, one of which moves the floats' optimum."""
    random = np.random.default_rng([seed, 2])
    centres = random.uniform(0.15, 0.85, 3) + random.uniform(-0.15, 0.15, (4, 3))
    costs, others = random.permutation([0, 0.3, 0.6, 1]), random.permutation([0, 0.2, 0.5])
    count = random.integers(2, 12)

    def truth(point: dict) -> float:
        kind = "abcd".index(point["kind"])
        gaps = np.array([point[f"x{axis}"] for axis in range(3)]) - centres[kind]
        bowl = 4 * gaps @ gaps + 0.1 * (1 - np.cos(12 * gaps)).sum()
        rest = others["uvw".index(point["other"])] + 0.02 * (point["count"] - count) ** 2
        return -float(bowl + costs[kind] + rest)

    space = {f"x{axis}": (0.0, 1.0) for axis in range(3)}
    return Problem(space | {"count": (1, 12), "kind": [*"abcd"], "other": [*"uvw"]}, truth, 0, 50)


def arylation(data: Path, seed: int, batch: int = 1) -> Problem:
    """Reagents are choices in a shuffled order; the two amounts are at their three levels."""
    table = pd.read_csv(data / "experiments" / "direct_arylation.csv", index_col=0)
    yields, random = table.pop("yield"), np.random.default_rng([seed, 3])
    space = {}
    for name in table:
        levels = sorted(set(table[name]))
        if isinstance(levels[0], str):
            space[name] = random.permutation(levels).tolist()
        else:
            space[name], table[name] = (0, 2), table[name].map(levels.index)
    known = dict(zip(table.itertuples(index=False, name=None), yields, strict=True))
    return Problem(space, lambda p: known[tuple(map(p.get, space))], yields.max(), 50, batch=batch)


REPORTED = {
    "Hartmann-6": lambda data, seed: moved(test_functions.Hartmann(6), seed, 60),
    "arylation": arylation,
    "Branin": lambda data, seed: moved(test_functions.Branin(), seed, 30),
    "Ackley-10": lambda data, seed: moved(test_functions.Ackley(10), seed, 60),
    "mixed": lambda data, seed: mixed(seed),
    "noisy Hartmann-3": lambda data, seed: moved(test_functions.Hartmann(3), seed, 40, noise=0.3),
    "arylation in fives": lambda data, seed: arylation(data, seed, batch=5),
}

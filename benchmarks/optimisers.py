"""uqrl and its peers, behind one ask and tell."""

import itertools
import time

import numpy as np
import optuna
import torch
from botorch.acquisition import LogExpectedImprovement, qLogNoisyExpectedImprovement
from botorch.fit import fit_gpytorch_mll
from botorch.models import SingleTaskGP
from botorch.models.transforms.input import (
    ChainedInputTransform,
    Normalize,
    NumericToCategoricalEncoding,
)
from botorch.optim import optimize_acqf, optimize_acqf_discrete
from botorch.optim.optimize_mixed import optimize_acqf_mixed_alternating
from gpytorch.mlls import ExactMarginalLogLikelihood

from benchmarks.problems import Problem


class Ours:
    def __init__(self, problem: Problem, seed: int) -> None:
        from uqrl.acquisition import Campaign, Choice, Float, Int

        def parameter(spec):
            whole = isinstance(spec[0], int)
            return Choice(spec) if isinstance(spec, list) else (Int if whole else Float)(*spec)

        space = {name: parameter(spec) for name, spec in problem.space.items()}
        campaign = Campaign(space, maximize=True, seed=seed, device="cpu")
        self.ask, self.tell = campaign.ask, campaign.tell


class Optuna:
    def __init__(self, problem: Problem, seed: int) -> None:
        optuna.logging.set_verbosity(optuna.logging.ERROR)
        sampler = optuna.samplers.GPSampler(seed=seed)
        self.study = optuna.create_study(direction="maximize", sampler=sampler)
        kinds = optuna.distributions

        def distribution(spec):
            if isinstance(spec, list):
                return kinds.CategoricalDistribution(spec)
            whole = isinstance(spec[0], int)
            return (kinds.IntDistribution if whole else kinds.FloatDistribution)(*spec)

        self.space = {name: distribution(spec) for name, spec in problem.space.items()}
        self.asked = []

    def ask(self, count: int) -> list[dict]:
        self.asked = [self.study.ask(self.space) for _ in range(count)]
        return [trial.params for trial in self.asked]

    def tell(self, points: list[dict], values: list[float]) -> None:
        for trial, point, value in itertools.zip_longest(self.asked, points, values):
            if trial:
                self.study.tell(trial, value)
            else:
                made = optuna.create_trial(params=point, distributions=self.space, value=value)
                self.study.add_trial(made)


def fitted(inputs: torch.Tensor, outputs: torch.Tensor, transform=None) -> SingleTaskGP:
    model = SingleTaskGP(inputs, outputs, input_transform=transform)
    fit_gpytorch_mll(ExactMarginalLogLikelihood(model.likelihood, model))
    return model


class BoTorch:
    """`SingleTaskGP` on one-hot choices after ten Sobol points, with log EI or its noisy form."""

    def __init__(self, problem: Problem, seed: int) -> None:
        torch.manual_seed(seed)
        self.problem, self.specs = problem, list(problem.space.values())
        self.sobol = torch.quasirandom.SobolEngine(len(self.specs), scramble=True, seed=seed)
        self.levels = {
            axis: spec if isinstance(spec, list) else list(range(spec[0], spec[1] + 1))
            for axis, spec in enumerate(self.specs)
            if not isinstance(spec[0], float)
        }
        self.inputs, self.outputs = [], []

    def ask(self, count: int) -> list[dict]:
        if len(self.outputs) < 10:
            found = self.sobol.draw(count, dtype=torch.float64)
            for axis, levels in self.levels.items():
                found[:, axis] = (found[:, axis] * len(levels)).floor()
        else:
            found = self._best(count).detach()
        self.inputs += list(found)
        return [
            {
                name: self.levels[axis][round(x)] if axis in self.levels else x
                for axis, (name, x) in enumerate(zip(self.problem.space, row, strict=True))
            }
            for row in found.tolist()
        ]

    def tell(self, points: list[dict], values: list[float]) -> None:
        self.outputs += values

    def _best(self, count: int) -> torch.Tensor:
        inputs, outputs = torch.stack(self.inputs), torch.tensor(self.outputs).double()[:, None]
        sizes = {axis: len(levels) for axis, levels in self.levels.items()}
        tops = [sizes.get(axis, 2) - 1 for axis in range(len(self.specs))]
        bounds = torch.tensor([[0] * len(tops), tops], dtype=torch.float64)
        choices = {axis: n for axis, n in sizes.items() if isinstance(self.specs[axis], list)}
        others = [axis for axis in range(len(tops)) if axis not in choices]
        transform = Normalize(len(tops), indices=others, bounds=bounds[:, others])
        if choices:
            encoders = {
                axis: lambda x, n=n: torch.nn.functional.one_hot(x, n)
                for axis, n in choices.items()
            }
            hot = NumericToCategoricalEncoding(len(tops), choices, encoders)
            transform = ChainedInputTransform(unit=transform, hot=hot)
        if listed := len(sizes) == len(tops):  # encoded once, which is far quicker
            every = torch.cartesian_prod(*(torch.arange(n).double() for n in sizes.values()))
            every = every[torch.cdist(every, inputs).amin(dim=1) > 0.5]
            encoded, inputs, transform = transform(every), transform(inputs), None
        model = fitted(inputs, outputs, transform)
        if self.problem.noise or count > 1:
            criterion = qLogNoisyExpectedImprovement(model, inputs)
        else:
            criterion = LogExpectedImprovement(model, outputs.max())
        if listed:
            found = optimize_acqf_discrete(criterion, count, encoded)[0]
            return every[torch.cdist(found, encoded).argmin(dim=1)]
        if not sizes:
            return optimize_acqf(criterion, bounds, count, num_restarts=10, raw_samples=512)[0]
        values = {axis: [float(i) for i in range(n)] for axis, n in sizes.items()}
        return optimize_acqf_mixed_alternating(
            criterion,
            bounds,
            discrete_dims={axis: v for axis, v in values.items() if axis not in choices},
            cat_dims={axis: v for axis, v in values.items() if axis in choices},
            num_restarts=10,
            raw_samples=512,
        )[0]


OPTIMISERS = {"uqrl": Ours, "Optuna": Optuna, "BoTorch": BoTorch}


def regret(optimiser: str, problem: Problem, seed: int) -> tuple[float, float]:
    """The true shortfall of the trial with the best result, and the seconds of CPU."""
    began, random = time.process_time(), np.random.default_rng([seed, 4])
    searcher, results = OPTIMISERS[optimiser](problem, seed), []
    while len(results) < problem.trials:
        points = searcher.ask(problem.batch)
        truths = list(map(problem.truth, points))
        values = [truth + problem.noise * random.normal() for truth in truths]
        searcher.tell(points, values)
        results += zip(values, truths, strict=True)
    return problem.optimum - max(results)[1], time.process_time() - began

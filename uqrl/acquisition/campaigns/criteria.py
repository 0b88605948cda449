"""From beliefs to a score for each setting, by way of a BoTorch acquisition function."""

import inspect
from collections.abc import Callable
from functools import cached_property
from typing import Any

import torch
from botorch.acquisition.analytic import _log_ei_helper
from botorch.acquisition.max_value_entropy_search import qLowerBoundMaxValueEntropy
from botorch.acquisition.multi_objective.analytic import ExpectedHypervolumeImprovement
from botorch.models.model import ModelList
from botorch.utils.multi_objective.box_decompositions import FastNondominatedPartitioning
from botorch.utils.multi_objective.pareto import is_non_dominated
from torch import Tensor

from uqrl.acquisition.campaigns.outlook import Outlook
from uqrl.acquisition.campaigns.table import CriterionRow
from uqrl.core.arrays import thinned
from uqrl.core.errors import UqrlError
from uqrl.core.registry import imported
from uqrl.heads.botorch_models import HeadModel
from uqrl.heads.functions import GaussianFunction

Score = Callable[[Tensor], Tensor]
"""From features, `rows x width`, to a number for each row. More is better."""

_OFFERED = (
    "best_f",
    "X_baseline",
    "X_pending",
    "candidate_set",
    "ref_point",
    "partitioning",
    "once",
    "turn",
)
_MOST_BASELINE, _MOST_DRAWN = 32, 500
_SCOUT_EVERY, _SCOUT_SDS = 5, 30.0
# Sds by which an unexplored setting's noise is hoped to be lower (Makarova et al. 2021).
_HOPE = 1.0


class Situation:
    """What acquisition functions are made from, under BoTorch's names.

    Inputs are features, and outputs are standardised, with more being better.
    """

    def __init__(self, outlook: Outlook, pending: Tensor, candidates: Tensor) -> None:
        self._outlook, self._pending, self.candidate_set = outlook, pending, candidates
        self._functions = outlook.worth(_HOPE)
        self.once = not outlook.plan.revisit and outlook.plan.space.every is not None
        self.turn = int((~outlook.history.pending).sum()) + len(pending)
        self.X_pending = pending if len(pending) else None

    def model(self, *, with_pending: bool) -> Any:
        """A failed trial leaves no doubt to draw the search back, and nor need a pending one."""
        outlook = self._outlook
        failed = outlook.tried[outlook.history.failed][-1000:]
        settled = torch.cat([failed, self._pending]) if with_pending else failed
        models = [HeadModel(function.having_tried(settled)) for function in self._functions]
        return models[0] if len(models) == 1 else ModelList(*models)

    @property
    def best_f(self) -> Tensor:
        return self._believed.max()

    @property
    def X_baseline(self) -> Tensor:
        means = self._believed[: len(self._rivals)]
        merit = means.sum(dim=1) + 100 * is_non_dominated(means)
        return self._rivals[merit.argsort(descending=True)[:_MOST_BASELINE]]

    @cached_property
    def ref_point(self) -> list[float]:
        """Beyond the front's worst values by a share of its extent, or of all that was seen.

        Where a limit says how bad an objective may be, it is that.
        """
        front, seen = self._front, self._believed
        margin = torch.maximum(
            0.3 * (front.amax(0) - front.amin(0)), 0.1 * (seen.amax(0) - seen.amin(0))
        )
        point = front.amin(dim=0) - margin.clamp_min(0.05)
        for axis, floor in self._outlook.plan.floors().items():
            point[axis] = self._outlook.objectives[axis].warp(point.new_tensor(floor))
        return point.tolist()

    @property
    def partitioning(self) -> Any:
        most = (200, 60, 25)[len(self._functions) - 2]  # the cells multiply with the objectives
        front = self._front[thinned(len(self._front), most)]
        return FastNondominatedPartitioning(front.new_tensor(self.ref_point), front)

    @cached_property
    def _rivals(self) -> Tensor:
        outlook = self._outlook
        rows = outlook.contenders if len(outlook.contenders) else outlook.history.measured
        return outlook.tried[rows]

    @cached_property
    def _believed(self) -> Tensor:
        """The means of the trials to beat, and then of pending ones that are likely to count."""
        likely = self._pending
        if len(likely):
            likely = likely[self._outlook.log_chance(likely) > -0.7]
        inputs = torch.cat([self._rivals, likely])
        means = torch.stack([function.parts(inputs)[0] for function in self._functions], dim=1)
        if not len(self._outlook.contenders):  # anything that is allowed would be an improvement
            return means.amin(dim=0).expand_as(means)
        return means

    @cached_property
    def _front(self) -> Tensor:
        return self._believed[is_non_dominated(self._believed)]


def score_for(row: CriterionRow, outlook: Outlook, pending: Tensor, candidates: Tensor) -> Score:
    """The acquisition function, weighed by the chance that a setting works and meets the limits."""
    make = imported(row.make)
    situation, takes = Situation(outlook, pending, candidates), inspect.signature(make).parameters
    given = {name: getattr(situation, name) for name in _OFFERED if name in takes}
    model = situation.model(with_pending="X_pending" not in takes)
    try:
        inspect.signature(make).bind(model, **given, **row.options)
    except TypeError as error:
        raise UqrlError(
            f"Cannot make the acquisition function: {error}. It is given the model and any of "
            f"{', '.join(_OFFERED)} that it names. Bind the rest with functools.partial."
        ) from None
    function = make(model, **given, **row.options)
    risky = bool(outlook.plan.limits) or outlook.history.failed.any()
    weight = 2 * function(candidates[:256, None]).std() if risky and row.scale == "any" else 1

    def score(inputs: Tensor) -> Tensor:
        values = function(inputs[:, None])
        values = values.clamp_min(1e-300).log() if row.scale == "gain" else values
        return values + weight * outlook.log_chance(inputs) if risky else values

    return score


def augmented_log_ei(model: HeadModel, best_f: Tensor, once: bool) -> Score:
    """Times the share of doubt that a trial would remove (Huang et al. 2006).

    Without that, noise would hold the search at the best point for good. That cannot happen
    where settings are discrete and each is tried `once`.
    """

    def score(inputs: Tensor) -> Tensor:
        mean, variance = model.function.moments(rows := inputs[:, 0])
        sd, noise = variance.sqrt(), model.function.noise(rows)
        removed = -torch.expm1(-(variance / noise).log1p() / 2)
        return _log_ei_helper((mean - best_f) / sd) + (sd if once else sd * removed).log()

    return score


def hypervolume(model: Any, ref_point: list[float], partitioning: Any, turn: int) -> Any:
    """Expected improvement of the front, but now and then by a wild hope of the unexplored.

    A front always has gaps to fill, so its search would otherwise never look for a better one.
    """

    def hopeful(function: GaussianFunction) -> HeadModel:
        return HeadModel(function.shifted(lambda x: _SCOUT_SDS * function.moments(x)[1].sqrt()))

    if turn % _SCOUT_EVERY == 0:
        model = ModelList(*(hopeful(each.function) for each in model.models))
    return ExpectedHypervolumeImprovement(model, ref_point, partitioning)


def thompson(model: Any) -> Score:
    """One joint draw over the points that could be best. The others get their lower bounds."""

    def drawn(inputs: Tensor) -> Tensor:
        posterior = model.posterior(inputs)
        mean, sd = posterior.mean.flatten(), posterior.variance.flatten().sqrt()
        hopeful = (mean + 3 * sd).argsort(descending=True)[:_MOST_DRAWN]
        draw = model.posterior(inputs[hopeful, 0]).rsample().flatten()
        return (mean - 3 * sd).index_put((hopeful,), draw)

    return drawn


def max_value_entropy(model: Any, candidate_set: Tensor, X_baseline: Tensor) -> Any:
    """Moss et al. 2021."""
    return qLowerBoundMaxValueEntropy(model, candidate_set, train_inputs=X_baseline)

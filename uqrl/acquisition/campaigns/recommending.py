"""What to use, now that the trials are in."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import torch
from botorch.utils.multi_objective.pareto import is_non_dominated

from uqrl.acquisition.campaigns.history import History
from uqrl.acquisition.campaigns.journal import Trial
from uqrl.acquisition.campaigns.outlook import Outlook
from uqrl.acquisition.campaigns.space import keys
from uqrl.core.errors import UqrlError


class Interval(NamedTuple):
    """A believed value, and the ends of its 95% interval."""

    value: float
    low: float
    high: float


@dataclass(frozen=True)
class Recommendation:
    """A setting that was tried.

    Attributes:
        believed: the model's risk of each objective there; by default, its mean.
        observed: the mean of each outcome over the `trials` that worked there.
        failures: trials there that did not.
    """

    settings: dict[str, Any]
    believed: dict[str, Interval]
    observed: dict[str, float]
    trials: int
    failures: int


def require_contenders(history: History) -> None:
    if not history.measured.any():
        failed = f" All {history.failed.sum():,} that were run failed." * bool(history.failed.any())
        raise UqrlError(f"No trial has a result yet.{failed}")
    if not history.allowed.any():
        raise UqrlError("No trial with a result lies within today's bounds and limits.")
    if not history.acceptable.any():
        texts = "; ".join(dict.fromkeys(limit.text for limit in history.plan.limits))
        raise UqrlError(f"No trial has yet met the limits: {texts}.")


def believed_front(outlook: Outlook) -> list[Recommendation]:
    """The tried settings that no other is believed to beat, the most balanced first."""
    history, plan = outlook.history, outlook.plan
    rows = outlook.contenders if len(outlook.contenders) else np.flatnonzero(history.acceptable)
    estimates = outlook.estimates(history.points[rows])
    if history.measured.sum() < 3:  # too few to say how large the noise is
        estimates[1:] = np.nan
    gains = estimates[0] * list(plan.signs.values())
    front = np.flatnonzero(is_non_dominated(torch.from_numpy(gains)))
    lag = (gains[front].max(axis=0) - gains[front]) / np.ptp(gains[front], axis=0).clip(1e-300)
    names, found = np.array(keys(history.points), object), {}
    for place in front[np.square(lag).sum(axis=1).argsort()]:
        there = np.array([name == names[rows[place]] for name in names])
        same = history.measured & there
        seen = {name: values[same] for name, values in history.outcomes.items()}
        found[names[rows[place]]] = Recommendation(
            plan.described(history.points[rows[place], None])[0],
            {n: Interval(*estimates[:, place, i].tolist()) for i, n in enumerate(plan.signs)},
            {
                name: float(np.nanmean(values))
                for name, values in seen.items()
                if np.isfinite(values).any()
            },
            int(same.sum()),
            int((history.failed & there).sum()),
        )
    return list(found.values())


def observed_front(history: History) -> list[Trial]:
    """The trials that met every limit, and that no other such trial beat."""
    rows = np.flatnonzero(history.acceptable)
    unbeaten = is_non_dominated(torch.from_numpy(history.gains[rows])).numpy()
    return [history.trials[row] for row in rows[unbeaten]]

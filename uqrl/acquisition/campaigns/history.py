"""A campaign's trials as arrays, in today's space."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np
import pandas as pd

from uqrl.acquisition.campaigns.journal import Trial
from uqrl.acquisition.campaigns.limits import Limit
from uqrl.acquisition.campaigns.parameters import Floats
from uqrl.acquisition.campaigns.plan import Plan
from uqrl.acquisition.campaigns.space import Flags, keys


class History:
    """Trials whose settings today's parameters cannot express are left out.

    Attributes:
        outcomes: by name, with NaN where there is none.
        gains: the objectives, signed so that more is better: `trials x objectives`.
    """

    def __init__(self, plan: Plan, trials: Sequence[Trial]) -> None:
        points = plan.space.points(trial.settings for trial in trials)
        usable = ~np.isnan(points).any(axis=1)
        self.plan, self.points = plan, points[usable]
        self.trials = [
            trial for trial, kept in zip(trials, np.atleast_1d(usable), strict=True) if kept
        ]
        self.failed = np.array([trial.failed for trial in self.trials], bool)
        self.outcomes = {
            name: np.array([trial.outcomes.get(name, np.nan) for trial in self.trials], float)
            for name in plan.outcomes
        }
        self.gains = np.column_stack([sign * self.outcomes[n] for n, sign in plan.signs.items()])
        self.measured = ~np.isnan(self.gains).any(axis=1)
        self.pending = np.array([trial.pending for trial in self.trials], bool) & ~self.measured

    def slack(self, limit: Limit) -> Floats:
        """How far each trial was on the right side of a limit on outcomes."""
        columns = dict(zip(self.plan.space.names, self.points.T, strict=True)) | self.outcomes
        used = np.sum([weight * columns[name] for name, weight in limit.weights.items()], axis=0)
        return limit.bound - used

    @cached_property
    def allowed(self) -> Flags:
        """Which trials have results, and could be suggested today."""
        space = self.plan.space
        allowed = self.measured & space.holds(self.points, as_run=True)
        if space.listed and space.every is not None:
            listed = set(keys(space.every))
            allowed &= np.array([key in listed for key in keys(self.points)], bool)
        return allowed

    @cached_property
    def acceptable(self) -> Flags:
        """Which allowed trials met the limits on outcomes, alone and with their replicates."""
        met = self.allowed.copy()
        for limit in self.plan.limits:
            slack = pd.Series(self.slack(limit))
            settings = pd.factorize(np.array(keys(self.points), object))[0]
            worse = np.minimum(slack, slack.groupby(settings).transform("mean"))
            met &= worse > 0 if limit.strict else worse >= -1e-12 * abs(limit.bound)
        return np.asarray(met)

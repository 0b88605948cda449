"""Checking results, and matching them to the trials that were asked for."""

import math
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from uqrl.acquisition.campaigns.journal import Trial
from uqrl.acquisition.campaigns.parameters import LARGEST, plain
from uqrl.acquisition.campaigns.plan import Plan
from uqrl.acquisition.campaigns.space import keys
from uqrl.core.errors import UqrlError
from uqrl.core.settings import number

NO_RESULTS = object()


def told(plan: Plan, settings: Any, results: Any) -> list[Trial]:
    """Trials from one setting and its result, or from many of each."""
    if isinstance(settings, Mapping | pd.Series):
        settings, results = [dict(settings)], [results]
    settings = _listed(settings)
    results = [None] * len(settings) if results is NO_RESULTS else _listed(results)
    results = [None if each is NO_RESULTS else each for each in results]
    if len(settings) != len(results):
        raise UqrlError(f"There are {len(settings):,} trials but {len(results):,} results.")
    trials = []
    for place, (given, result) in enumerate(zip(settings, results, strict=True)):
        try:
            own = checked_settings(plan, given, {})
            notes = {str(key): str(value) for key, value in given.items() if key not in own}
            plan.require_true_names(own, notes)
            trials.append(Trial(own, outcomes_of(plan, result), result is None, notes=notes))
        except UqrlError as error:
            raise UqrlError(f"The trial at position {place}: {error} Nothing changed.") from None
    return trials


def checked_settings(plan: Plan, given: Any, kept: Mapping[str, Any]) -> dict[str, Any]:
    """A value for each parameter. Those in `kept` are taken as they are."""
    if not isinstance(given, Mapping):
        raise UqrlError(f"Settings are a dict from names to values, not {given!r}.")
    settings = {}
    for name, parameter in zip(plan.space.names, plan.space.parameters, strict=True):
        if name in kept:
            settings[name] = kept[name]
            continue
        if name not in given and parameter.earlier is None:
            raise UqrlError(f"It has no {name}.")
        try:
            settings[name] = parameter.checked(given[name]) if name in given else parameter.earlier
        except UqrlError as error:
            raise UqrlError(f"In {name}: {error}") from None
    return settings


def outcomes_of(plan: Plan, result: Any) -> dict[str, float]:
    """From None, a number, a number for each outcome in order, or a dict."""
    if result is None:
        return {}
    if isinstance(result, pd.Series) and not isinstance(result.index, pd.RangeIndex):
        result = result.to_dict()
    if not isinstance(result, Mapping):
        values = result.tolist() if hasattr(result, "tolist") else result
        values = values if isinstance(values, list | tuple) else [values]
        result = (
            dict(zip(plan.outcomes, values, strict=True))
            if len(values) == len(plan.outcomes)
            else {}
        )
    if any(name not in result for name in plan.outcomes):
        raise UqrlError(f"A result needs a number for each of: {', '.join(plan.outcomes)}.")
    outcomes = {}
    for name in plan.outcomes:
        value = plain(result[name])
        if isinstance(value, float) and not math.isfinite(value):
            raise UqrlError(f"Its {name} is {value}. If the trial failed, give None.")
        outcomes[name] = float(number(name, value, -LARGEST, LARGEST))
    return outcomes


def matched(plan: Plan, trials: Sequence[Trial], known: Sequence[Trial]) -> list[Trial]:
    """The trials, with the number of a pending one that has the same settings, if there is one."""
    taken = {trial.number for trial in trials}
    pending = [trial for trial in known if trial.pending and trial.number not in taken]
    waiting = defaultdict(list)
    for key, trial in zip(keys_of(plan, pending), pending, strict=True):
        waiting[key].append(trial.number)
    return [
        replace(trial, number=waiting[key].pop(0)) if not trial.number and waiting[key] else trial
        for key, trial in zip(keys_of(plan, trials), trials, strict=True)
    ]


def keys_of(plan: Plan, trials: Sequence[Trial]) -> list[bytes]:
    return keys(plan.space.points(trial.settings for trial in trials))


def _listed(given: Any) -> list[Any]:
    if isinstance(given, pd.DataFrame):
        return given.to_dict("records")
    if not np.iterable(given) or isinstance(given, str | Mapping):
        raise UqrlError(f"Give a list with an entry for each trial, not {given!r:.80}.")
    return given.tolist() if hasattr(given, "tolist") else list(given)

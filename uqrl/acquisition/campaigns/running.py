"""`optimize`: a whole campaign on a Python function."""

import inspect
import math
import warnings
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from uqrl.acquisition.campaigns.campaign import Campaign, UsedUp
from uqrl.core.settings import number


def optimize(
    function: Callable[..., Any],
    space: Any,
    *,
    trials: int = 50,
    catch: type[Exception] | tuple[type[Exception], ...] = (),
    **options: Any,
) -> Campaign:
    """Try settings until there are `trials` or the space is used up, and return the campaign.

    Args:
        function: takes a dict of settings or, if it names them, keywords. It returns what
            `Campaign.tell` takes; None, NaN and infinity are failures.
        catch: errors that are failures too. Any other stops the loop, and has the campaign so far
            as its `campaign`.
        options: those of `Campaign`, of which `maximize` or `objectives` is needed.
    """
    number("trials", trials, 1, 1e6, whole=True)
    campaign = Campaign(space, **options)
    done = sum(not trial.pending for trial in campaign.journal.trials())
    waiting = campaign.pending()  # from a loop that was stopped
    try:
        for _ in range(done, int(trials)):
            try:
                settings = waiting.pop(0) if waiting else campaign.ask()[0]
            except UsedUp as error:
                warnings.warn(str(error), stacklevel=2)
                break
            try:
                result = _called(function, settings, campaign.plan.space.names)
            except catch:
                result = None
            campaign.tell(settings, None if _is_lost(result) else result)
    except BaseException as error:
        error.campaign = campaign  # type: ignore[attr-defined]
        raise
    return campaign


def _called(function: Callable[..., Any], settings: dict[str, Any], names: list[str]) -> Any:
    """With keywords if it takes them: the parameters, or a candidate's other columns too."""
    for keywords in ({name: settings[name] for name in names}, settings):
        try:
            inspect.signature(function).bind(**keywords)
        except (TypeError, ValueError):
            continue
        return function(**keywords)
    return function(dict(settings))


def _is_lost(result: Any) -> bool:
    values = result.tolist() if hasattr(result, "tolist") else result
    values = list(values.values()) if isinstance(values, Mapping) else values
    return any(isinstance(v, float) and not math.isfinite(v) for v in np.array(values, object).flat)

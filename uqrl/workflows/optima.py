"""Exact optima, each solved once however many tables and figures ask for it."""

from functools import lru_cache

from uqrl.core.risk import Risk
from uqrl.envs.model import Model, World
from uqrl.envs.outcomes import Outcomes, TooLarge, exact_outcomes
from uqrl.envs.solver import best_policy
from uqrl.envs.sources import Source


def optimum(source: Source, risk: Risk) -> Outcomes | None:
    """The best policy's outcomes; None if the dynamics are unknown or past the solver's limits."""
    if source.world:
        return _in_world(source.world, risk)
    return _in_model(source.model, risk) if source.model else None


@lru_cache(maxsize=64)
def _in_world(world: World, risk: Risk) -> Outcomes | None:
    return _in_model(world.model(), risk)


def _in_model(model: Model, risk: Risk) -> Outcomes | None:
    try:
        return exact_outcomes(model, best_policy(model, risk))
    except TooLarge:
        return None

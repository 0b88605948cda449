"""The best policy for a risk of the whole episode's undiscounted return.

Each risk becomes a search over one number b, with a dynamic program at each b that is tried.
"""

import heapq
import math
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache
from typing import Any

import torch

from uqrl.core.distributions import GaussianMixture
from uqrl.core.risk import Risk
from uqrl.core.settings import number
from uqrl.envs.model import Model, World
from uqrl.envs.outcomes import Outcomes, Policy, exact_outcomes
from uqrl.envs.planning import Plan, Unrolled, best_for_mean
from uqrl.envs.sources import EnvLike, Source, open_source

_TOLERANCE = 1e-9


@dataclass(frozen=True)
class Solution:
    """The best policy under a risk, and the exact outcomes of following it."""

    risk: Risk
    policy: Policy
    outcomes: Outcomes
    horizon: int
    world: World | None

    @property
    def value(self) -> float:
        """The risk of the return, which no policy exceeds."""
        return float(self.risk.of(self.outcomes.returns))

    @property
    def mean(self) -> float:
        return float(self.outcomes.returns.mean)

    @property
    def sd(self) -> float:
        return float(self.outcomes.returns.variance.sqrt())

    @property
    def fall_probability(self) -> float:
        return float(self.outcomes.fall_probability)

    @property
    def cost_probability(self) -> float:
        """The chance of at least one fall or hazard."""
        return float(self.outcomes.cost_probability)

    def returns(self) -> list[dict[str, float]]:
        """Each possible return with its probability and the sd of any noise on it."""
        atoms = self.outcomes.returns
        columns = {"return": atoms.values, "probability": atoms.weights}
        if isinstance(atoms, GaussianMixture):
            columns["noise_sd"] = atoms.variances.sqrt()
        rows = zip(*(c[0].tolist() for c in columns.values() if c is not None), strict=True)
        return [dict(zip(columns, row, strict=True)) for row in rows]

    def action(self, state: int, time: int = 0, so_far: float = 0.0) -> int:
        """The best action in a state that can be reached in `time` steps with that return."""
        _, states, _ = self.outcomes.visits.shape
        number("state", state, 0, states - 1, whole=True)
        number("time", time, 0, self.horizon - 1, whole=True)
        earned = torch.tensor([[so_far]], dtype=torch.float64)
        return int(self.policy(time, torch.tensor([[state]]), earned))


def solve(
    env: EnvLike, *, risk: str | Risk = "mean", env_options: Mapping[str, Any] | None = None
) -> Solution:
    """Solve a built-in environment, a map file, or FrozenLake, CliffWalking or Taxi exactly."""
    return solve_source(open_source(env, env_options), Risk.parse(risk))


def solve_source(source: Source, risk: Risk) -> Solution:
    model = source.require_model()
    policy = best_policy(model, risk)
    return Solution(risk, policy, exact_outcomes(model, policy), model.horizon, source.world)


def best_policy(model: Model, risk: Risk) -> Policy:
    if risk.neutral:
        return best_for_mean(model)
    search = {"mean-std": _best_mean_std, "quantile": _best_quantile, "cvar": _best_cvar}
    return search[risk.kind](Unrolled(model), risk.level).policy


def _best_quantile(world: Unrolled, share: float) -> Plan:
    """Bisect for the greatest b that the return can be kept under with a chance below `share`."""

    def plan(b: float) -> Plan:
        return world.minimise(lambda end: end.below(end.values.new_tensor(b)))

    low, high = _span(world)
    best = plan(low)
    while (b := _split(world, low, high)) is not None:
        attempt = plan(b)
        if attempt.loss < share * (1 - 1e-12):
            low, best = b, attempt
        else:
            high = b
    return best


def _best_cvar(world: Unrolled, share: float) -> Plan:
    """Branch and bound on b - E[max(b - R, 0)] / share (Bauerle and Ott 2011)."""

    def plan(b: float) -> Plan:
        return world.minimise(lambda end: end.shortfall(end.values.new_tensor(b)))

    tried: dict[float, tuple[float, float]] = {}

    def value(b: float) -> float:
        if b not in tried:
            attempt = plan(b)
            tried[b] = (b - attempt.loss / share, attempt.mean)
        return tried[b][0]

    def ceiling(low: float, high: float) -> float:
        # The least shortfall never falls as b rises, and rises no faster than b.
        first, last = value(low), value(high)
        bound = first + (high - low) * (1 - share) + share * (last - first)
        if world.noise[0] and not len(_returns_between(world, low, high)):
            curvature = 1 / (math.sqrt(2 * math.pi) * world.noise[0] * share)
            return min(bound, max(first, last) + curvature * (high - low) ** 2 / 8)
        return bound

    span = _span(world)
    queue = [(-ceiling(*span), *span)]
    while queue and -queue[0][0] > max(tried.values())[0] - _TOLERANCE:
        _, low, high = heapq.heappop(queue)
        if (b := _split(world, low, high, finest=1e-4 * world.noise[0])) is not None:
            for part in ((low, b), (b, high)):
                heapq.heappush(queue, (-ceiling(*part), *part))
    top = max(tried.values())[0]
    return plan(max((b for b in tried if value(b) > top - _TOLERANCE), key=lambda b: tried[b][1]))


def _best_mean_std(world: Unrolled, weight: float) -> Plan:
    """Search the corners of the polygon of (E[R], E[R^2]), over which the risk is convex.

    The least E[(R - b)^2] finds the corner where a line of slope 2b touches. The best corner has
    b = mean + sd / weight.
    """

    def plan(b: float) -> Plan:
        return world.minimise(lambda end: (end.mean - b).square() + end.variance)

    @cache
    def corner(b: float) -> tuple[float, float]:
        attempt = plan(b)
        return attempt.mean, attempt.loss + 2 * b * attempt.mean - b * b

    def value(mean: float, square: float) -> float:
        return mean - weight * math.sqrt(max(square - mean**2, 0))

    low, high = _span(world)
    stack = [(low, high + (high - low) / (2 * weight))]
    best = max(stack[0], key=lambda b: value(*corner(b)))
    while stack:
        low, high = stack.pop()
        (left, left_square), (right, right_square) = corner(low), corner(high)
        if right - left < _TOLERANCE:
            continue
        # Corners between these two lie in the triangle under their chord, above their lines.
        b = (right_square - left_square) / (2 * (right - left))
        apex = (left * (b - low) + right * (high - b)) / (high - low)
        apex_square = left_square + 2 * low * (apex - left)
        ceiling = value(apex, apex_square) if apex_square >= apex**2 else right
        if low < b < high and ceiling > value(*corner(best)) + _TOLERANCE:
            best = max(best, b, key=lambda b: value(*corner(b)))
            if left + _TOLERANCE < corner(b)[0] < right - _TOLERANCE:
                stack += [(low, b), (b, high)]
    return plan(best)


def _span(world: Unrolled) -> tuple[float, float]:
    """Numbers below and above every return."""
    margin = 1 + 9 * world.noise[1]
    return float(world.returns[0]) - margin, float(world.returns[-1]) + margin


def _returns_between(world: Unrolled, low: float, high: float) -> torch.Tensor:
    return world.returns[(world.returns > low) & (world.returns < high)]


def _split(world: Unrolled, low: float, high: float, finest: float = _TOLERANCE) -> float | None:
    """A b worth trying between two others: a possible return, or with noise any number."""
    if len(inside := _returns_between(world, low, high)):
        return float(inside[len(inside) // 2])
    return (low + high) / 2 if world.noise[0] and high - low > finest else None

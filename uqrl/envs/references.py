"""Exact figures to set beside what agents do and believe."""

from dataclasses import replace

import torch
from torch import Tensor

from uqrl.envs.model import Model
from uqrl.envs.outcomes import Tables, exact_outcomes
from uqrl.envs.planning import best_for_mean

_MOST_CORNERS = 64


def safety_frontier(model: Model) -> list[tuple[float, float]]:
    """The best mean return at each chance of a fall: the corners, as (chance, mean), safest first.

    The best policy for the mean less a price on falling is a corner. At the price which makes two
    corners equal, any corner between them is better than both. Mixtures fill in the edges.
    """

    def corner(price: float) -> tuple[float, float]:
        priced = replace(model, reward=model.reward - price * model.falls)
        outcomes = exact_outcomes(model, best_for_mean(priced))
        return float(outcomes.fall_probability), float(outcomes.returns.mean)

    scale = float(abs(model.reward).max() or 1) * model.horizon
    ends = corner(1e5 * scale), corner(1e-10 * scale)
    corners, gaps = set(ends), [ends]
    while gaps and len(corners) < _MOST_CORNERS:
        safer, bolder = gaps.pop(0)
        if bolder[0] - safer[0] < 1e-6:
            continue
        price = (bolder[1] - safer[1]) / (bolder[0] - safer[0])
        chance, mean = found = corner(price)
        if mean - safer[1] - price * (chance - safer[0]) > 1e-8 * scale:
            corners.add(found)
            gaps += [(safer, found), (found, bolder)]
    return sorted(corners)


def return_moments(model: Model, actions: Tensor, gamma: float) -> tuple[Tensor, Tensor]:
    """The mean and variance of the discounted return from each state, with the horizon ahead.

    Args:
        actions: each policy's action in each state, `policies x states`, as are the results.
    """
    tables, taken = Tables(model), (torch.arange(model.states), actions)
    chance, reward, noise = tables.chance[taken], tables.reward[taken], tables.noise[taken]
    following, discount = (
        tables.following[taken].flatten(1),
        gamma * (~tables.terminated[taken]).double(),
    )
    mean = variance = torch.zeros(actions.shape, dtype=torch.float64)
    for _ in range(model.horizon):
        ahead, spread = (table.gather(1, following).view_as(chance) for table in (mean, variance))
        returns = reward + discount * ahead
        mean = (chance * returns).sum(dim=-1)
        each = (returns - mean[..., None]).square() + noise.square() + discount.square() * spread
        variance = (chance * each).sum(dim=-1)
    return mean, variance

"""The exact distribution of a policy's episodes, by pushing probability through the model."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import torch
from torch import Tensor

from uqrl.core.distributions import Atoms, GaussianMixture
from uqrl.core.errors import UqrlError
from uqrl.envs.model import Model

Policy = Callable[[int, Tensor, Tensor], Tensor]
"""(time, states, returns so far) to actions. Each tensor is `policies x rows`."""

_NEGLIGIBLE = 1e-18
_MAX_BRANCHES = 200_000_000


class TooLarge(UqrlError):
    """An exact calculation would take more than its stated limit."""


@dataclass(frozen=True)
class Outcomes:
    """What becomes of an episode under each of some policies, which are the first axis.

    Attributes:
        returns: the distribution of the undiscounted return.
        cost_probability: the chance of at least one fall or hazard.
        visits: how often each action is taken in each state, `policies x states x actions`.
    """

    returns: Atoms
    fall_probability: Tensor
    cost_probability: Tensor
    visits: Tensor


class Tables:
    """A model's columns as CPU tensors.

    Rewards are rounded at about the 13th digit, so that their sums are exact and equal returns
    merge in whatever order they were earned.
    """

    def __init__(self, model: Model) -> None:
        self.chance, self.following, reward, self.noise, self.terminated, self.cost, _ = (
            torch.tensor(getattr(model, name)) for name in Model.COLUMNS
        )
        _, exponent = math.frexp(float(reward.abs().max()) * model.horizon)
        unit = 2.0 ** (exponent - 52)
        self.reward = (reward / unit).round() * unit
        self.start, self.horizon = torch.tensor(model.start), model.horizon


def merge(labels: Tensor, numbers: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """The distinct (label, number) pairs in order, and where each given pair is among them."""
    values, rank = numbers.unique(return_inverse=True)
    size = max(len(values), 1)
    keys, place = (labels * size + rank).unique(return_inverse=True)
    return keys // size, values[keys % size], place


def exact_outcomes(model: Model, policy: Policy, policies: int = 1) -> Outcomes:
    """Follow `policies` deterministic policies at once, over (state, time, return so far)."""
    tables = Tables(model)
    first = tables.start.nonzero().squeeze(1)
    owner, state = torch.arange(policies).repeat_interleave(len(first)), first.repeat(policies)
    so_far = tables.start.new_zeros(len(state))
    mass = tables.start[state, None].repeat(1, 2)  # all of it, and the part with no cost yet
    visits = mass.new_zeros(policies, model.states, model.actions)
    falls, costs = mass.new_zeros(2, policies)
    endings, branches = [], 0

    for time in range(model.horizon):
        column = _columns(owner)
        grids = (_spread(x, owner, column, policies) for x in (state, so_far))
        action = policy(time, *grids)[owner, column]
        visits.index_put_((owner, state, action), mass[:, 0], accumulate=True)

        chance = tables.chance[state, action]
        parent, outcome = (chance * mass[:, :1] > _NEGLIGIBLE).nonzero().unbind(1)
        if (branches := branches + len(parent)) > _MAX_BRANCHES:
            raise TooLarge("This world is too large to evaluate exactly. Sample episodes instead.")
        edge = (state[parent], action[parent], outcome)
        owner, mass = owner[parent], mass[parent] * chance[parent, outcome, None]
        so_far = so_far[parent] + tables.reward[edge]
        costly, terminated = tables.cost[edge] > 0, tables.terminated[edge]
        falls.index_add_(0, owner, mass[:, 0] * (costly & terminated))
        costs.index_add_(0, owner, mass[:, 1] * costly)
        mass[:, 1] *= ~costly

        ends = terminated | (time == model.horizon - 1)
        endings.append((owner[ends], so_far[ends], tables.noise[edge][ends], mass[ends, 0]))
        if ends.all():
            break
        labels = owner * model.states + tables.following[edge]
        labels, so_far, place = merge(labels[~ends], so_far[~ends])
        mass = mass.new_zeros(len(labels), 2).index_add_(0, place, mass[~ends])
        owner, state = labels // model.states, labels % model.states

    returns = _distribution(*map(torch.cat, zip(*endings, strict=True)), policies=policies)
    return Outcomes(returns, falls, costs, visits)


def _distribution(*ending: Tensor, policies: int) -> Atoms:
    owner, returns, noise, mass = ending
    sds, rank = noise.unique(return_inverse=True)
    labels, returns, place = merge(owner * len(sds) + rank, returns.round(decimals=10))
    mass = mass.new_zeros(len(labels)).index_add_(0, place, mass)
    owner, noise = labels // len(sds), sds[labels % len(sds)]
    column = _columns(owner)
    values, weights, sd = (_spread(x, owner, column, policies) for x in (returns, mass, noise))
    return (
        GaussianMixture(values, weights, variances=sd**2) if sds.any() else Atoms(values, weights)
    )


def _columns(owner: Tensor) -> Tensor:
    """Each entry's position among those of its owner; owners ascend."""
    return torch.arange(len(owner)) - torch.searchsorted(owner, owner)


def _spread(entries: Tensor, owner: Tensor, column: Tensor, owners: int) -> Tensor:
    """A row per owner, padded with zeros."""
    return entries.new_zeros(owners, int(column.max()) + 1).index_put_((owner, column), entries)

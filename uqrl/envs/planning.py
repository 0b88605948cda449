"""Dynamic programming: the policy with the least expected loss of the episode's return."""

from collections.abc import Callable
from dataclasses import dataclass

import torch
from torch import Tensor

from uqrl.core.distributions import Atoms, GaussianMixture
from uqrl.envs.model import Model
from uqrl.envs.outcomes import Policy, Tables, TooLarge, merge

_MAX_BACKUPS = 4_000_000_000
_MAX_EDGES = 60_000_000

Loss = Callable[[Atoms], Tensor]
"""The expected loss of each of a batch of final returns."""


def best_for_mean(model: Model) -> Policy:
    """Backward induction over (state, time): the mean does not depend on the return so far."""
    if (backups := model.chance.size * model.horizon) > _MAX_BACKUPS:
        raise TooLarge(
            f"Solving this world takes {backups:,} backups, and the limit is {_MAX_BACKUPS:,}. "
            "Set a shorter horizon."
        )
    tables = Tables(model)
    immediate = (tables.chance * tables.reward).sum(dim=-1)
    going_on = tables.chance * ~tables.terminated
    value = immediate.new_zeros(model.states)
    actions = torch.empty(model.horizon, model.states, dtype=torch.int16)
    for time in reversed(range(model.horizon)):
        future = value.take(tables.following).mul_(going_on).sum(dim=-1)
        value, actions[time] = future.add_(immediate).max(dim=-1)
    return lambda time, states, _: actions[time][states].long()


@dataclass(frozen=True)
class Plan:
    """A policy, its expected loss and its mean return."""

    policy: Policy
    loss: float
    mean: float


@dataclass(frozen=True)
class _Layer:
    """The (state, return so far) pairs of one time, in order.

    `children`, `pairs x actions x outcomes`, indexes the next layer's pairs and then `endings`.
    """

    states: Tensor
    so_far: Tensor
    children: Tensor
    endings: GaussianMixture


class Unrolled:
    """Every (time, state, return so far) that some policy can reach.

    Attributes:
        returns: every final return that can occur, ascending, before reward noise.
        noise: the least and the greatest sd of that noise, where there is any; else zeros.
    """

    def __init__(self, model: Model) -> None:
        self._tables = tables = Tables(model)
        self._layers: list[_Layer] = []
        sds, noise_rank = tables.noise.unique(return_inverse=True)
        states = tables.start.nonzero().squeeze(1)
        so_far, edges = tables.start.new_zeros(len(states)), 0
        while len(states):
            # Layers do not shrink in a world with loops, so this one bounds all those to come.
            size, to_come = len(states) * model.chance[0].size, model.horizon - len(self._layers)
            edges += size
            if edges + size * (to_come - 1) > _MAX_EDGES:
                raise TooLarge(
                    f"This world has more than {_MAX_EDGES:,} branches of state, time and return, "
                    "the limit for an exact risk. Set a shorter horizon, or solve for the mean."
                )
            ends = tables.terminated[states] | (len(self._layers) == model.horizon - 1)
            # Endings get labels past the last state, which sorts them after the pairs that go on.
            labels = torch.where(ends, model.states + noise_rank[states], tables.following[states])
            labels, returns, children = merge(labels, so_far[:, None, None] + tables.reward[states])
            live = int((labels < model.states).sum())
            variances = sds[labels[live:] - model.states, None].square()
            endings = GaussianMixture(returns[live:, None], variances=variances)
            self._layers.append(_Layer(states, so_far, children.int(), endings))
            states, so_far = labels[:live], returns[:live]
        self.returns = torch.cat([layer.endings.values for layer in self._layers]).unique()
        positive = sds[sds > 0].tolist() or [0.0]
        self.noise = (min(positive), max(positive))

    def minimise(self, loss: Loss) -> Plan:
        """The policy of least expected loss. Ties go to the higher mean return."""
        losses = means = self.returns[:0]
        actions: list[Tensor] = []
        for layer in reversed(self._layers):
            chance, children = self._tables.chance[layer.states], layer.children.view(-1)
            losses, means = (
                torch.cat(parts).index_select(0, children).view_as(chance).mul_(chance).sum(dim=-1)
                for parts in ((losses, loss(layer.endings)), (means, layer.endings.mean))
            )
            least = losses.amin(dim=-1, keepdim=True)
            means, action = means.masked_fill_(losses > least * (1 + 1e-13), -torch.inf).max(dim=-1)
            losses = least.squeeze(-1)
            actions.insert(0, action.short())

        def policy(time: int, states: Tensor, so_far: Tensor) -> Tensor:
            return actions[time][self._locate(self._layers[time], states, so_far)].long()

        start = self._tables.start[self._layers[0].states]
        return Plan(policy, float(start @ losses), float(start @ means))

    @staticmethod
    def _locate(layer: _Layer, states: Tensor, so_far: Tensor) -> Tensor:
        values, rank = layer.so_far.unique(return_inverse=True)
        nearest = torch.bucketize(so_far, (values[1:] + values[:-1]) / 2)
        place = torch.searchsorted(
            layer.states * len(values) + rank, states * len(values) + nearest
        )
        return place.clamp_max(len(rank) - 1)

"""A frozen copy of a head, from which Q-learning bootstraps."""

from collections.abc import Callable

import torch
from torch import Tensor

from uqrl.agents.learner import best_action
from uqrl.agents.replay import Transitions
from uqrl.core.rows import read_rows
from uqrl.heads.ensemble import Ensemble
from uqrl.heads.network import StackedNetwork

Judge = Callable[[Tensor, Transitions], tuple[Tensor, Tensor]]
"""From predictions and their batch, the members' to bootstrap from and their actions' scores."""


class TargetNetwork:
    def __init__(self, head: Ensemble, judge: Judge) -> None:
        self._head, self._judge = head, judge
        self._network = StackedNetwork([tensor.clone() for tensor in head.network.parameters])

    def state(self) -> dict[str, Tensor]:
        return self._head.by_seed("network", self._network.parameters)

    def catch_up(self) -> None:
        torch._foreach_copy_(self._network.parameters, self._head.network.parameters)

    def ahead(self, batch: Transitions) -> Tensor:
        """The best next action's quantiles, ascending: `rows x members x quantiles`."""
        following = batch["following"].unflatten(0, (self._head.seeds, -1))
        values = self._head.predict(following, self._network)
        return _of_best_action(values, self._judge, batch).flatten(0, 1)


class TargetTable:
    """The same over finite states without action masks, evaluated once per state."""

    def __init__(self, head: Ensemble, judge: Judge) -> None:
        self._head, self._judge = head, judge
        self._table = self._tabulate()
        self._rows = self._table.flatten(0, 1).flatten(1)

    def state(self) -> dict[str, Tensor]:
        return {"table": self._table}

    def catch_up(self) -> None:
        self._table.copy_(self._tabulate())

    def ahead(self, batch: Transitions) -> Tensor:
        rows = read_rows(self._rows, batch["following"] + batch["first_state"])
        return rows.view(-1, *self._table.shape[2:])

    def _tabulate(self) -> Tensor:
        return _of_best_action(self._head.predict(None), self._judge, {})


def _of_best_action(values: Tensor, judge: Judge, batch: Transitions) -> Tensor:
    """`seeds x rows x members x quantiles`."""
    values, scores = judge(values, batch)
    mask = batch["mask"].view(len(values), 1, *scores.shape[2:]) if "mask" in batch else None
    if values.shape[-1] == 1 and mask is None:
        chosen = scores.amax(dim=-1, keepdim=True)
    else:
        best = best_action(scores, mask)[..., None, None]
        chosen = values.take_along_dim(best, dim=3).squeeze(3).sort(dim=-1).values
    return chosen.transpose(1, 2).contiguous()

"""A head, fitted to one measured quantity."""

import math
from dataclasses import dataclass, replace
from typing import Any

import torch
from torch import Tensor

from uqrl.acquisition.campaigns.space import Space
from uqrl.acquisition.campaigns.warps import Warp
from uqrl.heads.functions import GaussianFunction
from uqrl.heads.gp import GaussianProcess
from uqrl.heads.head import Head, Problem, Rows
from uqrl.heads.kernels import Prior, tuned
from uqrl.heads.settings import GPSettings
from uqrl.heads.table import HEADS

_BEND, _BEND_SD = 4.0, 2.5
_TUNING_ROWS = range(150, 400)  # ten for each parameter, within these


@dataclass(frozen=True)
class Surrogate:
    """A fitted head, with the warp of the outcome that it was fitted to.

    Attributes:
        function: of features, in the units that `warp` gives.
        process: the GP behind it, or beside another head, in the units of `process_warp`.
    """

    function: GaussianFunction
    warp: Warp
    process: GaussianProcess
    process_warp: Warp

    @classmethod
    def fit(
        cls,
        space: Space,
        inputs: Tensor,
        outcomes: Tensor,
        seed: int,
        head: str = "gp",
        settings: Any = None,
        *,
        bend: bool = False,
        varying_noise: bool = False,
    ) -> "Surrogate":
        """High outcomes get the most care. With `bend`, the evidence chooses among warps."""
        own = settings if isinstance(settings, GPSettings) else GPSettings()
        own = replace(own, varying_noise=varying_noise or own.varying_noise)
        problem = Problem(own, inputs.shape[1:], 0, seed, inputs.device)
        process = GaussianProcess(problem)
        order = _best_and_random(outcomes, process.shuffled("rows", len(outcomes)))
        some = order[: min(max(10 * len(space.names), _TUNING_ROWS.start), _TUNING_ROWS.stop)]

        bends = torch.linspace(-_BEND, _BEND, 17).to(outcomes) if bend else outcomes.new_zeros(1)
        warps = Warp.of(outcomes, bends)
        # Ties count once, or a floor of zeros would be stretched without end.
        distinct = outcomes[some].unique()[:, None]
        slopes = warps.log_slopes(distinct).sum(dim=0)
        slopes -= (len(some) - len(distinct)) * warps.spread.log()
        log_odds = slopes - (bends / _BEND_SD).square() / 2
        kernel, shares, levels = tuned(
            inputs[some], warps(outcomes[some, None]), _prior(space, inputs), log_odds
        )
        warp = own_warp = warps.pick(best := shares.argmax(), levels[best])

        rows = Rows(lambda at: inputs[at], warp(outcomes))
        process.fit(rows, kernel, order)
        chosen: Head = process
        if HEADS[head].head_class() is not GaussianProcess:
            warp = warps.pick(best)
            chosen = HEADS[head].head_class()(replace(problem, settings=settings))
            chosen.fit(replace(rows, targets=warp(outcomes)))
        return cls(chosen.function(), warp, process, own_warp)


def _best_and_random(outcomes: Tensor, shuffled: Tensor) -> Tensor:
    """An order of the rows in which the highest take every fourth place."""
    places = torch.minimum(4 * outcomes.argsort(descending=True).argsort(), shuffled)
    return places.argsort(stable=True)


def _prior(space: Space, like: Tensor) -> Prior:
    """Firmer than the `gp` head's, since a few dozen results say little about length scales."""
    grow = math.log(len(space.names)) / 2
    lengths = [(grow - 1.2, 0.8) if each else (grow - 0.4, 0.6) for each in space.numeric]
    centres, spreads = like.new_tensor([(-5, 3), (0, 1), *lengths]).T
    groups = torch.tensor(space.groups, device=like.device)
    return Prior(centres, spreads, centres, groups, free_level=True)

"""All that a campaign believes about settings: their worth, and whether they will work."""

from functools import cached_property

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from uqrl.acquisition.campaigns.history import History
from uqrl.acquisition.campaigns.parameters import Floats
from uqrl.acquisition.campaigns.surrogates import Surrogate
from uqrl.core.distributions import GaussianMixture
from uqrl.heads.functions import GaussianFunction

_Z = 1.96
_LEAST_PROMISE, _WALL, _CAUTION, _RECENT = 0.4, 400.0, 5.0, 16


class Outlook:
    """Surrogates of the objectives, of each limit's slack, and of success."""

    def __init__(self, history: History, device: torch.device) -> None:
        self.history, self.plan, self.device = history, history.plan, device
        self.tried = self.features(history.points)
        plan, one = self.plan, self.tried.new_ones(1)
        # Under Gaussian noise, every risk is the mean plus so many sds.
        self._sds = float(plan.risk.of(GaussianMixture(0 * one, variances=one)))
        bend = plan.surrogate == "gp" and not self._sds  # a risk is of the outcome as it is
        self.objectives = [
            self._fitted(gains, plan.surrogate, bend=bend, varying_noise=bool(self._sds))
            for gains in history.gains.T
        ]

    def features(self, points: Floats) -> Tensor:
        return torch.from_numpy(self.plan.space.features(points)).to(self.device)

    def worth(self, hope: float = 0.0) -> list[GaussianFunction]:
        """Each objective's risk, warped, if the noise is `hope` sds kinder than expected."""
        if not self._sds:
            return [each.function for each in self.objectives]

        def risk(process: Surrogate) -> GaussianFunction:
            noise, doubt = process.process.function().noise, process.process.noise_doubt
            lean = hope * np.sign(self._sds) / 2
            return process.function.shifted(
                lambda x: self._sds * noise(x).sqrt() * (lean * doubt(x)).exp()
            )

        return list(map(risk, self.objectives))

    def estimates(self, points: Floats) -> Floats:
        """Each objective's risk in its own units, and the ends of a 95% interval.

        They are `3 x points x objectives`.
        """
        inputs, columns = self.features(points), []
        nodes = torch.special.ndtri((torch.arange(64).to(inputs) + 0.5) / 64)
        functions = zip(self.worth(), self.worth(_Z), strict=True)
        for each, sign, (function, hopeful) in zip(
            self.objectives, self.plan.signs.values(), functions, strict=True
        ):
            mean, variance = function.moments(inputs)
            reach = (_Z**2 * variance + (hopeful.moments(inputs)[0] - mean).square()).sqrt()
            warped = torch.stack([mean, mean - sign * reach, mean + sign * reach])
            noise = function.noise(inputs).sqrt().expand_as(mean)[:, None] * nodes
            columns.append(sign * each.warp.inverse(warped[..., None] + noise).mean(dim=-1))
        return torch.stack(columns, dim=-1).cpu().numpy()

    def log_chance(self, inputs: Tensor) -> Tensor:
        """That the limits on outcomes truly hold and the trial works."""
        total = inputs.new_zeros(len(inputs))
        for surrogate in self._slacks:
            mean, variance = surrogate.function.moments(inputs)
            edge = surrogate.warp(mean.new_zeros(()))
            total = total + torch.special.log_ndtr((mean - edge) / variance.sqrt())
        if self.history.failed.any():
            success, lean, edge = self._success
            mean, variance = success.function.moments(inputs)
            spread = (variance + success.function.noise(inputs)).sqrt()
            total = total + torch.special.log_ndtr(
                (mean - success.warp(mean.new_zeros(()))) / spread
            )
            # Gains that are only extrapolated past failures would outweigh any mere chance.
            total = total - _WALL * (edge - mean - lean * spread).relu().square()
        return total

    @cached_property
    def contenders(self) -> NDArray[np.intp]:
        """The positions of the allowed trials that are believed to meet the limits on outcomes."""
        likely = self.history.allowed.copy()
        for surrogate in self._slacks:
            mean = surrogate.function.moments(self.tried)[0]
            likely &= (mean >= surrogate.warp(mean.new_zeros(())) - 1e-3).cpu().numpy()
        return np.flatnonzero(likely & self.history.acceptable)

    @cached_property
    def _slacks(self) -> list[Surrogate]:
        slacks = map(self.history.slack, self.plan.limits)
        return [
            self._fitted(each, self.plan.surrogate) for each in slacks if np.isfinite(each).any()
        ]

    @cached_property
    def _success(self) -> tuple[Surrogate, float, Tensor]:
        """Of 1 for success and -1 for failure. Where its mean plus so many sds is under the edge,
        the search stays away; and the more trials failed of late, the fewer sds it allows.
        """
        history = self.history
        signs = np.where(history.failed, -1, np.where(history.measured, 1, np.nan))
        success = self._fitted(signs, "gp")
        lean = 0.5 - _CAUTION * history.failed[~history.pending][-_RECENT:].mean()
        mean, variance = success.function.moments(worked := self.tried[history.measured])
        usual = (mean + lean * (variance + success.function.noise(worked)).sqrt()).median()
        return (
            success,
            lean,
            torch.minimum(success.warp(usual.new_tensor(_LEAST_PROMISE)), usual - 0.3),
        )

    def _fitted(self, values: Floats, head: str, **options: bool) -> Surrogate:
        known = torch.from_numpy(~np.isnan(values)).to(self.device)
        outcomes = torch.from_numpy(np.ascontiguousarray(values)).to(self.device)[known]
        plan = self.plan
        return Surrogate.fit(
            plan.space, self.tried[known], outcomes, plan.seed, head, plan.settings, **options
        )

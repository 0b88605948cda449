"""What a network's outputs mean. Outputs are `members x rows x width`."""

from abc import ABC, abstractmethod
from typing import Any, ClassVar

import torch
from torch import Tensor

from uqrl.core.beliefs import AnyBelief, Belief, ClassBelief
from uqrl.core.distributions import GaussianMixture
from uqrl.heads.losses import (
    cross_entropy_slope,
    entropy_slope,
    focal_factor,
    gaussian_slope,
    pinball_slope,
    squared_slope,
)
from uqrl.heads.neural import noise
from uqrl.heads.recalibration import Fitted, fit_temperature, with_temperature, with_variance

_LEAST_SD = 1e-4


class Likelihood(ABC):
    """A loss, and the belief that goes with it.

    Attributes:
        replayable: whether `slope` may be captured in a CUDA graph.
    """

    width: int
    replayable: ClassVar[bool] = True

    def outlier_slope(self, outputs: Tensor) -> Tensor:
        """Of the loss of rows that belong to no class."""
        raise NotImplementedError

    @abstractmethod
    def slope(self, outputs: Tensor, targets: Tensor) -> Tensor:
        """Of each row's loss, for `rows` targets."""

    @abstractmethod
    def error(self, outputs: Tensor, targets: Tensor) -> Tensor:
        """The mean error of the members together, which decides when to stop."""

    @abstractmethod
    def belief(self, outputs: Tensor) -> AnyBelief: ...

    @abstractmethod
    def calibration(self, belief: Any, targets: Tensor, members: int) -> Fitted:
        """From the belief about held-out rows, what `calibrated` needs."""

    @abstractmethod
    def calibrated(self, belief: Any, fitted: Fitted) -> AnyBelief:
        """`fitted` is empty if there were too few rows to hold any out."""


class Classes(Likelihood):
    """Logits."""

    def __init__(self, classes: int, settings: Any) -> None:
        self.width, self._settings = classes, settings

    def slope(self, outputs: Tensor, targets: Tensor) -> Tensor:
        settings, targets = self._settings, targets.expand(outputs.shape[:-1])
        slope = cross_entropy_slope(outputs, targets)
        if settings.focal:
            slope *= focal_factor(outputs, targets, settings.focal)
        if settings.label_smoothing:
            slope.lerp_(self.outlier_slope(outputs), settings.label_smoothing)
        if settings.entropy_bonus:
            slope -= settings.entropy_bonus * entropy_slope(outputs)
        return slope

    def outlier_slope(self, outputs: Tensor) -> Tensor:
        """Of the log loss against equal probabilities (Hendrycks et al. 2019)."""
        return outputs.softmax(dim=-1) - 1 / self.width

    def error(self, outputs: Tensor, targets: Tensor) -> Tensor:
        # At the best temperature, so that overconfidence, which is mended later, stops nothing.
        sharpness = torch.logspace(-0.6, 0.3, 7, dtype=outputs.dtype, device=outputs.device)
        each = (self.belief(outputs * factor).log_prob(targets) for factor in sharpness)
        return torch.stack([-logs.clamp_min(-30).mean() for logs in each]).min()

    def belief(self, outputs: Tensor) -> ClassBelief:
        return ClassBelief(outputs.softmax(dim=-1))

    def calibration(self, belief: ClassBelief, targets: Tensor, members: int) -> Fitted:
        return fit_temperature(belief, targets)

    def calibrated(self, belief: ClassBelief, fitted: Fitted) -> ClassBelief:
        return with_temperature(belief, fitted) if fitted else belief


class Gaussian(Likelihood):
    """A mean and an sd before softplus. With a mean alone, calibration supplies the noise."""

    width = 2

    def __init__(self, *, exact: bool = False) -> None:
        self._exact = exact

    def slope(self, outputs: Tensor, targets: Tensor) -> Tensor:
        if outputs.shape[-1] == 1:
            return squared_slope(outputs, targets[:, None])
        mean, raw = outputs.unbind(dim=-1)
        by_mean, by_sd = gaussian_slope(mean, self._sd(raw), targets)
        slope = torch.stack([by_mean, by_sd * raw.sigmoid()], dim=-1)
        return slope / self._sd(raw)[..., None] if self._exact else slope

    def error(self, outputs: Tensor, targets: Tensor) -> Tensor:
        return (outputs[..., 0].mean(dim=0) - targets).square().mean()

    def belief(self, outputs: Tensor) -> Belief:
        means = outputs[..., :1]
        sds = self._sd(outputs[..., 1:]) if outputs.shape[-1] > 1 else torch.ones_like(means)
        return Belief(GaussianMixture(means, variances=sds.square()))

    def calibration(self, belief: Belief, targets: Tensor, members: int) -> Fitted:
        return noise.fit_noise(belief, targets, members)

    def calibrated(self, belief: Belief, fitted: Fitted) -> Belief:
        return noise.with_noise(belief, fitted or noise.unjudged_noise(belief.mean))

    def _sd(self, raw: Tensor) -> Tensor:
        return torch.nn.functional.softplus(raw) + _LEAST_SD


class Quantiles(Likelihood):
    """Evenly spaced quantiles. Each is blurred over its share of the line, to give a density."""

    def __init__(self, count: int) -> None:
        self.width = count

    def slope(self, outputs: Tensor, targets: Tensor) -> Tensor:
        return pinball_slope(outputs, targets.expand(outputs.shape[:-1])[..., None].contiguous())

    def error(self, outputs: Tensor, targets: Tensor) -> Tensor:
        quantiles = outputs.mean(dim=0, keepdim=True)
        return (self.slope(quantiles, targets) * (quantiles - targets[:, None])).mean()

    def belief(self, outputs: Tensor) -> Belief:
        quantiles = outputs.sort(dim=-1).values
        (spacing,) = torch.gradient(quantiles, dim=-1)
        return Belief(GaussianMixture(quantiles, variances=(spacing / 2 + _LEAST_SD).square()))

    def calibration(self, belief: Belief, targets: Tensor, members: int) -> Fitted:
        """The stretch that makes 90% intervals hold, which keeps each distribution's shape."""
        low, high = belief.interval(noise.COVERAGE)
        errors = targets - belief.mean
        reach = (torch.where(errors > 0, high, low) - belief.mean).abs().clamp_min(_LEAST_SD)
        return {"factor": noise.bound(errors.abs() / reach).clamp_min(_LEAST_SD)}

    def calibrated(self, belief: Belief, fitted: Fitted) -> Belief:
        if fitted:
            return with_variance(belief, fitted)
        return noise.with_noise(belief, noise.unjudged_noise(belief.mean))

"""Regression heads as BoTorch models."""

from collections.abc import Callable
from functools import cached_property
from typing import Any

import torch
from botorch.models.model import Model
from botorch.posteriors.gpytorch import GPyTorchPosterior
from gpytorch.distributions import MultivariateNormal
from linear_operator.operators import CholLinearOperator, TriangularLinearOperator
from torch import Tensor

from uqrl.heads.functions import GaussianFunction
from uqrl.heads.kernels import cholesky


class HeadModel(Model):  # type: ignore[misc]
    """One output, with a Gaussian posterior over `batch x q x d` inputs.

    Args:
        encode: from the caller's inputs to the function's.
        units: the outcome is `units[0] + units[1] * function`.
    """

    num_outputs, batch_shape = 1, torch.Size()

    def __init__(
        self,
        function: GaussianFunction,
        encode: Callable[[Tensor], Tensor] = lambda inputs: inputs,
        units: tuple[float, float] = (0.0, 1.0),
    ) -> None:
        super().__init__()
        self.function, self.encode, self.units = function, encode, units

    def posterior(
        self,
        X: Tensor,
        output_indices: list[int] | None = None,
        observation_noise: bool | Tensor = False,
        posterior_transform: Any = None,
    ) -> Any:
        inputs, noise = self.encode(X), X.new_zeros(X.shape[:-1])
        if isinstance(observation_noise, Tensor):
            noise = noise + observation_noise[..., 0]
        elif observation_noise:
            noise = noise + self.function.noise(inputs).to(X) * self.units[1] ** 2
        posterior = _Posterior(self, inputs, noise)
        return posterior_transform(posterior=posterior, X=X) if posterior_transform else posterior


class _Posterior(GPyTorchPosterior):  # type: ignore[misc]
    """Works out only what is asked of it: closed-form criteria never need the joint."""

    _is_mt = False

    def __init__(self, model: HeadModel, inputs: Tensor, noise: Tensor) -> None:
        self._function, self._inputs, self._noise = model.function, inputs, noise
        self._centre, self._scale = model.units

    @property
    def device(self) -> torch.device:
        return self._noise.device

    @property
    def dtype(self) -> torch.dtype:
        return self._noise.dtype

    @property
    def mean(self) -> Tensor:
        return self._marginals[0][..., None]

    @property
    def variance(self) -> Tensor:
        return self._marginals[1][..., None]

    @cached_property
    def distribution(self) -> MultivariateNormal:  # type: ignore[override]
        mean, joint = self._in_units(*self._function.joint(self._inputs))
        root = cholesky(joint + (self._noise + 1e-10 * self._scale**2).diag_embed())
        return MultivariateNormal(mean, CholLinearOperator(TriangularLinearOperator(root)))

    @cached_property
    def _marginals(self) -> tuple[Tensor, Tensor]:
        flat = self._function.moments(self._inputs.flatten(0, -2))
        mean, variance = self._in_units(*(part.view(self._noise.shape) for part in flat))
        return mean, variance + self._noise

    def _in_units(self, mean: Tensor, spread: Tensor) -> tuple[Tensor, Tensor]:
        mean, spread = mean * self._scale + self._centre, spread * self._scale**2
        return mean.to(self._noise), spread.to(self._noise)

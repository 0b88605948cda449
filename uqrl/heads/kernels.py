"""A Matern 5/2 kernel with a length scale per input, on GPyTorch and with BoTorch's prior."""

import warnings

import torch
from botorch.models.utils.gpytorch_modules import get_covar_module_with_dim_scaled_prior
from gpytorch.kernels import MaternKernel
from linear_operator.utils.cholesky import psd_safe_cholesky
from torch import Tensor

from uqrl.core.devices import own_generators
from uqrl.heads.minimising import minimise, with_gradient

_LEAST_NOISE = 1e-6
_SDS_PER_UNIT = 12**0.5  # BoTorch's prior is for inputs that fill the unit cube
_LOG_BOUND = 14.0


def covariance(left: Tensor, right: Tensor, kernel: dict[str, Tensor]) -> Tensor:
    unit = MaternKernel(nu=2.5).to(left).requires_grad_(False)
    unit.lengthscale = left.new_ones(())
    # GPyTorch centres on its first argument, so with fixed points there, rows stay independent.
    scales = kernel["length_scales"]
    return kernel["variance"] * unit.forward(right / scales, left / scales).T


def tuned(inputs: Tensor, targets: Tensor) -> dict[str, Tensor]:
    """The most probable length scales, variance and noise, for `rows x outputs` targets."""
    rows, columns = inputs.shape
    with own_generators(inputs.device):
        prior = get_covar_module_with_dim_scaled_prior(columns).lengthscale_prior
    centre, spread = float(prior.loc), float(prior.scale)

    def named(logs: Tensor) -> dict[str, Tensor]:
        scales = logs[2:].exp() * _SDS_PER_UNIT
        return {
            "noise": logs[0].exp() + _LEAST_NOISE,
            "variance": logs[1].exp(),
            "length_scales": scales,
        }

    def loss(logs: Tensor) -> Tensor:
        kernel = named(logs)
        noisy = covariance(inputs, inputs, kernel) + kernel["noise"].expand(rows).diag()
        with torch.no_grad():
            root = cholesky(noisy)
            inverse = torch.cholesky_inverse(root)
            weights = inverse @ targets
            value = (weights * targets).sum() / 2 + targets.shape[1] * root.diagonal().log().sum()
            # The slope by the covariance is known, which spares autograd the factorisation.
            slope = (targets.shape[1] * inverse - weights @ weights.T) / 2
        linear = (slope * noisy).sum()
        lengths = logs[2:] + ((logs[2:] - centre) / spread).square() / 2
        loosely = ((logs[:2] - logs.new_tensor([-3, 0])) / 3).square() / 2
        return (value + linear - linear.detach() + lengths.sum() + loosely.sum()) / rows

    start = inputs.new_tensor([-2, 0, *[centre - spread**2 + 0.5] * columns])
    return named(minimise(with_gradient(loss), start, _LOG_BOUND, tolerance=1e-5))


def cholesky(matrix: Tensor) -> Tensor:
    """With as little added to the diagonal as rounding demands."""
    with warnings.catch_warnings(action="ignore"):
        return psd_safe_cholesky(matrix, jitter=1e-10 * float(matrix[0, 0]), max_tries=10)

"""A Matern 5/2 kernel with a length scale per input, and the search for its numbers."""

import math
from dataclasses import dataclass, replace

import torch
from torch import Tensor

from uqrl.heads.minimising import minimise
from uqrl.heads.settings import SDS_PER_RANGE

Kernel = dict[str, Tensor]
"""`length_scales`, `variance` and `noise`."""

_LEAST_NOISE = 1e-6
_LOG_BOUND = 14.0


@dataclass(frozen=True)
class Prior:
    """Normal priors on the logs of the noise, the variance and each length scale, in ranges.

    Attributes:
        groups: which length scale each input has.
        free_level: whether the targets' level is fitted, and not taken to be zero.
    """

    centres: Tensor
    spreads: Tensor
    start: Tensor
    groups: Tensor
    free_level: bool = False

    @classmethod
    def broad(cls, inputs: Tensor) -> "Prior":
        """BoTorch's for the length scales, which grow with the dimension (Hvarfner et al. 2024)."""
        count = inputs.shape[1]
        centres = inputs.new_tensor([-3, 0, *[2**0.5 - 3 + math.log(count) / 2] * count])
        spreads = inputs.new_tensor([3, 3, *[3**0.5] * count])
        start = centres + inputs.new_tensor([1, 0, *[0.5] * count])
        return cls(centres, spreads, start, torch.arange(count, device=inputs.device))

    @classmethod
    def of_log_squares(cls, inputs: Tensor) -> "Prior":
        """For the logs of squared errors, whose own noise is known, and large."""
        prior = cls.broad(inputs)
        prior.centres[:2], prior.spreads[:2] = inputs.new_tensor([[1.4, 0.7], [0.3, 0.4]])
        prior.spreads[2:] = 0.7
        return replace(prior, start=prior.centres)


def covariance(left: Tensor, right: Tensor, kernel: Kernel) -> Tensor:
    """Between `... x n x inputs` and `... x m x inputs`: `... x n x m`."""
    scales, centre = kernel["length_scales"] / 5**0.5, right.detach().mean(dim=-2, keepdim=True)
    centre = centre.nan_to_num()  # of no rows
    apart = _distances((left - centre) / scales, (right - centre) / scales)
    return kernel["variance"] * torch.addcmul(1 + apart, apart, apart, value=1 / 3) * (-apart).exp()


def tuned(
    inputs: Tensor, targets: Tensor, prior: Prior, log_odds: Tensor | None = None
) -> tuple[Kernel, Tensor, Tensor]:
    """The most probable kernel for `rows x columns` targets, with each column's share and level.

    Args:
        log_odds: if given, the columns are rival versions of one output, with these prior odds,
            and their shares are posterior probabilities. Otherwise all count in full.
    """
    inputs = inputs - inputs.mean(dim=0)
    shares, levels = torch.ones_like(targets[0]), torch.zeros_like(targets[0])

    def named(logs: Tensor) -> Kernel:
        sizes = logs.exp()
        scales = sizes[2:][prior.groups] * SDS_PER_RANGE
        return {"noise": sizes[0] + _LEAST_NOISE, "variance": sizes[1], "length_scales": scales}

    def loss(logs: Tensor) -> tuple[Tensor, Tensor]:
        """The gradient is by hand (Rasmussen and Williams 2006, 5.9): autograd takes far longer."""
        nonlocal shares, levels
        kernel = named(logs)
        scaled = inputs * (5**0.5 / kernel["length_scales"])
        apart = _distances(scaled, scaled).fill_diagonal_(0)
        decay = apart.neg().exp_().mul_(kernel["variance"])
        falling = torch.addcmul(decay, decay, apart)
        noisy = torch.addcmul(falling, decay, apart.square_(), value=1 / 3)
        noisy.diagonal().add_(kernel["noise"])
        root = cholesky(noisy)
        inverse = torch.cholesky_inverse(root)
        if prior.free_level:
            pull = inverse.sum(dim=0)
            levels = pull @ targets / pull.sum()
        weights = inverse @ (targets - levels)
        misfits = (weights * (targets - levels)).sum(dim=0) / 2 + root.diagonal().log().sum()
        value = misfits.sum()
        if log_odds is not None:
            value = -(log_odds - misfits).logsumexp(dim=0)
            shares = (log_odds - misfits + value).exp()

        slope = inverse.mul_(shares.sum() / 2).addmm_(weights * shares, weights.T, alpha=-0.5)
        by_noise, by_all = slope.trace(), slope.flatten() @ noisy.T.flatten()
        slope *= falling
        by_scale = (scaled * (slope.sum(dim=1, keepdim=True) * scaled - slope @ scaled)).sum(dim=0)
        strain = (logs - prior.centres) / prior.spreads
        gradient = (strain / prior.spreads).index_add_(0, prior.groups + 2, by_scale, alpha=2 / 3)
        gradient[0] += by_noise * (kernel["noise"] - _LEAST_NOISE)
        gradient[1] += by_all - by_noise * kernel["noise"]
        return (value + strain @ strain / 2) / len(inputs), gradient / len(inputs)

    tolerance = 1e-5 if log_odds is None else 3e-4
    return named(minimise(loss, prior.start, _LOG_BOUND, tolerance=tolerance)), shares, levels


def cholesky(matrix: Tensor) -> Tensor:
    """With as little added to the diagonal as rounding demands."""
    root, failed = torch.linalg.cholesky_ex(matrix)
    for power in range(-10, 1):
        if not failed.any():
            break
        diagonal = matrix.diagonal(dim1=-2, dim2=-1).detach()
        jitter = 10.0**power * diagonal.abs().amax(dim=-1, keepdim=True).clamp_min(1e-30)
        root, failed = torch.linalg.cholesky_ex(matrix + jitter.expand_as(diagonal).diag_embed())
    return root


def inverse_root(matrix: Tensor) -> Tensor:
    """R, such that R R^T is the inverse of `matrix`."""
    identity = torch.ones_like(matrix[0]).diag()
    return torch.linalg.solve_triangular(cholesky(matrix).T, identity, upper=True)


def _distances(left: Tensor, right: Tensor) -> Tensor:
    lengths = left.square().sum(dim=-1, keepdim=True) + right.square().sum(dim=-1)[..., None, :]
    return torch.add(lengths, left @ right.mT, alpha=-2).clamp_min(1e-30).sqrt()

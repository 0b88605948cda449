"""Losses, each given as its slope: the derivative with respect to every prediction."""

import torch
from torch import Tensor


def squared_slope(predicted: Tensor, targets: Tensor) -> Tensor:
    """Of (predicted - target)^2."""
    return (predicted - targets).mul_(2)


def huber_slope(predicted: Tensor, targets: Tensor) -> Tensor:
    """Of the Huber loss, which clips the error to 1 (Mnih et al. 2015)."""
    return (predicted - targets).clamp_(-1, 1)


def gaussian_slope(mean: Tensor, sd: Tensor, targets: Tensor) -> tuple[Tensor, Tensor]:
    """By the mean and by the sd, of the Gaussian log loss with each row weighted by its sd.

    Unweighted, the rows that are fitted worst count least, and stay so (Seitzer et al. 2022).
    """
    z = (mean - targets) / sd
    return z, 1 - z.square()


def cross_entropy_slope(logits: Tensor, classes: Tensor) -> Tensor:
    """Of the log loss. Classes are the last axis of `logits`."""
    index = classes[..., None]
    return logits.softmax(dim=-1).scatter_add_(-1, index, logits.new_full((), -1).expand_as(index))


def focal_factor(logits: Tensor, classes: Tensor, power: float) -> Tensor:
    """What turns that slope into the slope of -(1 - p)^power log p (Lin et al. 2017)."""
    log = logits.log_softmax(dim=-1).gather(-1, classes[..., None])
    rest = log.expm1().neg().clamp_min(1e-12)
    return rest**power * (1 - power * log.exp() * log / rest)


def entropy_slope(logits: Tensor) -> Tensor:
    """Of the entropy of the softmax."""
    logs = logits.log_softmax(dim=-1)
    terms = logs.exp() * logs
    return logs.exp() * terms.sum(dim=-1, keepdim=True) - terms


def pinball_slope(quantiles: Tensor, targets: Tensor) -> Tensor:
    """Of the quantile loss, summed over quantiles and averaged over targets (Dabney et al. 2018).

    The slope at level t is the share of targets below the prediction, less t. A binary search
    finds that share, so no quantiles x targets table is made. Unlike its Huber variant, this loss
    is least at the true quantiles, which a risk measure needs.

    Args:
        quantiles: `... x members x quantiles`, at levels (i + 1/2) / quantiles.
        targets: `... x members x samples`, each row ascending. One row may serve all members.
    """
    count = quantiles.shape[-1]
    below = torch.searchsorted(targets, quantiles.view(*targets.shape[:-1], -1), out_int32=True)
    levels = torch.linspace(
        0.5 / count, 1 - 0.5 / count, count, dtype=quantiles.dtype, device=quantiles.device
    )
    return torch.add(-levels, below.view_as(quantiles), alpha=1 / targets.shape[-1])

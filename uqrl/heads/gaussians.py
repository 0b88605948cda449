"""A Gaussian for each class, over features."""

import math

import torch
from torch import Tensor

from uqrl.heads.kernels import inverse_root

Gaussians = dict[str, Tensor]
_JITTER = 1e-4  # of the mean variance, so that nothing depends on the features' scale
_PRIOR_ROWS = 10.0
_MOST_NUMBERS = 2**26  # in the classes' axes; past that, each keeps only its widest


def whitening(centred: Tensor) -> Tensor:
    """The matrix that gives rows of mean zero a unit covariance, however few they are."""
    joint = centred.T @ centred / len(centred)
    jitter = (_JITTER * joint.diagonal().mean()).clamp_min(1e-30)
    return inverse_root(joint + jitter.expand(len(joint)).diag())


def class_means(features: Tensor, labels: Tensor, classes: int) -> Tensor:
    sums = features.new_zeros(classes, features.shape[1]).index_put_(
        (labels,), features, accumulate=True
    )
    return sums / labels.bincount(minlength=classes).clamp_min(1)[:, None]


def fit_gaussians(features: Tensor, labels: Tensor, classes: int) -> Gaussians:
    """A class's covariance is that of its rows and of ten more that have the pooled covariance.

    So a class may have fewer rows than features. In whitened space it is a multiple of the
    identity plus a part of low rank, which is all that is stored.
    """
    counts, size = labels.bincount(minlength=classes), features.shape[1]
    means = class_means(features, labels, classes)
    centred = features - means[labels]
    whiten = whitening(centred if centred.any() else features - features.mean(dim=0))
    rank = min(int(counts.max()), size, max(_MOST_NUMBERS // (classes * size), 1))
    axes, spreads = features.new_zeros(classes, rank, size), features.new_zeros(classes, rank)
    for label, rows in enumerate(labels.argsort(stable=True).split(counts.tolist())):
        _, singular, directions = torch.linalg.svd(centred[rows] @ whiten, full_matrices=False)
        squares = singular[:rank].square() / _PRIOR_ROWS
        axes[label, : len(squares)] = directions[:rank] * (squares / (1 + squares)).sqrt()[:, None]
        spreads[label, : len(squares)] = squares
    floors = _PRIOR_ROWS / (counts + _PRIOR_ROWS).to(features)
    volumes = size * (2 * math.pi * floors).log() + spreads.log1p().sum(dim=1)
    heights = (
        (counts.to(features) / len(labels)).log() - volumes / 2 + whiten.diagonal().log().sum()
    )
    centre, means = features.mean(dim=0), (means - features.mean(dim=0)) @ whiten
    along = (axes @ means[..., None])[..., 0]
    parts = {"whiten": whiten, "means": means, "axes": axes, "along": along, "floors": floors}
    return parts | {"centre": centre, "heights": heights}


def log_density(gaussians: Gaussians, features: Tensor) -> Tensor:
    """Of the mixture of the classes, for each row."""
    white, means = (features - gaussians["centre"]) @ gaussians["whiten"], gaussians["means"]
    squared = (
        white.square().sum(dim=1, keepdim=True) - 2 * white @ means.T + means.square().sum(dim=1)
    )
    along = torch.addmm(-gaussians["along"].flatten(), white, gaussians["axes"].flatten(0, 1).T)
    squared = (
        squared - torch.linalg.vector_norm(along.unflatten(1, (len(means), -1)), dim=2).square()
    )
    return (gaussians["heights"] - squared / (2 * gaussians["floors"])).logsumexp(dim=1)

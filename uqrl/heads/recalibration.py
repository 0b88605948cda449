"""Mending beliefs with rows that training did not see. Each method is a fit and its use."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch
from sklearn.isotonic import IsotonicRegression
from torch import Tensor

from uqrl.core.beliefs import Belief, ClassBelief
from uqrl.core.distributions import GaussianMixture
from uqrl.core.errors import UqrlError
from uqrl.heads.minimising import minimise, with_gradient

Fitted = dict[str, Tensor]
_LOG_TEMPERATURE_BOUND = 4.0
_SHAPE_ATOMS = 25


def fit_temperature(belief: ClassBelief, classes: Tensor) -> Fitted:
    """The temperature with the least log loss (Guo et al. 2017).

    One more row is taken to be wrong, or rows that are all right would drive it to zero.
    """
    logs, doubt = _logs(belief.draws), 1 / (len(classes) + 2)

    def loss(log_temperature: Tensor) -> Tensor:
        mixed = (logs / log_temperature.exp()).log_softmax(dim=-1).logsumexp(dim=0)
        return torch.nn.functional.cross_entropy(mixed, classes, label_smoothing=doubt)

    best = minimise(with_gradient(loss), logs.new_zeros(()), _LOG_TEMPERATURE_BOUND)
    return {"temperature": best.exp()}


def with_temperature(belief: ClassBelief, fitted: Fitted) -> ClassBelief:
    return replace(belief, draws=(_logs(belief.draws) / fitted["temperature"]).softmax(dim=-1))


def fit_variance(belief: Belief, targets: Tensor) -> Fitted:
    """The factor on every sd that gives the errors a mean square of one (Levi et al. 2022)."""
    return {"factor": _standardised(belief, targets).square().mean().sqrt().clamp_min(1e-6)}


def with_variance(belief: Belief, fitted: Fitted) -> Belief:
    return belief.rescaled(fitted["factor"], (belief.mean * (1 - fitted["factor"]))[:, None])


def fit_isotonic_classes(belief: ClassBelief, classes: Tensor) -> Fitted:
    """One rising map from a class's probability to its frequency, shared by all classes."""
    hits = torch.nn.functional.one_hot(classes, belief.probs.shape[1])
    curve = IsotonicRegression().fit(
        belief.probs.flatten().numpy(), hits.flatten().double().numpy()
    )
    knots = {"from": curve.X_thresholds_, "to": curve.y_thresholds_, "doubt": 1 / (len(hits) + 1)}
    return {name: torch.tensor(values, dtype=torch.float64) for name, values in knots.items()}


def with_isotonic_classes(belief: ClassBelief, fitted: Fitted) -> ClassBelief:
    """A little of the old probability is kept, so that no class becomes impossible."""
    mapped = np.interp(belief.draws.numpy(), fitted["from"].numpy(), fitted["to"].numpy())
    return _normalised(belief, torch.lerp(torch.from_numpy(mapped), belief.draws, fitted["doubt"]))


def fit_isotonic_numbers(belief: Belief, targets: Tensor) -> Fitted:
    """Quantiles of the standardised errors, which is the isotonic fit of observed to stated
    levels (Kuleshov, Fenner and Ermon 2018).
    """
    errors = _standardised(belief, targets)
    shape = errors.quantile((torch.arange(_SHAPE_ATOMS).to(errors) + 0.5) / _SHAPE_ATOMS)
    return {"shape": shape, "blur": torch.gradient(shape)[0] / 2 + 1e-3}


def with_isotonic_numbers(belief: Belief, fitted: Fitted) -> Belief:
    """Each draw takes the errors' shape. The epistemic share of the variance stays as it was."""
    shape, sd = fitted["shape"], belief.total.sqrt()
    spread = GaussianMixture(shape, variances=fitted["blur"].square()).variance.sqrt()
    centres = belief.mean + sd * shape.mean() + (belief.draws.mean - belief.mean) * spread
    noise = belief.aleatoric.sqrt()[None, :, None]
    values = centres[..., None] + noise * (shape - shape.mean())
    return Belief(GaussianMixture(values, variances=(noise * fitted["blur"]).square()))


def estimated_shares(probs: Tensor, trained: Tensor) -> Tensor:
    """The class shares behind unlabeled rows' probabilities (Saerens et al. 2002)."""
    shares = trained
    for _ in range(1000):
        weighted = probs * (shares / trained)
        shares, before = (weighted / weighted.sum(dim=1, keepdim=True)).mean(dim=0), shares
        if (shares - before).abs().max() < 1e-7:
            break
    return shares


def with_shares(belief: ClassBelief, fitted: Fitted) -> ClassBelief:
    """Bayes' rule, for a new share of each class over its old one."""
    return _normalised(belief, belief.draws.clamp_min(1e-300) * fitted["ratios"])


def fit_conformal(belief: Belief | ClassBelief, targets: Tensor) -> Fitted:
    """Each row's score, ascending: its error in sds, or one less its class's probability."""
    if isinstance(belief, Belief):
        return {"scores": _standardised(belief, targets).abs().sort().values}
    return {"scores": (1 - belief.probs.gather(1, targets[:, None])).flatten().sort().values}


def conformal_bound(fitted: Fitted, coverage: float) -> Tensor:
    """The score that a new row stays within with at least that chance (Vovk et al. 2005)."""
    scores = fitted["scores"]
    if (rank := math.ceil((len(scores) + 1) * coverage - 1e-9)) > len(scores):
        needed = math.ceil(coverage / (1 - coverage) - 1e-9)
        raise UqrlError(
            f"A conformal coverage of {coverage} needs at least {needed:,} calibration rows, and "
            f"there were {len(scores):,}."
        )
    return scores[max(rank, 1) - 1]


def positive_sd(belief: Belief) -> Tensor:
    """The total sd, kept off zero so that errors can be measured in it."""
    return belief.total.sqrt().clamp_min(1e-150)


@dataclass(frozen=True)
class Method:
    """`fit` is None for a method that labelled rows do not set."""

    fit: Callable[[Any, Tensor], Fitted] | None
    use: Callable[[Any, Fitted], Any]


_CONFORMAL = Method(fit_conformal, lambda belief, _: belief)  # it sets intervals and sets alone
FOR_CLASSES = {
    "temperature": Method(fit_temperature, with_temperature),
    "isotonic": Method(fit_isotonic_classes, with_isotonic_classes),
    "conformal": _CONFORMAL,
    "shares": Method(None, with_shares),
}
FOR_NUMBERS = {
    "variance": Method(fit_variance, with_variance),
    "isotonic": Method(fit_isotonic_numbers, with_isotonic_numbers),
    "conformal": _CONFORMAL,
}


def _logs(probs: Tensor) -> Tensor:
    return probs.clamp_min(torch.finfo(probs.dtype).tiny).log()


def _normalised(belief: ClassBelief, weights: Tensor) -> ClassBelief:
    return replace(belief, draws=weights / weights.sum(dim=-1, keepdim=True))


def _standardised(belief: Belief, targets: Tensor) -> Tensor:
    return (targets - belief.mean) / positive_sd(belief)

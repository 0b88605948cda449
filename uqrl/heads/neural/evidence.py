"""`evidential` and `prior-network`: outputs that are a distribution over distributions."""

import math
from collections.abc import Callable
from dataclasses import replace
from functools import cached_property

import torch
from torch import Tensor, digamma, lgamma
from torch.nn.functional import softplus

from uqrl.core.beliefs import Belief, GaussianBelief, ScoredBelief, entropy
from uqrl.heads.head import Rows
from uqrl.heads.neural.head import NeuralHead
from uqrl.heads.neural.likelihoods import Classes, Gaussian, Likelihood

_FLOOR, _LARGEST_LOGIT = 1e-4, 30.0
_STRAYS, _STRAY_WEIGHT = 512, 0.02
_PRECISION = 100.0  # of the Dirichlet that a prior network aims at


class Evidential(NeuralHead):
    """Sensoy et al. 2018 for classes, and Amini et al. 2020 for numbers.

    Left alone, such a network finds ever more evidence far from the data. So unless it is given
    outliers, it learns to find none in copies of rows that noise has thrown far.
    """

    def fit(self, rows: Rows) -> None:
        some = rows.inputs(self.shuffled("strays", _STRAYS) % len(rows))
        if rows.outliers is None and self.settings.strays and some.is_floating_point():
            reach = self.settings.strays * self.streams.fork("reach").uniform(None, _STRAYS)[0]
            noise = self.normals("strays", *some.shape) * reach.view(-1, *[1] * (some.ndim - 1))
            rows = replace(rows, outliers=some + noise)
            self.settings = replace(self.settings, outlier_weight=_STRAY_WEIGHT)
        super().fit(rows)

    @cached_property
    def likelihood(self) -> Likelihood:
        if self.problem.classes:
            return Dirichlet(self.problem.classes, self.settings)
        return NormalInverseGamma(self.settings.penalty, self.settings.draws)


class PriorNetwork(Evidential):
    """Malinin and Gales 2019. With no outliers to learn from, it is `evidential`."""

    def fit(self, rows: Rows) -> None:
        if rows.outliers is not None:
            self.likelihood = _ReverseKL(self.problem.classes, self.settings)
        super().fit(rows)


class Dirichlet(Classes):
    """Epistemic is the mutual information and aleatoric the expected entropy, both in nats."""

    def by_alphas(self, alphas: Tensor, hits: Tensor) -> Tensor:
        """The slope of the expected log loss, and of a pull to flat on the wrong classes."""
        own = (alphas * hits).sum(dim=-1, keepdim=True)
        expected = _trigamma(alphas.sum(dim=-1, keepdim=True)) - _trigamma(own) * hits
        wrong = divergence_slope(alphas.lerp(hits, hits), 1.0) * (1 - hits)
        return expected + self._settings.penalty * wrong

    def slope(self, outputs: Tensor, targets: Tensor) -> Tensor:
        hits = torch.zeros_like(outputs[0], dtype=torch.float64).scatter_(1, targets[:, None], 1)
        return _by_logits(lambda alphas: self.by_alphas(alphas, hits), outputs)

    def outlier_slope(self, outputs: Tensor) -> Tensor:
        return _by_logits(lambda alphas: divergence_slope(alphas, 1.0), outputs)

    def belief(self, outputs: Tensor) -> ScoredBelief:
        alphas = concentrations(outputs[0])
        total = alphas.sum(dim=-1, keepdim=True)
        probs = alphas / total
        expected = (probs * (digamma(total + 1) - digamma(alphas + 1))).sum(dim=-1)
        return ScoredBelief.of(probs, entropy(probs) - expected, expected)


class _ReverseKL(Dirichlet):
    def by_alphas(self, alphas: Tensor, hits: Tensor) -> Tensor:
        return divergence_slope(alphas, 1 + _PRECISION * hits) / math.sqrt(_PRECISION)


class NormalInverseGamma(Gaussian):
    """Outputs are the mean and, before softplus, nu, alpha - 1 and beta."""

    width, replayable = 4, False

    def __init__(self, penalty: float, draws: int) -> None:
        self._penalty, self._draws = penalty, draws

    def loss(self, outputs: Tensor, targets: Tensor) -> Tensor:
        """Of the Student's t that it implies, and the error times the evidence."""
        mean, nu, alpha, beta = self._parts(outputs)
        errors, spread = targets - mean, 2 * beta * (1 + nu) / nu
        student = (alpha + 0.5) * (errors.square() / spread).log1p() + (math.pi * spread).log() / 2
        student = student + lgamma(alpha) - lgamma(alpha + 0.5)
        return student + self._penalty * errors.abs() * (2 * nu + alpha)

    def slope(self, outputs: Tensor, targets: Tensor) -> Tensor:
        return _slope(lambda each: self.loss(each, targets), outputs)

    def outlier_slope(self, outputs: Tensor) -> Tensor:
        """Towards an epistemic variance as large as the targets' own, by way of nu alone."""

        def loss(each: Tensor) -> Tensor:
            _, nu, alpha, beta = self._parts(each)
            return (nu * ((alpha - 1) / beta).detach()).log().relu()

        return _slope(loss, outputs)

    def belief(self, outputs: Tensor) -> Belief:
        mean, nu, alpha, beta = self._parts(outputs[0])
        return GaussianBelief.of(mean, beta / (alpha - 1) / nu, beta / (alpha - 1), self._draws)

    def _parts(self, outputs: Tensor) -> tuple[Tensor, ...]:
        nu, alpha, beta = (softplus(outputs[..., 1:]) + _FLOOR).unbind(dim=-1)
        return outputs[..., 0], nu, alpha + 1.1, beta


def concentrations(logits: Tensor) -> Tensor:
    """1 + exp, bent so that it cannot overflow and yet keeps the logits' order."""
    over = (logits - _LARGEST_LOGIT).relu()
    return 1 + (logits - over + over.log1p()).exp()


def divergence_slope(alphas: Tensor, aims: Tensor | float) -> Tensor:
    """Of KL(Dirichlet(alphas) || Dirichlet(aims)), over the last axis."""
    excess = alphas - aims
    whole = excess.sum(dim=-1, keepdim=True) * _trigamma(alphas.sum(dim=-1, keepdim=True))
    return excess * _trigamma(alphas) - whole


def _trigamma(values: Tensor) -> Tensor:
    return torch.polygamma(1, values)


def _by_logits(by_alphas: Callable[[Tensor], Tensor], logits: Tensor) -> Tensor:
    alphas = concentrations(logits.double())
    return (by_alphas(alphas) * (alphas - 1) / (1 + (logits - _LARGEST_LOGIT).relu())).to(logits)


def _slope(loss: Callable[[Tensor], Tensor], outputs: Tensor) -> Tensor:
    """In doubles, since large terms cancel."""
    with torch.enable_grad():
        leaves = outputs.double().requires_grad_()
        return torch.autograd.grad(loss(leaves).sum(), leaves)[0].to(outputs)

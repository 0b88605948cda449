"""Beliefs: several draws of an unknown function, each a distribution over outcomes.

Disagreement between draws is epistemic uncertainty, and spread inside a draw is aleatoric.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self, TypeVar

import numpy as np
import torch
from numpy.typing import ArrayLike, NDArray
from torch import Tensor

from uqrl.core.distributions import Atoms, GaussianMixture
from uqrl.core.errors import UqrlError, listed
from uqrl.core.risk import Risk
from uqrl.core.settings import number


@dataclass(frozen=True)
class Belief:
    """A belief about numbers. Uncertainties are variances, split by the law of total variance.

    Attributes:
        draws: quantiles, samples or Gaussian mixtures, `draws x ... x components`.
    """

    draws: Atoms

    @property
    def mean(self) -> Tensor:
        return self.draws.mean.mean(dim=0)

    @property
    def epistemic(self) -> Tensor:
        """The variance between the draws' means."""
        return Atoms(self.draws.mean.movedim(0, -1)).variance

    @property
    def aleatoric(self) -> Tensor:
        """The mean of the draws' variances."""
        return self.draws.variance.mean(dim=0)

    @property
    def total(self) -> Tensor:
        return self.epistemic + self.aleatoric

    def risk(self, risk: str | Risk, *, maximize: bool = True) -> Tensor:
        """The risk of each draw's own distribution, averaged over draws."""
        return Risk.parse(risk).of(self.draws, maximize=maximize).mean(dim=0)

    @property
    def pooled(self) -> Atoms:
        """The mixture over draws."""
        tensors = torch.broadcast_tensors(*self._tensors().values())
        parts = (tensor.movedim(0, -2).flatten(-2) for tensor in tensors)
        joined = dict(zip(self._tensors(), parts, strict=True))
        if "weights" in joined:
            joined["weights"] = joined["weights"] / len(tensors[0])
        return replace(self.draws, **joined)

    def log_prob(self, outcomes: ArrayLike | Tensor) -> Tensor:
        """The log density of the mixture over draws."""
        if not isinstance(pooled := self.pooled, GaussianMixture):
            raise UqrlError("This belief is made of point masses, which have no density.")
        return pooled.log_prob(_one_per_row(outcomes, pooled.values[..., 0]))

    def interval(self, coverage: float = 0.9) -> tuple[Tensor, Tensor]:
        """The central interval that holds that share of the mixture over draws."""
        pooled, tail = self.pooled, (1 - number("coverage", coverage, 1e-9, 1 - 1e-9)) / 2
        return pooled.quantile(tail), pooled.quantile(1 - tail)

    def of_rows(self, rows: Tensor, device: torch.device) -> Self:
        """The belief about some rows, which are the second axis, as doubles on `device`."""
        whole = (
            part.expand(-1, self.draws.values.shape[1], -1) for part in self._tensors().values()
        )
        parts = (part[:, rows].to(device, torch.float64) for part in whole)
        return self._with(dict(zip(self._tensors(), parts, strict=True)))

    def rescaled(self, factor: float | Tensor, shift: float | Tensor = 0.0) -> Self:
        """The belief about `factor` times the outcome, plus `shift`."""
        parts = {"values": self.draws.values * factor + shift}
        if isinstance(self.draws, GaussianMixture):
            parts["variances"] = self.draws.variances * factor**2
        return replace(self, draws=replace(self.draws, **parts))

    def _tensors(self) -> dict[str, Tensor]:
        return {name: part for name, part in vars(self.draws).items() if part is not None}

    def _with(self, tensors: dict[str, Tensor]) -> Self:
        return replace(self, draws=replace(self.draws, **tensors))


@dataclass(frozen=True)
class GaussianBelief(Belief):
    """A Gaussian posterior under Gaussian noise, so that the mixture is known exactly.

    Its draws are evenly spread over each row's posterior. They are not draws of a whole function.
    """

    @classmethod
    def of(cls, mean: Tensor, epistemic: Tensor, aleatoric: Tensor, draws: int = 16) -> Self:
        """From a mean and two variances for each row."""
        z = torch.special.ndtri((torch.arange(draws).to(mean) + 0.5) / draws)
        values = mean + (z / z.square().mean().sqrt())[:, None] * epistemic.clamp_min(0).sqrt()
        variances = aleatoric.expand_as(mean)[None, :, None]
        return cls(GaussianMixture(values[..., None], variances=variances))

    @property
    def pooled(self) -> GaussianMixture:
        return GaussianMixture(self.mean[..., None], variances=self.total[..., None])


@dataclass(frozen=True)
class ClassBelief:
    """A belief about classes. Uncertainties are in nats.

    Attributes:
        draws: class probabilities, `draws x rows x classes`.
        classes: the labels that the last axis stands for, if they are not its positions.
    """

    draws: Tensor
    classes: NDArray[Any] | None = None

    @property
    def probs(self) -> Tensor:
        return self.draws.mean(dim=0)

    @property
    def epistemic(self) -> Tensor:
        """The mutual information of label and draw (Houlsby et al. 2011)."""
        return (self.total - self.aleatoric).clamp_min(0)

    @property
    def aleatoric(self) -> Tensor:
        """The mean of the draws' entropies."""
        return torch.stack([entropy(draw) for draw in self.draws]).mean(dim=0)  # in little memory

    @property
    def total(self) -> Tensor:
        """The entropy of the mean prediction."""
        return entropy(self.probs)

    def log_prob(self, labels: ArrayLike | Tensor) -> Tensor:
        """The log probability of each row's label, under the mixture over draws."""
        index: Any = labels if self.classes is None else positions(labels, self.classes)
        index = _one_per_row(index, self.draws[0, ..., 0]).long()
        return self.probs.gather(-1, index[..., None]).squeeze(-1).log()

    def _tensors(self) -> dict[str, Tensor]:
        return {"draws": self.draws}

    def _with(self, tensors: dict[str, Tensor]) -> Self:
        return replace(self, draws=tensors["draws"])


@dataclass(frozen=True, kw_only=True)
class ScoredBelief(ClassBelief):
    """One prediction, with a single-pass head's own scores in place of what draws would give.

    Attributes:
        scores: epistemic and aleatoric, neither negative: `2 x rows`.
    """

    scores: Tensor

    @classmethod
    def of(cls, probs: Tensor, epistemic: Tensor, aleatoric: Tensor | None = None) -> Self:
        """By default, the aleatoric score is the entropy."""
        aleatoric = entropy(probs) if aleatoric is None else aleatoric
        return cls(probs[None], scores=torch.stack([epistemic, aleatoric]).clamp_min(0))

    @property
    def epistemic(self) -> Tensor:
        return self.scores[0]

    @property
    def aleatoric(self) -> Tensor:
        return self.scores[1]

    @property
    def total(self) -> Tensor:
        return self.scores.sum(dim=0)

    def _tensors(self) -> dict[str, Tensor]:
        return {"draws": self.draws, "scores": self.scores}

    def _with(self, tensors: dict[str, Tensor]) -> Self:
        return replace(self, draws=tensors["draws"], scores=tensors["scores"])


AnyBelief = Belief | ClassBelief
Joined = TypeVar("Joined", bound=AnyBelief)


def joined(chunks: Iterable[Joined], rows: int) -> Joined:
    """One belief on the CPU from those of consecutive rows, holding one chunk at a time."""
    whole: dict[str, Tensor] = {}
    first = 0
    for chunk in chunks:
        for name, part in chunk._tensors().items():
            if name not in whole:
                whole[name] = part.new_empty(len(part), rows, *part.shape[2:], device="cpu")
            whole[name][:, first : first + part.shape[1]] = part
        first += part.shape[1]
    return chunk._with(whole)  # type: ignore[return-value]


def interleaved(beliefs: Sequence[Joined]) -> Joined:
    """A belief that takes its draws from each of `beliefs` in turn."""
    if isinstance(beliefs[0], ScoredBelief):  # which has one draw, so they are averaged
        each = [belief._tensors() for belief in beliefs]
        return beliefs[0]._with({n: torch.stack([t[n] for t in each]).mean(0) for n in each[0]})  # type: ignore[return-value]
    mixed = {name: part.clone() for name, part in beliefs[0]._tensors().items()}
    for turn, belief in enumerate(beliefs):
        for name, part in belief._tensors().items():
            mixed[name][turn :: len(beliefs)] = part[turn :: len(beliefs)]
    return beliefs[0]._with(mixed)  # type: ignore[return-value]


def positions(labels: Any, classes: NDArray[Any]) -> NDArray[np.int64]:
    """Where each label is among `classes`."""
    places = {label: index for index, label in enumerate(classes.tolist())}
    given = labels.cpu() if isinstance(labels, Tensor) else labels
    own = np.asarray(given, dtype=classes.dtype if classes.dtype.kind in "OMm" else None)
    try:
        return np.array([places[label] for label in own.ravel().tolist()], np.int64)
    except KeyError as error:
        raise UqrlError(
            f"The label {error} is not a class. Those are {listed('label', classes.tolist())}."
        ) from None


def _one_per_row(values: Any, like: Tensor) -> Tensor:
    """`values` as `like`'s type and shape, so that a column cannot broadcast into a square."""
    given = (values if isinstance(values, Tensor) else torch.tensor(np.array(values))).to(like)
    if given.ndim and given.numel() != like.numel():
        raise UqrlError(f"The belief has {like.numel():,} rows, but {given.numel():,} were given.")
    return given.reshape(like.shape) if given.ndim else given.expand_as(like)


def entropy(probs: Tensor) -> Tensor:
    """Nats, over the last axis."""
    return torch.special.entr(probs).sum(dim=-1)

"""`linear`: Bayesian linear and logistic regression, with the prior set by the evidence."""

import math
from functools import cached_property
from itertools import combinations_with_replacement

import torch
from torch import Tensor

from uqrl.core.beliefs import AnyBelief, ClassBelief, GaussianBelief
from uqrl.core.devices import require_memory
from uqrl.core.errors import UqrlError
from uqrl.heads.functions import GaussianFunction
from uqrl.heads.head import Head, Rows
from uqrl.heads.losses import cross_entropy_slope
from uqrl.heads.minimising import minimise
from uqrl.heads.posteriors import Curvature, Posterior

_MOST_FEATURES = 10_000
_LEAST_NOISE = 1e-10


def with_bias(features: Tensor) -> Tensor:
    return torch.cat([features, torch.ones_like(features[..., :1])], dim=-1)


class Linear(Head):
    """All weights share one Gaussian prior, on features that are centred and scaled."""

    def fit(self, rows: Rows) -> None:
        count = math.comb(self.problem.shape[0] + self.settings.degree, self.settings.degree) - 1
        if count > _MOST_FEATURES:
            raise UqrlError(
                f"That makes {count:,} features, and the limit is {_MOST_FEATURES:,}. Give a lower "
                "degree, or fewer columns."
            )
        sums = sum(
            torch.stack([f.sum(0), f.square().sum(0)])
            for f in (self._powers(x) for x, _ in rows.chunks())
        )
        assert isinstance(sums, Tensor)
        mean, square = sums / len(rows)
        spread = (square - mean.square()).clamp_min(0).sqrt()
        self.learned = {"mean": mean, "scale": torch.where(spread > 1e-6, 1 / spread, 0)}
        self.learned |= self._fit_classes(rows) if self.problem.classes else self._fit_numbers(rows)

    def belief(self, inputs: Tensor) -> AnyBelief:
        features, learned = self._features(inputs), self.learned
        if self.problem.classes:
            return ClassBelief((with_bias(features) @ learned["layers"]).softmax(dim=-1))
        epistemic = (features @ learned["root"]).square().sum(dim=1) + learned["level_variance"]
        return GaussianBelief.of(
            features @ learned["weights"], epistemic, learned["noise"], self.settings.draws
        )

    def function(self) -> GaussianFunction:
        learned = self.learned
        root = torch.block_diag(learned["root"], learned["level_variance"].sqrt())

        def parts(inputs: Tensor) -> tuple[Tensor, Tensor]:
            features = self._features(inputs.flatten(0, -2)).unflatten(0, inputs.shape[:-1])
            return features @ learned["weights"], with_bias(features) @ root

        return GaussianFunction(parts, torch.ones_like(root[0]), lambda _: learned["noise"])

    def numbers_per_row(self) -> int:
        return 4 * len(self.learned["mean"]) + 4 * self.settings.draws * (self.problem.classes or 1)

    def _fit_numbers(self, rows: Rows) -> dict[str, Tensor]:
        """The closed form, in the eigenvectors of the features' products (MacKay 1992)."""
        size = len(self.learned["mean"])
        products = self.learned["mean"].new_zeros(size + 1, size + 1)
        for inputs, targets in rows.chunks():
            both = torch.cat([self._features(inputs), targets[:, None]], dim=1)
            products += both.T @ both
        spectrum, rotation = torch.linalg.eigh(products[:-1, :-1])
        spectrum, pull = spectrum.clamp_min(0), rotation.T @ products[:-1, -1]
        precision, noise = products.new_ones(2)
        for _ in range(300):
            weights = pull / (spectrum + precision * noise)
            posterior = Posterior(spectrum / noise, ())
            squares = products[-1, -1] - weights @ (2 * pull - spectrum * weights)
            free = len(rows) - 1 - posterior.determined(precision)  # the level takes one
            noise = (squares / free.clamp_min(1)).clamp_min(_LEAST_NOISE)
            precision = posterior.better_prior(weights, precision)
        return {
            "weights": rotation @ weights,
            "root": rotation * (spectrum / noise + precision).rsqrt(),
            "noise": noise,
            "level_variance": noise / len(rows),
        }

    def _fit_classes(self, rows: Rows) -> dict[str, Tensor]:
        """Laplace's approximation, in turn with the prior that it favours."""
        size, classes = len(self.learned["mean"]) + 1, self.problem.classes
        require_memory(
            8 * len(rows) * (size + 3 * classes), self.device, "Use fewer rows or features."
        )
        chunks = [with_bias(self._features(inputs)) for inputs, _ in rows.chunks()]
        labels = [targets for _, targets in rows.chunks()]
        weights, precision = chunks[0].new_zeros(size, classes), chunks[0].new_ones(())

        def loss(weights: Tensor) -> tuple[Tensor, Tensor]:
            total, gradient = precision * weights.square().sum() / 2, precision * weights
            for features, targets in zip(chunks, labels, strict=True):
                logits = features @ weights
                total += torch.nn.functional.cross_entropy(logits, targets, reduction="sum")
                gradient += features.T @ cross_entropy_slope(logits, targets)
            return total, gradient

        for _ in range(12):
            weights, curvature = minimise(loss, weights), Curvature(size, classes, self.device)
            for features in chunks:
                curvature.add_classes(features, (features @ weights).softmax(dim=1))
            posterior = curvature.decomposed()
            better = posterior.better_prior(weights, precision)
            if abs(better / precision - 1) < 0.02:
                break
            precision = better
        normals = self.normals("layers", self.settings.draws, size, classes)
        return {"layers": weights + posterior.offsets(normals, precision)}

    def _features(self, inputs: Tensor) -> Tensor:
        return (self._powers(inputs) - self.learned["mean"]) * self.learned["scale"]

    def _powers(self, inputs: Tensor) -> Tensor:
        return torch.cat([inputs, *(inputs[:, terms].prod(dim=-1) for terms in self._terms)], dim=1)

    @cached_property
    def _terms(self) -> list[Tensor]:
        """For each degree above the first, the inputs that each product multiplies."""
        columns = range(self.problem.shape[0])
        return [
            torch.tensor(list(combinations_with_replacement(columns, degree)), device=self.device)
            for degree in range(2, self.settings.degree + 1)
        ]

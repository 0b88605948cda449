"""`rvm`: the relevance vector machine (Tipping 2001)."""

import torch
from torch import Tensor

from uqrl.core.beliefs import GaussianBelief
from uqrl.core.tensors import section, sections
from uqrl.heads.functions import GaussianFunction
from uqrl.heads.head import Head, Rows
from uqrl.heads.kernels import Prior, covariance, inverse_root, tuned
from uqrl.heads.linear import with_bias

_TUNING_ROWS, _ROUNDS = 300, 100
_PRUNED, _LEAST_NOISE = 1e5, 1e-6


class RVM(Head):
    """The bases are the GP's kernel around some rows, each with a prior precision of its own.

    A line is added that is never pruned, or doubt would vanish far from the data.
    """

    def fit(self, rows: Rows) -> None:
        order = self.shuffled("rows", len(rows))
        some = rows.inputs(order[:_TUNING_ROWS])
        kernel = tuned(some, rows.targets[order[:_TUNING_ROWS], None], Prior.broad(some))[0]
        points = rows.inputs(order[: self.settings.bases]).unique(dim=0)
        self.learned = sections(kernel=kernel) | {"points": points}
        chunks = (torch.cat([self._bases(x), y[:, None]], dim=1) for x, y in rows.chunks())
        products = torch.as_tensor(sum(both.T @ both for both in chunks))
        kept, weights, root, noise = relevant(products, len(rows), len(points))
        self.learned |= {
            "points": points[kept[kept < len(points)]],
            "weights": weights,
            "root": root,
            "noise": noise,
        }

    def belief(self, inputs: Tensor) -> GaussianBelief:
        return GaussianBelief.of(
            *self.function().moments(inputs), self.learned["noise"], self.settings.draws
        )

    def function(self) -> GaussianFunction:
        learned = self.learned

        def parts(inputs: Tensor) -> tuple[Tensor, Tensor]:
            bases = self._bases(inputs)
            return bases @ learned["weights"], bases @ learned["root"]

        return GaussianFunction(
            parts, torch.ones_like(learned["weights"]), lambda _: learned["noise"]
        )

    def numbers_per_row(self) -> int:
        return 8 * len(self.learned["weights"]) + 4 * self.settings.draws

    def _bases(self, inputs: Tensor) -> Tensor:
        kernel = section(self.learned, "kernel")
        near = covariance(inputs, self.learned["points"], kernel) / kernel["variance"]
        return torch.cat([near, with_bias(inputs)], dim=-1)


def relevant(products: Tensor, rows: int, prunable: int) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    """The bases that the evidence keeps, their weights, a root of those's covariance, the noise.

    Args:
        products: of the bases and, last, the targets with each other.
        prunable: how many of the first bases have a precision to fit; the rest have precision 1.
    """
    kept = torch.arange(len(products) - 1, device=products.device)
    precisions, noise = torch.ones_like(products[0, 1:]), products.new_tensor(0.1)
    for _ in range(_ROUNDS):
        kept, precisions = kept[precisions < _PRUNED], precisions[precisions < _PRUNED]
        gram, pull = products[kept][:, kept], products[kept, -1]
        root = inverse_root(gram / noise + precisions.diag())
        weights = root @ (root.T @ pull) / noise
        determined = (1 - precisions * root.square().sum(dim=1)).clamp_min(1e-12)
        precisions = torch.where(kept < prunable, determined / weights.square(), 1)
        squares = products[-1, -1] - weights @ (2 * pull - gram @ weights)
        noise = (squares / (rows - determined.sum()).clamp_min(1)).clamp_min(_LEAST_NOISE)
    return kept, weights, root, noise

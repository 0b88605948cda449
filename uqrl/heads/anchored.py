"""A quantile critic with two anchored companions (Clements et al. 2020)."""

from dataclasses import dataclass

import torch
from torch import Tensor

from uqrl.core.beliefs import Belief
from uqrl.core.distributions import Atoms
from uqrl.core.streams import Streams
from uqrl.heads.ensemble import Architecture, Ensemble


@dataclass(frozen=True)
class AnchoredBelief(Belief):
    """The critic's distribution, with uncertainties read from two posterior samples of it.

    Attributes:
        pair: the anchored networks' quantiles, `2 x ... x quantiles`.
    """

    pair: Tensor

    @property
    def epistemic(self) -> Tensor:
        """Half the mean squared gap between the two."""
        return (self.pair[0] - self.pair[1]).square().mean(dim=-1) / 2

    @property
    def aleatoric(self) -> Tensor:
        """Their covariance over quantiles, to which independent errors add nothing."""
        centred = self.pair - self.pair.mean(dim=-1, keepdim=True)
        return (centred[0] * centred[1]).mean(dim=-1).clamp_min(0)


class AnchoredEnsemble(Ensemble):
    """Three members: the critic, then two that are pulled towards their initial weights."""

    def __init__(self, architecture: Architecture, streams: Streams) -> None:
        super().__init__(architecture, streams)
        self._pair = self._of_pair(self.network.parameters)
        self._anchors = [weights.clone() for weights in self._pair]
        self._scratch = torch.empty_like(max(self._anchors, key=torch.numel)).view(-1)
        spreads = [anchor.flatten(1).std(dim=1, correction=0) for anchor in self._anchors]
        self._prior_variance = torch.stack(spreads).mean(dim=0).square().view(-1, 1, 1, 1)

    def state(self) -> dict[str, Tensor]:
        anchors = {f"anchor.{i}": anchor for i, anchor in enumerate(self._anchors)}
        return super().state() | anchors | {"prior_variance": self._prior_variance}

    def belief(self, predictions: Tensor) -> AnchoredBelief:
        return AnchoredBelief(Atoms(predictions[:1]), predictions[1:])

    def pull(self, gradients: list[Tensor], strength: Tensor) -> None:
        """Add the gradient of `strength` * |weights - initial|^2 / prior variance."""
        scale = 2 * strength / self._prior_variance
        for gradient, weights, anchor in zip(
            self._of_pair(gradients), self._pair, self._anchors, strict=True
        ):
            drift = self._scratch[: anchor.numel()].view_as(anchor)
            gradient.addcmul_(torch.sub(weights, anchor, out=drift), scale)

    def _of_pair(self, stacked: list[Tensor]) -> list[Tensor]:
        return [tensor.unflatten(0, (self.seeds, 3))[:, 1:] for tensor in stacked]

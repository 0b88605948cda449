"""Uncertainty for each pixel, and the patch metrics that judge it."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack
from typing import Any, NamedTuple, Self

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import avg_pool2d, interpolate

from uqrl.core.arrays import as_array
from uqrl.core.beliefs import ClassBelief
from uqrl.core.errors import UqrlError
from uqrl.core.settings import number
from uqrl.heads.gaussians import fit_gaussians, log_density
from uqrl.heads.neural import probes

_PIXELS_AT_ONCE, _MOST_FITTED = 2**15, 200_000


class Maps(NamedTuple):
    """Each is `images x height x width`."""

    labels: Any
    epistemic: Any
    entropy: Any


class PixelDDU:
    """Class Gaussians over the inputs of a network's last convolution, which all pixels share
    (Mukhoti et al. 2021). `epistemic` is the negative log density. The network is left as it was.
    """

    def __init__(self, network: nn.Module, seed: int = 0) -> None:
        self._network, self._seed = network, seed

    @torch.no_grad()
    def fit(self, images: Any, masks: Any = None) -> Self:
        """From arrays, or from batches of (images, masks). Labels that are no class are left out.

        At most 200,000 pixels are kept, each as likely as any other.
        """
        if masks is None and hasattr(images, "shape"):
            raise UqrlError("Give the images' masks too.")
        random, kept = torch.Generator().manual_seed(self._seed), list[Tensor]()
        for batch, labels in (
            images if masks is None else zip(_batches(images), _batches(masks, images), strict=True)
        ):
            features, logits = self._traced(_tensor(batch))
            labels = _tensor(labels).to(features.device)
            if labels.ndim != 3 or len(labels) != len(features):
                raise UqrlError(
                    f"Masks must be images x height x width, not {tuple(labels.shape)}."
                )
            labels = (
                interpolate(labels[:, None].float(), features.shape[2:], mode="nearest-exact")
                .long()
                .flatten()
            )
            lots = torch.rand(len(labels), generator=random).to(features.device)
            known = (labels >= 0) & (labels < logits.shape[1])
            new = [part[known] for part in (lots, features.movedim(1, -1).flatten(0, 2), labels)]
            kept = [torch.cat(pair) for pair in zip(kept, new, strict=True)] if kept else new
            if len(kept[0]) > _MOST_FITTED:
                kept = [part[kept[0].topk(_MOST_FITTED, sorted=False).indices] for part in kept]
        if not kept or not len(kept[0]):
            raise UqrlError("No pixel of the masks has one of the network's classes.")
        fitted = fit_gaussians(kept[1].double(), kept[2], logits.shape[1])
        self._gaussians = {name: tensor.float() for name, tensor in fitted.items()}
        return self

    @torch.no_grad()
    def maps(self, images: Any) -> Maps:
        if not hasattr(self, "_gaussians"):
            raise UqrlError("PixelDDU has not been fitted.")
        parts = []
        for batch in _batches(images):
            features, logits = self._traced(batch)
            density = log_density(self._gaussians, features.movedim(1, -1).flatten(0, 2).float())
            strange = -density.view(len(batch), 1, *features.shape[2:])
            if strange.shape[2:] != logits.shape[2:]:
                strange = interpolate(strange, logits.shape[2:], mode="bilinear")
            logs = logits.log_softmax(dim=1)
            parts.append((logs.max(dim=1).indices, strange[:, 0], -(logs.exp() * logs).sum(dim=1)))
        return _joined(parts)

    def _traced(self, images: Tensor) -> tuple[Tensor, Tensor]:
        seen: list[Tensor] = []
        with probes.evaluating(self._network), ExitStack() as hooks:
            for layer in self._network.modules():
                if isinstance(layer, nn.Conv2d):
                    hooks.enter_context(
                        layer.register_forward_pre_hook(lambda _, inputs: seen.append(inputs[0]))
                    )
            logits = _logits(self._network, images)
        if not seen:
            raise UqrlError("PixelDDU needs a network whose classes come from an nn.Conv2d.")
        return seen[-1], logits


@torch.no_grad()
def pixel_belief(
    networks: nn.Module | Sequence[nn.Module], images: Any, *, draws: int = 16, seed: int = 0
) -> Maps:
    """From a list of networks, or from one under dropout. `epistemic` is the mutual information."""
    lone = isinstance(networks, nn.Module) and not isinstance(networks, nn.ModuleList)
    members: Any = networks
    number("draws", draws, 1, 10_000, whole=True)
    if lone and not probes.dropouts(members):
        raise UqrlError("Give a list of networks, or one with a dropout layer.")
    parts = []
    for batch in _batches(images):
        if lone:
            each = probes.under_dropout(members, batch, draws, seed, _logits)
        else:
            with probes.evaluating(nn.ModuleList(members)):
                each = torch.stack([_logits(network, batch) for network in members])
        belief = ClassBelief(each.softmax(dim=2).movedim(2, -1))
        parts.append((belief.probs.max(dim=-1).indices, belief.epistemic, belief.total))
    return _joined(parts)


class PatchCounts:
    """Patches by whether they are accurate and certain (Mukhoti and Gal 2018), batch by batch.

    Args:
        threshold: the mean uncertainty above which a patch is uncertain.
        size: of a patch's side. It is accurate if over half of its labelled pixels are.
        ignore: the label of pixels that do not count.
    """

    def __init__(self, threshold: float, size: int = 4, ignore: int = 255) -> None:
        self._threshold, self._size, self._ignore = (
            threshold,
            number("size", size, 1, 1e6, whole=True),
            ignore,
        )
        self.counts = np.zeros((2, 2), np.int64)  # by accurate, and then by certain

    def add(self, predicted: Any, truth: Any, uncertainty: Any) -> Self:
        predicted, truth, uncertainty = map(_tensor, (predicted, truth, uncertainty))
        if not predicted.shape == truth.shape == uncertainty.shape or truth.ndim != 3:
            shapes = ", ".join(str(tuple(t.shape)) for t in (predicted, truth, uncertainty))
            raise UqrlError(f"All three must be images x height x width, not {shapes}.")
        counted = truth != self._ignore
        layers = torch.stack(
            [counted, counted & (predicted == truth), counted * uncertainty.double()]
        )
        pixels, right, doubt = avg_pool2d(layers, self._size, ceil_mode=True, divisor_override=1)
        kinds = 2 * (right > pixels / 2) + (doubt <= self._threshold * pixels)
        self.counts += kinds[pixels > 0].bincount(minlength=4).view(2, 2).numpy()
        return self

    def scores(self) -> dict[str, float]:
        """A share of no patches is NaN."""
        (caught, missed), (_, trusted) = counts = self.counts.astype(float)
        with np.errstate(invalid="ignore"):
            return {
                "accurate_given_certain": float(trusted / (trusted + missed)),
                "uncertain_given_inaccurate": float(caught / (caught + missed)),
                "pavpu": float((trusted + caught) / counts.sum()),
            }


def _logits(network: nn.Module, images: Tensor) -> Tensor:
    if images.ndim != 4:
        raise UqrlError(
            f"Images must be images x channels x height x width, not {tuple(images.shape)}."
        )
    outputs = network(images.to(next(network.parameters())))
    outputs = outputs["out"] if isinstance(outputs, dict) and "out" in outputs else outputs
    if (outputs := getattr(outputs, "logits", outputs)).ndim != 4:
        raise UqrlError(
            f"The network must give images x classes x height x width, not {tuple(outputs.shape)}."
        )
    return outputs


def _tensor(given: Any) -> Tensor:
    return given.detach().cpu() if isinstance(given, Tensor) else torch.tensor(as_array(given))


def _batches(given: Any, like: Any = None) -> Iterator[Tensor]:
    height, width = np.shape((given if like is None else like)[0])[-2:]
    size = max(_PIXELS_AT_ONCE // (height * width), 1)
    return (_tensor(given[first : first + size]) for first in range(0, len(given), size))


def _joined(parts: Iterable[tuple[Tensor, ...]]) -> Maps:
    return Maps(*(torch.cat(each).cpu().numpy() for each in zip(*parts, strict=True)))

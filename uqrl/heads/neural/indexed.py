"""Networks of an input and an index (Osband et al. 2023): each index is one draw."""

from typing import Any

import torch
from torch import Tensor, nn

from uqrl.core.streams import Streams
from uqrl.heads.neural import probes
from uqrl.heads.neural.head import NeuralHead


class Indexed(nn.Module):
    """A layer that is random in training, and one fixed function for each `draw` after it.

    Attributes:
        draw: None while it trains or is checked.
    """

    draw: int | None = None
    streams: Streams

    def normals(self, like: Tensor, purpose: str = "") -> Tensor:
        """This draw's own standard normals. Odd draws mirror the one before, to add no bias."""
        pair, odd = divmod(self.draw or 0, 2)
        normals = self.streams.fork(purpose).normal(range(pair, pair + 1), *like.shape)[0, 0]
        return normals.to(like) * (1 - 2 * odd)

    def own(self, per_member: Tensor, like: Tensor, axis: int) -> Tensor:
        """The draw's row of `per_member`, along an axis of `like`; or members go round rows."""
        rounds = -(-len(like) // len(per_member))
        rows = (
            per_member.repeat(rounds, 1)[: len(like)]
            if self.draw is None
            else per_member[self.draw, None]
        )
        shape = [len(rows), *[1] * (like.ndim - 1)]
        shape[axis] = -1
        return rows.view(shape)


class IndexedHead(NeuralHead):
    """A subclass's `network` holds some `Indexed` layers."""

    stacked, count = False, 1

    def draws(self, inputs: Tensor) -> Tensor:
        layers, outputs = self.layers(), []
        for number, layer in enumerate(layers):
            layer.streams = self.streams.fork(f"layer {number}")
        for draw in range(getattr(self.settings, "draws", None) or self.settings.members):
            for layer in layers:
                layer.draw = draw
            outputs.append(probes.call(self.module, inputs))
        for layer in layers:
            layer.draw = None
        return torch.stack(outputs)

    def layers(self) -> list[Any]:
        return [part for part in self.module.modules() if isinstance(part, Indexed)]

    def numbers_per_row(self) -> int:
        draws = getattr(self.settings, "draws", None) or self.settings.members
        return self.members.numbers_per_row() + 8 * draws * self.likelihood.width


def channels(layer: nn.Module) -> int:
    """The axis of a layer's units."""
    return -1 if isinstance(layer, nn.Linear) else 1

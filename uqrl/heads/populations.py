"""Many members for each seed: as networks of their own, or as latents of one network."""

import math
from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import ClassVar

import torch
from torch import Tensor

from uqrl.core.streams import Streams
from uqrl.heads.network import StackedNetwork, orthogonal

_HIDDEN, _QUIET = orthogonal(math.sqrt(2)), orthogonal(0.05)


class Population(ABC):
    """Functions of `weights`, each of which has seeds first. They work under autograd.

    Attributes:
        shared: whether all members use the same weights.
    """

    shared: ClassVar[bool] = False

    @abstractmethod
    def draw(self, streams: Streams) -> list[Tensor]:
        """Fresh weights, whose outputs are near zero."""

    @abstractmethod
    def members(self, streams: Streams, count: int) -> Tensor:
        """What names each of about `count` members: `seeds x members x ...`."""

    @abstractmethod
    def outputs(self, weights: Sequence[Tensor], members: Tensor, inputs: Tensor) -> Tensor:
        """`seeds x members x rows x width`. Inputs may have 1 for members, to be shared."""


class Explicit(Population):
    """`count` multilayer perceptrons, which are always all the members."""

    def __init__(self, count: int, widths: Sequence[int]) -> None:
        self._count, self._widths = count, widths

    def draw(self, streams: Streams) -> list[Tensor]:
        weights = StackedNetwork.draw(streams, self._count, self._widths, _HIDDEN).parameters
        weights[-2] *= 0.03
        return [tensor.unflatten(0, (len(streams), -1)) for tensor in weights]

    def members(self, streams: Streams, count: int) -> Tensor:
        return torch.arange(self._count, device=streams.device).expand(len(streams), -1)

    def outputs(self, weights: Sequence[Tensor], members: Tensor, inputs: Tensor) -> Tensor:
        network = StackedNetwork([tensor.flatten(0, 1) for tensor in weights])
        rows = inputs.expand(*members.shape, -1, -1).flatten(0, 1)
        return network.forward(rows)[-1].unflatten(0, members.shape)


class Implicit(Population):
    """A member is a latent, which a shaping network turns into routes through two layers of
    modules (Shen and How 2021, on the soft modules of Yang et al. 2020).
    """

    shared = True

    def __init__(self, inputs: int, outputs: int, latent: int, width: int, modules: int) -> None:
        self._latent, self._modules, shaping = latent, modules, 64
        self._layers = [  # how many side by side, their inputs and outputs, and how they start
            (1, latent, shaping, _HIDDEN),
            (1, shaping, shaping, _HIDDEN),
            (1, shaping, width, orthogonal(1)),
            (1, inputs, width, _HIDDEN),
            (1, width, modules * (modules + 1), orthogonal(1)),
            (modules, width, width, _HIDDEN),
            (modules, width, width, _HIDDEN),
            (1, width, outputs, _QUIET),
        ]

    def draw(self, streams: Streams) -> list[Tensor]:
        weights = []
        for depth, (count, inputs, outputs, start) in enumerate(self._layers):
            matrix, bias = start(streams.fork(f"layer {depth}"), count, outputs, inputs)
            weights += [matrix.mT, bias[:, :, None]]
        return weights

    def members(self, streams: Streams, count: int) -> Tensor:
        return streams.normal(None, count, self._latent)

    def outputs(self, weights: Sequence[Tensor], members: Tensor, inputs: Tensor) -> Tensor:
        def layer(depth: int, rows: Tensor, module: int = 0) -> Tensor:
            matrix, bias = (part[:, module] for part in weights[2 * depth : 2 * depth + 2])
            return torch.baddbmm(bias, rows.flatten(1, -2), matrix).unflatten(1, rows.shape[1:-1])

        shape = layer(2, layer(1, layer(0, members).relu()).relu()).softmax(dim=-1)
        embedding, modules = layer(3, inputs).relu(), range(self._modules)
        # Scaling the embedding is scaling the router's weights, of which there are far fewer.
        router = weights[8].mT * (shape * shape.shape[-1])[:, :, None]
        routes = (router @ embedding.mT + weights[9].mT).unflatten(2, (-1, self._modules))
        routes = routes.softmax(dim=3)[..., None]

        def mixed(parts: list[Tensor], route: int) -> Tensor:
            total = parts[0] * routes[:, :, route, 0]
            for source in modules[1:]:
                total = torch.addcmul(total, parts[source], routes[:, :, route, source])
            return total

        first = [layer(5, embedding, module).relu() for module in modules]
        second = [layer(6, mixed(first, module), module).relu() for module in modules]
        return layer(7, mixed(second, -1))

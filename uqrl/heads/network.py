"""Many ReLU networks of one shape, held as stacked weights and run as batched products."""

import math
from collections.abc import Callable, Sequence
from itertools import pairwise

import torch
from torch import Tensor

from uqrl.core.devices import one_thread
from uqrl.core.rows import add_rows
from uqrl.core.streams import Streams
from uqrl.heads.adam import packed

Initialiser = Callable[[Streams, int, int, int], tuple[Tensor, Tensor]]
"""(streams, members, outputs, inputs) to weights, `seeds x members x outputs x inputs`; biases."""


def uniform(streams: Streams, members: int, outputs: int, inputs: int) -> tuple[Tensor, Tensor]:
    """The default of `torch.nn.Linear`."""
    both = streams.uniform(None, members, outputs, inputs + 1).float()
    both.mul_(2).sub_(1).div_(math.sqrt(inputs))
    return both[..., 1:], both[..., 0]


def blank(streams: Streams, members: int, outputs: int, inputs: int) -> tuple[Tensor, Tensor]:
    """Zeros, for a network that is about to be loaded."""
    weights = streams.keys.new_zeros(len(streams), members, outputs, inputs, dtype=torch.float32)
    return weights, weights[..., 0]


def lecun(streams: Streams, members: int, outputs: int, inputs: int) -> tuple[Tensor, Tensor]:
    """Normal weights of variance 1 / inputs, and zero biases."""
    weights = streams.normal(None, members, outputs, inputs).div_(math.sqrt(inputs))
    return weights, torch.zeros_like(weights[..., 0])


def orthogonal(gain: float) -> Initialiser:
    """Orthogonal weights times `gain`, and zero biases (Saxe et al. 2014)."""

    def draw(streams: Streams, members: int, outputs: int, inputs: int) -> tuple[Tensor, Tensor]:
        tall = streams.normal(None, members, max(outputs, inputs), min(outputs, inputs))
        with one_thread():  # its rounding depends on the number of threads
            q, r = torch.linalg.qr(tall)
        q = q * r.diagonal(dim1=-2, dim2=-1).sign()[..., None, :] * gain
        weights = q if outputs >= inputs else q.mT
        return weights, torch.zeros_like(weights[..., 0])

    return draw


class StackedNetwork:
    """`count` independent multilayer perceptrons.

    Inputs are `count x rows x features` floats, or `count x rows` indices that stand for one-hot
    rows, or `None` for every index in turn. `forward` works under autograd. `backward` finds the
    same gradients by hand, since at these sizes autograd's bookkeeping outweighs the arithmetic.

    Attributes:
        parameters: each layer's weights, then its biases, `count x 1 x outputs`. The first
            weights are `count x inputs x outputs`, so that an index picks a row. The others are
            `count x outputs x inputs`, the faster layout where outputs are few.
    """

    def __init__(self, parameters: list[Tensor]) -> None:
        self.parameters = parameters
        table, self._first_bias, *rest = parameters
        self._table = table
        self._layers = [(w.mT, b) for w, b in zip(rest[::2], rest[1::2], strict=True)]
        self._first_rows = torch.arange(len(table), device=table.device)[:, None] * table.shape[1]

    @classmethod
    def draw(
        cls, streams: Streams, members: int, widths: Sequence[int], initialiser: Initialiser
    ) -> "StackedNetwork":
        """`members` fresh networks for each stream, with layers of `widths`, inputs first."""
        parameters = []
        for depth, (inputs, outputs) in enumerate(pairwise(widths)):
            weights, biases = initialiser(streams.fork(f"layer {depth}"), members, outputs, inputs)
            parameters += [weights if depth else weights.mT, biases[..., None, :]]
        return cls([tensor.flatten(0, 1) for tensor in packed(parameters)])

    def forward(
        self,
        inputs: Tensor | None,
        out: Sequence[Tensor] | None = None,
        masks: Sequence[Tensor | float] | None = None,
    ) -> list[Tensor]:
        """Every layer's activations, `count x rows x width`, written into `out` if it is given.

        `masks` multiply the hidden layers. `backward` follows those of zeros and ones.
        """
        buffers = iter(out or ())
        if inputs is not None and inputs.is_floating_point():
            first = torch.baddbmm(self._first_bias, inputs, self._table, out=next(buffers, None))
        else:
            rows = self._table if inputs is None else self._look_up(inputs)
            first = torch.add(rows, self._first_bias, out=next(buffers, None))
        activations = [first]
        for depth, (weights, biases) in enumerate(self._layers):
            hidden = (activations[-1].mul_(masks[depth]) if masks else activations[-1]).relu_()
            activations.append(torch.baddbmm(biases, hidden, weights, out=next(buffers, None)))
        return activations

    def backward(
        self, inputs: Tensor | None, activations: list[Tensor], slope: Tensor, out: list[Tensor]
    ) -> None:
        """Write a loss's gradients into `out`, given its `slope` with respect to the outputs."""
        for depth in range(len(self._layers), 0, -1):
            hidden = activations[depth - 1]
            torch.bmm(slope.mT, hidden, out=out[2 * depth])
            torch.sum(slope, dim=1, keepdim=True, out=out[2 * depth + 1])
            slope = torch.bmm(slope, self.parameters[2 * depth])
            # With every index as input, the first layer's slope is its weights' gradient.
            into = out[0] if depth == 1 and inputs is None else slope
            slope = _relu_backward(slope, hidden, 0, grad_input=into)
        torch.sum(slope, dim=1, keepdim=True, out=out[1])
        if inputs is not None and inputs.is_floating_point():
            torch.bmm(inputs.mT, slope, out=out[0])
        elif inputs is not None:
            add_rows(out[0].zero_().flatten(0, 1), (self._first_rows + inputs).view(-1), slope)

    def _look_up(self, indices: Tensor) -> Tensor:
        return torch.nn.functional.embedding(self._first_rows + indices, self._table.flatten(0, 1))


_relu_backward = torch.ops.aten.threshold_backward.grad_input

"""Adam over stacked weights."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

_LANES = 16


def packed(tensors: Sequence[Tensor]) -> list[Tensor]:
    """Contiguous copies that lie in one block, each padded to a whole number of vector registers.

    The fused kernel rounds a tensor's last few numbers differently from the rest. With padding
    there, a seed's updates do not depend on how many seeds follow it.
    """
    sizes = [-(-tensor.numel() // _LANES) * _LANES for tensor in tensors]
    parts = tensors[0].new_zeros(sum(sizes)).split(sizes)
    return [
        part[: tensor.numel()].view(tensor.shape).copy_(tensor)
        for part, tensor in zip(parts, tensors, strict=True)
    ]


class Adam:
    """torch's fused Adam kernel, called directly.

    `torch.optim.Adam` takes a second to import and longer to dispatch than a small update takes
    to run. The rule acts on each weight alone, so stacked learners stay independent.

    Args:
        parameters: all that one call of `packed` returned.
        decay: decoupled weight decay (Loshchilov and Hutter 2019).
    """

    def __init__(
        self,
        parameters: list[Tensor],
        learning_rate: float,
        decay: float = 0.0,
        momentum: float = 0.9,
    ) -> None:
        self.parameters = parameters
        self.learning_rate, self.decay, self._momentum = learning_rate, decay, momentum
        self.gradients, self.means, self.squares = (
            packed([torch.zeros_like(tensor) for tensor in parameters]) for _ in range(3)
        )
        self._blocks: list[Any] = [
            views[0]._base for views in (parameters, self.gradients, self.means, self.squares)
        ]

    @property
    def block(self) -> Tensor:
        """All the weights, as one flat tensor."""
        return self._blocks[0]

    def step(self, count: Tensor) -> None:
        """Apply `gradients`. `count`, a float scalar, is 1 for the first update."""
        weights, gradients, means, squares = ([block] for block in self._blocks)
        torch._fused_adamw_(
            weights,
            gradients,
            means,
            squares,
            [],
            [count],
            lr=self.learning_rate,
            beta1=self._momentum,
            beta2=0.999,
            weight_decay=self.decay,
            eps=1e-8,
            amsgrad=False,
            maximize=False,
        )

    def flush(self) -> None:
        """Zero the moments of idle weights before they decay to denormals, which CPUs crawl on."""
        for moment in self._blocks[2:]:
            torch.hardshrink(moment, 1e-30, out=moment)

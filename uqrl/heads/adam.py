"""Adam over stacked weights."""

import torch
from torch import Tensor


class Adam:
    """torch's fused Adam kernel, called directly.

    `torch.optim.Adam` takes a second to import and longer to dispatch than a small update takes
    to run. The rule acts on each weight alone, so stacked learners stay independent.
    """

    def __init__(self, parameters: list[Tensor], learning_rate: float) -> None:
        self.parameters = parameters
        self.learning_rate = learning_rate
        self.gradients = [torch.zeros_like(tensor) for tensor in parameters]
        self.means = [torch.zeros_like(tensor) for tensor in parameters]
        self.squares = [torch.zeros_like(tensor) for tensor in parameters]

    def step(self, count: Tensor) -> None:
        """Apply `gradients`. `count`, a float scalar, is 1 for the first update."""
        torch._fused_adam_(
            self.parameters,
            self.gradients,
            self.means,
            self.squares,
            [],
            [count] * len(self.parameters),
            lr=self.learning_rate,
            beta1=0.9,
            beta2=0.999,
            weight_decay=0.0,
            eps=1e-8,
            amsgrad=False,
            maximize=False,
        )

    def flush(self) -> None:
        """Zero the moments of idle weights before they decay to denormals, which CPUs crawl on."""
        for moment in (*self.means, *self.squares):
            torch.hardshrink(moment, 1e-30, out=moment)

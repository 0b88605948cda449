"""What the training loop needs of the networks in an ensemble."""

from abc import ABC, abstractmethod
from collections.abc import Callable

from torch import Tensor

Slope = Callable[[Tensor], Tensor]
"""From outputs to the derivative of the loss with respect to them."""


class Members(ABC):
    """`count` networks. Inputs are `count x rows x ...`, and outputs `count x rows x width`.

    Attributes:
        parameters: the trainable weights, packed for `Adam`.
        buffers: whatever else training changes, such as batch norm's statistics.
        replayable: whether `gradients` may be captured in a CUDA graph.
        learning_rate: the default for such networks.
    """

    count: int
    parameters: list[Tensor]
    buffers: list[Tensor]
    replayable: bool
    learning_rate: float

    @abstractmethod
    def gradients(self, inputs: Tensor, slope: Slope, noise: Tensor, out: list[Tensor]) -> None:
        """Write the gradients on one batch into `out`. `noise` is that step's, from `noise`."""

    def by_member(self, tensors: list[Tensor]) -> list[Tensor]:
        """Views of `parameters`, or of their like, each `count x weights`."""
        return [tensor.flatten(1) for tensor in tensors]

    @abstractmethod
    def noise(self, step: int) -> Tensor:
        """The random numbers that a step needs."""

    @abstractmethod
    def outputs(self, inputs: Tensor) -> Tensor:
        """With nothing dropped."""

    @abstractmethod
    def dropped_outputs(self, inputs: Tensor, draws: int) -> Tensor:
        """Of a lone member under `draws` fixed masks, which all rows share."""

    @abstractmethod
    def last_features(self, inputs: Tensor) -> tuple[Tensor, Tensor]:
        """A lone member's inputs to its last linear layer, and that layer with its bias last.

        They are `rows x features`, and `features + 1 x width`.
        """

    @abstractmethod
    def state(self) -> dict[str, Tensor]:
        """Views of all that the outputs depend on."""

    @abstractmethod
    def numbers_per_row(self) -> int: ...

"""One step of training, which a head may change."""

from typing import Any, ClassVar, NamedTuple

import torch
from torch import Tensor

from uqrl.heads.adam import Adam
from uqrl.heads.neural.members import Members, Slope
from uqrl.heads.neural.modules import Modules
from uqrl.heads.settings import NetworkSettings


class Batch(NamedTuple):
    """The rows of one step, with their loss.

    Attributes:
        inputs: `members x rows x ...`. Rows that were added come after those with `targets`.
        slope: of the mean loss.
        weights: of the rows with targets, `members x rows x 1`; 0 where they are held out.
        number: the step's, from 1, as a float.
        rows: the positions of the rows with targets.
    """

    inputs: Tensor
    slope: Slope
    targets: Tensor
    weights: Tensor
    noise: Tensor
    number: Tensor
    rows: Tensor

    def with_rows(self, inputs: Tensor, slope: Slope) -> "Batch":
        """With more rows, which have a loss of their own."""
        first = self.inputs.shape[1]
        if inputs.ndim < self.inputs.ndim:
            inputs = inputs.expand(len(self.inputs), *inputs.shape)

        def both(outputs: Tensor) -> Tensor:
            return torch.cat([self.slope(outputs[:, :first]), slope(outputs[:, first:])], dim=1)

        return self._replace(inputs=torch.cat([self.inputs, inputs], dim=1), slope=both)


class Descent:
    """AdamW on the batch's loss.

    Attributes:
        replayable: whether `step` may be captured in a CUDA graph.
    """

    replayable: ClassVar[bool] = True

    def __init__(self, members: Members, settings: NetworkSettings) -> None:
        self.members: Any = members
        self.settings: Any = settings
        rate = members.learning_rate if settings.learning_rate is None else settings.learning_rate
        self.adam = Adam(members.parameters, rate, settings.weight_decay)

    def step(self, batch: Batch) -> None:
        self.gradients(batch)
        self.adam.step(batch.number)

    def gradients(self, batch: Batch) -> None:
        self.members.gradients(batch.inputs, batch.slope, batch.noise, self.adam.gradients)

    def learned(self) -> dict[str, Tensor]:
        """What the head is to keep, beside the weights."""
        return {}


class Penalised(Descent):
    """For a lone module, with `penalty(batch, outputs)` added to its loss."""

    def __init__(
        self, members: Members, settings: NetworkSettings, penalty: Any, *, by_inputs: bool = False
    ) -> None:
        assert isinstance(members, Modules)
        super().__init__(members, settings)
        self._penalty, self._by_inputs = penalty, by_inputs

    def gradients(self, batch: Batch) -> None:
        batch = batch._replace(inputs=batch.inputs.detach().requires_grad_(self._by_inputs))
        with self.members.training():
            outputs = self.members.outputs(batch.inputs)
            loss = (outputs * batch.slope(outputs.detach())).sum() + self._penalty(batch, outputs)
            self.members.backward(loss, self.adam.gradients)

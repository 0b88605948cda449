"""`vadam` and `vogn`: the optimiser itself supplies each weight's spread."""

from typing import ClassVar

import torch
from torch import Tensor

from uqrl.core.tensors import section, sections
from uqrl.heads.neural import probes
from uqrl.heads.neural.descent import Batch, Descent
from uqrl.heads.neural.head import NeuralHead
from uqrl.heads.optimisers import VOGN, Vadam


class VadamHead(NeuralHead):
    stacked, bayesian = False, True
    optimiser: ClassVar[type[Vadam]] = Vadam

    def descent(self, rows: int) -> Descent:
        return _Natural(self, rows)

    def draws(self, inputs: Tensor) -> Tensor:
        means, count = dict(self.module.named_parameters()), self.settings.draws
        drawn = {
            name: (means[name] + sd * self.normals(name, count, *sd.shape)).to(means[name])
            for name, sd in section(self.learned, "sd").items()
        }
        each = ({name: weights[draw] for name, weights in drawn.items()} for draw in range(count))
        return torch.stack([probes.call(self.module, inputs, weights) for weights in each])


class VOGNHead(VadamHead):
    optimiser = VOGN


class _Natural(Descent):
    def __init__(self, head: VadamHead, rows: int) -> None:
        super().__init__(head.members, head.settings)
        self._names = [name for name, each in head.module.named_parameters() if each.requires_grad]
        precision, self._by_row = head.settings.prior_sd**-2, head.optimiser is VOGN
        self._optimiser = head.optimiser(
            self.members.trainable,
            rows,
            self.adam.learning_rate * (2.5 if self._by_row else 1),
            (0.9, 0.99),
            precision,
            batch_size=1 if self._by_row else min(head.settings.batch_size, rows),
        )

    def step(self, batch: Batch) -> None:
        def closure() -> Tensor:
            with self.members.training():
                outputs = self.members.outputs(batch.inputs)
            losses = (outputs * batch.slope(outputs.detach())).sum(dim=(0, 2))
            if self._by_row:
                return losses * len(losses)
            losses.sum().backward()
            return losses

        self._optimiser.step(closure)

    def learned(self) -> dict[str, Tensor]:
        return sections(sd=dict(zip(self._names, self._optimiser.sds(), strict=True)))

"""What the heads that are trained by gradient have in common."""

from dataclasses import replace
from functools import cached_property
from itertools import pairwise
from typing import Any

import torch
from torch import Tensor

from uqrl.core.beliefs import AnyBelief
from uqrl.core.devices import require_memory
from uqrl.core.errors import UqrlError
from uqrl.core.storage import section, sections
from uqrl.heads.head import Head, Rows
from uqrl.heads.neural.holdout import Holdout
from uqrl.heads.neural.likelihoods import Classes, Gaussian, Likelihood
from uqrl.heads.neural.members import Members
from uqrl.heads.neural.modules import Modules
from uqrl.heads.neural.perceptrons import Perceptrons
from uqrl.heads.neural.training import train

_SAMPLE = 20_000  # rows that place the ramps


class NeuralHead(Head):
    """A subclass gives its likelihood, and how its draws come from the trained networks."""

    @cached_property
    def likelihood(self) -> Likelihood:
        return Classes(self.problem.classes) if self.problem.classes else Gaussian()

    def draws(self, inputs: Tensor) -> Tensor:
        """Outputs, `draws x rows x width`."""
        return self.members.outputs(inputs.expand(self.members.count, *inputs.shape))

    def conclude(self, rows: Rows, holdout: Holdout) -> None:
        """Networks are too sure of what they trained on, so held-out rows set their confidence."""
        if not holdout:
            return
        lone = self.members.count == 1
        at_once = 2 * self.settings.batch_size
        outputs, targets = holdout.judged(
            (lambda x: self.draws(x[0])) if lone else self.members.outputs, at_once
        )
        belief = self.likelihood.belief(outputs.double())
        fitted = self.likelihood.calibration(belief, targets, self.members.count)
        self.learned |= sections(calibration=fitted)

    def fit(self, rows: Rows) -> None:
        count, width = getattr(self.settings, "members", 1), self.likelihood.width
        order = self.shuffled("holdout", len(rows))
        members: Members
        if self.problem.network is None:
            widths = (self.problem.shape[0], *self.settings.hidden, width)
            weights = count * sum(a * b for a, b in pairwise(widths))
            require_memory(40 * weights, self.device, "Use fewer members, or a smaller network.")
            members = Perceptrons.draw(
                self.problem, count, width, rows.inputs(order[:_SAMPLE]).float()
            )
        else:
            members = Modules(self.problem, count, width)
        self.members = members
        self._try(rows.inputs(order[:2]))
        single = replace(rows, inputs=lambda index: _single(rows.inputs(index)))
        train(
            members,
            self.likelihood,
            single,
            Holdout(single, order, count),
            self.settings,
            self.streams,
        )
        self.learned = sections(network=members.state())
        del self.members  # to be rebuilt for prediction
        self.conclude(rows, Holdout(rows, order, count))

    @cached_property
    def members(self) -> Members:
        saved = section(self.learned, "network")
        if self.problem.network is None:
            # In singles, a product's rounding would depend on the other rows of the batch.
            doubles = {n: t.double() if t.is_floating_point() else t for n, t in saved.items()}
            return Perceptrons(self.problem, doubles)
        modules = Modules(self.problem, getattr(self.settings, "members", 1), self.likelihood.width)
        state = modules.state()
        if {n: t.shape for n, t in state.items()} != {n: t.shape for n, t in saved.items()}:
            raise UqrlError(
                "This network's layers differ from those that the model was fitted with."
            )
        for name, tensor in state.items():
            tensor.copy_(saved[name])
        return modules

    def belief(self, inputs: Tensor) -> AnyBelief:
        belief = self.likelihood.belief(self.draws(inputs).double())
        return self.likelihood.calibrated(belief, section(self.learned, "calibration"))

    def __getstate__(self) -> dict[str, Any]:
        """Pickling parts views from their tensors, so the members are rebuilt instead."""
        return {name: value for name, value in vars(self).items() if name != "members"}

    def numbers_per_row(self) -> int:
        return self.members.numbers_per_row() * getattr(self.settings, "draws", 1)

    def _try(self, inputs: Tensor) -> None:
        """Find a user's network unfit before it is trained, not after."""
        if self.problem.network is None:
            return
        try:
            width = self.draws(inputs).shape[-1]
        except RuntimeError as error:
            raise UqrlError(
                f"The network fails on rows of shape {self.problem.shape}: {error}"
            ) from error
        allowed = (1, 2) if isinstance(self.likelihood, Gaussian) else (self.likelihood.width,)
        if width not in allowed:
            wanted = " or ".join(map(str, allowed))
            raise UqrlError(f"The network has {width} outputs, and this task needs {wanted}.")


def _single(inputs: Tensor) -> Tensor:
    return inputs.to(torch.float32) if inputs.is_floating_point() else inputs

"""What the heads that are trained by gradient have in common."""

from dataclasses import replace
from functools import cached_property
from itertools import pairwise
from typing import Any, ClassVar

import torch
from torch import Tensor, nn

from uqrl.core.beliefs import AnyBelief
from uqrl.core.devices import own_generators, require_memory, seed_generators
from uqrl.core.errors import UqrlError
from uqrl.core.tensors import section, sections
from uqrl.heads.head import Head, Rows
from uqrl.heads.neural.descent import Descent
from uqrl.heads.neural.holdout import Holdout
from uqrl.heads.neural.likelihoods import Classes, Gaussian, Likelihood
from uqrl.heads.neural.members import Members
from uqrl.heads.neural.modules import FROZEN, Modules, built
from uqrl.heads.neural.perceptrons import Perceptrons
from uqrl.heads.neural.training import train

_SAMPLE = 20_000  # rows that place the ramps


class NeuralHead(Head):
    """A subclass gives its network, its loss, and how its draws come from the trained networks.

    Attributes:
        stacked: whether, without a user's network, it trains the fast stacked perceptrons.
        bayesian: whether the loss must be the true log likelihood, to be set against a prior.
    """

    stacked: ClassVar[bool] = True
    bayesian: ClassVar[bool] = False

    @property
    def count(self) -> int:
        """Networks with weights of their own."""
        return getattr(self.settings, "members", 1)

    def network(self) -> nn.Module:
        network = built(self.problem, self.likelihood.width)
        if getattr(self.settings, "frozen", False):
            if self.problem.network is None:
                raise UqrlError("frozen=True needs your trained network, as network=.")
            setattr(network.requires_grad_(False), FROZEN, True)
        return network

    @property
    def module(self) -> Any:
        """The lone network, unless that is stacked."""
        assert isinstance(self.members, Modules)
        return self.members.networks[0]

    def blank(self) -> Tensor:
        """Two rows of zeros, on which to try a network."""
        kind = torch.int64 if self.learned.get("integers") else torch.float32
        return torch.zeros(2, *self.problem.shape, dtype=kind, device=self.device)

    def holdout(self, rows: Rows, order: Tensor) -> Holdout:
        return Holdout.among(rows, order, self.count)

    def descent(self, rows: int) -> Descent:
        """How to take a step, given how many rows there are."""
        return Descent(self.members, self.settings)

    @cached_property
    def likelihood(self) -> Likelihood:
        return (
            Classes(self.problem.classes, self.settings)
            if self.problem.classes
            else Gaussian(exact=self.bayesian)
        )

    def draws(self, inputs: Tensor) -> Tensor:
        """Outputs, `draws x rows x width`."""
        return self.members.outputs(inputs.expand(self.members.count, *inputs.shape))

    def conclude(self, rows: Rows, holdout: Holdout) -> None:
        """Networks are too sure of what they trained on, so held-out rows set their confidence."""
        seen = getattr(self.settings, "frozen", False) and self.problem.classes
        if seen or not (holdout and self.settings.self_calibrate):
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
        if not self.problem.classes and (own := self.settings.for_classes()):
            raise UqrlError(f"{own} is a setting for classes, and this is regression.")
        count, width = self.count, self.likelihood.width
        order = self.shuffled("holdout", len(rows))
        if not rows.inputs(order[:1]).is_floating_point():
            self.learned["integers"] = order.new_ones(())
        members: Members
        if self.stacked and self.problem.network is None:
            widths = (self.problem.shape[0], *self.settings.hidden, width)
            weights = count * sum(a * b for a, b in pairwise(widths))
            require_memory(40 * weights, self.device, "Use fewer members, or a smaller network.")
            members = Perceptrons.draw(
                self.problem, count, width, rows.inputs(order[:_SAMPLE]).float()
            )
        else:
            members = Modules(self.problem, count, self.network)
        self.members = members
        self._try(rows.inputs(order[:2]))
        single = replace(rows, inputs=lambda index: _single(rows.inputs(index)))
        holdout = self.holdout(single, order)
        if members.parameters:
            with own_generators(self.device):
                seed_generators(self.problem.seed + 1, self.device)
                descent = self.descent(len(rows))
                train(descent, self.likelihood, single, holdout, self.settings, self.streams)
                self.learned |= descent.learned()
        elif not getattr(self.settings, "frozen", False):
            raise UqrlError("The network has no weights to train.")
        self.learned |= sections(network=members.state())
        del self.members  # to be rebuilt for prediction
        self.conclude(rows, self.holdout(rows, order))

    @cached_property
    def members(self) -> Members:
        saved = section(self.learned, "network")
        if self.stacked and self.problem.network is None:
            # In singles, a product's rounding would depend on the other rows of the batch.
            doubles = {n: t.double() if t.is_floating_point() else t for n, t in saved.items()}
            return Perceptrons(self.problem, doubles)
        modules = Modules(self.problem, self.count, self.network)
        state = modules.state()
        if {n: t.shape for n, t in state.items()} != {n: t.shape for n, t in saved.items()}:
            raise UqrlError(
                "This network's layers differ from those that the model was fitted with."
            )
        for name, tensor in state.items():
            tensor.copy_(saved[name])
        if self.problem.network is None:
            modules.networks.double()
        modules.networks.requires_grad_(False)
        return modules

    def belief(self, inputs: Tensor) -> AnyBelief:
        return self.believed(self.draws(inputs))

    def believed(self, outputs: Tensor) -> Any:
        belief = self.likelihood.belief(outputs.double())
        if not self.settings.self_calibrate:
            return belief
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
        width = self.draws(inputs).shape[-1]
        allowed = (1, 2) if type(self.likelihood) is Gaussian else (self.likelihood.width,)
        if width not in allowed:
            wanted = " or ".join(map(str, allowed))
            raise UqrlError(f"The network has {width} outputs, and this task needs {wanted}.")


def _single(inputs: Tensor) -> Tensor:
    return inputs.to(torch.float32) if inputs.is_floating_point() else inputs

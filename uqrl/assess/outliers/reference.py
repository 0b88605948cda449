"""The normal rows that a detector learns from, and the network that it may look through."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import torch
from torch import Tensor, nn

from uqrl.heads.estimators import Classifier
from uqrl.heads.neural import probes

_AT_ONCE = 512


@dataclass(frozen=True)
class Rows:
    """The same rows, as each kind of detector takes them.

    Attributes:
        points: between which distances are taken.
        inputs: of the network.
        logits: from a model of the user's, if they were given.
    """

    points: Tensor
    inputs: Tensor
    logits: Tensor | None = None

    def __len__(self) -> int:
        return len(self.points)

    def __getitem__(self, at: Any) -> "Rows":
        return Rows(
            self.points[at], self.inputs[at], None if self.logits is None else self.logits[at]
        )


@dataclass
class Reference:
    """What is normal.

    Attributes:
        labels: positions among the classes; all 0 if there are none.
        given: the user's trained network.
        outliers: examples, on which a network of our own learns to be unsure.
    """

    rows: Rows
    labels: Tensor
    seed: int
    head: str | None = None
    given: nn.Module | None = None
    outliers: Rows | None = None

    @property
    def classes(self) -> int:
        return int(self.labels.max()) + 1

    @cached_property
    def network(self) -> nn.Module:
        if self.given is not None:
            return self.given

        def perceptron(inputs: int, outputs: int) -> nn.Module:
            hidden = nn.Linear(inputs, 256), nn.ReLU(), nn.Linear(256, 128), nn.ReLU()
            return nn.Sequential(*hidden, nn.Linear(128, outputs))

        model: Any = self.classifier("ensemble", network=perceptron, members=1, scale_inputs=False)
        return model.head_.module

    def classifier(self, head: str | None, **options: Any) -> Classifier:
        model = Classifier(head, seed=self.seed, device=self.labels.device.type, **options)
        outliers = None if self.outliers is None else self.outliers.inputs.flatten(1)
        return model.fit(self.rows.inputs.flatten(1), self.labels, outliers=outliers)

    def logits(self, rows: Rows) -> Tensor:
        if rows.logits is not None:
            return rows.logits
        with probes.evaluating(self.network):
            return torch.cat(
                [probes.call(self.network, x) for x in rows.inputs.split(_AT_ONCE)]
            ).to(rows.points)

    def layers(self, rows: Rows) -> list[Tensor]:
        """What goes into each of the network's last three linear layers."""
        each = (probes.linear_inputs(self.network, x)[-3:] for x in rows.inputs.split(_AT_ONCE))
        return [torch.cat(parts).to(rows.points) for parts in zip(*each, strict=True)]

    def nudged(
        self, rows: Rows, size: float, labels: Tensor | None = None, warmth: float = 1
    ) -> Rows:
        """Moved by the sign of the log loss's gradient, by default for the likeliest class."""
        parts = []
        for at in torch.arange(len(rows)).split(_AT_ONCE):
            with torch.enable_grad(), probes.evaluating(self.network):
                logits = probes.call(self.network, inputs := rows.inputs[at].requires_grad_())
                own = logits.argmax(dim=1) if labels is None else labels[at].to(logits.device)
                loss = nn.functional.cross_entropy(logits.double() / warmth, own, reduction="sum")
                parts.append(inputs.detach() + size * torch.autograd.grad(loss, inputs)[0].sign())
        return replace(rows, inputs=torch.cat(parts), logits=None)

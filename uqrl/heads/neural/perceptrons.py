"""The agents' stacked networks, on rows of a table."""

from functools import cached_property
from typing import Any

import torch
from torch import Tensor

from uqrl.core.streams import Streams
from uqrl.core.tensors import section, sections
from uqrl.heads.head import Problem
from uqrl.heads.network import StackedNetwork, lecun, uniform
from uqrl.heads.neural.members import Members, Slope

_MOST_RAMPS = 192  # over all inputs, so that wide rows such as embeddings get none


def ramps_between_quantiles(inputs: Tensor, most: int) -> dict[str, Tensor]:
    """Features that each rise from 0 to 1 between two quantiles of one input.

    They let a network follow a sharp step as a tree would (Gorishniy et al. 2022).
    """
    count = min(most, _MOST_RAMPS // inputs.shape[1], len(inputs) // 16)
    levels = torch.linspace(0, 1, count + 1, dtype=inputs.dtype, device=inputs.device)
    edges = inputs.quantile(levels, dim=0, interpolation="nearest").T
    rises = edges.diff(dim=1) > 1e-6
    column, step = (rises & (rises.sum(dim=1, keepdim=True) > 1)).nonzero().unbind(dim=1)
    low = edges[column, step]
    return {"column": column, "low": low, "rise": edges[column, step + 1] - low}


class Perceptrons(Members):
    """Every other member sees the ramps too, so the ensemble suits both smooth and stepped data."""

    replayable, learning_rate = True, 4e-3

    def __init__(self, problem: Problem, tensors: dict[str, Tensor]) -> None:
        self._problem, self._tensors = problem, tensors
        self._keep = 1 - problem.settings.dropout
        self._streams = Streams.start(problem.seed, 1, problem.device).fork("dropout")
        self._ramps = section(tensors, "ramp")
        self._steepness = 2 / self._ramps["rise"]
        self._network, self._prior = (
            _stack(section(tensors, name)) for name in ("weights", "prior")
        )
        self.parameters, self.buffers = self._network.parameters, []
        self.count = len(self.parameters[0])

    @classmethod
    def draw(cls, problem: Problem, count: int, width: int, sample: Tensor) -> "Perceptrons":
        """Fresh members, with ramps that suit a `sample` of rows."""
        settings, streams = problem.settings, Streams.start(problem.seed, 1, problem.device)
        ramps = ramps_between_quantiles(sample, settings.ramps)
        widths = (problem.shape[0] + len(ramps["low"]), *settings.hidden, width)
        weights = StackedNetwork.draw(streams.fork("network"), count, widths, uniform).parameters
        weights[0][1::2, problem.shape[0] :] = 0
        prior = []
        if scale := getattr(settings, "prior_scale", 0):
            plain = (problem.shape[0], *widths[1:])
            prior = StackedNetwork.draw(streams.fork("prior"), count, plain, lecun).parameters
            prior[-2] *= scale
        return cls(problem, sections(ramp=ramps, weights=_named(weights), prior=_named(prior)))

    def state(self) -> dict[str, Tensor]:
        return self._tensors

    def numbers_per_row(self) -> int:
        return 2 * sum(tensor.shape[0] * tensor.shape[-1] for tensor in self.parameters)

    def noise(self, step: int) -> Tensor:
        if self._keep == 1:
            return self._mask_pool
        # Drawing masks anew would take as long as the step, so each is a window on one pool.
        half = len(self._mask_pool) // 2
        return self._mask_pool[step * 2654435761 % half :][:half]

    def gradients(self, inputs: Tensor, slope: Slope, noise: Tensor, out: list[Tensor]) -> None:
        masks = None
        if self._keep < 1:
            sizes = [self.count * inputs.shape[1] * n for n in self._problem.settings.hidden]
            parts = noise[: sum(sizes)].split(sizes)
            masks = [part.view(self.count, inputs.shape[1], -1) for part in parts]
        features = self._features(inputs)
        activations = self._network.forward(features, masks=masks)
        outputs = self._with_prior(activations[-1], inputs)
        self._network.backward(features, activations, slope(outputs), out)
        out[0][1::2, inputs.shape[-1] :] = 0

    def outputs(self, inputs: Tensor) -> Tensor:
        return self._with_prior(self._activations(inputs)[-1], inputs)

    def dropped_outputs(self, inputs: Tensor, draws: int) -> Tensor:
        masks = [
            self._streams.fork(f"layer {depth}").uniform(None, draws, 1, width)[0] < self._keep
            for depth, width in enumerate(self._problem.settings.hidden)
        ]
        copies = StackedNetwork([tensor.expand(draws, -1, -1) for tensor in self.parameters])
        return copies.forward(self._features(inputs).expand(draws, -1, -1), masks=masks)[-1]

    def last_features(self, inputs: Tensor) -> tuple[Tensor, Tensor]:
        weights, bias = self.parameters[-2:]
        return self._activations(inputs)[-2][0], torch.cat([weights[0].T, bias[0]])

    def _activations(self, inputs: Tensor) -> list[Tensor]:
        # Training does not rescale what it keeps, so the mean network scales every unit down.
        masks = [self._keep] * len(self._problem.settings.hidden) if self._keep < 1 else None
        return self._network.forward(self._features(inputs), masks=masks)

    def _features(self, inputs: Tensor) -> Tensor:
        if not len(self._ramps["low"]):
            return inputs
        own = inputs[:1] if inputs.stride(0) == 0 else inputs  # members may share their rows
        rising = own.gather(2, self._ramps["column"].expand(*own.shape[:2], -1))
        ramps = ((rising - self._ramps["low"]) * self._steepness).sub_(1).clamp(-1, 1)
        return torch.cat([own, ramps], dim=-1).expand(len(inputs), -1, -1)

    def _with_prior(self, outputs: Tensor, inputs: Tensor) -> Tensor:
        return outputs if self._prior is None else outputs + self._prior.forward(inputs)[-1]

    @cached_property
    def _mask_pool(self) -> Tensor:
        settings = self._problem.settings
        rows = settings.batch_size * (4 if settings.adversarial else 3)  # with room for added rows
        size = 2 * self.count * rows * sum(settings.hidden) if self._keep < 1 else 1
        return (self._streams.uniform(None, size)[0] < self._keep).float()


def _named(tensors: list[Tensor]) -> dict[str, Tensor]:
    return {str(index): tensor for index, tensor in enumerate(tensors)}


def _stack(named: dict[str, Tensor]) -> Any:
    return StackedNetwork([named[str(index)] for index in range(len(named))]) if named else None

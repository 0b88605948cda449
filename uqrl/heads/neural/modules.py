"""Torch modules, a user's or a head's own, as the members of an ensemble."""

import copy
import inspect
import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from itertools import pairwise
from typing import Any
from zlib import crc32

import torch
from torch import Tensor, nn

from uqrl.core.devices import own_generators, seed_generators
from uqrl.core.errors import UqrlError
from uqrl.heads.adam import packed
from uqrl.heads.head import Problem
from uqrl.heads.neural import probes
from uqrl.heads.neural.members import Members, Slope

FROZEN = "_uqrl_frozen"  # marks a module that stays in eval mode


class Modules(Members):
    """Any layers may be in them, so they run one after another, under autograd."""

    replayable = False

    def __init__(self, problem: Problem, count: int, make: Callable[[], nn.Module]) -> None:
        self._problem, self.count = problem, count
        self.learning_rate = 2e-3 if problem.network else 4e-3
        self._prior_scale = getattr(problem.settings, "prior_scale", 0)
        with own_generators(problem.device):
            seed_generators(problem.seed, problem.device)
            self.networks = nn.ModuleList(_placed(make(), problem) for _ in range(count))
            frozen = range(count if self._prior_scale else 0)
            self._priors = nn.ModuleList(_placed(make(), problem) for _ in frozen)
        self._priors.requires_grad_(False)
        self.trainable = [each for each in self.networks.parameters() if each.requires_grad]
        self.parameters = (
            packed([each.detach() for each in self.trainable]) if self.trainable else []
        )
        for weights, view in zip(self.trainable, self.parameters, strict=True):
            weights.data = view
        self.buffers = list(self.networks.buffers())
        frozen_parts = {
            part
            for each in self.networks.modules()
            if getattr(each, FROZEN, False)
            for part in each.modules()
        }
        self._modal = [part for part in self.networks.modules() if part not in frozen_parts]

    def state(self) -> dict[str, Tensor]:
        """Layers without weights are noted by kind, so that loading can tell if one changed."""
        kinds = " ".join(
            type(part).__name__ for part in self.networks[0].modules() if not [*part.children()]
        )
        state = self.networks.state_dict(prefix="member.") | self._priors.state_dict(
            prefix="prior."
        )
        return state | {f"kinds.{crc32(kinds.encode())}": torch.zeros(())}

    def numbers_per_row(self) -> int:
        if self._problem.network is None:
            return 8 * (self._problem.shape[0] + sum(self._problem.settings.hidden))
        return 200 * math.prod(self._problem.shape) + 4096  # a guess, sized for convolutions

    def noise(self, step: int) -> Tensor:
        return torch.tensor(step)

    @contextmanager
    def training(self) -> Iterator[None]:
        """With gradients, and with layers that are random or keep statistics doing so."""
        with torch.enable_grad():
            for part in self._modal:
                object.__setattr__(part, "training", True)  # `train()` takes a tenth of a step
            try:
                yield
            finally:
                for part in self._modal:
                    object.__setattr__(part, "training", False)

    def gradients(self, inputs: Tensor, slope: Slope, noise: Tensor, out: list[Tensor]) -> None:
        with self.training():
            outputs = self.outputs(inputs)
            self.backward((outputs * slope(outputs.detach())).sum(), out)

    def backward(self, loss: Tensor, out: list[Tensor]) -> None:
        torch._foreach_copy_(out, torch.autograd.grad(loss, self.trainable, materialize_grads=True))

    def by_member(self, tensors: list[Tensor]) -> list[Tensor]:
        block: Any = tensors[0]._base
        return [block.view(self.count, -1)]

    def outputs(self, inputs: Tensor) -> Tensor:
        outputs = torch.stack(list(map(probes.call, self.networks, inputs)))
        if self._prior_scale:
            return outputs + self._prior_scale * torch.stack(
                list(map(probes.call, self._priors, inputs))
            )
        return outputs

    def dropped_outputs(self, inputs: Tensor, draws: int) -> Tensor:
        if not probes.dropouts(self.networks[0]):
            raise UqrlError("This head needs a network with an nn.Dropout layer.")
        return probes.under_dropout(self.networks[0], inputs[0], draws, self._problem.seed)

    def last_features(self, inputs: Tensor) -> tuple[Tensor, Tensor]:
        features, layer = probes.last_layer(self.networks[0], inputs[0])
        bias: Any = layer.bias
        bias = features.new_zeros(layer.out_features) if bias is None else bias
        return features, torch.cat([layer.weight.T, bias[None]])


def built(problem: Problem, width: int) -> nn.Module:
    """A copy of what the factory makes, so that nothing of the user's is trained; or else ours."""
    if problem.network is None:
        return _perceptron(problem, width)
    factory: Any = problem.network
    if isinstance(factory, nn.Module) or not callable(factory):
        raise UqrlError("network= takes a function that makes a new module, such as lambda: Net().")
    needed = [
        p
        for p in inspect.signature(factory).parameters.values()
        if p.default is p.empty and p.kind <= p.POSITIONAL_OR_KEYWORD
    ]
    inputs = problem.shape[0] if len(problem.shape) == 1 else problem.shape
    if len(needed) not in (0, 2):
        raise UqrlError("The network's factory must take no arguments, or (inputs, outputs).")
    made = factory(inputs, width) if needed else factory()
    if not isinstance(made, nn.Module):
        raise UqrlError(f"The network's factory returned {made!r}, not a torch module.")
    module = _placed(copy.deepcopy(made), problem)
    if any(isinstance(weights, nn.UninitializedParameter) for weights in module.parameters()):
        module(torch.zeros(2, *problem.shape, device=problem.device))
    return module


def _placed(module: nn.Module, problem: Problem) -> nn.Module:
    return module.to(problem.device, torch.float32).eval()


def _perceptron(problem: Problem, width: int) -> nn.Module:
    settings, layers = problem.settings, list[nn.Module]()
    for inputs, outputs in pairwise((problem.shape[0], *settings.hidden)):
        layers += [nn.Linear(inputs, outputs), nn.ReLU()]
        layers += [nn.Dropout(rate)] if (rate := getattr(settings, "dropout", 0)) else []
    return _placed(nn.Sequential(*layers, nn.Linear(settings.hidden[-1], width)), problem)

"""Looking into a user's module, and leaving it as it was."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

import torch
from torch import Tensor, nn

from uqrl.core.devices import own_generators, seed_generators
from uqrl.core.errors import UqrlError

_DROPOUTS = (nn.Dropout, nn.Dropout1d, nn.Dropout2d, nn.Dropout3d)


@contextmanager
def evaluating(module: nn.Module) -> Iterator[None]:
    """In eval mode, after which each part has its own mode again."""
    modes = {part: part.training for part in module.modules()}
    module.eval()
    try:
        yield
    finally:
        for part, mode in modes.items():
            part.training = mode


def call(module: nn.Module, inputs: Tensor) -> Tensor:
    """The module's outputs, `rows x width`, for inputs moved to its device and type."""
    like = next(module.parameters(), inputs)
    inputs = inputs.to(like.device, like.dtype if inputs.is_floating_point() else None)
    outputs = module(inputs)
    outputs = getattr(outputs, "logits", outputs)
    if not isinstance(outputs, Tensor) or outputs.ndim > 2 or outputs.shape[:1] != inputs.shape[:1]:
        found = tuple(outputs.shape) if isinstance(outputs, Tensor) else type(outputs).__name__
        raise UqrlError(f"The network must return one row of numbers for each input, not {found}.")
    return outputs.reshape(len(inputs), -1)


def dropouts(module: nn.Module) -> list[nn.Module]:
    return [part for part in module.modules() if isinstance(part, _DROPOUTS) and part.p > 0]


def under_dropout(module: nn.Module, inputs: Tensor, draws: int, seed: int) -> Tensor:
    """Outputs under fixed masks, `draws x rows x width`. Batch norm stays in eval mode."""

    def masked(layer: nn.Module, _: object, outputs: Tensor) -> Tensor:
        layer.training = True
        mask = layer.forward(torch.ones_like(outputs[:1], device="cpu"))  # one, for all rows
        layer.training = False
        return outputs * mask.to(outputs.device)

    host = torch.device("cpu")
    with evaluating(module), own_generators(host), ExitStack() as hooks:
        for layer in dropouts(module):
            hooks.enter_context(layer.register_forward_hook(masked))
        seed_generators(seed, host)
        return torch.stack([call(module, inputs) for _ in range(draws)])


def last_layer(module: nn.Module, inputs: Tensor) -> tuple[Tensor, nn.Linear]:
    """The linear layer that gives the module's outputs, after what goes into it."""
    calls: list[tuple[nn.Linear, tuple[Tensor], Tensor]] = []
    with evaluating(module), ExitStack() as hooks:
        for layer in module.modules():
            if isinstance(layer, nn.Linear):
                hooks.enter_context(layer.register_forward_hook(lambda *seen: calls.append(seen)))
        outputs = call(module, inputs)
    if not calls or not torch.equal(calls[-1][2].flatten(), outputs.flatten()):
        raise UqrlError("This head needs a network whose outputs come straight from an nn.Linear.")
    layer, (features,), _ = calls[-1]
    return features.reshape(len(inputs), -1), layer

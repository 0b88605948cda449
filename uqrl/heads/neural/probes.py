"""Looking into a user's module, and leaving it as it was."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

import torch
from torch import Tensor, nn

from uqrl.core.devices import own_generators, seed_generators
from uqrl.core.errors import UqrlError

DROPOUTS = (nn.Dropout, nn.Dropout1d, nn.Dropout2d, nn.Dropout3d)
WEIGHTED = (nn.Linear, nn.Conv1d, nn.Conv2d, nn.Conv3d)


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


def call(module: nn.Module, inputs: Tensor, weights: dict[str, Tensor] | None = None) -> Tensor:
    """The module's outputs, `rows x width`, for inputs moved to its device and type.

    Any `weights` take the place of its own.
    """
    like = next(module.parameters(), inputs)
    inputs = inputs.to(like.device, like.dtype if inputs.is_floating_point() else None)
    try:
        outputs = torch.func.functional_call(module, weights, inputs) if weights else module(inputs)
    except torch.OutOfMemoryError:
        raise
    except RuntimeError as error:
        rows = f"{inputs.dtype} rows of shape {tuple(inputs.shape[1:])}"
        raise UqrlError(f"The network fails on {rows}: {error}") from error
    outputs = getattr(outputs, "logits", outputs)
    if not isinstance(outputs, Tensor) or outputs.ndim > 2 or outputs.shape[:1] != inputs.shape[:1]:
        found = tuple(outputs.shape) if isinstance(outputs, Tensor) else type(outputs).__name__
        raise UqrlError(f"The network must return one row of numbers for each input, not {found}.")
    return outputs.reshape(len(inputs), -1)


def dropouts(module: nn.Module) -> list[nn.Module]:
    return [part for part in module.modules() if isinstance(part, DROPOUTS) and part.p > 0]


def replaced(
    module: nn.Module, kinds: Any, make: Callable[[Any], nn.Module], needs: str
) -> nn.Module:
    """`module`, with `make(layer)` in place of each layer of those kinds.

    Attention reads its projection's weights without calling it, so that stays.
    """
    holder, made = nn.Sequential(module), dict[nn.Module, nn.Module]()
    for parent in [
        part for part in holder.modules() if not isinstance(part, nn.MultiheadAttention)
    ]:
        for name, layer in [*parent._modules.items()]:
            if isinstance(layer, kinds):
                made[layer] = made.get(layer) or make(layer)
                setattr(parent, name, made[layer])
                made[layer].register_forward_pre_hook(_watched)
    if not made:
        raise UqrlError(f"This head needs a network with {needs}.")
    return holder[0]


def _watched(*_: object) -> None:
    """A hook keeps a transformer off its fused path, which would skip a replaced layer."""


def under_dropout(
    module: nn.Module, inputs: Tensor, draws: int, seed: int, run: Callable[..., Tensor] = call
) -> Tensor:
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
        return torch.stack([run(module, inputs) for _ in range(draws)])


def last_layer(module: nn.Module, inputs: Tensor) -> tuple[Tensor, nn.Linear]:
    """The linear layer that gives the module's outputs, after what goes into it."""
    with evaluating(module):
        return traced(module, inputs)[:2]


def traced(module: nn.Module, inputs: Tensor) -> tuple[Tensor, nn.Linear, Tensor]:
    """As `last_layer`, with the outputs too, and in whatever mode the module is."""
    calls, outputs = _linear_calls(module, inputs)
    if not calls or calls[-1][2].data_ptr() != outputs.data_ptr():
        raise UqrlError("This head needs a network whose outputs come straight from an nn.Linear.")
    layer, (features,), _ = calls[-1]
    return features.reshape(len(inputs), -1), layer, outputs


def linear_inputs(module: nn.Module, inputs: Tensor) -> list[Tensor]:
    """What goes into each linear layer, in order."""
    with evaluating(module):
        return [given[0].flatten(1) for _, given, _ in _linear_calls(module, inputs)[0]]


def _linear_calls(module: nn.Module, inputs: Tensor) -> tuple[list[Any], Tensor]:
    """Each linear layer with its inputs and its outputs, and then the module's outputs."""
    calls: list[Any] = []
    with ExitStack() as hooks:
        for layer in module.modules():
            if isinstance(layer, nn.Linear):
                hooks.enter_context(layer.register_forward_hook(lambda *seen: calls.append(seen)))
        return calls, call(module, inputs)

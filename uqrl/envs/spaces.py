"""What a learner knows of an environment's spaces, in a form that can be stored as JSON."""

import math
import reprlib
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from gymnasium import spaces
from numpy.typing import NDArray

from uqrl.core.arrays import as_array
from uqrl.core.errors import UqrlError

MASK_KEY = "action_mask"
_MAX_STATES = 2**24

Layout = dict[str, Any]
"""A space. `box` has a shape and a scale, `choices` sizes and starts, `parts` keyed layouts."""


@dataclass(frozen=True)
class Spaces:
    """Observations are encoded as an index from 0 if `finite`, and otherwise as a flat vector.

    Attributes:
        actions: how many there are or, if they are continuous, how many numbers make one.
        first_action: the environment's name for the learner's action 0.
        masked: whether the environment says which actions are legal.
        limits: the lowest and the highest continuous action, in its shape. A learner's numbers
            run from -1 to 1.
        seats: in a PettingZoo game, each player's own fields.
    """

    layout: Layout
    actions: int
    first_action: int = 0
    masked: bool = False
    limits: list[Any] | None = None
    seats: list[dict[str, Any]] | None = None

    @classmethod
    def of(cls, observations: spaces.Space[Any], actions: spaces.Space[Any]) -> "Spaces":
        if isinstance(actions, spaces.Discrete):
            return cls(_layout(observations), int(actions.n), int(actions.start))
        if isinstance(actions, spaces.Box) and actions.is_bounded() and actions.dtype.kind == "f":
            limits = [actions.low.tolist(), actions.high.tolist()]
            return cls(_layout(observations), actions.low.size, limits=limits)
        raise UqrlError(
            f"The environment's actions are {actions}. They must be Discrete, or a Box of floats "
            "with finite bounds."
        )

    @property
    def action_kind(self) -> str:
        return "continuous" if self.limits else "discrete"

    @cached_property
    def finite(self) -> bool:
        leaves = _leaves(self.layout)
        return len(leaves) == 1 and leaves[0]["kind"] == "choices" and leaves[0]["shape"] == []

    @cached_property
    def inputs(self) -> int:
        """The number of states if `finite`, and otherwise of features."""
        return sum(
            sum(leaf["sizes"]) if leaf["kind"] == "choices" else math.prod(leaf["shape"])
            for leaf in _leaves(self.layout)
        )

    def __str__(self) -> str:
        actions = f"{self.actions} {'masked ' * self.masked}actions from {self.first_action}"
        if self.limits:
            actions = f"actions from {self.limits[0]} to {self.limits[1]}"
        return f"observing {_described(self.layout)}, with {actions}"

    def require_same(self, other: "Spaces", label: str) -> None:
        if other != self:
            raise UqrlError(f"The run's spaces ({self}) differ from those of {label} ({other}).")

    def encode(self, observation: Any, *, one_hot: bool = False) -> NDArray[Any]:
        """A copy of one observation, or of a batch with its axes first, as a learner takes it."""
        try:
            return _encode(self.layout, observation, one_hot=one_hot or not self.finite)
        except UqrlError:
            raise
        except (LookupError, TypeError, ValueError) as error:
            raise UqrlError(
                f"The observation {reprlib.repr(observation)} does not fit its space, "
                f"{_described(self.layout)}. In a batch, each of those arrays gains a first axis."
            ) from error

    def decode(self, actions: NDArray[Any]) -> NDArray[Any]:
        """A learner's actions, with one axis for the batch, as the environment takes them."""
        if not self.limits:
            return actions + self.first_action
        low, high = np.array(self.limits, np.float32)
        return (low + (actions.reshape(-1, *low.shape) + 1) / 2 * (high - low)).clip(low, high)

    def encode_mask(self, mask: Any) -> NDArray[np.bool_]:
        legal = as_array(mask).astype(bool)
        if legal.shape[-1:] != (self.actions,):
            raise UqrlError(f"An action mask needs {self.actions} entries, not {legal.shape}.")
        return legal


def mask_inside(observation: Any) -> Any:
    """The action mask that a dictionary observation carries, or None."""
    return observation.get(MASK_KEY) if isinstance(observation, Mapping) else None


def _layout(space: spaces.Space[Any]) -> Layout:
    if isinstance(space, spaces.Discrete | spaces.MultiDiscrete):
        sizes = np.asarray(space.n if isinstance(space, spaces.Discrete) else space.nvec)
        if sizes.sum() > _MAX_STATES:
            raise UqrlError(f"{space} has more than {_MAX_STATES:,} values, which is the limit.")
        return {
            "kind": "choices",
            "shape": list(sizes.shape),
            "sizes": sizes.ravel().tolist(),
            "starts": np.ravel(space.start).tolist(),
        }
    if isinstance(space, spaces.Box | spaces.MultiBinary):
        pixels = (
            isinstance(space, spaces.Box) and space.dtype == np.uint8 and space.high.min() == 255
        )
        return {
            "kind": "box",
            "shape": [int(n) for n in space.shape],
            "scale": 255 if pixels else 1,
        }
    if isinstance(space, spaces.Dict | spaces.Tuple):
        keyed = space.items() if isinstance(space, spaces.Dict) else enumerate(space)
        if parts := [[key, _layout(part)] for key, part in keyed if key != MASK_KEY]:
            return {"kind": "parts", "parts": parts}
    raise UqrlError(
        f"Observations from {space} are not supported. Use Box, Discrete, MultiDiscrete or "
        "MultiBinary, alone or in a Dict or Tuple."
    )


def _described(layout: Layout) -> str:
    if layout["kind"] == "parts":
        return "{" + ", ".join(f"{k!r}: {_described(part)}" for k, part in layout["parts"]) + "}"
    if layout["kind"] == "box":
        return f"numbers of shape {tuple(layout['shape'])}"
    spans = zip(layout["starts"], layout["sizes"], strict=True)
    return " by ".join(f"{size} values from {start}" for start, size in spans)


def _leaves(layout: Layout) -> list[Layout]:
    if layout["kind"] != "parts":
        return [layout]
    return [leaf for _, part in layout["parts"] for leaf in _leaves(part)]


def _encode(layout: Layout, value: Any, *, one_hot: bool) -> NDArray[Any]:
    if layout["kind"] == "parts":
        parts = [_encode(part, value[key], one_hot=one_hot) for key, part in layout["parts"]]
        return np.concatenate(parts, axis=-1) if one_hot else parts[0]

    array = as_array(value)
    batch = array.ndim - len(layout["shape"])
    if batch < 0 or list(array.shape[batch:]) != layout["shape"]:
        raise UqrlError(f"The observation has shape {array.shape}, not {tuple(layout['shape'])}.")
    flat = array.reshape(*array.shape[:batch], math.prod(layout["shape"]))
    if layout["kind"] == "box":
        features = flat.astype(np.float32)
        if not np.isfinite(features).all():
            raise UqrlError("The observation holds NaN or infinity.")
        return features if layout["scale"] == 1 else features / layout["scale"]

    index = flat - np.array(layout["starts"])
    if not ((index >= 0) & (index < layout["sizes"]) & (index % 1 == 0)).all():
        raise UqrlError(f"The observation {value} is outside its space, or is NaN.")
    index = index.astype(np.int64)
    if not one_hot:
        return index[..., 0]
    ends = np.cumsum(layout["sizes"])
    features = np.zeros((*index.shape[:-1], ends[-1]), dtype=np.float32)
    np.put_along_axis(features, index + ends - layout["sizes"], 1, axis=-1)
    return features

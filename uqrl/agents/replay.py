"""A ring buffer of transitions for each seed, on the device."""

from collections.abc import Mapping

import torch
from torch import Tensor

from uqrl.core.streams import Streams

Fields = Mapping[str, tuple[tuple[int, ...], torch.dtype]]
"""Each field's shape and type, for one transition of one seed."""

Transitions = dict[str, Tensor]
"""Each field's values, a row per transition."""


class Replay:
    """Step t goes to slot t mod capacity, so the buffer needs no counter of its own."""

    def __init__(self, fields: Fields, capacity: int, streams: Streams) -> None:
        self._capacity, self._streams = capacity, streams
        self.columns = {
            name: torch.zeros(len(streams), capacity, *shape, dtype=dtype, device=streams.device)
            for name, (shape, dtype) in fields.items()
        }
        self._flat = {name: column.flatten(0, 1) for name, column in self.columns.items()}
        self._first_rows = torch.arange(len(streams), device=streams.device) * capacity

    def slots(self, steps: Tensor) -> Tensor:
        """The rows where `steps` are stored, with seeds as a new last axis."""
        return (steps % self._capacity)[..., None] + self._first_rows

    def choose(self, updates: Tensor, stored: Tensor, size: int) -> Tensor:
        """For each numbered update, rows among the first `stored`: `updates x seeds * size`."""
        slots = self._streams.integers(updates, stored, size)
        return slots.add_(self._first_rows[:, None]).flatten(1)

    def store(self, slots: Tensor, transition: Transitions) -> None:
        for name, value in transition.items():
            self._flat[name].index_copy_(0, slots, value)

    def sample(self, rows: Tensor) -> Transitions:
        return {name: column.index_select(0, rows) for name, column in self._flat.items()}

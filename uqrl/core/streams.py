"""Random numbers as a function of (seed, learner, purpose, step).

A stream has no state. So a learner's numbers do not depend on its companions or on where a run
was paused, nothing needs saving, and torch's global generator is never touched.
"""

import math
import zlib
from dataclasses import dataclass

import torch
from torch import Tensor

# SplitMix64 (Steele, Lea and Flood 2014), its constants read as signed integers.
_INCREMENT = 0x9E3779B97F4A7C15 - 2**64
_ROUNDS = ((30, 0xBF58476D1CE4E5B9 - 2**64), (27, 0x94D049BB133111EB - 2**64))

Draws = dict[str, Tensor]
"""Named random numbers and schedule values, for one step or, with a first axis, for many."""


@dataclass(frozen=True)
class Streams:
    """One random stream per learner, each named by a 64-bit key."""

    keys: Tensor

    @classmethod
    def start(cls, seed: int, count: int, device: torch.device | str = "cpu") -> "Streams":
        root = _mix(torch.tensor(seed))
        return cls(_mix(root + torch.arange(1, count + 1) * _INCREMENT).to(device))

    def __len__(self) -> int:
        return len(self.keys)

    @property
    def device(self) -> torch.device:
        return self.keys.device

    def fork(self, purpose: str) -> "Streams":
        """Streams independent of these and of every other purpose's."""
        return Streams(_mix(self.keys ^ zlib.crc32(purpose.encode())))

    def branch(self, numbers: Tensor) -> "Streams":
        """For each learner, the stream that its number names."""
        return Streams(_mix(_mix(numbers * _INCREMENT) ^ self.keys))

    def uniform(self, steps: range | Tensor | None, *shape: int) -> Tensor:
        """Doubles strictly between 0 and 1: `steps x learners x shape`.

        With `steps=None` there is one draw, and no first axis.
        """
        if steps is None:
            return self.uniform(range(1), *shape)[0]
        top_bits = self._bits(steps, math.prod(shape)).bitwise_right_shift_(12)
        unit = top_bits.double().add_(2**51 + 0.5).mul_(2.0**-52)
        return unit.view(len(steps), len(self), *shape)

    def integers(self, steps: Tensor, bounds: Tensor, size: int) -> Tensor:
        """Whole numbers under each step's bound, at most 2^31: `steps x learners x size`."""
        halves = self._bits(steps, (size + 1) // 2).view(torch.int32)[..., :size]
        return halves.long().add_(2**31).mul_(bounds[:, None, None]).bitwise_right_shift_(32)

    def normal(self, steps: range | Tensor | None, *shape: int) -> Tensor:
        """Standard normal floats, shaped like `uniform`."""
        return self.uniform(steps, *shape).mul_(2).sub_(1).erfinv_().mul_(math.sqrt(2)).float()

    def _bits(self, steps: range | Tensor, width: int) -> Tensor:
        if isinstance(steps, range):
            steps = step_numbers(steps, self.device)
        counters = steps[:, None, None] * width + torch.arange(1, width + 1, device=self.device)
        return _mix(self.keys[:, None] + counters * _INCREMENT)


def step_numbers(steps: range, device: torch.device) -> Tensor:
    return torch.arange(steps.start, steps.stop, steps.step, device=device)


def by_step(draws: Draws) -> list[Draws]:
    """Split the draws of many steps along their first axis."""
    rows = zip(*(values.unbind() for values in draws.values()), strict=True)
    return [dict(zip(draws, row, strict=True)) for row in rows]


def _mix(bits: Tensor) -> Tensor:
    """Scramble int64 values in place. torch shifts in sign bits, which the masks clear."""
    for shift, multiplier in _ROUNDS:
        bits.bitwise_xor_((bits >> shift).bitwise_and_(2 ** (64 - shift) - 1)).mul_(multiplier)
    return bits.bitwise_xor_((bits >> 31).bitwise_and_(2**33 - 1))

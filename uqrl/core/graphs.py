"""CUDA graph capture: launch a step's many small kernels as one."""

import gc
from collections.abc import Callable

import torch
from torch import Tensor

from uqrl.core.streams import Draws

Stage = Callable[[Draws], tuple[Tensor, ...]]
"""Part of a step. Its shapes are fixed, it reads nothing back, and its state changes in place."""

_WARM_UP_CALLS = 3


def replays(device: torch.device) -> bool:
    """Whether stages must be fit for a graph: on CUDA, and on `meta`, which checks them."""
    return device.type != "cpu"


def captured(stage: Stage, device: torch.device) -> Stage:
    """On CUDA, `stage` replayed from a graph; elsewhere, `stage` itself."""
    return _Graph(stage) if replays(device) and device.type != "meta" else stage


class _Graph:
    def __init__(self, stage: Stage) -> None:
        self._stage = stage
        self._calls = 0
        self._stream = torch.cuda.Stream()
        self._graph = torch.cuda.CUDAGraph()
        self._inputs: Draws = {}
        self._outputs: tuple[Tensor, ...] = ()

    def __call__(self, draws: Draws) -> tuple[Tensor, ...]:
        self._calls += 1
        if self._calls <= _WARM_UP_CALLS:
            return self._warm_up(draws)
        if not self._inputs:
            self._inputs = {name: value.clone() for name, value in draws.items()}
            self._capture()
        for name, value in draws.items():
            self._inputs[name].copy_(value)
        self._graph.replay()
        return tuple(output.clone() for output in self._outputs)

    def _capture(self) -> None:
        """Record the stage, which runs nothing."""
        collecting = gc.isenabled()
        gc.disable()  # an old graph freed in mid-capture would invalidate it
        try:
            with torch.cuda.graph(self._graph, stream=self._stream):
                self._outputs = self._stage(self._inputs)
        finally:
            if collecting:
                gc.enable()

    def _warm_up(self, draws: Draws) -> tuple[Tensor, ...]:
        """A real step on the capture's stream, in which libraries set up their workspaces."""
        torch.cuda.synchronize()
        with torch.cuda.stream(self._stream):
            outputs = self._stage(draws)
        torch.cuda.synchronize()
        return outputs

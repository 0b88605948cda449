"""The run driver: budgets, evaluation, checkpoints and interruption."""

import signal
import threading
import time
import warnings
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager

import numpy as np
from torch import Tensor

from uqrl.agents.config import RunConfig
from uqrl.agents.folder import AnyRun, RunFolder, run_of
from uqrl.agents.monitor import Monitor
from uqrl.envs.gym_batch import EnvironmentFailure
from uqrl.envs.model import Flags
from uqrl.envs.sources import EnvLike

_TRAINING_PER_SAVE = 20  # a slow disk spaces checkpoints out, to a twentieth of the time


class Interrupted(KeyboardInterrupt):
    """Ctrl-C stopped training. `run` is what had been learned, saved if it has a folder."""

    def __init__(self, run: AnyRun) -> None:
        super().__init__(f"Stopped {run!r}")
        self.run = run


class Driver(ABC):
    """Trains until a budget is spent. A subclass says how to take the next stretch of steps."""

    config: RunConfig

    @abstractmethod
    def advance(self, monitor: Monitor, stop: Callable[[], int]) -> bool:
        """Train for a moment, with any evaluations that fall due. False once nothing is left."""

    @abstractmethod
    def state(self, run: int = 0) -> dict[str, Tensor]:
        """A checkpoint, of one of the runs that share this driver."""

    @abstractmethod
    def load(self, saved: dict[str, Tensor]) -> None: ...

    @abstractmethod
    def steps(self) -> int: ...

    @abstractmethod
    def stop_diverged(self) -> Flags:
        """Stop the seeds whose numbers have blown up, and say which are stopped."""

    @abstractmethod
    def close(self) -> None: ...

    @property
    def between_steps(self) -> bool:
        """Whether `state` is consistent after the environment's failure."""
        return True

    def watch(self, monitor: Monitor) -> None:  # noqa: B027
        """Arrange whatever `monitor` is to be shown between calls of `advance`."""

    def train_all(self, runs: int) -> list[dict[str, Tensor]]:
        """Train with nothing shown or saved, and return each run's checkpoint."""
        with closing(self):
            self._loop(None, Monitor(self.config, None, progress=False, step=0), lambda: 0, 0)
        self.stop_diverged()
        return [self.state(index) for index in range(runs)]

    def train(
        self, folder: RunFolder | None, env: EnvLike | None, *, progress: bool, save_every: float
    ) -> AnyRun:
        """Train, and save at the end, on Ctrl-C, and when the environment fails."""
        path, start = folder.path if folder else None, self.steps()
        with _deferred_interrupt() as interrupts, closing(self):
            try:
                with Monitor(self.config, path, progress=progress, step=start) as monitor:
                    self._loop(folder, monitor, interrupts, save_every)
            except (EnvironmentFailure, KeyboardInterrupt) as error:
                if not self.between_steps or interrupts() > 1:
                    raise  # the last checkpoint is the last consistent state
                run = self._finish(folder, env)
                if isinstance(error, KeyboardInterrupt):
                    raise Interrupted(run) from None
                if path:
                    error.args = (f"{error} The run is saved up to there, in {path}.",)
                raise
            run = self._finish(folder, env)
            if interrupts():
                raise Interrupted(run)
        return run

    def _loop(
        self, folder: RunFolder | None, monitor: Monitor, stop: Callable[[], int], save_every: float
    ) -> None:
        next_save = time.monotonic() + save_every
        self.watch(monitor)
        while not stop() and self.advance(monitor, stop):
            if folder and (began := time.monotonic()) >= next_save:
                folder.write_checkpoint(self.state())
                took = time.monotonic() - began
                next_save = began + max(save_every, took * _TRAINING_PER_SAVE)

    def _finish(self, folder: RunFolder | None, env: EnvLike | None) -> AnyRun:
        lost, state = np.flatnonzero(self.stop_diverged()).tolist(), self.state()
        run = run_of(self.config, state, folder.path if folder else None, env)
        if folder:
            folder.write_results(state, run)
        if lost:
            warnings.warn(
                f"{len(lost)} of {self.config.schedule.seeds} seeds diverged and were stopped: "
                f"{', '.join(map(str, lost))}. Try a lower learning_rate or smaller rewards.",
                RuntimeWarning,
                stacklevel=4,
            )
        return run


@contextmanager
def _deferred_interrupt() -> Iterator[Callable[[], int]]:
    """Count Ctrl-C instead of raising it in mid-step. A second one does raise."""
    count = 0

    def on_signal(*_: object) -> None:
        nonlocal count
        count += 1
        if count > 1:
            raise KeyboardInterrupt

    main = threading.current_thread() is threading.main_thread()
    before = signal.signal(signal.SIGINT, on_signal) if main else None
    try:
        yield lambda: count
    finally:
        if before is not None:
            signal.signal(signal.SIGINT, before)

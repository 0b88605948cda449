"""The run driver: budgets, evaluation, checkpoints and interruption."""

import signal
import threading
import time
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from uqrl.agents import evaluation
from uqrl.agents.config import RunConfig
from uqrl.agents.folder import RunFolder
from uqrl.agents.monitor import Monitor
from uqrl.agents.rollout import Rollout
from uqrl.agents.run import Run
from uqrl.core.devices import require_memory
from uqrl.core.storage import section, sections
from uqrl.core.streams import Streams
from uqrl.envs.gym_batch import EnvironmentFailure
from uqrl.envs.model import Flags
from uqrl.envs.sources import EnvLike, Source, joint_batch

_TRAINING_PER_SAVE = 20  # a slow disk spaces checkpoints out, to a twentieth of the time


class Interrupted(KeyboardInterrupt):
    """Ctrl-C stopped training. `run` is what had been learned, saved if it has a folder."""

    def __init__(self, run: Run) -> None:
        super().__init__(f"Stopped {run!r}")
        self.run = run


class Driver:
    """Trains a run until its budget is spent, or several whose seeds lie side by side.

    Runs can share a driver if their `sharing_key`s are equal. Each gets the random streams that
    it would have alone.
    """

    def __init__(
        self, configs: Sequence[RunConfig], sources: Sequence[Source], device: torch.device
    ) -> None:
        self.config, self._runs = configs[0], list(zip(configs, sources, strict=True))
        seeds, learner_class = self.config.schedule.seeds, self.config.learner_class()
        task = self.config.task(max(most_steps(*run) for run in self._runs))
        require_memory(
            len(configs) * seeds * learner_class.footprint(task, device),
            device,
            "Use fewer seeds, or a smaller buffer_size or network.",
        )
        task = replace(task, levels=tuple(c.risk.level for c in configs for _ in range(seeds)))
        self._streams = Streams.start(self.config.schedule.seed, seeds, device)
        streams = Streams(self._streams.keys.repeat(len(configs)))
        batch = joint_batch(sources, streams.fork("environment"))
        self.rollout = Rollout(learner_class(task, streams.fork("learner")), batch)
        self._seats = [range(i * seeds, (i + 1) * seeds) for i in range(len(configs))]
        self._evaluations: list[dict[str, Tensor]] = [{} for _ in configs]

    def load(self, saved: dict[str, Tensor]) -> None:
        self.rollout.load(saved)
        self._evaluations = [section(saved, "evaluation")]

    def train_all(self) -> list[dict[str, Tensor]]:
        """Train with nothing shown or saved, and return each run's checkpoint."""
        with closing(self.rollout.batch):
            self._loop(None, Monitor(self.config, None, progress=False, step=0), lambda: 0, 0)
        self.rollout.check_divergence()
        return [self._state(index) for index in range(len(self._runs))]

    def train(
        self, folder: RunFolder | None, env: EnvLike | None, *, progress: bool, save_every: float
    ) -> Run:
        """Train, and save at the end, on Ctrl-C, and when the environment fails."""
        path, start = folder.path if folder else None, int(self.rollout.log.steps.max())
        with _deferred_interrupt() as interrupts, closing(self.rollout.batch):
            try:
                with Monitor(self.config, path, progress=progress, step=start) as monitor:
                    monitor.callback(self.rollout.log.cut)  # the last episodes, before it closes
                    self._loop(folder, monitor, interrupts, save_every)
            except (EnvironmentFailure, KeyboardInterrupt) as error:
                if not self.rollout.between_steps or interrupts() > 1:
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
        log, schedule = self.rollout.log, self.config.schedule
        spent = log.steps if schedule.steps else log.episodes
        next_save = time.monotonic() + save_every
        log.listener = monitor.show
        while (wanted := (spent < schedule.budget) & ~log.diverged).any() and not stop():
            now = int(log.steps[wanted].min())
            active = wanted & (log.steps == now)
            # An episode takes at least a step, so no seed can overshoot either kind of budget.
            ends = [now + schedule.budget - spent[active].max(), *log.steps[wanted & ~active]]
            if every := schedule.eval_every:
                ends.append(now // every * every + every)
            self.rollout.advance(active, range(now, min(ends)), stop)

            now = int(log.steps[active][0])
            monitor.advance(np.where(log.diverged, schedule.budget, spent).mean())
            if every and now % every == 0:
                self._evaluate(active & ~log.diverged, now, monitor)
            if folder and (began := time.monotonic()) >= next_save:
                folder.write_checkpoint(self._state())
                took = time.monotonic() - began
                next_save = began + max(save_every, took * _TRAINING_PER_SAVE)

    def _evaluate(self, active: Flags, step: int, monitor: Monitor) -> None:
        learner = self.rollout.learner
        for (config, source), seats, table in zip(
            self._runs, self._seats, self._evaluations, strict=True
        ):
            if not (seeds := active[seats]).any():
                continue
            alone = len(seats) == learner.seeds
            columns = evaluation.judge(
                config,
                learner if alone else config.predictor(learner.state(), seats, learner.device),
                source,
                episodes=config.schedule.eval_episodes,
                streams=self._streams.fork(f"evaluation {step}"),
                prefer_exact=True,
            ).columns(config.risk)
            rows = {name: values[seeds] for name, values in columns.items()}
            monitor.plot("greedy", step, {name: rows[name] for name in ("value", "mean")})
            for name, values in (rows | {"step": np.full(seeds.sum(), step)}).items():
                new = torch.tensor(values)
                table[name] = torch.cat([table.get(name, new[:0]), new])

    def _state(self, run: int = 0) -> dict[str, Tensor]:
        return self.rollout.state(self._seats[run]) | sections(evaluation=self._evaluations[run])

    def _finish(self, folder: RunFolder | None, env: EnvLike | None) -> Run:
        self.rollout.check_divergence()
        state = self._state()
        run = Run(self.config, state, folder.path if folder else None, env)
        if folder:
            folder.write_results(state, run)
        if lost := np.flatnonzero(self.rollout.log.diverged).tolist():
            warnings.warn(
                f"{len(lost)} of {self.config.schedule.seeds} seeds diverged and were stopped: "
                f"{', '.join(map(str, lost))}. Try a lower learning_rate or smaller rewards.",
                RuntimeWarning,
                stacklevel=4,
            )
        return run


def sharing_key(config: RunConfig) -> str:
    """What runs must have in common to train as one: all but the dynamics and the risk's level."""
    risk, env = config.risk, config.env
    about = (config.agent, config.settings, config.schedule, config.spaces)
    return repr((*about, risk.kind, risk.neutral, env.built_in))


def most_steps(config: RunConfig, source: Source) -> int:
    """A bound on the steps of each seed."""
    horizon = source.model.horizon if source.world and source.model else 2**31
    return config.schedule.steps or (config.schedule.budget + 1) * horizon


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

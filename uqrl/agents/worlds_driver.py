"""Driving learners that act in environments of their own."""

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from uqrl.agents import evaluation
from uqrl.agents.config import RunConfig
from uqrl.agents.driver import Driver
from uqrl.agents.monitor import Monitor
from uqrl.agents.rollout import Rollout
from uqrl.core.devices import require_memory
from uqrl.core.streams import Streams
from uqrl.core.tensors import section, sections
from uqrl.envs.model import Flags
from uqrl.envs.sources import Source, joint_batch


class WorldsDriver(Driver):
    """Runs can share one if their `sharing_key`s are equal. Their seeds then lie side by side, and
    each gets the random streams that it would have alone.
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

    @property
    def between_steps(self) -> bool:
        return self.rollout.between_steps

    def watch(self, monitor: Monitor) -> None:
        self.rollout.log.listener = monitor.show
        monitor.callback(self.rollout.log.cut)  # the last episodes, before it closes

    def steps(self) -> int:
        return int(self.rollout.log.steps.max())

    def advance(self, monitor: Monitor, stop: Callable[[], int]) -> bool:
        log, schedule = self.rollout.log, self.config.schedule
        spent = log.steps if schedule.steps else log.episodes
        if not (wanted := (spent < schedule.budget) & ~log.diverged).any():
            return False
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
        return True

    def stop_diverged(self) -> Flags:
        self.rollout.check_divergence()
        return self.rollout.log.diverged

    def close(self) -> None:
        self.rollout.batch.close()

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

    def state(self, run: int = 0) -> dict[str, Tensor]:
        return self.rollout.state(self._seats[run]) | sections(evaluation=self._evaluations[run])


def sharing_key(config: RunConfig) -> str:
    """What runs must have in common to train as one: all but the dynamics and the risk's level."""
    risk, env = config.risk, config.env
    about = (config.agent, config.settings, config.schedule, config.spaces)
    return repr((*about, risk.kind, risk.neutral, env.built_in))


def most_steps(config: RunConfig, source: Source) -> int:
    """A bound on the steps of each seed."""
    horizon = source.model.horizon if source.world and source.model else 2**31
    return config.schedule.steps or (config.schedule.budget + 1) * horizon

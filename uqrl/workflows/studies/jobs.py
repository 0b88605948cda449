"""Cells that train as one batch, packed to travel to another process or machine."""

from collections import defaultdict
from collections.abc import Generator, Mapping
from dataclasses import dataclass

import torch
from safetensors.torch import load, save
from torch import Tensor

from uqrl.agents.table import AGENTS, AgentRow
from uqrl.agents.training import driver_for
from uqrl.agents.worlds_driver import most_steps, sharing_key
from uqrl.core.devices import pick_device
from uqrl.core.errors import UqrlError
from uqrl.workflows.studies.design import Cell

_BYTES_PER_JOB = {"cpu": 2**30, "cuda": 2**34}
_STEP_OVERHEAD = 20e6  # in bytes of footprint that would take as long
_MOVES_PER_STEP = 50

Ending = bytes | str
"""A cell's checkpoint as safetensors, or why it failed."""
Arrivals = Generator[dict[int, Ending], None, None]


@dataclass(frozen=True)
class Job:
    """Cells by their number in the study. The agent's row travels too, in case it is a user's.

    Attributes:
        effort: about how many steps of a tiny learner would take as long.
    """

    cells: dict[int, Cell]
    row: AgentRow | None
    effort: float

    def run(self, device: str) -> dict[int, Ending]:
        """Train the cells together or, if that fails, each alone, so that only the faulty fail."""
        if self.row:
            AGENTS.setdefault(next(iter(self.cells.values())).config.agent, self.row)
        endings = _train(self.cells, device)
        if len(endings) > 1 and isinstance(next(iter(endings.values())), str):
            for number, cell in self.cells.items():
                endings |= _train({number: cell}, device)
        return endings

    def failed(self, reason: str) -> dict[int, Ending]:
        return dict.fromkeys(self.cells, reason)


def plan_jobs(cells: Mapping[int, Cell], device: torch.device) -> list[Job]:
    """Batch the cells that can share a driver, as far as memory allows; the longest first."""
    groups: dict[str, list[int]] = defaultdict(list)
    jobs = []
    for number, cell in cells.items():
        if (config := cell.config).plays:
            moves = config.schedule.seeds * config.schedule.budget
            jobs.append(Job({number: cell}, None, moves / _MOVES_PER_STEP))
        else:
            groups[sharing_key(config)].append(number)
    for numbers in groups.values():
        first = cells[numbers[0]]
        config, learner = first.config, first.config.learner_class()
        steps = most_steps(config, first.source()) if config.env.built_in else None
        task = config.task(steps or config.schedule.steps or 2**31)
        size = config.schedule.seeds * learner.footprint(task, device)
        # Nothing is gained by batching a learner that loops over its seeds.
        most = max(_BYTES_PER_JOB[device.type] // size, 1) if learner.on_device else 1
        parts, steps = -(-len(numbers) // most), steps or config.schedule.budget
        for part in range(parts):
            own = {number: cells[number] for number in numbers[part::parts]}
            overheads = 1 if learner.on_device else 3 * config.schedule.seeds
            effort = steps * (size * len(own) / _STEP_OVERHEAD + overheads)
            jobs.append(Job(own, AGENTS[config.agent], effort))
    return sorted(jobs, key=lambda job: -job.effort)


def checkpoint(ending: bytes) -> dict[str, Tensor]:
    return load(ending)


def reason(error: BaseException) -> str:
    return str(error) if isinstance(error, UqrlError) else f"{type(error).__name__}: {error}"


def _train(cells: Mapping[int, Cell], device: str) -> dict[int, Ending]:
    try:
        configs, sources = [c.config for c in cells.values()], [c.source() for c in cells.values()]
        states = driver_for(configs, sources, pick_device(device)).train_all(len(cells))
    except Exception as error:
        return dict.fromkeys(cells, reason(error))
    packed = (
        save({name: t.to("cpu", copy=True).contiguous() for name, t in s.items()}) for s in states
    )
    return dict(zip(cells, packed, strict=True))

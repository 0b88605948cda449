"""Showing a run as it trains: the progress bar and TensorBoard."""

from contextlib import ExitStack
from pathlib import Path

import numpy as np
from rich.console import Console
from rich.progress import BarColumn, Progress, TextColumn, TimeRemainingColumn

from uqrl.agents.config import RunConfig
from uqrl.agents.log import Columns
from uqrl.core.errors import require_extra


def require_tensorboard() -> None:
    require_extra("tensorboard", "tensorboard", "TensorBoard")


class Monitor(ExitStack):
    """A context in which to report each block of steps."""

    def __init__(
        self, config: RunConfig, folder: Path | None, *, progress: bool, step: int
    ) -> None:
        super().__init__()
        schedule = config.schedule
        self._bar = Progress(
            TextColumn("{task.description}", markup=False),
            BarColumn(bar_width=20),
            TextColumn(f"{{task.completed:,.0f}}/{schedule.budget:,} {schedule.unit}"),
            TextColumn("{task.fields[recent]}"),
            TimeRemainingColumn(elapsed_when_finished=True),
            console=Console(stderr=True),
            refresh_per_second=2,
            redirect_stdout=False,
        )
        label = f"{config.agent} on {config.env.label}"
        self._task = self._bar.add_task(label, total=schedule.budget, recent="")
        if progress:
            self.enter_context(self._bar)
        self._writer = None
        if schedule.tensorboard and folder:
            from torch.utils.tensorboard import SummaryWriter

            # Events past the checkpoint, from a run that was killed, are superseded.
            writer = SummaryWriter(str(folder / "tensorboard"), purge_step=step + 1)
            self._writer = self.enter_context(writer)

    def advance(self, completed: float) -> None:
        self._bar.update(self._task, completed=completed)

    def show(self, step: int, episodes: Columns) -> None:
        self._bar.update(self._task, recent=f"return {episodes['return'].mean():.3g}")
        self.plot("train", step, {n: episodes[n] for n in ("return", "length", "cost", "fell")})

    def plot(self, group: str, step: int, columns: Columns) -> None:
        """Send each column's mean to TensorBoard."""
        if self._writer:
            for name, values in columns.items():
                self._writer.add_scalar(f"{group}/{name}", np.mean(values), step)

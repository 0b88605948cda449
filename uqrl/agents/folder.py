"""A run's folder on disk."""

from collections.abc import Mapping
from os import PathLike
from pathlib import Path
from typing import Any

from torch import Tensor

from uqrl.agents.config import RunConfig
from uqrl.agents.games.run import GameRun
from uqrl.agents.run import Run
from uqrl.core.errors import UqrlError
from uqrl.core.storage import read_json, write_text
from uqrl.core.tensors import read_tensors, write_tensors
from uqrl.data.tables import write_table
from uqrl.envs.gridworld import Gridworld
from uqrl.envs.model import World
from uqrl.envs.sources import EnvLike

AnyRun = Run | GameRun


def run_of(config: RunConfig, state: Mapping[str, Tensor], path: Path | None, env: Any) -> AnyRun:
    return (GameRun if config.plays else Run)(config, state, path, env)


class RunFolder:
    """`run.json` and `checkpoint.safetensors` are the run. The other files are copies to read."""

    def __init__(self, path: str | PathLike[str]) -> None:
        self.path = Path(path).expanduser()
        self._config = self.path / "run.json"
        self._checkpoint = self.path / "checkpoint.safetensors"

    def require_unused(self) -> None:
        if self._config.exists():
            raise UqrlError(
                f"{self.path} already holds a run. Continue it with `uqrl resume {self.path}`, "
                "or choose another folder."
            )
        if self.path.is_file():
            raise UqrlError(f"{self.path} is a file. A run needs a new or empty folder.")
        if any(not entry.name.startswith(".") for entry in self.path.glob("*")):
            raise UqrlError(f"{self.path} is not empty. A run needs a new or empty folder.")

    def write_config(self, config: RunConfig, world: World | None = None) -> None:
        write_text(self._config, config.to_json())
        if isinstance(world, Gridworld):
            write_text(self.path / "map.toml", world.to_toml())

    def read_config(self) -> RunConfig:
        if (self.path / "study.json").is_file():
            raise UqrlError(f"{self.path} is a study. Its runs are in {self.path / 'runs'}.")
        if not self._config.is_file():
            raise UqrlError(f"{self.path} is not a run: it has no run.json.")
        try:
            return RunConfig.from_json(read_json(self._config))
        except (LookupError, TypeError, AttributeError) as error:
            raise UqrlError(f"{self._config} is damaged: {error!r}.") from error

    def write_checkpoint(self, state: Mapping[str, Tensor]) -> None:
        write_tensors(self._checkpoint, state)

    def read_checkpoint(self) -> dict[str, Tensor] | None:
        """The last checkpoint, or None if the run was killed before its first."""
        if self._checkpoint.exists():
            return read_tensors(self._checkpoint)
        if (self.path / "summary.csv").exists():
            raise UqrlError(f"The run's checkpoint, {self._checkpoint}, is missing.")
        return None

    def open(self, env: EnvLike | None = None) -> AnyRun:
        """The run as of its last checkpoint."""
        config, saved = self.read_config(), self.read_checkpoint()
        if saved is None:
            raise UqrlError(f"{self.path} has no checkpoint yet. If it was killed, resume it.")
        return run_of(config, saved, self.path, env)

    def write_results(self, state: Mapping[str, Tensor], run: AnyRun) -> None:
        """The last checkpoint, and the run's tables."""
        self.write_checkpoint(state)
        for name, table in run.tables().items():
            write_table(self.path / f"{name}.csv", table)

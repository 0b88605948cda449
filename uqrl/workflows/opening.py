"""Opening a saved folder."""

from os import PathLike
from typing import Any

from uqrl.agents.folder import RunFolder
from uqrl.envs.sources import EnvLike
from uqrl.workflows.studies.folder import StudyFolder


def load(path: str | PathLike[str], *, env: EnvLike | None = None) -> Any:
    """Open a `Run` as of its last checkpoint, or a `Study`. Nothing in the folder is executed.

    Args:
        env: your function again, if the run trained on one and you want to evaluate it.
    """
    folder = StudyFolder(path)
    return folder.read() if folder.exists() else RunFolder(path).open(env)

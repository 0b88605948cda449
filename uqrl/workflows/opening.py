"""Opening a saved folder."""

from os import PathLike

from uqrl.agents.folder import RunFolder
from uqrl.agents.run import Run
from uqrl.core.errors import UqrlError
from uqrl.envs.sources import EnvLike


def load(path: str | PathLike[str], *, env: EnvLike | None = None) -> Run:
    """Open a run as of its last checkpoint. Nothing in the folder is executed or imported.

    Args:
        env: your function again, if the run trained on one and you want to evaluate it.
    """
    folder = RunFolder(path)
    config, saved = folder.read_config(), folder.read_checkpoint()
    if saved is None:
        raise UqrlError(f"{folder.path} has no checkpoint yet. If it was killed, resume it.")
    return Run(config, saved, folder.path, env)

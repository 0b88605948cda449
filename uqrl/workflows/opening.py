"""Opening a saved folder."""

from collections.abc import Callable
from os import PathLike
from pathlib import Path
from typing import Any

from uqrl.agents.folder import RunFolder
from uqrl.envs.sources import EnvLike
from uqrl.workflows.studies.folder import StudyFolder


def load(
    path: str | PathLike[str],
    *,
    env: EnvLike | None = None,
    network: Callable[..., Any] | None = None,
    device: str = "auto",
) -> Any:
    """Open a `Run` as of its last checkpoint, a `Study`, a model or a `Campaign`.

    Nothing in the folder is executed.

    Args:
        env: your function again, if a run trained on one and you want to evaluate it.
        network: your factory again, if a model was fitted with one.
        device: where a model predicts.
    """
    path = Path(path).expanduser()
    if (path / "model.json").is_file():
        from uqrl.heads import saving

        return saving.load(path, network, device)
    if (path / "campaign.sqlite").is_file():
        from uqrl.acquisition.campaigns.campaign import Campaign

        return Campaign(path=path, device=device)
    folder = StudyFolder(path)
    return folder.read() if folder.exists() else RunFolder(path).open(env)

"""Reinforcement learning driven by uncertainty, many seeds at once."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from uqrl.core.errors import UqrlError
from uqrl.envs.faces import register

if TYPE_CHECKING:
    from uqrl.agents.training import resume, train
    from uqrl.envs.solver import solve
    from uqrl.workflows.opening import load

__version__ = "0.1.0"
__all__ = ["UqrlError", "load", "resume", "solve", "train"]

_HOMES = {
    "load": "uqrl.workflows.opening",
    "resume": "uqrl.agents.training",
    "solve": "uqrl.envs.solver",
    "train": "uqrl.agents.training",
}


def __getattr__(name: str) -> Any:
    """Import on first use, so that `import uqrl` loads no torch."""
    if name not in _HOMES:
        raise AttributeError(f"module 'uqrl' has no attribute {name!r}")
    return getattr(import_module(_HOMES[name]), name)


def __dir__() -> list[str]:
    return __all__


register()

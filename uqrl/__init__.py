"""Reinforcement learning, active learning and optimisation, driven by uncertainty."""

from typing import TYPE_CHECKING

from uqrl.core.errors import UqrlError
from uqrl.core.exports import on_first_use
from uqrl.envs.faces import register

if TYPE_CHECKING:
    from uqrl.acquisition.campaigns.running import optimize
    from uqrl.agents.training import resume, selfplay, train
    from uqrl.envs.solver import solve
    from uqrl.workflows.opening import load
    from uqrl.workflows.reports.assembly import write_report
    from uqrl.workflows.studies.running import study

__version__ = "0.1.0"
__all__ = [
    "UqrlError",
    "load",
    "optimize",
    "resume",
    "selfplay",
    "solve",
    "study",
    "train",
    "write_report",
]
__getattr__ = on_first_use(
    __name__,
    {
        "load": "workflows.opening",
        "optimize": "acquisition.campaigns.running",
        "resume": "agents.training",
        "selfplay": "agents.training",
        "solve": "envs.solver",
        "study": "workflows.studies.running",
        "train": "agents.training",
        "write_report": "workflows.reports.assembly",
    },
)


def __dir__() -> list[str]:
    return __all__


register()

"""Running a study whose file names an `experiment`."""

from collections.abc import Mapping
from os import PathLike
from pathlib import Path
from pkgutil import resolve_name
from typing import TYPE_CHECKING, Any

from uqrl.core.devices import pick_device
from uqrl.core.registry import Registry
from uqrl.core.storage import require_empty
from uqrl.workflows.studies.design import Spec, read_keys

if TYPE_CHECKING:
    from uqrl.workflows.findings import Findings

EXPERIMENTS = Registry(
    "experiment",
    {name: f"uqrl.workflows.experiments.{name}" for name in ("calibration", "dropout", "heads")},
)
"""Each is a module with `Design`, its settings, and `run(design, title, device)`."""


def is_experiment(spec: Spec) -> bool:
    return "experiment" in read_keys(spec)[0]


def run_experiment(
    spec: Spec, changes: Mapping[str, Any], out: str | PathLike[str] | None, device: str
) -> "Findings":
    keys = {**read_keys(spec)[0], **changes}
    module = resolve_name(EXPERIMENTS[name := str(keys.pop("experiment")).lower()])
    title = str(keys.pop("title", name))
    design = module.Design.from_options(keys, f"key of the {name} study")
    if out is not None:
        require_empty(Path(out).expanduser())
    found: Findings = module.run(design, title, pick_device(device).type)
    if out is not None:
        found.write(Path(out).expanduser())
    return found

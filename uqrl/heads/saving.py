"""A fitted estimator's folder: `model.json` and `weights.safetensors`."""

import json
from collections.abc import Callable
from dataclasses import asdict
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import torch

from uqrl.core.errors import UqrlError
from uqrl.core.storage import new_folder, read_json, require_empty, write_text
from uqrl.core.tensors import read_tensors, section, sections, write_tensors
from uqrl.data.features import Encoder, Scaler
from uqrl.heads.table import CLASSIFY

if TYPE_CHECKING:
    from uqrl.heads.estimators import Estimator

FORMAT = 1
INDEX, _WEIGHTS = "model.json", "weights.safetensors"


def save(model: "Estimator", path: str | PathLike[str], notes: Any = None) -> None:
    """Write the folder whole or not at all. `notes` is any JSON to keep with the model."""
    path, problem = Path(path).expanduser(), model.head_.problem
    require_empty(path)
    index = {
        "format": FORMAT,
        "task": model.ability,
        "head": model.fitted_name_,
        "settings": asdict(problem.settings),
        "seed": problem.seed,
        "own_network": problem.network is not None,
        "scale_inputs": model.scale_inputs,
        "calibration": model.calibration,
        "encoder": asdict(model.encoder_),
        "recalibrations": [name for name, _ in model.recalibrations_],
        "notes": notes,
    }
    if model.ability == CLASSIFY:
        classes = model.classes_
        labels = classes.astype(str) if classes.dtype.kind in "Mm" else classes
        index["classes"] = {
            "labels": labels.tolist(),
            "type": classes.dtype.str,
            "shares": model.class_shares_.tolist(),
        }
    else:
        index["units"] = model.units_
    fitted = {f"recalibration.{i}": each for i, (_, each) in enumerate(model.recalibrations_)}
    tensors = sections(head=model.head_.learned, **fitted) | {"seen": model.seen_.sort().values}
    text = json.dumps(index, indent=2, default=_plain) + "\n"
    with new_folder(path) as draft:
        write_text(draft / INDEX, text)
        write_tensors(draft / _WEIGHTS, {name: t.clone() for name, t in tensors.items()})


def read_index(path: Path) -> dict[str, Any]:
    if not (path / INDEX).is_file():
        raise UqrlError(f"{path} is not a model: it has no {INDEX}.")
    index = read_json(path / INDEX)
    if not isinstance(index, dict) or index.get("format") != FORMAT:
        raise UqrlError(f"{path} is not a model of format {FORMAT}. If it is newer, upgrade uqrl.")
    return index


def load(path: Path, network: Callable[..., torch.nn.Module] | None, device: str) -> "Estimator":
    from uqrl.heads.estimators import Classifier, Regressor

    index, tensors = read_index(path), read_tensors(path / _WEIGHTS)
    try:
        if index["own_network"] and network is None:
            raise UqrlError(
                f"{path} was fitted with your own network, whose code a model does not store. "
                "Pass it again, as in uqrl.load(path, network=factory)."
            )
        model: Any = (Classifier if index["task"] == CLASSIFY else Regressor)(
            index["head"],
            device=device,
            network=network if index["own_network"] else None,
            **{name: index[name] for name in ("seed", "scale_inputs", "calibration")},
            **index["settings"],
        )
        if classes := index.get("classes"):
            model.classes_ = np.array(classes["labels"], dtype=classes["type"])
            model.class_shares_ = np.array(classes["shares"])
        else:
            model.units_ = tuple(index["units"])
        encoder = (Encoder if "columns" in index["encoder"] else Scaler).from_json(index["encoder"])
        head = model.new_head(encoder)
        head.learned = {name: t.to(head.device) for name, t in section(tensors, "head").items()}
        model.head_, model.seen_ = head, tensors["seen"]
        model.recalibrations_ = [
            (name, section(tensors, f"recalibration.{i}"))
            for i, name in enumerate(index["recalibrations"])
        ]
    except (LookupError, TypeError) as error:
        raise UqrlError(f"{path / INDEX} is damaged: {error!r}.") from error
    head.numbers_per_row()  # builds a user's network now, so that a wrong one is named here
    return model


def _plain(value: Any) -> Any:
    if isinstance(value, np.generic):
        return value.item()
    raise UqrlError(f"The label {value!r} cannot be saved as JSON. Use text or numbers.")

"""Adding a saved model's predictions to a table."""

from pathlib import Path
from typing import Any

import pandas as pd

from uqrl.core.errors import UqrlError
from uqrl.data.columns import typed
from uqrl.data.features import Encoder
from uqrl.data.tables import WRITABLE, folded, read_table, write_table, writer_for
from uqrl.heads import saving
from uqrl.heads.estimators import Classifier

PREFIX = "uqrl_"
_ROWS_AT_ONCE = 20_000


def default_output(path: Path) -> Path:
    """Beside the table, and of its kind if that can be written."""
    suffix = path.suffix if path.suffix.lower() in WRITABLE else ".csv"
    return path.with_name(f"{path.stem}-predictions{suffix}")


def predict_table(
    folder: Path, path: Path, out: Path, *, coverage: float, device: str
) -> tuple[pd.DataFrame, list[str]]:
    """Write the table with the model's columns added. Return those, and remarks on the inputs."""
    writer_for(out)
    if out.exists():
        raise UqrlError(f"{out} already exists. Choose another name with --out.")
    model: Any = saving.load(folder, None, device)
    encoder: Encoder = model.encoder_
    if not encoder.named:
        raise UqrlError(
            f"{folder} was fitted on an array, whose columns have no names to look for."
        )
    used = [column for column in encoder.columns if column.used]
    raw = read_table(path, expected=[column.name for column in used])
    own: Any = encoder.aligned(raw, str(folder))
    numbers = [c.name for c in used if c.categories is None and not c.date]
    inputs = typed(
        own,
        numbers,
        texts=[c.name for c in encoder.columns if c.name not in numbers and not c.date],
    )
    parts = (
        inputs.iloc[first : first + _ROWS_AT_ONCE] for first in range(0, len(raw), _ROWS_AT_ONCE)
    )
    added = pd.concat([_predictions(model, part, coverage) for part in parts]).add_prefix(PREFIX)
    if taken := [name for name in raw if folded(name) in added]:
        raise UqrlError(f"{path} already has a column {taken[0]}. Rename or remove it.")
    table = raw.join(added)
    table.attrs = inputs.attrs | raw.attrs
    write_table(out, table)
    return added, encoder.surprises(inputs)


def _predictions(model: Any, inputs: pd.DataFrame, coverage: float) -> pd.DataFrame:
    belief = model.belief(inputs)
    if isinstance(model, Classifier):
        confidence, likeliest = (part.numpy() for part in belief.probs.max(dim=1))
        order = belief.probs.argsort(dim=1, descending=True, stable=True)
        chosen, names = (
            model.set_of(belief, coverage).gather(1, order).numpy(),
            model.classes_.astype(str),
        )
        sets = [
            " | ".join(names[row[kept]]) for row, kept in zip(order.numpy(), chosen, strict=True)
        ]
        columns: dict[str, Any] = {
            "prediction": model.classes_[likeliest],
            "confidence": confidence,
            "set": sets,
        }
    else:
        low, high = model.interval_of(belief, coverage).numpy().T
        columns = {"prediction": belief.mean.numpy(), "low": low, "high": high}
    columns |= {"epistemic": belief.epistemic.numpy(), "aleatoric": belief.aleatoric.numpy()}
    return pd.DataFrame(columns, index=inputs.index)

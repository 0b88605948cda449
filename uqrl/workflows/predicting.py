"""Adding a saved model's predictions to a table."""

from pathlib import Path
from typing import Any

import pandas as pd

from uqrl.core.errors import UqrlError
from uqrl.core.storage import require_new
from uqrl.data.columns import typed
from uqrl.data.features import Encoder
from uqrl.data.tables import WRITABLE, find_column, folded, read_table, write_table, writer_for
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
    require_new(out)
    model: Any = saving.load(folder, None, device)
    raw, converted, inputs = inputs_for(model, folder, path)
    parts = (
        inputs.iloc[first : first + _ROWS_AT_ONCE] for first in range(0, len(raw), _ROWS_AT_ONCE)
    )
    added = pd.concat([_predictions(model, part, coverage) for part in parts]).add_prefix(PREFIX)
    if taken := [name for name in raw if folded(name) in added]:
        raise UqrlError(f"{path} already has a column {taken[0]}. Rename or remove it.")
    table = raw.join(added)
    table.attrs = converted.attrs
    write_table(out, table)
    return added, model.encoder_.surprises(inputs)


def inputs_for(model: Any, folder: Path, path: Path) -> tuple[pd.DataFrame, pd.DataFrame, Any]:
    """A table as it was read; with its numbers converted; and as the model takes it."""
    encoder: Encoder = model.encoder_
    if not encoder.named:
        raise UqrlError(
            f"{folder} was fitted on an array, whose columns have no names to look for."
        )
    used = [column for column in encoder.columns if column.used]
    raw = read_table(path, expected=[column.name for column in used])
    encoder.aligned(raw, str(folder))
    numbers = [find_column(raw, c.name) for c in used if c.categories is None and not c.date]
    # Every column has its say on the decimal mark, but only the model's numbers are converted.
    converted = typed(raw, numbers, texts=raw.columns.drop(numbers))
    return raw, converted, encoder.aligned(converted, str(folder))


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

"""The inputs that a table holds or names: columns, texts or images."""

from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pandas as pd

from uqrl.assess.spacing import embedded
from uqrl.core.devices import pick_device
from uqrl.core.errors import UqrlError, listed
from uqrl.data.columns import typed
from uqrl.data.tables import as_text, find_column, is_identifier


@dataclass(frozen=True)
class Reading:
    """Which columns are a table's inputs. With neither `text` nor `images`, all that are left."""

    text: str | None
    images: str | None
    encoder: str | None
    ignore: Collection[str]
    device: str

    def inputs(self, raw: pd.DataFrame, path: Path, names: Collection[Any] | None = None) -> Any:
        """A frame, or a pretrained encoder's vectors. `names` are another table's columns."""
        if self.text and self.images:
            raise UqrlError("Give --text or --images, not both.")
        if self.text or self.images:
            cells = self.cells(raw, path)
            given = cells if self.text else [path.parent / each for each in cells]
            return embedded(
                given, "text" if self.text else "images", self.encoder, pick_device(self.device)
            )
        if names is not None:
            return typed(raw)[[find_column(raw, name) for name in names]].set_axis(
                list(names), axis=1
            )
        ignored = [find_column(raw, name) for name in self.ignore]
        if (
            table := typed(raw)[[n for n in raw if n not in ignored and not is_identifier(raw[n])]]
        ).empty:
            raise UqrlError(f"{path} has no column to learn from.")
        return table

    def cells(self, raw: pd.DataFrame, path: Path) -> list[str]:
        cells = raw[name := find_column(raw, self.text or self.images)].map(as_text)
        if (cells == "").any():
            raise UqrlError(
                f"{path} has an empty {name} in {listed('row', cells.index[cells == ''])}."
            )
        return cells.tolist()


def beside(raw: pd.DataFrame, added: pd.DataFrame, path: Path) -> pd.DataFrame:
    """The user's columns, and then ours."""
    added = added.add_prefix("uqrl_").set_axis(raw.index)
    if taken := [name for name in added if name in raw]:
        raise UqrlError(f"{path} already has a column {taken[0]}. Rename or remove it.")
    table = raw.join(added)
    table.attrs = {}
    return table

"""What may change in a model's encoded rows, and what a change is in the user's own terms."""

from collections.abc import Collection
from typing import Any

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from uqrl.core.errors import UqrlError
from uqrl.data.features import Encoder, Scaler
from uqrl.data.tables import find_column, folded

_LEAST = 0.03  # sds; a smaller change is noise to the reader


class Edits:
    """Numbers stay within the range of `rows`, and whole if they all were. Dates and gaps stay.

    Attributes:
        categories: the slice of flags of each column of categories.
    """

    def __init__(
        self, encoder: Encoder | Scaler, given: Any, rows: Tensor, fixed: Collection[Any]
    ) -> None:
        self._encoder, self._spelled = encoder, dict[int, Any]()
        self._low, self._high = rows.amin(dim=0), rows.amax(dim=0)
        self._free, self._steps = torch.zeros(2, rows.shape[1]).to(rows)
        self.categories: list[slice] = []
        if isinstance(encoder, Scaler):
            if fixed:
                raise UqrlError("Only the columns of a table can be held fixed.")
            self._free += 1
            return
        held = [find_column([column.name for column in encoder.columns], name) for name in fixed]
        self._places = encoder.places()
        for index, (column, place) in enumerate(zip(encoder.columns, self._places, strict=True)):
            self._free[place] = float(column.used and not column.date and column.name not in held)
            if column.categories:
                self.categories.append(place)
                own = {folded(cell): cell for cell in pd.DataFrame(given).iloc[:, index].unique()}
                self._spelled[index] = np.array([own.get(c, c) for c in column.categories], object)
            elif column.factor:
                values = rows[:, place] / column.factor + column.centre
                whole = ((values - values.round()).abs() < 1e-6) | (rows[:, place] == 0)
                self._steps[place] = column.factor * bool(whole.all())
        self._whole = (self._steps > 0).tolist()
        if not self._free.any():
            raise UqrlError("Every column is fixed, so nothing can change.")

    def applied(
        self, rows: Tensor, before: Tensor, after: Tensor, free: Tensor | float = 1
    ) -> Tensor:
        """`rows`, changed as the decoder's outputs did. Gradients pass through the rounding."""
        moved = torch.clamp(
            rows + after - before, self._low.minimum(rows), self._high.maximum(rows)
        )
        steps = self._steps.where(self._steps > 0, 1e-9)
        exact = rows + ((moved - rows) / steps).round() * steps * ((moved - rows).abs() > _LEAST)
        for flags in self.categories:
            # The row's own category starts ahead, whatever the decoder made of it.
            chances = (after[..., flags] - before[..., flags] + 3 * rows[..., flags]).softmax(
                dim=-1
            )
            chosen = (chances == chances.amax(dim=-1, keepdim=True)).to(rows)
            moved = torch.cat(
                [moved[..., : flags.start], chances, moved[..., flags.stop :]], dim=-1
            )
            exact[..., flags] = torch.where(rows[..., flags].any(dim=-1, keepdim=True), chosen, 0)
        return rows + self._free * free * (exact.detach() + moved - moved.detach() - rows)

    def decoded(self, given: Any, before: Tensor, after: Tensor) -> Any:
        """`given`, with whatever differs between its encodings `before` and `after`."""
        encoder, changed = self._encoder, ((after - before).abs() > 1e-8).cpu().numpy()
        values = after.cpu().numpy()
        if isinstance(encoder, Scaler):
            return (values / encoder.factor + encoder.centre).reshape(len(values), *encoder.shape)
        cells = np.array(given, dtype=object)
        for index, (column, place) in enumerate(zip(encoder.columns, self._places, strict=True)):
            if not (rows := changed[:, place].any(axis=1)).any():
                continue
            if column.categories:
                cells[rows, index] = self._spelled[index][values[rows, place].argmax(axis=1)]
            else:
                new = values[rows, place.start] / column.factor + column.centre
                cells[rows, index] = new.round().astype(int) if self._whole[place.start] else new
        if isinstance(given, pd.DataFrame):
            return pd.DataFrame(cells, given.index, given.columns).infer_objects()
        return cells if given.dtype == object else cells.astype(float)

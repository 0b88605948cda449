"""Rows as points, between which distances mean something."""

from dataclasses import replace
from typing import Any

import numpy as np
import torch
from torch import Tensor

from uqrl.core.errors import UqrlError
from uqrl.data.embedding import DEFAULT_ENCODERS, load_encoder
from uqrl.data.features import Encoder, as_inputs


class Spacing:
    """Each number is in units of its column's range, so that no choice of units matters.

    Unlike an sd, a range does not blow up a column that is nearly always the same. A constant
    column takes the usual range of the others, so that a change in it still shows.
    """

    def __init__(self, rows: Any) -> None:
        fitted = Encoder.fit(rows := _flat(rows))
        ranges = [column.high - column.low for column in fitted.columns if column.factor]
        usual = float(np.median(ranges or [1]))
        columns = [
            c
            if c.categories is not None
            else replace(c, factor=1 / (c.high - c.low if c.factor else usual))
            for c in fitted.columns
        ]
        self._encoder = replace(fitted, columns=columns)

    def points(self, rows: Any, device: torch.device) -> Tensor:
        aligned = self._encoder.aligned(_flat(rows), "the detector")
        return torch.from_numpy(self._encoder.encode(aligned)).to(device)


def embedded(given: Any, kind: str | None, encoder: str | None, device: torch.device) -> Any:
    """Texts, or with `kind="images"` paths, as a pretrained encoder's vectors; else as they are."""
    first = next(iter(given), None) if np.ndim(given[:1]) == 1 else None
    if not (kind := kind or ("text" if isinstance(first, str) else None)):
        return given
    if kind not in DEFAULT_ENCODERS:
        raise UqrlError(f"kind is text or images, not {kind!r}.")
    return load_encoder(kind, encoder or DEFAULT_ENCODERS[kind], device)(list(given))


def _flat(rows: Any) -> Any:
    rows = as_inputs(rows, any_shape=True)
    return rows.reshape(len(rows), -1) if rows.ndim > 2 else rows

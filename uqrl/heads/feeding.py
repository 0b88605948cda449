"""Getting users' rows to a head."""

import math
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import pandas as pd
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.utils.data import DataLoader

from uqrl.core.devices import require_memory
from uqrl.data.features import Encoder, Scaler, as_inputs, take
from uqrl.data.loaders import LoaderRows

Positions = NDArray[np.int64]
_NUMBERS_AT_ONCE = 2**22


def rows_of(given: Any, seed: int, *, any_shape: bool) -> Any:
    """A data frame, an array, or a loader's rows where those may stay unread."""
    if not isinstance(given, DataLoader):
        return as_inputs(given, any_shape=any_shape)
    rows = LoaderRows(given, seed)
    if not any_shape:
        as_inputs(rows[:1])
    return rows


def fitted_encoder(rows: Any, own_network: bool, scale: bool) -> Encoder | Scaler:
    """Rows of a table are scaled by column, and a user's images or sequences as a whole."""
    if isinstance(rows, pd.DataFrame) and (scale or not own_network):
        return Encoder.fit(rows)
    if not own_network or (scale and len(rows.shape) == 2):
        return Encoder.fit(rows[:])
    stride = -(-math.prod(rows.shape) // (4 * _NUMBERS_AT_ONCE))
    return Scaler.fit(np.asarray(take(rows, slice(None, None, stride))), scale=scale)


def encoded_chunks(rows: Any, encoder: Encoder | Scaler, size: int | None = None) -> Iterator[Any]:
    size = size or max(_NUMBERS_AT_ONCE // math.prod(encoder.shape), 1)
    # A frame is slow to encode however few its rows, so it is encoded in larger parts.
    part = size * max(_NUMBERS_AT_ONCE // (size * math.prod(encoder.shape)), 1)
    for first in range(0, len(rows), part):
        encoded = encoder.encode(take(rows, slice(first, first + part)), first, keep_gaps=True)
        yield from (encoded[start : start + size] for start in range(0, len(encoded), size))


def inputs_by_position(
    rows: Any, kept: Positions, encoder: Encoder | Scaler, device: torch.device
) -> Callable[[Tensor], Tensor]:
    """Reads the `kept` rows, by their places among those. All but a loader's are encoded once."""
    if isinstance(rows, LoaderRows) and isinstance(encoder, Scaler):
        return lambda at: torch.from_numpy(encoder.encode(rows[kept[at.cpu().numpy()]])).to(device)
    require_memory(16 * len(rows) * math.prod(encoder.shape), device, "Use fewer rows or columns.")
    table = torch.cat([torch.from_numpy(part).to(device) for part in encoded_chunks(rows, encoder)])
    table = table if len(kept) == len(table) else table[kept]
    return lambda at: table.index_select(0, at)


def split(targets: Tensor, share: float, seed: int) -> tuple[Positions, Positions]:
    """Positions to keep and to set aside, at random. Every class keeps at least one row."""
    order = np.random.default_rng(seed).permutation(len(targets))
    first: Any = (
        []
        if targets.is_floating_point()
        else np.unique(targets.numpy()[order], return_index=True)[1]
    )
    aside = np.delete(order, first)[::-1][: int(share * len(order))]
    return np.setdiff1d(order, aside), np.sort(aside)

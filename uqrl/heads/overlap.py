"""Noticing rows that a model trained on."""

from collections.abc import Iterable
from typing import Any
from zlib import adler32, crc32

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from uqrl.core.errors import UqrlError


def fingerprints(chunks: Iterable[NDArray[Any]], targets: Tensor) -> Tensor:
    """A number for each encoded row with its target, from which neither can be read back.

    Both are rounded, so that singles and doubles of one row agree.
    """
    checks = [
        (adler32(row.data) << 32 | crc32(row.data))
        for chunk in chunks
        for row in np.ascontiguousarray(chunk.round(3) + 0, np.float32).reshape(len(chunk), -1)
    ]
    rows = torch.from_numpy(np.array(checks, np.uint64).view(np.int64))
    return rows + targets.float().view(torch.int32)


def require_unseen(seen: Tensor, new: Tensor) -> None:
    """New rows may repeat old ones by chance, about as often as old ones repeat each other."""
    _, counts = seen.unique(return_counts=True)
    by_chance = 1 - float((counts == 1).sum()) / len(seen)
    repeated = int(torch.isin(new, seen).sum())
    allowed = (
        by_chance + 0.05 + 4 * (by_chance * (1 - by_chance) * (1 / len(new) + 2 / len(seen))) ** 0.5
    )
    if repeated > allowed * len(new):
        raise UqrlError(
            f"{repeated:,} of these {len(new):,} rows were in training. Use rows that "
            "training did not see. To calibrate, fit's calibration= can set some aside."
        )

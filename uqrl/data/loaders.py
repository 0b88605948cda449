"""The rows behind a torch `DataLoader`, by position."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch.utils.data import (
    DataLoader,
    IterableDataset,
    RandomSampler,
    SequentialSampler,
    WeightedRandomSampler,
)

from uqrl.core.arrays import as_array
from uqrl.core.devices import own_generators, seed_generators
from uqrl.core.errors import UqrlError

_AT_ONCE = 256


class LoaderRows:
    """Reads a loader's data set as rows are asked for, so it need not fit in memory and its
    augmentations stay random. Rows are those of its sampler, in the data set's order.
    """

    def __init__(self, loader: DataLoader[Any], seed: int = 0) -> None:
        self._loader, self._seed, self._reads = loader, seed, 0
        self._whole: list[NDArray[Any]] | None = None
        with own_generators(torch.device("cpu")):
            if isinstance(loader.dataset, IterableDataset) or loader.batch_sampler is None:
                self._whole = [
                    np.concatenate(part) for part in zip(*map(_arrays, loader), strict=True)
                ]
                self._places = np.arange(len(self._whole[0]) if self._whole else 0)
            elif isinstance(loader.sampler, _OVER_ALL_ROWS) and loader.batch_size:
                self._places = np.arange(len(loader.dataset))  # type: ignore[arg-type]
            else:
                self._places = np.unique(
                    [place for batch in loader.batch_sampler for place in batch]
                )
        if not len(self):
            raise UqrlError("The DataLoader has no rows.")
        self.shape = (len(self), *self[:1].shape[1:])

    def __len__(self) -> int:
        return len(self._places)

    def __getitem__(self, rows: Any) -> NDArray[Any]:
        return self._read(rows)[0]

    def targets(self) -> NDArray[Any]:
        batches = (
            self._read(slice(first, first + _AT_ONCE)) for first in range(0, len(self), _AT_ONCE)
        )
        parts = [batch[1:] for batch in batches]
        if not parts[0]:
            raise UqrlError(
                "The DataLoader's batches must be (inputs, targets), unless y is given."
            )
        return np.concatenate([part[0] for part in parts])

    def _read(self, rows: Any) -> list[NDArray[Any]]:
        if self._whole:
            return [part[rows] for part in self._whole]
        self._reads += 1
        with own_generators(host := torch.device("cpu")):
            seed_generators(self._seed + self._reads, host)
            items = [self._loader.dataset[place] for place in self._places[rows].tolist()]
            return _arrays(self._loader.collate_fn(items))


_OVER_ALL_ROWS = (SequentialSampler, RandomSampler, WeightedRandomSampler)


def _arrays(batch: Any) -> list[NDArray[Any]]:
    parts = batch if isinstance(batch, Sequence) else [batch]
    if not isinstance(parts[0], torch.Tensor | np.ndarray):
        raise UqrlError(f"A batch must be inputs or (inputs, targets), not {type(batch).__name__}.")
    return list(map(as_array, parts))

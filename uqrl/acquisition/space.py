"""Where a pool's rows lie, and what their neighbours say of them."""

from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn.functional import embedding_bag, normalize

from uqrl.acquisition import checks
from uqrl.acquisition.points import is_embedding
from uqrl.core.distances import neighbours
from uqrl.core.errors import UqrlError
from uqrl.data.features import Encoder, as_inputs, take

_MOST_REFERENCES = 20_000
_NEIGHBOURS, _OWN_SHARE = 10, 0.25
_ROWS_PER_NEIGHBOUR = 30  # in a small pool, ten neighbours would span several classes
_EVEN_SPREAD = 30  # embeddings' columns have sds within this factor of each other


class Space:
    """Embeddings are compared by direction. A table's columns are each scaled by their range."""

    def __init__(self, rows: Any, seed: int, device: str) -> None:
        self._rows, self._device = _flat(rows), device
        if isinstance(self._rows, np.ndarray):
            checks.as_features(self._rows)
        chosen = np.random.default_rng(seed).permutation(len(rows))[:_MOST_REFERENCES]
        self._references = np.sort(chosen)
        sample = take(self._rows, self._references)
        self._encoder = None if _looks_embedded(sample) else Encoder.fit(sample)
        if self._encoder:
            encoded = self._encoder.encode(sample)
            ranges = np.ptp(np.quantile(encoded, [0.005, 0.995], axis=0), axis=0)
            self._ranges = np.maximum(ranges, np.ptp(encoded, axis=0) / 3).clip(1e-9)

    def vectors(self, rows: Any) -> Tensor:
        rows = _flat(rows)
        if self._encoder:
            scaled = (
                self._encoder.encode(self._encoder.aligned(as_inputs(rows), "the loop"))
                / self._ranges
            )
            return torch.tensor(scaled, dtype=torch.float32, device=self._device)
        if (table := checks.as_features(rows)).shape[1] != (width := self._rows.shape[1]):
            raise UqrlError(f"These rows have {table.shape[1]} features, and the pool's {width}.")
        return normalize(torch.tensor(table, dtype=torch.float32, device=self._device), dim=1)

    def at(self, places: NDArray[np.int64]) -> Tensor:
        return self.vectors(take(self._rows, places))

    def smoothed(self, rows: Any) -> Tensor:
        """Each row's vector beside the same drawn towards its neighbours and theirs.

        Neighbours mostly share a class, so this spreads each label over its cluster. The result
        is `rows x 2 x width`.
        """
        vectors, (references, once, _) = self.vectors(rows), self._graph
        return torch.stack(
            [vectors, self._drawn(vectors, once, self._near(vectors, references))], 1
        )

    def smoothed_at(self, places: NDArray[np.int64]) -> Tensor:
        if len(self._references) < len(self._rows):
            return self.smoothed(take(self._rows, places))
        references, _, twice = self._graph
        return torch.stack([references[places], twice[places]], dim=1)

    @cached_property
    def spread(self) -> float:
        """The mean squared distance between two rows."""
        return 2 * float(self._graph[0].var(dim=0, correction=0).sum()) or 1.0

    @cached_property
    def _graph(self) -> tuple[Tensor, Tensor, Tensor]:
        references = self.at(self._references)
        near = self._near(references, references)
        once = self._drawn(references, references, near)
        return references, once, self._drawn(references, once, near)

    def _near(self, vectors: Tensor, references: Tensor) -> Tensor:
        count = int(np.clip(len(references) // _ROWS_PER_NEIGHBOUR, 1, _NEIGHBOURS))
        return neighbours(vectors, references, count)[1]

    def _drawn(self, vectors: Tensor, references: Tensor, near: Tensor) -> Tensor:
        drawn = embedding_bag(near, references, mode="mean").lerp_(vectors, _OWN_SHARE)
        return drawn if self._encoder else normalize(drawn, dim=1)


def _flat(rows: Any) -> Any:
    if isinstance(rows, pd.DataFrame):
        return rows
    if rows.ndim < 2:
        raise UqrlError("The features must be rows x width, even for one row.")
    rows = rows.reshape(len(rows), -1)
    return rows if rows.dtype.kind in "fiub" else pd.DataFrame(rows).infer_objects()


def _looks_embedded(sample: Any) -> bool:
    if not is_embedding(sample.shape[1]):
        return False
    if isinstance(sample, pd.DataFrame) and not all(kind.kind == "f" for kind in sample.dtypes):
        return False
    sds = np.asarray(sample)[:2000].std(axis=0)
    return bool(sds.max() < _EVEN_SPREAD * np.quantile(sds, 0.1))

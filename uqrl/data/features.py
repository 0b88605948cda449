"""From arrays, tensors and data frames to scaled numbers."""

from collections import Counter
from dataclasses import dataclass, field
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd
import torch
from numpy.typing import NDArray
from pandas.api import types
from sklearn.utils import check_array

from uqrl.core.arrays import as_array
from uqrl.core.errors import UqrlError, listed
from uqrl.data.columns import TextColumn, is_text
from uqrl.data.tables import find_column, folded

Inputs = pd.DataFrame | NDArray[Any]
Floats = NDArray[np.float64]

_MOST_CATEGORIES = 256
_FEW_CATEGORIES = 20  # up to which a category seen only once is kept
_TEXT_KINDS = (
    "categorical",
    "string",
    "mixed",
    "mixed-integer",
    "bytes",
    "time",
    "period",
    "interval",
)
_LARGEST = 1e150  # whose square still fits


def as_inputs(given: Any, *, any_shape: bool = False) -> Inputs:
    """A data frame, or an array with rows first. Memory maps and tensors are not copied."""
    if isinstance(given, pd.DataFrame):
        if given.columns.has_duplicates:
            raise UqrlError(
                f"Two columns are named {given.columns[given.columns.duplicated()][0]!r}."
            )
        if given.empty:
            raise UqrlError(f"The inputs have {len(given)} rows and {given.shape[1]} columns.")
        return given
    if isinstance(given, torch.Tensor):
        given = as_array(given)
    if isinstance(given, list | tuple) and np.asarray(given[:1]).dtype.kind in "US":
        given = np.array(given, dtype=object)  # or its numbers would become text
    try:
        return check_array(given, dtype=None, ensure_all_finite=False, allow_nd=any_shape)
    except ValueError as error:
        raise UqrlError(str(error)) from error


def take(inputs: Inputs, rows: Any) -> Inputs:
    return inputs.iloc[rows] if isinstance(inputs, pd.DataFrame) else inputs[rows]


@dataclass(frozen=True)
class Column:
    """One input. It has `categories`, or else is a number, with a flag if it was ever `missing`."""

    name: Any
    centre: float = 0.0
    factor: float = 0.0
    missing: bool = False
    categories: list[str] | None = None
    date: bool = False
    low: float = 0.0
    high: float = 0.0

    @property
    def used(self) -> bool:
        return bool(self.factor or self.missing or self.categories)


@dataclass(frozen=True)
class Encoder:
    """Numbers are standardised, with the mean for a missing one. Categories are one-hot, with
    all zeros for one that was rare or unseen. A constant column is ignored.

    Attributes:
        named: whether columns are found by name, as in a data frame, or else by position.
    """

    columns: list[Column] = field(default_factory=list)
    named: bool = False

    @classmethod
    def fit(cls, inputs: Inputs) -> "Encoder":
        frame = inputs if isinstance(inputs, pd.DataFrame) else pd.DataFrame(inputs, copy=False)
        named = isinstance(inputs, pd.DataFrame) and all(isinstance(name, str) for name in frame)
        names = list(frame.columns) if named else range(frame.shape[1])
        return cls([_learned(frame.iloc[:, i], name) for i, name in enumerate(names)], named)

    @classmethod
    def from_json(cls, fields: dict[str, Any]) -> "Encoder":
        return cls([Column(**column) for column in fields["columns"]], fields["named"])

    @property
    def shape(self) -> tuple[int, ...]:
        widths = (
            1 + c.missing if c.categories is None else len(c.categories) for c in self.columns
        )
        return (max(sum(widths), 1),)

    def aligned(self, inputs: Inputs, owner: str) -> Inputs:
        """The inputs' columns in the order that they were fitted in."""
        if self.named and isinstance(inputs, pd.DataFrame):
            found = {column.name: _column_in(inputs, column) for column in self.columns}
            return pd.DataFrame(found, index=inputs.index, copy=False)
        if inputs.shape[1] != len(self.columns):
            raise UqrlError(
                f"X has {inputs.shape[1]} features, but {owner} is expecting {len(self.columns)} "
                "features as input."
            )
        return inputs

    def places(self) -> list[slice]:
        """Where each column's number, or its flags for categories, lie in an encoded row."""
        numeric = [column for column in self.columns if column.categories is None]
        start, found = len(numeric) + sum(column.missing for column in numeric), []
        for column in self.columns:
            if column.categories is None:
                found.append(slice(at := numeric.index(column), at + 1))
            else:
                found.append(slice(start, start := start + len(column.categories)))
        return found

    def line(self) -> tuple[Floats, Floats]:
        """What `encode` subtracts and then multiplies by, if that is all it does."""
        if other := [c.name for c in self.columns if c.categories is not None or c.missing]:
            raise UqrlError(f"This needs numbers without gaps, unlike {listed('column', other)}.")
        centres, factors = np.array([(c.centre, c.factor) for c in self.columns], float).T
        return centres, factors

    def surprises(self, inputs: pd.DataFrame) -> list[str]:
        """Where `aligned` rows hold what training never saw, so that `encode` had to guess."""
        said = []
        for column in self.columns:
            cells, odd = inputs[column.name], {}
            if column.categories:
                odd["a rare or unseen category"] = ~pd.Index(_keys(cells)).isin(column.categories)
            elif column.factor:
                numbers, span = _numbers(cells, column), column.high - column.low
                odd["no value"] = np.isnan(numbers) & (not column.missing)
                far = (numbers < column.low - span) | (numbers > column.high + span)
                odd["a value far outside those of training"] = far
            said += [
                f"Column {column.name!r} has {what}, in {listed('row', cells.index[rows])}."
                for what, rows in odd.items()
                if rows.any()
            ]
        return said

    def encode(self, inputs: Inputs, first_row: int = 0, *, keep_gaps: bool = False) -> Floats:
        """Rows that are `aligned`. An array's are numbered from `first_row` in messages.

        With `keep_gaps`, a gap in a column that had none in training stays NaN.
        """
        numeric = [i for i, column in enumerate(self.columns) if column.categories is None]
        frame = inputs
        if not isinstance(frame, pd.DataFrame):
            frame = pd.DataFrame(inputs, range(first_row, first_row + len(inputs)), copy=False)
        if isinstance(inputs, np.ndarray) and inputs.dtype.kind in "biuf":
            numbers = inputs[:, numeric].astype(float)
        else:
            parts = [_numbers(frame.iloc[:, i], self.columns[i]) for i in numeric]
            numbers = np.column_stack([np.empty((len(frame), 0)), *parts])
        own = [self.columns[i] for i in numeric]
        _require_finite(numbers, frame.index, [column.name for column in own])
        gaps = np.isnan(numbers)
        numbers = (numbers - [c.centre for c in own]) * [c.factor for c in own]
        numbers[gaps & np.array([not keep_gaps or c.missing or not c.used for c in own], bool)] = 0
        blocks = [numbers, gaps[:, [i for i, column in enumerate(own) if column.missing]]]
        for index, column in enumerate(self.columns):
            if column.categories:
                places = pd.Index(column.categories).get_indexer(_keys(frame.iloc[:, index]))
                blocks.append(places[:, None] == np.arange(len(column.categories)))
        encoded = np.concatenate(blocks, axis=1)
        return encoded if encoded.shape[1] else np.zeros((len(frame), 1))


@dataclass(frozen=True)
class Scaler:
    """For a user's network: rows keep their shape, and share one centre and one factor."""

    shape: tuple[int, ...]
    centre: float = 0.0
    factor: float = 1.0
    indices: bool = False

    @classmethod
    def fit(cls, sample: NDArray[Any], *, scale: bool) -> "Scaler":
        if not scale:
            return cls(sample.shape[1:], indices=sample.dtype.kind in "iu")
        numbers = cls(sample.shape[1:]).encode(sample)
        return cls(sample.shape[1:], float(numbers.mean()), 1 / (float(numbers.std()) or 1))

    @classmethod
    def from_json(cls, fields: dict[str, Any]) -> "Scaler":
        return cls(tuple(fields["shape"]), fields["centre"], fields["factor"], fields["indices"])

    def line(self) -> tuple[Floats, Floats]:
        return np.array([self.centre], float), np.array([self.factor], float)

    def aligned(self, inputs: Inputs, owner: str) -> Inputs:
        if inputs.shape[1:] != self.shape:
            raise UqrlError(
                f"The rows have shape {inputs.shape[1:]}, and {owner} expects {self.shape}."
            )
        return inputs

    def encode(
        self, inputs: Inputs, first_row: int = 0, *, keep_gaps: bool = False
    ) -> NDArray[Any]:
        if self.indices:
            return np.array(inputs, np.int64)
        numbers = np.array(inputs, np.float32)
        if not (finite := np.isfinite(numbers).reshape(len(numbers), -1).all(axis=1)).all():
            raise UqrlError(f"Row {first_row + finite.argmin()} holds NaN or infinity.")
        return (numbers - np.float32(self.centre)) * np.float32(self.factor)


def _learned(cells: "pd.Series[Any]", name: Any) -> Column:
    kind = types.infer_dtype(cells, skipna=True)
    date = kind.startswith("date")
    if kind in _TEXT_KINDS:
        plain = is_text(cells) and all(isinstance(cell, str | Real) for cell in cells.dropna())
        text = TextColumn(cells) if plain else None
        if not (text and ((date := text.is_dates()) or text.is_numeric() or text.is_truths())):
            counts = Counter(_keys(cells))
            least = 1 if len(counts) <= _FEW_CATEGORIES else 2
            common = [key for key, count in counts.most_common(_MOST_CATEGORIES) if count >= least]
            return Column(name, categories=sorted(common) if len(counts) > 1 else [])
    numbers = _numbers(cells, Column(name, date=date))
    _require_finite(numbers[:, None], cells.index, [name])
    if not len(known := numbers[~np.isnan(numbers)]):
        return Column(name)
    low, high, missing = float(known.min()), float(known.max()), len(known) < len(numbers)
    # By its sd, a flag that is seldom set would be huge when it is.
    spread = (high - low) / 2 if np.isin(known, (low, high)).all() else known.std()
    factor = float(1 / spread) if high - low > 1e-14 * abs(high) else 0.0
    return Column(name, float(known.mean()), factor, missing, date=date, low=low, high=high)


def _numbers(cells: "pd.Series[Any]", column: Column) -> Floats:
    kind, cells = types.infer_dtype(cells, skipna=True), cells.rename(column.name)
    if kind == "complex":
        raise UqrlError(f"Complex data not supported, in column {column.name!r}.")
    if column.date:
        moments = cells if kind.startswith("date") else pd.Series(TextColumn(cells).dates())
        cells = pd.to_datetime(moments, utc=True) - pd.Timestamp(0, tz="UTC")
    if column.date or kind.startswith("timedelta"):
        cells = pd.to_timedelta(cells).dt.total_seconds()
    if not types.is_numeric_dtype(cells):
        return TextColumn(cells).numbers()
    return np.asarray(cells.to_numpy(float, na_value=np.nan), float)


def _keys(cells: "pd.Series[Any]") -> Any:
    """What each cell is known by: 1 and 1.0 are one category, as are "Red" and "red "."""

    def key(cell: Any) -> str:
        return folded(int(cell) if isinstance(cell, float) and cell.is_integer() else cell)

    cells = cells.astype(object)
    return cells.where(cells.notna(), "").map(key).to_numpy(object)


def _require_finite(numbers: Floats, rows: "pd.Index[Any]", names: list[Any]) -> None:
    if (wild := np.abs(numbers) > _LARGEST).any():
        row, column = np.argwhere(wild)[0]
        raise UqrlError(
            f"Column {names[column]!r} has the value {numbers[row, column]} in row {rows[row]}, "
            "which is infinite or too large. Correct it, or mark it as missing."
        )


def _column_in(frame: pd.DataFrame, column: Column) -> Any:
    if not column.used:  # so it need not be there
        return np.nan
    try:
        return frame[column.name if column.name in frame else find_column(frame, column.name)]
    except UqrlError:
        raise UqrlError(
            f"The column {column.name!r}, which the model was fitted on, is missing."
        ) from None

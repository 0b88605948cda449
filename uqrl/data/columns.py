"""Finding the numbers and dates among a table's text."""

import re
from collections.abc import Collection
from typing import Any

import numpy as np
import pandas as pd
from pandas.api.types import infer_dtype

from uqrl.core.errors import UqrlError

_MISSING = ("", "na", "n/a", "nan", "null", "none", "?", "-", "#n/a")
# As text and not compiled, which lets pandas hand it to Arrow. So does spelling out \s.
_DECORATION = "[\t-\r \xa0\u2000-\u200a\u202f\u3000'\u2019%$€£¥]"
_UNIT = re.compile(r"(?<=\d) ([a-zµ°][\w/]{0,4})$")  # as in 12 kg
_TRUTHS = {"false": "0", "true": "1"}
_MOSTLY = 0.8  # a column with this share of numbers is meant to hold only numbers


def _number_pattern(decimal: str, group: str) -> str:
    whole = rf"(?:[1-9]\d{{0,2}}(?:[{group}]\d{{3}})+|\d+)"
    return rf"[-+]?(?:(?:{whole}(?:[{decimal}]\d*)?|[{decimal}]\d+)(?:e[-+]?\d+)?|inf|infinity)"


_NUMBER = {".": _number_pattern(".", ","), ",": _number_pattern(",", ".")}
_DATE = r"\d{4}-\d\d-\d\d(?:[ T]\d\d:\d\d(?::\d\d(?:\.\d+)?)?(?:Z|[-+]\d\d:?\d\d)?)?"


def typed(
    table: pd.DataFrame, numbers: Collection[Any] = (), texts: Collection[Any] = ()
) -> pd.DataFrame:
    """The table with its columns of numbers and of ISO dates converted, and blanks as missing.

    `attrs["decimal"]` gets the table's decimal mark.

    Args:
        numbers: columns that must hold numbers.
        texts: columns that stay as they are.
    """
    columns = {name: TextColumn(table[name]) for name in table if is_text(table[name])}
    marks = {column.mark for column in columns.values() if column.is_numeric()} - {None}
    shared = marks.pop() if len(marks) == 1 else None
    continental = table.attrs.get("separator") == ";"
    result = table.copy()
    for name, column in columns.items():
        if name in numbers or (name not in texts and column.is_numeric()):
            result[name] = column.numbers(shared, doubt_points=continental)
        else:
            result[name] = (
                column.dates() if name not in texts and column.is_dates() else column.texts()
            )
    result.attrs["decimal"] = shared or "."
    return result


def is_text(column: "pd.Series[Any]") -> bool:
    return column.dtype == object or isinstance(column.dtype, pd.StringDtype)


class TextColumn:
    """A column's distinct cells, each of which is looked at once."""

    def __init__(self, cells: "pd.Series[Any]") -> None:
        self._cells = cells
        all_text = infer_dtype(cells, skipna=False) == "string" and not cells.hasnans
        texts = cells if all_text else cells.astype(object).where(cells.notna(), "").map(str)
        self._codes, distinct = pd.factorize(texts.astype("string"))
        self._text = pd.Series(distinct).str.strip()
        lower = self._text.str.lower().str.replace("\N{MINUS SIGN}", "-")
        self._missing = lower.isin(_MISSING).to_numpy(bool)
        known = lower[~self._missing]
        unit = _UNIT.search(known.iloc[0]) if len(known) > 1 else None
        if unit and known.str.extract(_UNIT)[0].eq(unit[1]).fillna(False).all():
            lower = lower.str.replace(_UNIT, "", regex=True)
        self._bare = lower.str.replace(_DECORATION, "", regex=True)
        self._reads = {m: self._bare.str.fullmatch(p).to_numpy(bool) for m, p in _NUMBER.items()}
        # A sheet or a JSON file may hold real numbers, whose point is never a group mark.
        self._real = not all_text and bool(
            cells.map(type).isin([float]).to_numpy()[~self._missing[self._codes]].any()
        )
        point, comma = self._reads["."], self._reads[","]
        votes = {".": (point & ~comma).sum() + self._real, ",": (comma & ~point).sum()}
        self.mark = max(votes, key=votes.__getitem__) if any(votes.values()) else None

    def is_numeric(self) -> bool:
        """Identifiers such as 007 are not numbers, and nor are codes such as 1, 2, 3 and "4+"."""
        reads, known = self._reads["."] | self._reads[","], ~self._missing
        if not known.any() or self._text.str.fullmatch(r"0\d+").any():
            return False
        return bool(
            reads[known].mean() == 1 or (known.sum() > 10 and reads[known].mean() > _MOSTLY)
        )

    def is_dates(self) -> bool:
        known = self._text[~self._missing]
        return bool(len(known) and known.str.fullmatch(_DATE).all())

    def is_truths(self) -> bool:
        return set(self._bare[~self._missing]) == set(_TRUTHS)

    def numbers(self, shared_mark: str | None = None, *, doubt_points: bool = False) -> Any:
        """A per cent is a hundredth, as in a spreadsheet. True and false are 1 and 0."""
        mark = self.mark or shared_mark
        marked = self._bare.str.contains("[.,]" if doubt_points else ",").to_numpy(bool)
        if mark is None and (doubtful := marked & self._reads[","]).any():
            raise self._error(
                doubtful,
                "which is ambiguous. Save it with no thousands mark, or with four decimals",
            )
        mark, truths = mark or ".", self._bare.isin(_TRUTHS).to_numpy(bool)
        if (stray := ~(self._reads[mark] | self._missing | truths)).any():
            raise self._error(stray, "which is not a number. Correct it or leave it empty")
        bare = self._bare.str.replace("," if mark == "." else ".", "").str.replace(",", ".")
        values = np.array(bare.replace(_TRUTHS).mask(self._missing, "nan").tolist(), dtype=float)
        return (values / np.where(self._text.str.contains("%"), 100, 1))[self._codes]

    def dates(self) -> Any:
        proper = self._text.str.fullmatch(_DATE)
        moments = pd.to_datetime(
            self._text.where(proper), format="ISO8601", utc=True, errors="coerce"
        )
        if (stray := moments.isna().to_numpy() & ~self._missing).any():
            raise self._error(stray, "which is not a date of the form 2020-01-31")
        return moments.dt.tz_localize(None).to_numpy()[self._codes]

    def texts(self) -> Any:
        return self._cells.astype(object).mask((self._text == "").to_numpy(bool)[self._codes], None)

    def _error(self, distinct: Any, problem: str) -> UqrlError:
        place = int(distinct[self._codes].argmax())
        cell, row = self._cells.iloc[place], self._cells.index[place]
        return UqrlError(f"Column {self._cells.name!r} has {str(cell)!r} in row {row}, {problem}.")

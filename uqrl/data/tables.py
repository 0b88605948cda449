"""The one table reader and writer: CSV, TSV, xlsx, Parquet and JSON lines.

Cells of text files stay text, so that 007 and NA survive; `uqrl.data.columns` finds the numbers.
A table's index is its rows' numbers in the file, for messages, and `attrs` holds a CSV's separator.
"""

import csv
import io
import json
import re
from collections import Counter
from collections.abc import Callable, Collection, Iterable
from itertools import count, islice, zip_longest
from os import PathLike
from pathlib import Path
from typing import Any
from zipfile import BadZipFile

import pandas as pd

from uqrl.core.errors import UqrlError, unknown
from uqrl.core.storage import replacing, require_new

MAX_BYTES = 4 * 2**30
_SEPARATORS = "\t;|,"
_TOP_ROWS = 200  # in which the separator and the header are looked for
_FORMULA = re.compile(r"(?![-+][\d.,\s]*(?:[eE][-+]?\d+)?%?$)'*[-=+@\t\r]")
# A sieve that Arrow runs quickly: a column with no such start, but for negatives, has no formula.
_FORMULA_START, _NEGATIVE = "['=+@\t\r-]", "-[0-9.,]+"
_NAMES_AN_ID = re.compile(r"(?i:(^|[\s_.-])(id|index|row)$|^(column|unnamed:) \d+$)|[a-z]I[dD]$")
_XLSX_ROWS, _XLSX_CHARACTERS = 2**20 - 1, 2**15 - 1


def read_table(path: str | PathLike[str], expected: Collection[str] = ()) -> pd.DataFrame:
    """A file's rows under its header, without any title above that or any empty rows.

    Args:
        expected: names of some columns, which help to tell the header from a title.
    """
    path = Path(path).expanduser()
    try:
        if path.stat().st_size > MAX_BYTES:
            raise UqrlError(f"It is larger than the limit of {MAX_BYTES / 2**30:.0f} GiB.")
        table = _READERS.get(path.suffix.lower(), _read_text)(path, expected)
    except OSError as error:
        raise UqrlError(f"Cannot read the table {path}: {error.strerror or error}.") from error
    except UnicodeDecodeError as error:
        raise UqrlError(f'{path} is not text in UTF-8. Save it as "CSV UTF-8" or xlsx.') from error
    except (ValueError, KeyError, BadZipFile, csv.Error) as error:
        raise UqrlError(f"Cannot read the table {path}. {error}") from error
    if table.empty:
        raise UqrlError(f"{path} has no rows.")
    if twice := [name for name, uses in Counter(map(str, table)).items() if uses > 1]:
        raise UqrlError(f"{path} has two columns named {twice[0]!r}.")
    return table


def with_per_cents(table: pd.DataFrame, path: Path) -> pd.DataFrame:
    """A table from an xlsx file, with 85% where the sheet shows that and holds 0.85."""
    from openpyxl import load_workbook

    table = table.copy()
    for column in (each for sheet in load_workbook(path, data_only=True) for each in sheet.columns):
        for name in {str(cell.value).strip() for cell in column[:_TOP_ROWS]} & {*table}:
            for cell in column:
                shown = cell.number_format.endswith("0%") and isinstance(cell.value, int | float)
                if shown and table[name].get(cell.row) == cell.value:
                    table.at[cell.row, name] = f"{100 * cell.value:.15g}%"
    return table


def write_table(path: Path, table: pd.DataFrame) -> None:
    """Write whole or not at all, in the format of the suffix. No text becomes a formula."""
    writer = writer_for(path)
    with replacing(path) as draft:
        writer(draft, table)


def write_new(make: Callable[[], pd.DataFrame], out: Path | None, stem: Path) -> tuple[Path, int]:
    """Write a table to a new `out`, or to the first free `stem`-N.csv. Give that, and its rows."""
    numbered = (Path(f"{stem}-{number}.csv") for number in count(1))
    require_new(path := out or next(each for each in numbered if not each.exists()))
    writer_for(path)
    write_table(path, table := make())
    return path, len(table)


def writer_for(path: Path) -> Callable[[Path, pd.DataFrame], None]:
    if path.suffix.lower() not in _WRITERS:
        raise unknown("kind of table", path.suffix, _WRITERS)
    return _WRITERS[path.suffix.lower()]


def find_column(columns: Iterable[Any], name: Any) -> Any:
    """The column with that name or, failing that, the one that differs only in case or spacing."""
    columns = list(columns)
    alike = [column for column in columns if folded(column) == folded(name)]
    if name not in columns and len(alike) != 1:
        raise unknown("column", name, map(str, columns))
    return name if name in columns else alike[0]


def is_identifier(column: "pd.Series[Any]") -> bool:
    """As an input, a row number would let a model learn the order of a sorted table."""
    return bool(_NAMES_AN_ID.search(str(column.name))) and column.astype(str).is_unique


def as_text(cell: Any) -> str:
    """A cell as it was typed. A spreadsheet may have made 1 into 1.0."""
    if not isinstance(cell, list | dict) and pd.isna(cell):
        return ""
    return str(int(cell) if isinstance(cell, float) and cell.is_integer() else cell).strip()


def folded(text: Any) -> str:
    """Text as it is compared: in one letter case, with single spaces."""
    return " ".join(str(text).casefold().split())


def _read_text(path: Path, expected: Collection[str]) -> pd.DataFrame:
    with path.open(encoding="utf-8-sig", newline="") as file:
        top = list(islice(file, _TOP_ROWS))
        fits = {each: _fit(top, each) for each in _SEPARATORS}
        separator = max(fits, key=fits.__getitem__) if any(fits.values()) else ","
        first = next((row for row in csv.reader(top, delimiter=separator) if len(row) > 1), [])
        spaced = all(cell.startswith(" ") for cell in first[1:])  # as people type a, b, c
        file.seek(0)
        rows = list(csv.reader(file, delimiter=separator, skipinitialspace=spaced, strict=True))
    columns = (
        [*map(_unescaped, column)] if "'" in "".join(column) else column
        for column in zip_longest(*rows, fillvalue="")
    )
    cells = pd.DataFrame(dict(enumerate(columns)), dtype=object)
    table = _under_header(cells, expected)
    table.attrs["separator"] = separator
    return table


def _fit(lines: list[str], separator: str) -> int:
    """How many rows the separator splits into their commonest number of cells."""
    widths = Counter(len(row) for row in csv.reader(lines, delimiter=separator) if any(row))
    width, rows = max(widths.items(), key=lambda item: item[::-1], default=(1, 0))
    return rows if width > 1 else 0


def _read_xlsx(path: Path, expected: Collection[str]) -> pd.DataFrame:
    sheets = pd.read_excel(
        path, None, header=None, dtype=object, na_filter=False, engine="openpyxl"
    )
    wanted = set(map(folded, expected))
    tops = {
        name: set(map(folded, cells.head(_TOP_ROWS).to_numpy().ravel()))
        for name, cells in sheets.items()
    }
    if len(fitting := [name for name, top in tops.items() if wanted and wanted <= top]) > 1:
        raise UqrlError(
            f"It has the table in several sheets, {fitting}. Save each as its own file."
        )
    return _under_header(sheets[next(iter(fitting or sheets))], expected)


def _read_lines(path: Path, _: object) -> pd.DataFrame:
    records = {}
    with path.open(encoding="utf-8-sig") as file:
        for number, line in enumerate(file, start=1):
            if line.strip():
                try:
                    records[number] = dict(json.loads(line).items())
                except (ValueError, AttributeError):
                    raise UqrlError(f"Line {number} is not a JSON object.") from None
    return pd.DataFrame(list(records.values()), index=list(records), dtype=object)


def _read_parquet(path: Path, _: object) -> pd.DataFrame:
    table = pd.read_parquet(path, dtype_backend="numpy_nullable")
    table = table.reset_index(drop=not any(table.index.names))
    return table.set_axis(range(1, len(table) + 1))


def _under_header(cells: pd.DataFrame, expected: Collection[str]) -> pd.DataFrame:
    cells = cells.set_axis(range(1, len(cells) + 1))
    filled = pd.DataFrame({name: cells[name].astype(str).str.strip() != "" for name in cells})
    cells, filled = (t.loc[filled.any(axis=1), filled.any(axis=0)] for t in (cells, filled))
    if cells.empty:
        return cells
    top, counts = cells.head(_TOP_ROWS), filled.head(_TOP_ROWS).sum(axis=1)
    # The header is the first row that names what is expected, or else is about as full as any.
    wanted = set(map(folded, expected))
    named = top.map(folded).isin(wanted).sum(axis=1) >= max(len(wanted), 1)
    named &= counts >= min(counts.max(), 2)
    full = counts >= max(counts.max() - 1, min(counts.max(), 2))
    line: Any = (named if named.any() else full).idxmax()
    header, body = cells.loc[line], cells.loc[line + 1 :]
    for name in cells.columns[~filled.loc[line]]:
        used = filled.loc[line + 1 :, name]
        if not used.any():
            body = body.drop(columns=name)
        elif name > filled.loc[line][::-1].idxmax():
            raise UqrlError(
                f"Row {used.idxmax()} has more cells than the header in row {line}. Name every "
                "column, and put quotes round text or numbers that hold the separator."
            )
    header = header[body.columns]
    names = [str(text).strip() or f"column {place + 1}" for place, text in header.items()]  # type: ignore[operator]
    alike = body[body.iloc[:, 0] == header.iloc[0]]  # files may have been joined
    return body.drop(index=alike.index[alike.eq(header).all(axis=1)]).set_axis(names, axis=1)


def _write_text(path: Path, table: pd.DataFrame, separator: str | None = None) -> None:
    separator = separator or table.attrs.get("separator", ",")
    decimal = table.attrs.get("decimal", ".")
    table = table.rename(columns=_escaped)
    for name in table.select_dtypes(exclude=["number", "bool"]):
        texts = table[name].astype("string")
        if (texts.str.match(_FORMULA_START) & ~texts.str.fullmatch(_NEGATIVE)).any():
            table[name] = table[name].astype(object).map(_escaped).astype(object)
    text = table.to_csv(index=False, sep=separator, decimal=decimal)
    # Excel takes a file for UTF-8 only if it begins with a byte order mark.
    path.write_bytes(text.encode("utf-8" if text.isascii() else "utf-8-sig"))


def _write_xlsx(path: Path, table: pd.DataFrame) -> None:
    if len(table) > _XLSX_ROWS:
        raise UqrlError(f"An xlsx sheet holds {_XLSX_ROWS:,} rows, not {len(table):,}. Use CSV.")
    # In memory, since the library does not report a full disk as an OSError.
    whole, keywords = io.BytesIO(), {"options": {"in_memory": True}}
    with pd.ExcelWriter(whole, "xlsxwriter", engine_kwargs=keywords) as book:
        book.book.add_worksheet("Sheet1").add_write_handler(str, _write_string)
        table.to_excel(book, index=False)
    path.write_bytes(whole.getbuffer())


def _write_string(sheet: Any, row: int, column: int, text: str, *style: Any) -> Any:
    """Left alone, the library reads formulas and links into text."""
    if len(text) > _XLSX_CHARACTERS:  # or it would be cut short
        raise UqrlError(f"Row {row + 1} has a text that is too long for an xlsx cell. Use CSV.")
    return sheet.write_string(row, column, text, *style) if text else None


def _write_lines(path: Path, table: pd.DataFrame) -> None:
    records = table.astype(object).where(table.notna(), None).to_dict("records")
    lines = (json.dumps(record, ensure_ascii=False, default=str) + "\n" for record in records)
    with path.open("w", encoding="utf-8") as file:
        file.writelines(lines)


def _write_parquet(path: Path, table: pd.DataFrame) -> None:
    table = table.copy()
    for name in table.columns[table.dtypes == "object"]:  # a Parquet column has one type
        if table[name].dropna().map(type).nunique() > 1:
            table[name] = table[name].astype("string")
    table.to_parquet(path, index=False)


def _escaped(cell: Any) -> Any:
    return f"'{cell}" if isinstance(cell, str) and _FORMULA.match(cell) else cell


def _unescaped(text: str) -> str:
    return text[1:] if text.startswith("'") and _FORMULA.match(text[1:]) else text


_READERS: dict[str, Callable[[Path, Collection[str]], pd.DataFrame]] = {
    ".xlsx": _read_xlsx,
    ".parquet": _read_parquet,
    ".jsonl": _read_lines,
    ".ndjson": _read_lines,
}
_WRITERS: dict[str, Callable[[Path, pd.DataFrame], None]] = {
    ".csv": _write_text,
    ".tsv": lambda path, table: _write_text(path, table, "\t"),
    ".xlsx": _write_xlsx,
    ".parquet": _write_parquet,
    ".jsonl": _write_lines,
}
WRITABLE = tuple(_WRITERS)

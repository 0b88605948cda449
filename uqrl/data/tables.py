"""The one table writer."""

from pathlib import Path
from typing import Any

import pandas as pd

from uqrl.core.storage import replacing

_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")


def write_table(path: Path, table: pd.DataFrame) -> None:
    """Write a CSV whole or not at all. Text that a spreadsheet would run gets a leading '."""
    table = table.rename(columns=_as_text)
    for name in table.select_dtypes(exclude=["number", "bool"]):
        table[name] = table[name].map(_as_text)
    with replacing(path) as draft:
        table.to_csv(draft, index=False)


def _as_text(cell: Any) -> Any:
    return f"'{cell}" if isinstance(cell, str) and cell.startswith(_FORMULA_STARTS) else cell

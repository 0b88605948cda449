"""A table whose rows are the only settings that can be tried."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from uqrl.acquisition.campaigns.parameters import Choice, Float, Int, Parameter
from uqrl.core.errors import UqrlError
from uqrl.core.settings import number
from uqrl.data.tables import find_column, is_identifier

_MOST_CANDIDATES = 1_000_000
_FEW = 20
_DECADES = 100  # a positive column whose values span this ratio gets a log scale


def parameters_for(table: pd.DataFrame) -> dict[str, Parameter]:
    """One for each column, but for names and row numbers where the others tell the rows apart."""
    _require_whole(table)
    labels = [name for name in table if _only_names_rows(table[name])]
    if len(labels) == table.shape[1] or table.drop(columns=labels).duplicated().any():
        labels = [name for name in labels if is_identifier(table[name])][: table.shape[1] - 1]
    found: dict[str, Parameter] = {}
    for name, cells in table.drop(columns=labels).items():
        if cells.dtype.kind in "iuf":
            low, high = cells.min(), cells.max()
            log = bool(0 < low * _DECADES <= high and cells.median() < (high - low) / 10)
            found[str(name)] = (Float if cells.dtype.kind == "f" else Int)(low, high, log=log)
        else:
            found[str(name)] = Choice(cells.unique())
    return found


def rows_of(table: pd.DataFrame, parameters: Mapping[str, Parameter]) -> list[dict[str, Any]]:
    """The distinct settings, each with the columns that only name it."""
    table = table.rename(columns=str)
    table = table.rename(columns={find_column(table, name): name for name in parameters})
    _require_whole(table[list(parameters)])
    others = table.drop(columns=list(parameters))
    texts = [
        n
        for n in others.select_dtypes(exclude="number")
        if others[n].is_unique and not is_identifier(others[n])
    ]
    labels = [name for name in others if name in texts or _numbers_rows(others[name])]
    if texts and (twins := table[table.duplicated(list(parameters), keep=False)]).size:
        raise UqrlError(
            f"The candidate {twins[texts[0]].iloc[0]} has the same parameters as another. Add a "
            f"parameter that tells them apart, such as {texts[0]} itself."
        )
    columns: dict[Any, list[Any]] = {name: table[name].astype(str).tolist() for name in labels}
    for name, parameter in parameters.items():
        try:
            checked = {cell: parameter.checked(cell) for cell in table[name].unique().tolist()}
        except UqrlError as error:
            raise UqrlError(f"In the candidates' column {name}: {error}") from None
        columns[name] = [checked[cell] for cell in table[name].tolist()]
    rows = (dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True))
    distinct: dict[tuple[Any, ...], dict[str, Any]] = {}
    for row in rows:
        distinct.setdefault(tuple(row[name] for name in parameters), row)
    return list(distinct.values())


def _only_names_rows(cells: "pd.Series[Any]") -> bool:
    """In a short table, a column that differs in every row may well be what is varied."""
    return _numbers_rows(cells) or (
        len(cells) > _FEW and cells.dtype.kind not in "iuf" and cells.is_unique
    )


def _numbers_rows(cells: "pd.Series[Any]") -> bool:
    long = len(cells) > _FEW and cells.dtype.kind in "iu"
    return is_identifier(cells) or bool(
        long and cells.iloc[0] in (0, 1) and (np.diff(cells) == 1).all()
    )


def _require_whole(table: pd.DataFrame) -> None:
    number("The number of candidates", len(table), 1, _MOST_CANDIDATES)
    for name, cells in table.items():
        if cells.isna().any():
            raise UqrlError(f"The candidates have no {name} in row {cells.isna().idxmax()}.")

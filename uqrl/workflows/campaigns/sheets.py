"""Sheets of trials: writing them, and reading their results back."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pandas as pd

from uqrl.acquisition.campaigns import telling
from uqrl.acquisition.campaigns.campaign import Campaign
from uqrl.acquisition.campaigns.journal import Trial
from uqrl.acquisition.campaigns.parameters import LARGEST
from uqrl.acquisition.campaigns.plan import Plan
from uqrl.core.errors import UqrlError
from uqrl.core.settings import number
from uqrl.core.storage import require_new
from uqrl.data.columns import typed
from uqrl.data.tables import (
    find_column,
    folded,
    read_table,
    with_per_cents,
    write_table,
    writer_for,
)
from uqrl.workflows.campaigns.merging import news_in

ID, STATE, FAILED = "uqrl_id", "uqrl_state", "failed"
_UNIT = re.compile(r"%|\d\s+[^\d\s]")


@dataclass(frozen=True)
class Added:
    """How many of a sheet's rows were of each kind. `edited` ones are among the `results`."""

    number: int | None
    results: int
    failed: int
    edited: int
    known: int
    pending: int
    outside: int


def write_sheet(
    campaign: Campaign, count: int, replicates: int, out: Path | None
) -> tuple[list[Trial], Path]:
    """Hand trials out in a new table. If it cannot be written, none is handed out."""
    assert campaign.path
    with campaign.journal.writing():
        path = (
            out
            or campaign.path / "batches" / f"batch-{campaign.journal.fact('batches', 0) + 1}.csv"
        )
        writer_for(path)
        require_new(path)
        trials = campaign.hand_out(count, replicates)
        blanks = dict.fromkeys(campaign.plan.outcomes, "")
        write_table(path, pd.DataFrame([{ID: t.id} | t.settings | blanks for t in trials]))
    return trials, path


def every_trial(campaign: Campaign) -> pd.DataFrame:
    """A table that `add_sheet` reads."""
    table = campaign.trials()
    if (failed := table[STATE] == FAILED).any():
        for name in campaign.plan.outcomes:
            table[name] = table[name].astype(object).mask(failed, FAILED)
    return table


def add_sheet(campaign: Campaign, path: Path, *, replace_: bool = False) -> Added:
    """Record all that is news in a sheet, or nothing if any of it is wrong."""
    journal = campaign.journal
    with journal.writing():
        plan, known = campaign.plan, journal.trials(released=True)
        table = read_table(path, [next(iter(plan.signs))])
        table, xlsx = table.astype(object), path.suffix.lower() == ".xlsx"
        # A sheet's empty cells are empty texts, so there what is missing is an error like #DIV/0!.
        table = table.where(table.notna(), "#ERROR" * xlsx)
        table = with_per_cents(table, path) if xlsx else table
        try:
            rows = dict(_rows(plan, table, {trial.id: trial for trial in known}))
            news, same = news_in(plan, rows, known, path.name, replace_=replace_)
        except UqrlError as error:
            raise UqrlError(f"{path}: {error} Nothing was added.") from None
        asked = {t.number: key for t, key in zip(known, telling.keys_of(plan, known), strict=True)}
        run, points = telling.keys_of(plan, news), plan.space.points(t.settings for t in news)
        return Added(
            journal.record(news, path.name) if news else None,
            sum(not trial.pending for trial in news),
            sum(trial.failed for trial in news),
            sum(asked.get(t.number, key) != key for t, key in zip(news, run, strict=True)),
            same,
            sum(trial.pending for trial in journal.trials()),
            int((~plan.space.holds(points, as_run=True)).sum()),
        )


def _rows(plan: Plan, table: pd.DataFrame, by_id: dict[str, Trial]) -> Iterator[tuple[Any, Trial]]:
    """Each row that holds anything, by its place in the file, as a trial."""
    space, names = plan.space, {}
    for name in (ID, *space.names, *plan.outcomes):
        if folded(name) in map(folded, table):
            names[find_column(table, name)] = name
    if not names.keys() or not set(plan.outcomes) & {*names.values()}:
        find_column(table, plan.outcomes[0])
    table = table.rename(columns=names)
    if {*space.names} & {*table}:  # or an edit under a renamed header would go unseen
        for name, parameter in zip(space.names, space.parameters, strict=True):
            if parameter.earlier is None:
                find_column(table, name)
    # A choice that has left the space may still be in a log of earlier results.
    used = {
        n: {folded(t.settings[n]): t.settings[n] for t in by_id.values() if n in t.settings}
        for n in space.names
        if n not in plan.numbers
    }
    outcomes = [name for name in plan.outcomes if name in table]
    words = table[outcomes].map(folded)
    numeric = [name for name in (*plan.numbers, *outcomes) if name in table]
    cells = table[numeric].copy()
    cells[outcomes] = cells[outcomes].mask(words == FAILED, "")
    cells.attrs = table.attrs
    numbers, blank = typed(cells, numbers=numeric), cells.map(folded) == ""
    if (stray := (numbers.isna() & ~blank).stack()).any():
        row, name = _first(stray)
        raise UqrlError(
            f"Column {name!r} has {table.at[row, name]!r} in row {row}. Give a number, or "
            f"{FAILED} for a trial that failed, or leave it empty."
        )
    _require_plain(table[numeric])
    failures = (words == FAILED).any(axis=1).tolist()
    parts = zip(
        table.index, table.to_dict("records"), numbers.to_dict("records"), failures, strict=True
    )
    for row, texts, values, failed in parts:
        given = {
            name: cell
            for name, cell in (texts | values).items()
            if folded(cell) != "" and cell == cell
        }
        try:
            trial = _trial(plan, given, failed, by_id, used)
        except UqrlError as error:
            raise UqrlError(f"Row {row}: {error}") from None
        if trial:
            yield row, trial


def _first(cells: Any) -> tuple[Any, Any]:
    return cells.idxmax()


def _require_plain(cells: pd.DataFrame) -> None:
    """85% may stand for 85 or for 0.85, and another day's sheet may have other units."""
    if (marked := cells.map(lambda cell: bool(_UNIT.search(str(cell)))).stack()).any():
        row, name = _first(marked)
        raise UqrlError(
            f"Column {name!r} has {cells.at[row, name]!r} in row {row}. Leave out the % or unit."
        )


def _trial(
    plan: Plan, given: dict[Any, Any], failed: bool, by_id: dict[str, Trial], used: dict[str, Any]
) -> Trial | None:
    asked = by_id.get(folded(given.get(ID, "")))
    if ID in given and not asked:
        raise UqrlError(
            f"{given[ID]!r} is no trial of this campaign. To add results from elsewhere, empty or "
            f"delete the {ID} column."
        )
    outcomes = {
        name: float(number(name, given[name], -LARGEST, LARGEST))
        for name in plan.outcomes
        if name in given
    }
    if not (asked or outcomes or failed):
        return None
    earlier = asked.settings if asked else {}
    # What the sheet left as it was stands, even if it has since left the space.
    kept = {n: v for n, v in earlier.items() if n not in given or folded(given[n]) == folded(v)}
    former = ((name, values, folded(given.get(name, ""))) for name, values in used.items())
    kept = {
        n: values[text]
        for n, values, text in former
        if text in values and values[text] not in plan.choices(n)
    } | kept
    settings = earlier | telling.checked_settings(plan, given, kept)
    others = (name for name in given if name not in (*settings, *plan.outcomes))
    notes = {name: str(given[name]) for name in others if not folded(name).startswith("uqrl_")}
    plan.require_true_names(settings, notes)
    pending = bool(asked) and not failed and len(outcomes) < len(plan.outcomes)
    return Trial(settings, outcomes, failed, pending, notes, asked.number if asked else None)

"""Deciding which known trial each row of a sheet is about, and what is news."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from uqrl.acquisition.campaigns.journal import Trial
from uqrl.acquisition.campaigns.plan import Plan
from uqrl.acquisition.campaigns.telling import keys_of
from uqrl.core.errors import UqrlError


def news_in(
    plan: Plan, rows: Mapping[Any, Trial], known: Sequence[Trial], source: str, *, replace_: bool
) -> tuple[list[Trial], int]:
    """The trials to record, and how many results were known already.

    A row's kin are the trial with its id and that one's copies or, with no id, the trials with its
    settings. It takes one that agrees with it; else one that waits; else one that it corrects.
    A row that is left over is a replicate.
    """
    families, alike = defaultdict(list), defaultdict(list)
    for key, trial in zip(keys_of(plan, known), known, strict=True):
        families[trial.origin or trial.number].append(trial)
        alike[key].append(trial)
    places = dict(zip(rows, keys_of(plan, [*rows.values()]), strict=True))
    tests = (
        lambda old, new: _agree(old, new) and _overlap(old, new),
        lambda old, new: _has_result(new) and _agree(old, new) and old.pending,
        lambda old, new: (
            _has_result(new) and (new.number or (old.source == source and not old.batch))
        ),
        lambda old, new: new.number == old.number,
    )
    pairs: dict[Any, Trial] = {}
    taken: set[int | None] = set()
    for named in (True, False):
        for test in tests:
            for row, new in rows.items():
                if row not in pairs and bool(new.number) == named:
                    kin = families[new.number] if named else alike[places[row]]
                    if old := next(
                        (t for t in kin if t.number not in taken and test(t, new)), None
                    ):
                        pairs[row] = old
                        taken.add(old.number)

    news, same = [], 0
    for row, new in rows.items():
        if row not in pairs:
            news += [replace(new, number=None, origin=new.number)] * _has_result(new)
        elif (merged := _merged(plan, pairs[row], new, row, replace_)) != pairs[row]:
            news.append(merged)
        else:
            same += _has_result(new)
    return news, same


def _has_result(trial: Trial) -> bool:
    return bool(trial.outcomes or trial.failed)


def _overlap(old: Trial, new: Trial) -> bool:
    return (old.failed and new.failed) or bool(old.outcomes.keys() & new.outcomes.keys())


def _changes(old: Trial, new: Trial) -> dict[str, float]:
    """The outcomes that differ by more than a spreadsheet's rounding."""
    return {
        n: v for n, v in new.outcomes.items() if f"{old.outcomes.get(n, v):.12g}" != f"{v:.12g}"
    }


def _agree(old: Trial, new: Trial) -> bool:
    return not _has_result(old) or (old.failed == new.failed and not _changes(old, new))


def _merged(plan: Plan, old: Trial, new: Trial, row: Any, replace_: bool) -> Trial:
    """A blank takes nothing away, and a result changes only if that was asked for."""
    notes, moved = old.notes | new.notes, len({*keys_of(plan, [old, new])}) > 1
    if _has_result(old) and not _has_result(new):
        return replace(old, notes=notes)
    if _has_result(old) and (moved or not _agree(old, new)) and not replace_:
        other = "" if new.number else " If it is a new trial, give the file a new name."
        raise UqrlError(
            f"Row {row} differs from what {old.id} has already. To change that, give "
            f"--replace.{other}"
        )
    outcomes = (
        new.outcomes | ({} if new.failed and not old.failed else old.outcomes) | _changes(old, new)
    )
    waits = (
        (old.pending or old.failed) and not new.failed and not outcomes.keys() >= {*plan.outcomes}
    )
    settings = new.settings if moved else old.settings
    return replace(
        old, settings=settings, outcomes=outcomes, failed=new.failed, pending=waits, notes=notes
    )

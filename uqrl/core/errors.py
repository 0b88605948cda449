"""The one error that uqrl raises for a caller's mistake."""

from collections.abc import Iterable
from difflib import get_close_matches
from importlib.util import find_spec
from typing import Any

from uqrl.core.numerals import first_few


class UqrlError(ValueError):
    """Bad input. The message names the cause, and the command line prints nothing else."""


def unknown(kind: str, name: object, known: Iterable[str]) -> UqrlError:
    """The error for a name that is not among `known`, suggesting the nearest."""
    names = list(known)
    nearest = get_close_matches(str(name).lower(), names, n=1)
    suggestion = f" Did you mean {nearest[0]!r}?" if nearest else ""
    return UqrlError(f"Unknown {kind} {name!r}.{suggestion} Choose from: {', '.join(names)}.")


def listed(noun: str, things: Iterable[object]) -> str:
    """Such as "rows 3, 8 and 12 more"."""
    things = list(things)
    return f"{noun}{'s' * (len(things) > 1)} {first_few(things)}"


def require_extra(extra: str, module: str, name: str) -> None:
    """An error with the command that installs `extra`, unless `module` is there."""
    if find_spec(module) is None:
        raise UqrlError(
            f'{name} is not installed. In uqrl\'s folder, run: pip install ".[{extra}]"'
        )


def require_none(faulty: Any, problem: str, rows: Any = None) -> None:
    """An error that lists the rows where an array of flags is set, by position or by `rows`."""
    if faulty.any():
        places = faulty.nonzero()[0] if rows is None else rows[faulty]
        raise UqrlError(f"{problem} in {listed('row', places)}.")

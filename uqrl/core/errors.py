"""The one error that uqrl raises for a caller's mistake."""

from collections.abc import Iterable
from difflib import get_close_matches


class UqrlError(ValueError):
    """Bad input. The message names the cause, and the command line prints nothing else."""


def unknown(kind: str, name: object, known: Iterable[str]) -> UqrlError:
    """The error for a name that is not among `known`, suggesting the nearest."""
    names = list(known)
    nearest = get_close_matches(str(name).lower(), names, n=1)
    suggestion = f" Did you mean {nearest[0]!r}?" if nearest else ""
    return UqrlError(f"Unknown {kind} {name!r}.{suggestion} Choose from: {', '.join(names)}.")

"""Numbers and lists as they are shown to people."""

import math
from collections.abc import Sequence
from typing import Any

_ROUNDING = 1e-14  # what is left when two equal sums are subtracted


def figure(value: Any, digits: int = 4) -> str:
    """A number to about so many digits; nothing for None or NaN."""
    if value is None or (isinstance(value, float) and math.isnan(value)):
        return ""
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, int | float):
        shown = value if abs(value) > _ROUNDING else 0.0
        return f"{value:,.0f}" if 999.5 <= abs(value) < 1e10 else f"{shown:.{digits}g}"
    return str(value)


def with_interval(centre: float, low: float, high: float) -> str:
    return f"{figure(centre)} ({figure(low)} to {figure(high)})" if figure(low) else figure(centre)


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"


def first_few(things: Sequence[object], most: int = 8) -> str:
    more = f" and {len(things) - most:,} more" * (len(things) > most)
    return ", ".join(map(str, things[:most])) + more

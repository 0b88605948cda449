"""Numbers as they are shown to people."""

import math
from typing import Any


def figure(value: Any, digits: int = 4) -> str:
    """A number to about so many digits; nothing for None or NaN."""
    if value is None or (isinstance(value, float) and math.isnan(value)):
        return ""
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, int | float):
        return f"{value:,.0f}" if abs(value) >= 999.5 else f"{round(value, 9) + 0.0:.{digits}g}"
    return str(value)

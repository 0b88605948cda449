"""Tables from names to implementations, readable without importing the implementations."""

from collections.abc import Mapping
from pkgutil import resolve_name
from typing import Any, TypeVar

from uqrl.core.errors import unknown

Row = TypeVar("Row")


class Registry(dict[str, Row]):
    """One family's rows, by lower-case name. Assign to a new name to add to it."""

    def __init__(self, kind: str, rows: Mapping[str, Row]) -> None:
        super().__init__(rows)
        self.kind = kind

    def __missing__(self, name: str) -> Row:
        raise unknown(self.kind, name, self)


def imported(entry: Any) -> Any:
    """What a row's `module:name` stands for, or the entry itself if it is no text."""
    return resolve_name(entry) if isinstance(entry, str) else entry

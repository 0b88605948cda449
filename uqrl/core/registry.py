"""Tables from names to implementations, readable without importing the implementations."""

from collections.abc import Mapping
from typing import TypeVar

from uqrl.core.errors import unknown

Row = TypeVar("Row")


class Registry(dict[str, Row]):
    """One family's rows, by lower-case name. Assign to a new name to add to it."""

    def __init__(self, kind: str, rows: Mapping[str, Row]) -> None:
        super().__init__(rows)
        self.kind = kind

    def __missing__(self, name: str) -> Row:
        raise unknown(self.kind, name, self)

"""Frozen dataclasses that check their own fields and describe them to the CLI and the docs."""

import math
import re
from collections.abc import Mapping
from dataclasses import dataclass, fields
from functools import cache
from numbers import Real
from typing import Any, Self, get_args, get_origin, get_type_hints

from uqrl.core.errors import UqrlError, unknown


@dataclass(frozen=True)
class About:
    """What a field means and the closed range it must lie in: `Annotated[float, About(...)]`."""

    meaning: str
    low: float = -1e9
    high: float = 1e9


@dataclass(frozen=True)
class Settings:
    """Base of all settings. Each field's type is `Annotated` with an `About`."""

    def __post_init__(self) -> None:
        for name, (kind, about) in self.describe().items():
            object.__setattr__(self, name, _checked(name, getattr(self, name), kind, about))

    @classmethod
    @cache
    def describe(cls) -> dict[str, tuple[Any, About]]:
        """Each field's type and description, in order."""
        hints = get_type_hints(cls, include_extras=True)
        return {field.name: get_args(hints[field.name]) for field in fields(cls)}

    @classmethod
    def from_options(
        cls, options: Mapping[str, Any], kind: str, defaults: Mapping[str, Any] | None = None
    ) -> Self:
        """Build from a user's keys, in any letter case. `kind` names a key in errors."""
        known = cls.describe()
        values = {}
        for key, value in options.items():
            name = setting_name(key)
            if name not in known:
                raise unknown(kind, key, known)
            if name in values:
                raise UqrlError(f"The {kind} {name} is given twice.")
            values[name] = value
        return cls(**{**(defaults or {}), **values})


def seed_number(seed: Any) -> int:
    return int(number("seed", seed, 0, 10**15, whole=True))


def device_name(name: object) -> str:
    if (choice := str(name).lower()) not in (known := ("auto", "cpu", "cuda")):
        raise unknown("device", name, known)
    return choice


def setting_name(key: object) -> str:
    return str(key).strip().lower().replace("-", "_")


def _checked(name: str, value: Any, kind: Any, about: About) -> Any:
    if type(None) in get_args(kind):
        return None if value is None else _checked(name, value, get_args(kind)[0], about)
    if get_origin(kind) is tuple:
        if isinstance(value, str) and re.fullmatch(r"\d+([x, ]+\d+)*", value):
            value = [int(part) for part in re.findall(r"\d+", value)]
        value = value.tolist() if hasattr(value, "tolist") else value
        items = value if isinstance(value, list | tuple) else [value]
        if not items:
            raise UqrlError(f"{name} needs at least one number.")
        return tuple(_checked(name, item, get_args(kind)[0], about) for item in items)
    if kind in (int, float):
        return kind(number(name, value, about.low, about.high, whole=kind is int))
    if not isinstance(value, kind):
        wanted = "true or false" if kind is bool else "text"
        raise UqrlError(f"{name} must be {wanted}, not {value!r}.")
    return value


def number(name: str, value: Any, low: float, high: float, *, whole: bool = False) -> Any:
    """`value`, or an error that names it unless it is a number from `low` to `high`."""
    if isinstance(value, bool) or not isinstance(value, Real):
        comma = isinstance(value, tuple) or "," in str(value)
        hint = " Write a number without commas, such as 0.05 or 10000." if comma else ""
        raise UqrlError(f"{name} must be a number, not {value!r}.{hint}")
    given: Any = value
    if not low <= given <= high:
        raise UqrlError(f"{name} must be between {low:,.16g} and {high:,.16g}, not {value}.")
    if whole and value != math.floor(value):
        raise UqrlError(f"{name} must be a whole number, not {value}.")
    return value

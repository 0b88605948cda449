"""What an experiment can vary. In arrays, a number is itself and a choice is its position."""

import math
from collections.abc import Iterable, Mapping
from dataclasses import KW_ONLY, asdict, dataclass
from numbers import Real
from typing import Any

import numpy as np
from numpy.typing import NDArray

from uqrl.core.errors import UqrlError, unknown
from uqrl.core.settings import number, setting_name
from uqrl.data.tables import folded

Floats = NDArray[np.float64]
LARGEST = 1e100
_MOST_CHOICES = 2000
_DIGITS = 6  # of a range without steps, so that suggestions can be read


@dataclass(frozen=True)
class Float:
    """A number from `low` to `high`.

    Attributes:
        step: if given, values are `low` plus a whole number of steps.
        log: whether equal ratios matter equally, as for a learning rate or a dilution.
        per_batch: whether the trials of a batch must share it, as they would an oven.
        earlier: its value in the trials that were run before it joined the space.
    """

    low: float
    high: float
    _: KW_ONLY
    step: float | None = None
    log: bool = False
    per_batch: bool = False
    earlier: float | None = None

    def __post_init__(self) -> None:
        for name in ("low", "high", "step", "earlier"):
            if (value := getattr(self, name)) is not None or name in ("low", "high"):
                whole = isinstance(self, Int)
                value = number(name, value, -LARGEST, LARGEST, whole=whole)
                object.__setattr__(self, name, int(value) if whole else float(value))
        _require_truths(log=self.log, per_batch=self.per_batch)
        if self.low > self.high:
            raise UqrlError(f"The bounds are reversed: low is {self.low} and high {self.high}.")
        if self.log and self.low <= 0:
            raise UqrlError(f"A log scale needs bounds above zero, and low is {self.low}.")
        if self.step is not None and not 0 < self.step <= ((self.high - self.low) or math.inf) * (
            1 + 1e-9
        ):
            raise UqrlError(f"step must be above 0 and within the range, not {self.step}.")

    @property
    def count(self) -> float:
        """How many values there are."""
        if self.step or self.low == self.high:
            return math.floor((self.high - self.low) / (self.step or 1) + 1e-9) + 1
        return math.inf

    def levels(self) -> Floats:
        return self.snapped(self.low + (self.step or 0) * np.arange(self.count, dtype=float))

    def to_unit(self, values: Floats) -> Floats:
        """From 0 at `low` to 1 at `high`."""
        scale: Any = np.log if self.log else np.asarray
        low, high = scale(self.low), scale(self.high)
        return (scale(values) - low) / ((high - low) or abs(low) or 1)

    def from_unit(self, units: Floats) -> Floats:
        if self.log:
            return self.low * (self.high / self.low) ** units
        return self.low + (self.high - self.low) * units

    def spread(self, units: Floats) -> Floats:
        """As `from_unit`, but so that the end steps get as much of the range as the others."""
        margin = 0.5 / (self.count - 1) if self.count > 1 and not self.log else 0
        return self.from_unit(units * (1 + 2 * margin) - margin)

    def snapped(self, values: Floats, *, exact: bool = False) -> Floats:
        """The nearest allowed values. Unless they must be `exact`, they get few digits."""
        if self.step:
            steps = np.round((values - self.low) / self.step).clip(0, self.count - 1)
            size: Any = max(abs(self.low), abs(self.high), self.step)
            return _rounded(self.low + steps * self.step, size, 14 + isinstance(self, Int)) + 0.0
        values = values.clip(self.low, self.high)
        if self.low == self.high:
            return values
        size = values * min(self.high / self.low - 1, 1) if self.log else self.high - self.low
        return _rounded(values, size, 13 if exact else _DIGITS).clip(self.low, self.high) + 0.0

    def checked(self, value: Any) -> float:
        """A value that was run, which need not be within today's bounds."""
        value = number("it", plain(value), -LARGEST, LARGEST)
        if self.log and value <= 0:
            raise UqrlError(f"it is on a log scale, and cannot be {value}.")
        return self.value(value)

    def code(self, value: Any) -> float:
        """NaN for what this parameter cannot have been."""
        usable = isinstance(value, int | float) and not (self.log and value <= 0)
        return value if usable else math.nan

    def value(self, code: float) -> float:
        return int(code) if isinstance(self, Int) and code == int(code) else float(code)


@dataclass(frozen=True)
class Int(Float):
    """A whole number from `low` to `high`, both included."""

    _: KW_ONLY
    step: float | None = 1


@dataclass(frozen=True)
class Choice:
    """One of some texts, numbers, truths or None, in no order. The rest is as for `Float`."""

    choices: Any
    _: KW_ONLY
    per_batch: bool = False
    earlier: Any = None

    def __post_init__(self) -> None:
        given = self.choices
        if isinstance(given, str | Mapping) or not isinstance(given, Iterable):
            raise UqrlError(f'choices must be a list, such as ["a", "b"], not {given!r}.')
        choices = tuple(map(plain, sorted(given, key=str) if isinstance(given, set) else given))
        object.__setattr__(self, "choices", choices)
        _require_truths(per_batch=self.per_batch)
        number("The number of choices", len(choices), 1, _MOST_CHOICES)
        for choice in choices:
            if not isinstance(choice, str | Real | None) or choice != choice:
                raise UqrlError(f"A choice is a text, a number, a truth or None, not {choice!r}.")
        if len(set(choices)) < len(choices):
            twice = next(choice for choice in choices if choices.count(choice) > 1)
            raise UqrlError(f"The choice {twice!r} is given twice.")
        if self.earlier is not None:
            object.__setattr__(self, "earlier", self.checked(self.earlier))

    @property
    def count(self) -> int:
        return len(self.choices)

    def levels(self) -> Floats:
        return np.arange(self.count, dtype=float)

    def spread(self, units: Floats) -> Floats:
        return np.floor(units * self.count)

    def snapped(self, values: Floats, *, exact: bool = False) -> Floats:
        return values.clip(0, self.count - 1)

    def checked(self, value: Any) -> Any:
        """The choice that `value` is, or is as a spreadsheet would write it."""
        if (value := plain(value)) in self.choices:
            return self.choices[self.choices.index(value)]
        alike = [choice for choice in self.choices if _as_typed(choice) == _as_typed(value)]
        if len(alike) != 1:
            raise unknown("choice", value, map(str, self.choices))
        return alike[0]

    def code(self, value: Any) -> float:
        """-1 for a choice that has left the space."""
        return self.choices.index(value) if value in self.choices else -1

    def value(self, code: float) -> Any:
        return self.choices[int(code)]


Parameter = Float | Choice
_KINDS: dict[str, type[Parameter]] = {"float": Float, "int": Int, "choice": Choice}


def parameter_of(name: str, given: Any) -> Parameter:
    """A parameter itself, or from the keys of a space file."""
    if isinstance(given, Parameter):
        return given
    if not isinstance(given, Mapping):
        raise UqrlError(
            f"The parameter {name} must be a Float, Int or Choice or, in a file, such as "
            f'{{ low = 0, high = 1 }} or {{ choices = ["a", "b"] }}, not {given!r}.'
        )
    keys = {setting_name(key): value for key, value in given.items()}
    whole = all(type(keys.get(key)) is int for key in ("low", "high", "step"))
    usual = "choice" if "choices" in keys else "int" if whole else "float"
    try:
        if (kind := _KINDS.get(word := str(keys.pop("type", usual)).lower())) is None:
            raise unknown("type", word, _KINDS)
        known = [*kind.__dataclass_fields__, "type"]
        if stray := [key for key in keys if key not in known]:
            raise unknown("key", stray[0], known)
        needed = ("choices",) if kind is Choice else ("low", "high")
        if any(key not in keys for key in needed):
            raise UqrlError(f"It needs {' and '.join(needed)}.")
        return kind(**keys)
    except UqrlError as error:
        raise UqrlError(f"Parameter {name}: {error}") from None


def keys_of(parameter: Parameter) -> dict[str, Any]:
    """What `parameter_of` reads."""
    keys = {"type": type(parameter).__name__.lower()} | asdict(parameter)
    return keys | ({"choices": list(parameter.choices)} if isinstance(parameter, Choice) else {})


def _rounded(values: Floats, size: float | Floats, digits: int) -> Floats:
    """To so many digits of `size`, as the doubles nearest to those decimals."""
    places = digits - 1 - np.floor(np.log10(size))
    up, down = 10 ** np.maximum(places, 0), 10 ** np.maximum(-places, 0)
    return np.round(values * up / down) * down / up


def plain(value: Any) -> Any:
    """A Python value in place of NumPy's or torch's scalar."""
    return value.item() if getattr(value, "ndim", None) == 0 else value


def _as_typed(value: Any) -> Any:
    text = folded("" if value is None else value)
    try:
        return float(text.replace(",", "."))
    except ValueError:
        return text


def _require_truths(**flags: Any) -> None:
    for name, flag in flags.items():
        if not isinstance(flag, bool):
            raise UqrlError(f"{name} must be true or false, not {flag!r}.")

"""What a campaign varies, wants and must respect."""

import inspect
from collections.abc import Mapping, Sequence
from difflib import get_close_matches
from functools import cached_property
from typing import Any

import pandas as pd

from uqrl.acquisition.campaigns.candidates import parameters_for, rows_of
from uqrl.acquisition.campaigns.limits import parse_limits, require_compatible
from uqrl.acquisition.campaigns.parameters import Choice, keys_of, parameter_of
from uqrl.acquisition.campaigns.space import Space, keys
from uqrl.acquisition.campaigns.table import criterion_for
from uqrl.core.errors import UqrlError, unknown
from uqrl.core.risk import Risk
from uqrl.core.settings import number, seed_number, setting_name
from uqrl.data.tables import folded
from uqrl.heads.table import DRAW_FUNCTIONS, HEADS, REGRESS, require_ability

OUTCOME = "value"  # of a campaign that was given only `maximize=`
_SIGNS = {"maximize": 1, "maximise": 1, "max": 1, "minimize": -1, "minimise": -1, "min": -1}
_MOST_PARAMETERS, _MOST_OBJECTIVES = 200, 4


class Plan:
    """Checked. `Plan(**plan.stored)` makes it again; the keywords are those of a space file."""

    def __init__(
        self,
        parameters: Mapping[str, Any] | None = None,
        objectives: Mapping[str, str] | None = None,
        limits: Sequence[str] = (),
        outcomes: Sequence[str] = (),
        candidates: Any = None,
        risk: str = "mean",
        acquisition: str | None = None,
        surrogate: str = "gp",
        surrogate_settings: Mapping[str, Any] | None = None,
        initial: int | None = None,
        revisit: bool = False,
        seed: int = 0,
    ) -> None:
        self.signs = _signs(objectives)
        further = [name for name in _texts("outcomes", outcomes) if name not in [*self.signs]]
        texts, measured = _texts("limits", limits), [*self.signs, *further]
        try:
            table = None if candidates is None else pd.DataFrame(candidates).rename(columns=str)
        except (ValueError, TypeError, AttributeError):
            raise UqrlError(f"candidates is a table, and not {candidates!r:.80}.") from None
        if not isinstance(parameters, Mapping | None) or (not parameters and table is None):
            raise UqrlError("A campaign needs parameters, by name, or a table of candidates.")
        named = {name: parameter_of(name, given) for name, given in (parameters or {}).items()}
        if table is not None:
            table = table[[c for c in table if folded(c) not in map(folded, measured)]]
            named = named or parameters_for(table)
        self.candidates = None if table is None else rows_of(table, named)
        number("The number of parameters", len(named), 1, _MOST_PARAMETERS)
        _require_distinct([*named, *measured])

        parsed = [limit for text in texts for limit in parse_limits(text, [*named, *measured])]
        for limit in parsed:
            for name in limit.weights:
                if isinstance(named.get(name), Choice):
                    raise UqrlError(f"The limit {limit.text!r} needs numbers; {name} is a choice.")
                if name not in named and name not in measured:
                    _require_no_typo(name, [*named, *measured], limit.text)
                    measured.append(name)
            if limit.equal and limit.weights.keys() - named.keys():
                raise UqrlError(f"The limit {limit.text!r} is on an outcome, so give it a range.")
        self.outcomes = measured
        self.limits = [limit for limit in parsed if limit.weights.keys() - named.keys()]
        own = [limit for limit in parsed if limit not in self.limits]
        self.space = Space(named, own, self.candidates)

        if not isinstance(surrogate, str):
            raise UqrlError("surrogate is a head's name. Give its settings as surrogate_settings.")
        self.risk, self.surrogate = Risk.parse(risk), str(surrogate).lower()
        if self.risk.kind == "quantile" and self.risk.level == 1:
            raise UqrlError("quantile:1 is infinite under Gaussian noise. Give a share under 1.")
        for ability in (REGRESS, DRAW_FUNCTIONS):
            require_ability(self.surrogate, ability)
        if not isinstance(surrogate_settings, Mapping | None):
            raise UqrlError(f"surrogate_settings are given by name, not as {surrogate_settings!r}.")
        self.settings = HEADS[self.surrogate].settings.from_options(
            surrogate_settings or {}, f"{self.surrogate} setting"
        )
        self.acquisition = criterion_for(acquisition, len(self.signs))
        usual = min(4 + len(named), 12)
        self.initial = int(
            number("initial", usual if initial is None else initial, 2, 1e6, whole=True)
        )
        self.seed = seed_number(seed)
        if not isinstance(revisit, bool):
            raise UqrlError(f"revisit must be true or false, not {revisit!r}.")
        self.revisit = revisit
        self.stored: dict[str, Any] = {
            "parameters": {name: keys_of(parameter) for name, parameter in named.items()},
            "objectives": {n: "maximize" if s > 0 else "minimize" for n, s in self.signs.items()},
            "limits": texts,
            "outcomes": further,
            "candidates": self.candidates,
            "risk": str(self.risk),
            "acquisition": self.acquisition if acquisition else None,
            "surrogate": self.surrogate,
            "surrogate_settings": dict(surrogate_settings or {}),
            "initial": None if initial is None else self.initial,
            "revisit": revisit,
            "seed": self.seed,
        }

    @classmethod
    def of(cls, given: Mapping[str, Any]) -> "Plan":
        """From a user's keys."""
        known = inspect.signature(cls).parameters
        if stray := [key for key in given if setting_name(key) not in known]:
            raise unknown("key", stray[0], known)
        return cls(**{setting_name(key): value for key, value in given.items()})

    def require_room(self) -> None:
        self.space.require_room()
        require_compatible(self.limits)

    def floors(self) -> dict[int, float]:
        """By position, the least gain that limits allow those objectives which have one."""
        found = (
            (axis, sign * limit.bound / limit.weights[name])
            for limit in self.limits
            for axis, (name, sign) in enumerate(self.signs.items())
            if [*limit.weights] == [name] and sign * limit.weights[name] < 0
        )
        return dict(sorted(found))

    def choices(self, name: str) -> tuple[Any, ...]:
        return getattr(self.space.parameters[self.space.names.index(name)], "choices", ())

    @cached_property
    def numbers(self) -> list[str]:
        """The names of the parameters that are no choices."""
        return [name for name in self.space.names if not self.choices(name)]

    @cached_property
    def _by_key(self) -> dict[bytes, dict[str, Any]]:
        rows = self.candidates or []
        return dict(zip(keys(self.space.points(rows)), rows, strict=True))

    def require_true_names(self, settings: Mapping[str, Any], notes: Mapping[str, str]) -> None:
        """An error if these are one candidate's settings under another's name."""
        row = (
            self._by_key.get(keys(self.space.points([settings]))[0], {}) if self.candidates else {}
        )
        for name in row.keys() & notes.keys():
            if folded(row[name]) != folded(notes[name]):
                raise UqrlError(f"Those are the settings of {name} {row[name]}, not {notes[name]}.")

    def described(self, points: Any) -> list[dict[str, Any]]:
        """Each point's settings, with the other columns of its row among the candidates."""
        pairs = zip(keys(points), points, strict=True)
        return [dict(self._by_key.get(key) or self.space.settings(point)) for key, point in pairs]


def _signs(objectives: Any) -> dict[str, int]:
    if not isinstance(objectives, Mapping) or not objectives:
        raise UqrlError(
            'Say what is wanted, as in objectives = { yield = "maximize" } or, in Python, with '
            "maximize=True or maximize=False."
        )
    number("The number of objectives", len(objectives), 1, _MOST_OBJECTIVES)
    if stray := [word for word in objectives.values() if folded(word) not in _SIGNS]:
        raise unknown("direction", stray[0], ("maximize", "minimize"))
    return {name: _SIGNS[folded(word)] for name, word in objectives.items()}


def _texts(kind: str, given: Any) -> list[str]:
    if not isinstance(given, str | list | tuple):
        raise UqrlError(f"{kind} must be a list of texts, not {given!r}.")
    return [given] if isinstance(given, str) else list(given)


def _require_distinct(names: list[Any]) -> None:
    """They head a sheet's columns, which are found in any letter case."""
    for name in names:
        if not isinstance(name, str) or not name.strip() or folded(name).startswith("uqrl_"):
            raise UqrlError(f"A name is a text that does not begin with uqrl_, unlike {name!r}.")
        if [each.strip() for each in names if isinstance(each, str)].count(name.strip()) > 1:
            raise UqrlError(f"The name {name!r} is used twice among parameters and outcomes.")


def _require_no_typo(name: str, known: list[str], text: str) -> None:
    if near := get_close_matches(name, known, n=1, cutoff=0.8):
        raise UqrlError(
            f"The limit {text!r} names {name!r}. Did you mean {near[0]!r}? If it is something "
            f'that you measure, say so with outcomes = ["{name}"].'
        )

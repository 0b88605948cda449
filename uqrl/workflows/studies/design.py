"""From a study's keys to its cells, with everything checked."""

import itertools
import math
from collections.abc import Mapping
from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import Any

from uqrl.agents.config import RunConfig
from uqrl.agents.games.driver import game_config
from uqrl.agents.games.table import PLAYERS
from uqrl.agents.table import settings_of
from uqrl.core.errors import UqrlError
from uqrl.core.settings import number
from uqrl.core.toml import read_toml
from uqrl.envs.games.sources import open_game, reopen_game
from uqrl.envs.sources import open_source, reopen_source
from uqrl.workflows.entries import Names
from uqrl.workflows.scores import AS_TRAINED, COLUMNS, DEFAULT_TAIL, Scoring
from uqrl.workflows.studies.identity import fingerprint, stem
from uqrl.workflows.studies.keys import (
    OPTION,
    SCHEDULE_KEYS,
    SETTING,
    Keys,
    flatten,
    overlays,
    table,
    within,
)
from uqrl.workflows.studies.table import STUDIES

Spec = str | PathLike[str] | Mapping[str, Any]
MAX_CELLS = 10_000
DEFAULT_SEEDS = 5
_OWN_KEYS = ("title", "tail", "vary", "agents", "envs", "shifts")


@dataclass(frozen=True)
class Cell:
    """One run of a study.

    Attributes:
        make: the function behind the environment, unless that is built in.
        stem: the start of its folder's name, which depends on the run alone.
    """

    names: Names
    config: RunConfig
    make: Any
    stem: str

    def source(self) -> Any:
        return (reopen_game if self.config.plays else reopen_source)(self.config.env, self.make)


@dataclass(frozen=True)
class Design:
    title: str
    cells: list[Cell]
    scoring: Scoring


def read_keys(spec: Spec) -> tuple[Mapping[str, Any], Path | None]:
    """A study's keys, and its file if it has one."""
    if isinstance(spec, Mapping):
        return spec, None
    path = Path(spec).expanduser()
    if not path.suffix and not path.is_file():
        path = STUDIES[str(spec).lower()]
    return read_toml(path, "study", "Put names in quotes and lists in square brackets"), path


def read_design(spec: Spec, changes: Mapping[str, Any]) -> Design:
    """A built-in study, a TOML file or a mapping, with `changes` in place of its own keys."""
    keys, path = read_keys(spec)
    if path is None:
        return _design(keys, changes, Path(), "study")
    try:
        return _design(keys, changes, path.parent, path.stem)
    except UqrlError as error:
        raise UqrlError(f"{spec}: {error}") from None


def _design(
    given: Mapping[str, Any], changes: Mapping[str, Any], folder: Path, title: str
) -> Design:
    keys, changed = (flatten(each, "study key", _OWN_KEYS) for each in (given, changes))
    own = {name: changed.pop(name, keys.pop(name, None)) for name in _OWN_KEYS}
    axes = flatten(table("vary", own["vary"]), "key under [vary]")
    for name, values in axes.items():
        if not isinstance(values, list | tuple | range) or not values:
            raise UqrlError(
                f"The axis vary.{name} must be a list of values, not {values!r}. Keys that do not "
                "vary go above [vary]."
            )
    for name, value in (keys | changed).items():
        if isinstance(value, list) and not name.startswith((OPTION, SETTING)):
            kind = "count of learners" if name == "seeds" else "single value; lists go under [vary]"
            raise UqrlError(f"{name} is {value!r}, but must be a {kind}.")
    if "vary" in changes:  # as in a file, an axis wins over a plain key given beside it
        changed = {name: value for name, value in changed.items() if name not in axes}
    axes = {name: values for name, values in axes.items() if name not in changed}
    if (size := math.prod(map(len, axes.values()))) > MAX_CELLS:
        raise UqrlError(f"The study has {size:,} cells, and the limit is {MAX_CELLS:,}.")

    grid = _Grid(folder, overlays("agents", own["agents"]), overlays("envs", own["envs"]), [*axes])
    points = [dict(zip(axes, values, strict=True)) for values in itertools.product(*axes.values())]
    cells = [grid.cell(keys, point, changed) for point in points]
    if not (given and changes.keys() & {"agent", "env", "vary"}):  # which may pick from a study
        grid.require_all_used()
    cells = _distinct(cells)

    tail = number("tail", DEFAULT_TAIL if own["tail"] is None else own["tail"], 1e-9, 1)
    shifts = {
        name: table(f"shifts.{name}", each) for name, each in table("shifts", own["shifts"]).items()
    }
    for name, options in shifts.items():
        _check_shift(name, options, cells)
    return Design(str(own["title"] or title), cells, Scoring(tail, shifts))


class _Grid:
    """Turns points into cells, and notes which tables and settings they draw on."""

    def __init__(
        self, folder: Path, agents: dict[str, Keys], envs: dict[str, Keys], axes: list[str]
    ) -> None:
        self._folder, self._tables, self._axes = folder, {"env": envs, "agent": agents}, axes
        self._sources: dict[str, Any] = {}
        self._unused = {f"[{key}s.{name}]" for key in self._tables for name in self._tables[key]}
        self._settings: dict[str, bool] = {}

    def cell(self, keys: Keys, point: Keys, changes: Keys) -> Cell:
        keys, titles, own = _over(_over(keys, point), changes), {}, {}
        for key, tables in self._tables.items():
            if key not in keys:
                raise UqrlError(
                    f"The study names no {key}. Give {key} = ..., or a list under [vary]."
                )
            own[key] = tables.get(name := str(keys[key]).lower(), {})
            self._unused.discard(f"[{key}s.{name}]")
            titles[key] = str(keys[key]) if key in own[key] else None
            keys = _over(keys, own[key])
        keys = _over(keys, {key: v for key, v in changes.items() if key not in self._tables})

        agent = str(keys["agent"]).lower()
        known, settings = settings_of(agent).describe(), within(keys, SETTING)
        for name in settings.keys() - within(own["agent"], SETTING).keys():
            # A setting for the whole study goes to the agents that have it.
            self._settings[name] = name in known or self._settings.get(name, False)
            if name not in known:
                del settings[name]
        source = self._source(keys["env"], within(keys, OPTION), agent in PLAYERS)
        schedule = {"seeds": DEFAULT_SEEDS} | {
            key: keys[key] for key in SCHEDULE_KEYS if key in keys
        }
        configured: Any = game_config if agent in PLAYERS else RunConfig.of
        config = configured(agent, source, keys.get("risk"), settings, **schedule)

        labels = {
            "agent": titles["agent"] or agent,
            "env": titles["env"] or source.recipe.label,
            "risk": str(config.risk),
        }
        varied: dict[str, dict[str, Any]] = {"world": {}, "contender": {}}
        for axis in self._axes:
            if axis not in labels:
                lacking = axis.startswith(SETTING) and axis.removeprefix(SETTING) not in known
                side = "world" if axis.startswith(OPTION) else "contender"
                varied[side][self._column(axis)] = None if lacking else keys.get(axis)
        names = Names.of(labels, varied["world"], varied["contender"], "risk" in self._axes)
        code = "" if source.recipe.name else fingerprint(keys["env"], self._folder)
        return Cell(names, config, source.make, stem(config, code))

    def require_all_used(self) -> None:
        if self._unused:
            raise UqrlError(f"No cell uses {min(self._unused)}. Check its spelling against [vary].")
        if stray := [name for name, used in self._settings.items() if not used]:
            raise UqrlError(f"No agent in the study has the setting {stray[0]}.")

    def _column(self, axis: str) -> str:
        """An axis's name in the results: its last part, unless another column has that."""
        short = axis.rpartition(".")[2]
        taken = [*COLUMNS, *(other.rpartition(".")[2] for other in self._axes if other != axis)]
        return short if short not in taken else axis if short != axis else f"vary.{axis}"

    def _source(self, env: Any, options: dict[str, Any], game: bool) -> Any:
        if (key := repr((env, options, game))) not in self._sources:
            self._sources[key] = (open_game if game else open_source)(env, options, self._folder)
        return self._sources[key]


def _over(keys: Keys, changes: Keys) -> Keys:
    """`keys` with `changes`. Either kind of budget replaces the other."""
    budgets = {"steps", "episodes"}
    replaced = budgets if changes.keys() & budgets else set()
    return {key: value for key, value in keys.items() if key not in replaced} | changes


def _distinct(cells: list[Cell]) -> list[Cell]:
    """A table under [agents] or [envs] can pin an axis, which makes some points the same cell."""
    by_name: dict[str, Cell] = {}
    for cell in cells:
        first = by_name.setdefault(str(cell.names), cell)
        if (first.stem, first.make) != (cell.stem, cell.make):
            raise UqrlError(
                f"Two different cells would both be called {cell.names}. Give each environment a "
                "table of its own under [envs], and list those names."
            )
    return list(by_name.values())


def _check_shift(name: str, options: Mapping[str, Any], cells: list[Cell]) -> None:
    if name == AS_TRAINED:
        raise UqrlError(f"The name {name!r} is kept for the world without a shift.")
    for cell in {cell.names.world: cell for cell in cells}.values():
        if cell.config.plays:
            raise UqrlError(f"Shifts are for environments, and {cell.names.world} is a game.")
        try:
            reopen_source(cell.config.env, cell.make, options).require_spaces(cell.config.spaces)
        except UqrlError as error:
            raise UqrlError(
                f"The shift {name!r} does not fit {cell.names.world}. {error}"
            ) from None

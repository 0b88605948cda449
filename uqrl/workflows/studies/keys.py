"""The keys of a study file, as one flat mapping with names such as `env_options.wind`."""

from collections.abc import Collection, Iterator, Mapping
from typing import Any

from uqrl.agents.table import AGENTS
from uqrl.core.errors import UqrlError, unknown
from uqrl.core.settings import setting_name
from uqrl.envs.deep_sea import DeepSea
from uqrl.envs.gridworld import Gridworld

Keys = dict[str, Any]
OPTION, SETTING = "env_options.", "settings."
SCHEDULE_KEYS = ("seeds", "seed", "steps", "episodes", "eval_every", "eval_episodes")
_RUN_KEYS = ("agent", "env", "risk", *SCHEDULE_KEYS)
_GROUPS = ("env_options", "settings")


def flatten(given: Mapping[str, Any], kind: str, also: Collection[str] = ()) -> Keys:
    """The keys that describe a run, and those in `also`. A setting may go without its prefix."""
    settings = sorted({name for row in AGENTS.values() for name in row.settings.describe()})
    keys: Keys = {}
    for group, key, value in _items(given):
        name = setting_name(key)
        if group == "env_options":
            name = OPTION + key  # a Gymnasium environment's own spelling may matter
        elif name in settings:
            name = SETTING + name
        elif not group and name in Gridworld.describe() | DeepSea.describe():
            raise UqrlError(f"{key} is an option of the environment. Write env_options.{key}.")
        elif group or name not in (*_RUN_KEYS, *also):
            raise unknown(
                kind, key, settings if group else (*_RUN_KEYS, *also, *_GROUPS, *settings)
            )
        if name in keys:
            raise UqrlError(f"The {kind} {key} is given twice.")
        keys[name] = value.tolist() if hasattr(value, "tolist") else value
    return keys


def overlays(name: str, given: Any) -> dict[str, Keys]:
    """The tables under `[agents]` or `[envs]`, by lower-case name."""
    return {
        str(key).lower(): flatten(table(f"{name}.{key}", keys), f"key under [{name}.{key}]")
        for key, keys in table(name, given).items()
    }


def within(keys: Keys, prefix: str) -> Keys:
    return {key.removeprefix(prefix): v for key, v in keys.items() if key.startswith(prefix)}


def table(name: str, given: Any) -> Mapping[str, Any]:
    if not isinstance(given, Mapping | None):
        raise UqrlError(f"{name} must be a table, as in {name} = {{ key = value }}, not {given!r}.")
    return given or {}


def _items(given: Mapping[str, Any]) -> Iterator[tuple[str, str, Any]]:
    """Each group, key and value, whether a group is a table or a prefix with a dot."""
    for key, value in given.items():
        head, dot, rest = str(key).partition(".")
        if (group := setting_name(head)) not in _GROUPS:
            yield "", str(key), value
        else:
            members = {rest: value} if dot else table(group, value)
            yield from ((group, str(name), each) for name, each in members.items())

"""When a cell is the same as one that already ran."""

import hashlib
import inspect
import json
import re
from functools import partial
from pathlib import Path
from types import CodeType
from typing import Any

from uqrl.agents.config import RunConfig


def stem(config: RunConfig, code: str) -> str:
    """A folder's name, from all that describes the run and a fingerprint of users' code."""

    def without_unset(fields: dict[str, Any]) -> dict[str, Any]:  # so that releases can add some
        return {name: value for name, value in fields.items() if value is not None}

    described = json.dumps(json.loads(config.to_json(), object_hook=without_unset), sort_keys=True)
    digest = hashlib.sha256((described + code).encode()).hexdigest()[:8]
    words = re.findall(r"[a-z0-9]+", f"{config.agent} {config.env.label}".lower())
    return f"{'-'.join(words)[:60]}-{digest}"


def fingerprint(env: Any, folder: Path) -> str:
    """The text of a user's file, or a function with all that it uses from its own module."""
    if not callable(env):
        file = folder / str(env).rpartition(":")[0]
        return file.read_bytes().hex() if file.is_file() else ""
    module = getattr(getattr(env, "func", env), "__module__", None)
    visited: set[int] = set()

    def described(thing: Any) -> Any:
        if isinstance(thing, str | bytes | int | float | None):
            return thing
        if isinstance(thing, tuple):
            return [described(part) for part in thing]
        if isinstance(thing, partial):
            return described((thing.func, thing.args, *thing.keywords.items()))
        if isinstance(thing, CodeType):
            return described((thing.co_code, thing.co_names, thing.co_consts))
        if id(thing) in visited or getattr(thing, "__module__", None) != module:
            return None
        visited.add(id(thing))
        if isinstance(thing, type):
            members = (item for item in vars(thing).items() if item[0] != "__firstlineno__")
            return described((thing.__bases__, *members))
        if inspect.isfunction(thing):
            bound = inspect.getclosurevars(thing)
            used = (*bound.nonlocals.items(), *sorted(bound.globals.items()))
            return described((thing.__code__, thing.__defaults__, *used))
        return None

    return repr(described(env))

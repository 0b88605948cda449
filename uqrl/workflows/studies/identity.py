"""When a cell is the same as one that already ran."""

import hashlib
import inspect
import json
import re
from contextlib import suppress
from functools import partial
from pathlib import Path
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
    """The text of a user's file, or of a function with the plain values that are bound into it."""
    if not callable(env):
        file = folder / str(env).rpartition(":")[0]
        return file.read_bytes().hex() if file.is_file() else ""
    if isinstance(env, partial):
        return fingerprint(env.func, folder) + _plain(*env.args, *env.keywords.items())
    text = ""
    with suppress(OSError, TypeError):  # as for a function typed at a prompt
        text = inspect.getsource(env)
    if inspect.isfunction(env):
        bound, code = inspect.getclosurevars(env), env.__code__
        text += _plain(code.co_names, *code.co_consts, *(env.__defaults__ or ()))
        text += _plain(*bound.nonlocals.items(), *sorted(bound.globals.items()))
    return text


def _plain(*values: Any) -> str:
    def is_plain(value: Any) -> bool:
        if isinstance(value, tuple):
            return all(map(is_plain, value))
        return isinstance(value, str | int | float | None)

    return repr([value for value in values if is_plain(value)])

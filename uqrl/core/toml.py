"""The TOML files that people write."""

import tomllib
from pathlib import Path
from typing import Any

from uqrl.core.errors import UqrlError

_MAX_BYTES = 2**20


def read_toml(path: Path, kind: str, advice: str) -> dict[str, Any]:
    """The keys of a file. `kind` names it in errors, and `advice` says how to write one."""
    try:
        if path.stat().st_size > _MAX_BYTES:
            raise UqrlError(f"{path}: A {kind} file may be at most 1 MiB.")
        return tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except OSError as error:
        raise UqrlError(f"Cannot read the {kind} {path}: {error.strerror}.") from error
    except (UnicodeDecodeError, tomllib.TOMLDecodeError, RecursionError) as error:
        raise UqrlError(
            f"The {kind} {path} is not TOML in UTF-8: {error}. {advice}, give each key once, and "
            "write numbers with a point, as in 0.05."
        ) from error

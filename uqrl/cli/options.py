"""Options that several commands share."""

import ast
import itertools
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from uqrl.core.errors import UqrlError
from uqrl.core.settings import Settings

Env = Annotated[
    str,
    Argument(
        metavar="ENV", help="A built-in name, a map file, a Gymnasium id or file.py:function."
    ),
]
Folder = Annotated[Path, Argument(metavar="DIR", help="A run's folder.")]
EnvAgain = Annotated[
    str | None,
    Option("--env", metavar="ENV", help="Your file.py:function again; a run does not store code."),
]
EnvOptions = Annotated[
    list[str] | None,
    Option("--env-option", metavar="KEY=VALUE", help="Configure the environment; repeatable."),
]
NewFolder = Annotated[
    Path | None, Option(metavar="DIR", help="Where to save.  [default: a new folder in runs/]")
]
Set = Annotated[
    list[str] | None,
    Option("--set", metavar="KEY=VALUE", help="A setting; see `uqrl list NAME`. Repeatable."),
]
Table = Annotated[Path, Argument(metavar="TABLE", help="CSV, TSV, xlsx, Parquet or JSON lines.")]
Task = Annotated[
    str | None, Option(metavar="classification|regression", help="[default: from the target]")
]
Ignore = Annotated[
    list[str] | None, Option(metavar="COLUMN", help="Leave a column out; repeatable.")
]
TensorBoard = Annotated[bool, Option("--tensorboard", help="Log to DIR/tensorboard.")]
Seed = Annotated[int, Option(help="Starts the random streams.")]
Device = Annotated[str, Option(metavar="auto|cpu|cuda", help="Where to compute.")]
UnusedDevice = Annotated[
    str, Option(metavar="auto|cpu|cuda", help="Checked only: this runs on the CPU.")
]
Text = Annotated[str | None, Option(metavar="COLUMN", help="The column of texts to embed.")]
Images = Annotated[str | None, Option(metavar="COLUMN", help="The column of image paths.")]
Encoder = Annotated[str | None, Option(metavar="NAME", help="A pretrained model's name or folder.")]
Json = Annotated[bool, Option("--json", help="Print one JSON object instead of tables.")]
Plot = Annotated[
    Path | None, Option(metavar="FILE", help="Draw a gridworld's routes in a new PNG, SVG or PDF.")
]
CheckpointSeconds = Annotated[float, Option(min=0, help="Least time between checkpoints.")]
RISKS = "mean, mean-std:L, quantile:A or cvar:A"

MOST_NAMES = 12  # of columns, in a line of output
_WORDS = {"true": True, "false": False, "none": None, "null": None}


def pairs(items: list[str] | None) -> dict[str, Any]:
    """Read `key=value` items. A value is a Python literal if it can be, and otherwise text."""
    values = {}
    for item in items or ():
        key, equals, text = (part.strip() for part in item.partition("="))
        if not (key and equals):
            raise UqrlError(f"Expected key=value, not {item!r}.")
        try:
            values[key] = _WORDS[text.lower()] if text.lower() in _WORDS else ast.literal_eval(text)
        except (ValueError, SyntaxError):
            values[key] = text
    return values


def settings(items: list[str] | None, kind: type[Settings], owner: str) -> dict[str, Any]:
    """Checked here, so that `--set steps=5` cannot pass for a keyword of the call."""
    kind.from_options(values := pairs(items), f"{owner} setting")
    return values


def names(given: list[str] | None) -> list[str]:
    """From an option that may be repeated, or hold a list with commas."""
    return [name.strip() for each in given or () for name in each.split(",") if name.strip()]


@contextmanager
def folder_for(out: Path | None, name: str) -> Iterator[Path]:
    """`out`, or a folder claimed under runs/, so that commands started together get one each."""
    if out:
        yield out
        return
    stem = "".join(c if c.isalnum() else "-" for c in name.lower())
    for number in itertools.count(1):
        path = Path("runs") / f"{stem[:100]}-{number}"
        try:
            path.mkdir(parents=True)
            break
        except FileExistsError:
            continue
        except OSError as error:
            raise UqrlError(f"Cannot make {path}: {error.strerror}. Give --out.") from error
    try:
        yield path
    finally:
        with suppress(OSError):
            os.removedirs(path)  # only if nothing was written

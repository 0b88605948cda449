"""Results as tables or as JSON."""

import json
import math
import re
import sys
from collections.abc import Iterable, Mapping, Sequence
from contextlib import AbstractContextManager, redirect_stdout
from pathlib import Path
from typing import TYPE_CHECKING, Any

from uqrl.core.numerals import figure

if TYPE_CHECKING:
    from uqrl.workflows.findings import Findings

_LONGEST_UNBROKEN = 40


def results_only() -> AbstractContextManager[Any]:
    """Send what a user's environment prints to stderr, so that stdout holds the result alone."""
    return redirect_stdout(sys.stderr)


def working(label: str) -> AbstractContextManager[Any]:
    """A spinner on stderr, if that is a terminal."""
    from rich.console import Console
    from rich.text import Text

    return Console(stderr=True).status(Text(label), refresh_per_second=4)


def print_json(result: Mapping[str, Any]) -> None:
    print(json.dumps(_without_nan(result), indent=2))


def say(json: bool, facts: Mapping[str, Any], text: str) -> None:
    print_json(facts) if json else print(text)


def print_records(rows: Sequence[Mapping[str, Any]]) -> None:
    """A table of rows that have the same keys, after an empty line; nothing if there are none."""
    if rows:
        print()
        print_table([key.replace("_", " ") for key in rows[0]], ([*row.values()] for row in rows))


def print_findings(found: "Findings", folder: Path, json: bool) -> None:
    for doubt in found.doubts:
        print(f"Warning: {doubt}", file=sys.stderr)
    files = {name: str(folder / f"{name}.csv") for name in found.tables}
    if json:
        paths = {"out": str(folder), "report": str(folder / "report.html"), "tables": files}
        print_json(paths | found.facts | {"warnings": found.doubts})
        return
    print(found.lead)
    for table in found.shown:
        rows = (
            [c if isinstance(c, str) else f"{c[0]} ({c[1]})" if c[1] else c[0] for c in row]
            for row in table.rows
        )
        print()
        print_table(
            [table.header[0] if len(found.shown) == 1 else table.caption, *table.header[1:]], rows
        )
    print(f"\nTables: {', '.join(files.values())}\nReport: {folder / 'report.html'}")


def print_table(header: Sequence[str], rows: Iterable[Sequence[Any]]) -> None:
    """Print with numbers right-aligned. Cells stay text: none is read as markup."""
    from rich import box
    from rich.console import Console
    from rich.table import Table

    body = list(rows)
    table = Table(box=box.SIMPLE_HEAD, pad_edge=False, show_edge=False)
    for index, name in enumerate(header):
        numeric = any(re.fullmatch(r"-?[\d.,]+", figure(row[index])) for row in body)
        whole = not index and all(len(figure(row[0])) <= _LONGEST_UNBROKEN for row in body)
        justify: Any = "right" if numeric else "left"
        table.add_column(name, justify=justify, overflow="fold", no_wrap=whole)
    for row in body:
        table.add_row(*map(figure, row))
    console = Console(markup=False, highlight=False, emoji=False)
    console.width = console.width if console.is_terminal else 120
    console.print(table)


def _without_nan(value: Any) -> Any:
    if isinstance(value, Mapping):
        return {key: _without_nan(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_without_nan(item) for item in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value

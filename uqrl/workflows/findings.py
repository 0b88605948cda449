"""What an analysis found: tables for the terminal and for files, and a page."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from uqrl.assess.intervals import mean_interval
from uqrl.core.numerals import figure
from uqrl.core.storage import new_folder
from uqrl.data.tables import write_table
from uqrl.report.charts import Curve, plot_bars
from uqrl.report.figures import panels
from uqrl.report.page import Section, Table, write_page


@dataclass(frozen=True)
class Findings:
    """The result of a command that analyses.

    Attributes:
        tables: each becomes NAME.csv.
        shown: in the terminal, and at the top of the page.
        sections: the rest of the page, made when it is written.
        facts: for JSON.
    """

    title: str
    lead: str
    tables: dict[str, pd.DataFrame]
    shown: Sequence[Table]
    sections: Callable[[], Iterable[Section]]
    facts: dict[str, Any] = field(default_factory=dict)
    doubts: list[str] = field(default_factory=list)

    def write(self, folder: Path) -> None:
        """Into a new or empty folder, whole or not at all."""

        def sections() -> Iterable[Section]:
            yield Section("results", "Results", "", self.shown)
            yield from self.sections()

        with new_folder(folder) as draft:
            for name, table in self.tables.items():
                write_table(draft / f"{name}.csv", table)
            write_page(draft / "report.html", self.title, self.lead, self.doubts, sections())


def cell(estimate: Sequence[float]) -> tuple[str, str]:
    """A figure, and its interval if it has one."""
    centre, low, high = (figure(float(part), 3) for part in estimate[:3])
    return centre or "undefined", f"{low} to {high}" if low != high else ""


def plain_table(caption: str, table: pd.DataFrame) -> Table:
    rows = [
        [(figure(v), "") if isinstance(v, float) else str(v) for v in row]
        for row in table.astype(object).to_numpy().tolist()
    ]
    return Table(caption, [str(name).replace("_", " ") for name in table], rows)


def over_seeds(
    caption: str, table: pd.DataFrame, by: list[str], labels: Mapping[str, str]
) -> Table:
    """A row for each group, with the mean and interval of each labelled column."""
    rows = [
        [*map(str, names), *(cell(mean_interval(group[column])) for column in labels)]
        for names, group in table.groupby(by, sort=False)
    ]
    return Table(caption, [*by, *labels.values()], rows)


def bars(table: pd.DataFrame, labels: dict[str, str], by: str = "head") -> Any:
    """A panel for each column, with a row for each group."""
    groups, plots = dict(list(table.groupby(by, sort=False))), {}
    for column, label in labels.items():
        estimates = np.array([mean_interval(group[column])[:3] for group in groups.values()], float)
        plots[label] = partial(
            plot_bars, list(map(str, groups)), {"": Curve(range(len(groups)), *estimates.T)}
        )
    return panels(plots, size=(3.7, 0.8 + 0.2 * len(groups)), legend=False)

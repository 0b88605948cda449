"""Named, scored runs side by side, and the tables that compare them."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, replace
from itertools import combinations
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from uqrl.agents.folder import AnyRun
from uqrl.assess.intervals import (
    Estimate,
    iqm_interval,
    mean_interval,
    probability_of_improvement,
)
from uqrl.workflows.measures import COMPARED, GAME_MEASURES, MEASURES, WORLD_MEASURES
from uqrl.workflows.scores import Scores, Scoring

_BUDGET_LABELS = {"steps", "episodes", "vary.steps", "vary.episodes"}
_MOST_RIVALS = 100  # in one world, past which pairs are too many to read


@dataclass(frozen=True)
class Names:
    """What a run is called: by its `labels` in tables, and as a contender in a world elsewhere."""

    labels: dict[str, Any]
    world: str
    contender: str

    @classmethod
    def of(
        cls,
        labels: Mapping[str, str],
        options: Mapping[str, Any],
        settings: Mapping[str, Any],
        name_risk: bool = False,
    ) -> "Names":
        """From the agent, env and risk, and the options and settings that tell runs apart."""
        plain = {name: _plain(value) for name, value in {**options, **settings}.items()}

        def listed(names: Mapping[str, Any]) -> list[str]:
            return [f"{name} {plain[name]}" for name in names if plain[name] is not None]

        risk = [labels["risk"]] if name_risk or labels["risk"] != "mean" else []
        return cls(
            {**labels, **plain},
            ", ".join([labels["env"], *listed(options)]),
            ", ".join([labels["agent"], *risk, *listed(settings)]),
        )

    def __str__(self) -> str:
        return f"{self.contender} on {self.world}"


@dataclass(frozen=True)
class Entry:
    """A run and its scores, or why there is none."""

    names: Names
    run: AnyRun | None = None
    scores: Scores | None = None
    error: str | None = None

    @property
    def folder(self) -> str | None:
        return self.run.path.name if self.run and self.run.path else None


@dataclass(frozen=True)
class Finished:
    names: Names
    run: Any
    scores: Scores

    def values(self, measure: str) -> "pd.Series[float]":
        """A value per seed. A chain that was never solved counts as solved after any other."""
        column = self.scores.seeds.reindex(columns=[measure])[measure]
        unsolved = measure == "solved_at" and self.run.config.solved_rule
        return column.fillna(np.inf) if unsolved else column

    def estimate(self, measure: str) -> Estimate:
        return (iqm_interval if MEASURES[measure].trimmed else mean_interval)(self.values(measure))


@dataclass(frozen=True)
class Study:
    """What `uqrl.load` gives for a study's folder. Each table is also a CSV there."""

    title: str
    entries: list[Entry]
    scoring: Scoring
    path: Path | None = None

    def __repr__(self) -> str:
        return f"<Study {self.title!r}: {len(self.entries)} cells, {len(self.failures())} failed>"

    def finished(self) -> list[Finished]:
        return [Finished(e.names, e.run, e.scores) for e in self.entries if e.run and e.scores]

    def part(self, *, games: bool) -> "Study":
        """Its runs of self-play, or the others."""
        return replace(
            self, entries=[e for e in self.entries if e.run and e.run.config.plays == games]
        )

    def failures(self) -> list[Entry]:
        return [entry for entry in self.entries if entry.error]

    def caveats(self) -> list[str]:
        """What a reader of the figures must know."""
        said = [f"{entry.names} failed. {entry.error}" for entry in self.failures()]
        for cell in self.finished():
            seeds, settings = cell.scores.seeds, cell.run.config.settings
            if lost := int(seeds["diverged"].sum()):
                said.append(
                    f"{cell.names}: {lost} of {len(seeds)} seeds diverged and were stopped. The "
                    "final figures leave them out."
                )
            if cell.run.config.plays:
                unjudged = (
                    f"{cell.names} trained on your own code. Judge it with uqrl exploit and --env."
                )
                said += [unjudged] * ("gap" not in seeds)
                continue
            wait = max(getattr(settings, name, 0) for name in ("warmup", "train_every"))
            if seeds["steps"].max() < wait:
                said.append(f"{cell.names} ended before its first update, at step {wait:,}.")
            if seeds["sampled_episodes"].isna().all():
                said.append(
                    f"{cell.names} trained on your own code, which a run does not store, so its "
                    "final policies are not judged here. Use uqrl evaluate with --env."
                )
        for world, cells in self.worlds().items():
            schedules = [cell.run.config.schedule for cell in cells]
            budgets = dict.fromkeys(f"{each.budget:,} {each.unit}" for each in schedules)
            if len(budgets) > 1 and not all(c.names.labels.keys() & _BUDGET_LABELS for c in cells):
                said.append(f"The runs on {world} had different budgets: {', '.join(budgets)}.")
        return said

    def worlds(self) -> dict[str, list[Finished]]:
        worlds = defaultdict(list)
        for cell in self.finished():
            worlds[cell.names.world].append(cell)
        return dict(worlds)

    def label(self, measure: str) -> str:
        return MEASURES[measure].label.format(tail=self.scoring.tail)

    def telling(self, cells: list[Finished] | None = None) -> list[str]:
        """The measures that say something of some cells, or of all, which no other says."""
        table = pd.concat([cell.scores.seeds for cell in cells or self.finished()])
        played = [name for name in GAME_MEASURES if name in table]
        if "mean" not in table:
            return played
        chain = any(cell.run.config.solved_rule for cell in cells or self.finished())
        judged, hazards = table["mean"].notna().any(), (table["cost"] != table["falls"]).any()
        falls = table["falls"].any() or table["fall_probability"].any()
        shown = {
            "falls": falls,
            "cost": hazards,
            "solved_at": chain,
            "recent_return": not judged,
            "mean": judged,
            "cvar": judged and (falls or hazards or (table["sd"] > 1e-9).any()),
            "fall_probability": judged and falls,
            "cost_probability": judged and hazards,
            "regret": table["regret"].notna().any(),
        }
        return [name for name in WORLD_MEASURES if shown[name]] + played

    def results(self) -> pd.DataFrame:
        """A row per cell and seed. A cell that failed has one row, with its `error`."""
        tables = [
            _labelled(
                entry.names, entry.scores.seeds if entry.scores else pd.DataFrame(index=[0])
            ).assign(
                status="failed" if entry.error else "done", run=entry.folder, error=entry.error
            )
            for entry in self.entries
        ]
        table = _joined(tables)
        last = ["status", "run", "error"]
        return table[[*table.columns.drop(last), *last]] if tables else table

    def summary(self) -> pd.DataFrame:
        """A row per cell and measure: its mean and its interquartile mean, with intervals."""
        tables = []
        for cell in self.finished():
            values = np.column_stack([cell.values(name) for name in MEASURES])
            mean, iqm = mean_interval(values), iqm_interval(values)
            table = pd.DataFrame({"measure": list(MEASURES), "seeds": mean.values})
            table[["mean", "mean_low", "mean_high"]] = np.column_stack(mean[:3])
            table[["iqm", "iqm_low", "iqm_high"]] = np.column_stack(iqm[:3])
            tables.append(_labelled(cell.names, table[table["seeds"] > 0]))
        return _joined(tables)

    def comparisons(self) -> pd.DataFrame:
        """For two contenders in one world, the chance that a seed of the first does better."""
        rows = []
        for world, cells in self.worlds().items():
            for first, second in combinations(cells if len(cells) <= _MOST_RIVALS else [], 2):
                for name in COMPARED:
                    signed = (MEASURES[name].better * c.values(name) for c in (first, second))
                    chance = probability_of_improvement(*(v.round(9) for v in signed))
                    if chance.values:
                        pair = (first.names.contender, second.names.contender)
                        rows.append((world, *pair, name, *chance[:3]))
        columns = ["world", "contender", "rival", "measure", "probability", "low", "high"]
        return pd.DataFrame(rows, columns=columns)

    def shifts(self) -> pd.DataFrame:
        """A row per cell, shift and seed."""
        return _joined([_labelled(cell.names, cell.scores.shifts) for cell in self.finished()])


def _labelled(names: Names, table: pd.DataFrame) -> pd.DataFrame:
    return pd.concat([pd.DataFrame(names.labels, index=table.index), table], axis=1)


def _joined(tables: list[pd.DataFrame]) -> pd.DataFrame:
    return pd.concat(tables, ignore_index=True) if tables else pd.DataFrame()


def _plain(value: Any) -> Any:
    """A value that fits in one cell of a table."""
    value = value.tolist() if hasattr(value, "tolist") else value
    if isinstance(value, list | tuple):
        return "x".join(map(str, value))
    if isinstance(value, bool | int | float | None):
        return value
    return "/".join(line.strip() for line in str(value).strip().splitlines())

"""A run's figures over seeds, beside the exact optimum where there is one."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import pandas as pd

from uqrl.agents.evaluation import Verdict
from uqrl.agents.games.run import GameRun
from uqrl.agents.run import Run
from uqrl.assess.intervals import Estimate, mean_interval
from uqrl.core.risk import Risk
from uqrl.workflows.optima import optimum

# In states x horizon. Past these, the table that closes training leaves the exact figures out.
_QUICK_TO_EVALUATE, _QUICK_TO_SOLVE_FOR_RISK = 1_000_000, 12_000
_PLAY_LABELS = {
    "steps": "moves",
    "exploitability": "exact exploitability",
    "disagreement": "disagreement between members, nats",
    "training_return": "return in self-play",
    "attacked_return": "return against an exploiter",
    "gap": "gap between those",
}
_JSON_KEYS = ("mean", "low", "high", "values", "optimum")


@dataclass(frozen=True)
class Line:
    label: str
    estimate: Estimate
    optimum: float | None = None


@dataclass
class Overview:
    """Figures by column name, the table of seeds that they come from, and remarks."""

    env: str
    risk: Risk
    seeds: pd.DataFrame
    lines: dict[str, Line] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)

    def add(self, column: str, label: str, optimum: float | None = None) -> None:
        self.lines[column] = Line(label, mean_interval(self.seeds[column]), optimum)

    def as_json(self) -> dict[str, Any]:
        figures = {
            name: dict(zip(_JSON_KEYS, (*line.estimate, line.optimum), strict=True))
            for name, line in self.lines.items()
        }
        seeds = self.seeds.to_dict("records")
        return {"risk": str(self.risk), "figures": figures, "seeds": seeds, "notes": self.notes}


def of_play(run: GameRun, table: pd.DataFrame) -> Overview:
    """From a table of `GameRun`'s, with a row for each seed."""
    overview = Overview(run.config.env.label, run.config.risk, table)
    for column in table.columns.drop(["seed", "diverged"], errors="ignore"):
        overview.add(column, _PLAY_LABELS.get(column, column.replace("_", " ")))
    return overview


def of_training(run: Run | GameRun) -> Overview:
    """What happened in training and, in a built-in world, how good the final policies are."""
    summary = run.summary()
    if isinstance(run, GameRun):
        return of_play(run, summary.merge(run.evaluate(device="cpu")))
    overview = Overview(run.config.env.label, run.config.risk, summary)
    overview.add("steps", "steps")
    overview.add("episodes", "episodes")
    overview.add("recent_return", "return, late in training")
    if summary["cost"].any():
        overview.add("falls", "falls in training")
        if (summary["cost"] != summary["falls"]).any():
            overview.add("cost", "cost in training")
    if run.config.solved_rule:
        if solved := summary["solved_at"].count():
            overview.add("solved_at", "solved at episode")
        overview.notes.append(f"Solved by {solved} of {len(summary)} seeds.")
    if run.config.env.built_in:
        model = run.source().require_model()
        if (size := model.states * model.horizon) <= _QUICK_TO_EVALUATE:
            quick = run.config.risk.neutral or size <= _QUICK_TO_SOLVE_FOR_RISK
            final = of_evaluation(run, with_optimum=quick, device="cpu")
            overview.seeds = summary.join(final.seeds.drop(columns=["seed", "episodes"]))
            overview.lines |= final.lines
            overview.notes += final.notes
    if lost := summary["seed"][summary["diverged"]].tolist():
        overview.notes.append(f"Seeds that diverged and were stopped: {', '.join(map(str, lost))}.")
    return overview


def of_evaluation(
    run: Run,
    *,
    risk: str | None = None,
    env_options: Mapping[str, Any] | None = None,
    with_optimum: bool = True,
    **sampling: Any,
) -> Overview:
    """The greedy policies' figures. The other arguments are those of `Run.evaluate`."""
    measure, source = Risk.parse(risk or run.config.risk), run.source(env_options=env_options)
    table = run.evaluate(risk=measure, env_options=env_options, **sampling)
    overview = Overview(source.recipe.label, measure, table)
    known = optimum(source, measure) if with_optimum else None
    best = {n: float(v[0]) for n, v in Verdict.of(known).columns(measure).items()} if known else {}
    costs, falls = table["cost_probability"], table["fall_probability"]
    can_fall = source.model is not None and source.model.falls.any()
    for column, label, telling in [
        ("value", str(measure), not measure.neutral),
        ("mean", "mean return", True),
        ("fall_probability", "chance of a fall", can_fall or falls.any()),
        ("cost_probability", "chance of any cost", (costs > falls + 1e-9).any()),
    ]:
        if telling:
            overview.add(column, f"greedy policy: {label}", best.get(column))
    if episodes := int(table["episodes"].max()):
        overview.notes.append(f"Greedy figures are from {episodes:,} episodes per seed.")
    elif best and table["value"].notna().any():
        optimal = (table["value"] >= best["value"] - 1e-6 * max(1, abs(best["value"]))).sum()
        overview.notes.append(
            f"Greedy figures are exact. Optimal: {optimal} of {len(table)} seeds."
        )
    return overview

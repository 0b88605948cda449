"""What a study or a report says of each seed of a run."""

import json
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from uqrl.agents.evaluation import Verdict
from uqrl.agents.games.run import GameRun
from uqrl.agents.run import SAMPLED_EPISODES, Run
from uqrl.agents.table import AGENTS
from uqrl.core.distributions import Atoms
from uqrl.core.risk import Risk
from uqrl.envs.sources import Source
from uqrl.workflows.optima import optimum

DEFAULT_TAIL = 0.1
AS_TRAINED = "as trained"
_TRAINING = ("seed", "steps", "episodes", "falls", "cost", "solved_at", "recent_return", "diverged")
_FINAL = ("value", "mean", "sd", "cvar", "fall_probability", "cost_probability")
COLUMNS = (
    "agent",
    "env",
    "risk",
    "status",
    "run",
    "error",
    *_TRAINING,
    *_FINAL,
    "regret",
    "sampled_episodes",
)
_USUAL = 0.99  # an alarm is an epistemic sd above this quantile of those met as trained
_MOST_RETURNS = 60
_SEEDS_AT_ONCE = 32


@dataclass(frozen=True)
class Scores:
    """A run's figures.

    Attributes:
        seeds: a row per seed.
        shifts: a row per shift and seed.
        returns: the final policies' returns and their probabilities, over all seeds.
    """

    seeds: pd.DataFrame
    shifts: pd.DataFrame
    returns: pd.DataFrame

    def to_json(self) -> str:
        return json.dumps({name: table.to_dict("list") for name, table in vars(self).items()})

    @classmethod
    def from_json(cls, fields: Mapping[str, Any]) -> "Scores":
        return cls(**{name: pd.DataFrame(columns) for name, columns in fields.items()})


@dataclass(frozen=True)
class Scoring:
    """How final policies are judged.

    Attributes:
        tail: the share of worst episodes in the `cvar` column.
        shifts: named changes to the environment's options, in which to judge them too.
    """

    tail: float = DEFAULT_TAIL
    shifts: Mapping[str, Mapping[str, Any]] = field(default_factory=dict)

    def score(self, run: Run | GameRun, seed: int = 0) -> Scores:
        if isinstance(run, GameRun):
            return Scores(_judged_in_play(run, seed), pd.DataFrame(), pd.DataFrame())
        table = run.summary()
        if not run.has_environment:
            blank = dict.fromkeys((*_FINAL, "regret", "sampled_episodes"), np.nan)
            return Scores(table.assign(**blank), pd.DataFrame(), pd.DataFrame())
        source = run.source()
        verdict = _judged(run, source, seed)
        final = self._figures(run, verdict)
        table = table.join(final[list(_FINAL)]).assign(
            regret=_regret(run, source, verdict, final["value"]), sampled_episodes=verdict.episodes
        )
        returns = _pooled(verdict, torch.tensor(~table["diverged"].to_numpy()))
        return Scores(table, self._shifted(run, verdict), returns)

    def _figures(self, run: Run, verdict: Verdict) -> pd.DataFrame:
        cvar = Risk("cvar", self.tail).of(verdict.returns).numpy()
        return run.tabulate(verdict.columns(run.config.risk) | {"cvar": cvar})

    def _shifted(self, run: Run, trained: Verdict) -> pd.DataFrame:
        """Each shift's figures, with the epistemic sd of the actions taken and its alarms."""
        if not self.shifts:
            return pd.DataFrame()
        verdicts = {AS_TRAINED: trained} | {
            name: _judged(run, run.source(env_options=changes))
            for name, changes in self.shifts.items()
        }
        doubts = trained.visits is not None and "epistemic" in AGENTS[run.config.agent].beliefs
        sds = _epistemic_sds(run) if doubts else None
        tables = []
        for name, verdict in verdicts.items():
            table = self._figures(run, verdict)[["seed", *_FINAL]]
            table = table.assign(epistemic=np.nan, alarm_rate=np.nan)
            if sds is not None and trained.visits is not None and verdict.visits is not None:
                usual, now = _over_steps(sds, trained.visits), _over_steps(sds, verdict.visits)
                alarms = now.values > usual.quantile(_USUAL)[:, None]
                table["epistemic"], table["alarm_rate"] = (
                    now.mean.numpy(),
                    now.expect(alarms).numpy(),
                )
            table.insert(0, "shift", name)
            tables.append(table)
        return pd.concat(tables, ignore_index=True)


def _judged_in_play(run: GameRun, seed: int) -> pd.DataFrame:
    table = run.summary().assign(seconds=run.seconds / run.config.schedule.seeds)
    return table.merge(run.exploit(seed=seed, device="cpu")) if run.has_environment else table


def _over_steps(by_pair: Tensor, visits: Tensor) -> Atoms:
    """Each seed's distribution of a number over the steps of its episodes."""
    return Atoms(by_pair.flatten(1).double(), visits.flatten(1) / visits.sum((1, 2))[:, None])


def _judged(run: Run, source: Source, seed: int = 0) -> Verdict:
    episodes = max(run.config.schedule.eval_episodes, SAMPLED_EPISODES)
    return run.judge(source, episodes, seed=seed)


def _regret(run: Run, source: Source, verdict: Verdict, values: "pd.Series[float]") -> Any:
    """How far each policy's own risk falls short of the best, where both are exact."""
    outcomes = None if verdict.episodes else optimum(source, run.config.risk)
    best = float(run.config.risk.of(outcomes.returns)) if outcomes else np.nan
    return (best - values).round(9).clip(lower=0) + 0.0  # rounding must not read as regret


def _epistemic_sds(run: Run) -> Tensor:
    """`seeds x states x actions`."""
    seeds, parts = range(run.config.schedule.seeds), []
    for first in seeds[::_SEEDS_AT_ONCE]:
        learner = run.predictor(seeds[first : first + _SEEDS_AT_ONCE])
        parts.append(learner.belief(*learner.every_state()).epistemic.sqrt())
    return torch.cat(parts)


def _pooled(verdict: Verdict, seeds: Tensor) -> pd.DataFrame:
    """The returns of some seeds together, merged into narrow bins if they are many."""
    values = verdict.returns.values[seeds]
    weights = (
        torch.ones_like(values) if (given := verdict.returns.weights) is None else given[seeds]
    )
    returns, mass = values[weights > 0].numpy(), weights[weights > 0].numpy()
    distinct, bins = np.unique(returns, return_inverse=True)
    if len(distinct) > _MOST_RETURNS:
        edges = np.histogram_bin_edges(returns, _MOST_RETURNS)[1:-1]
        _, bins = np.unique(edges.searchsorted(returns), return_inverse=True)
    totals = np.bincount(bins, mass)
    means = np.bincount(bins, mass * returns) / totals
    return pd.DataFrame({"return": means, "probability": totals / totals.sum()})

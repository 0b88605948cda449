"""A run's results: its logs, its agents, and their evaluation."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import torch
from gymnasium import registry
from torch import Tensor

from uqrl.agents import evaluation
from uqrl.agents.agent import Agent
from uqrl.agents.config import RunConfig
from uqrl.agents.learner import Learner
from uqrl.agents.log import Columns, EpisodeLog
from uqrl.core.devices import pick_device
from uqrl.core.errors import UqrlError
from uqrl.core.risk import Risk
from uqrl.core.settings import number
from uqrl.core.streams import Streams
from uqrl.core.tensors import section
from uqrl.envs.outcomes import Outcomes
from uqrl.envs.sources import EnvLike, Source, reopen_source

RECENT_EPISODES, SAMPLED_EPISODES = 100, 20
_CPU = torch.device("cpu")


class Run:
    """What `train`, `resume` and `load` return.

    Attributes:
        config: the agent, its settings and risk, the environment and the budget.
        path: the run's folder, or None if it was not saved.
    """

    def __init__(
        self, config: RunConfig, state: Mapping[str, Tensor], path: Path | None, env: EnvLike | None
    ) -> None:
        self.config, self.path, self._env = config, path, env
        self._log = EpisodeLog.from_state(section(state, "log"))
        self._evaluations = section(state, "evaluation")
        self._legal = state["legal"].cpu()
        self._weights = {
            name: tensor.cpu()
            for name, tensor in section(state, "learner").items()
            if not name.startswith(("memory.", "adam.", "target."))  # only training needs these
        }

    def __repr__(self) -> str:
        config = self.config
        return (
            f"<Run of {config.agent} on {config.env.label}, risk {config.risk}: "
            f"{config.schedule.seeds} x {self._log.steps.max():,} steps>"
        )

    @property
    def has_environment(self) -> bool:
        """False if it trained on your own code, and that was not passed again."""
        return self._env is not None or self.config.env.built_in or self.config.env.name in registry

    def episodes(self) -> pd.DataFrame:
        """A row per finished training episode. `step` is the seed's total when it ended."""
        table = pd.DataFrame(self._log.columns(), copy=True)
        table.insert(1, "episode", self._log.numbers())
        return table if self.config.solved_rule else table.drop(columns="strayed")

    def summary(self) -> pd.DataFrame:
        """A row per seed.

        `recent_return` is the mean over the last tenth of its episodes, or at most 100.
        """
        log, columns = self._log, self._log.columns()
        seed, seeds = columns["seed"], len(log.steps)
        window = np.clip(log.episodes // 10, 1, RECENT_EPISODES)
        recent = log.numbers() > (log.episodes - window)[seed]
        totals = np.bincount(seed[recent], columns["return"][recent], seeds)
        return pd.DataFrame(
            {
                "seed": np.arange(seeds),
                "steps": log.steps,
                "episodes": log.episodes,
                "falls": np.bincount(seed[columns["fell"]], minlength=seeds),
                "cost": log.cost,
                "solved_at": log.solved_at(self.config.solved_rule),
                "recent_return": np.where(log.episodes > 0, totals / window, np.nan),
                "diverged": log.diverged,
            }
        )

    def evaluations(self) -> pd.DataFrame:
        """A row per seed for each evaluation that `eval_every` made during training."""
        table = pd.DataFrame({name: values.numpy() for name, values in self._evaluations.items()})
        if table.empty:
            return table
        order = ["seed", "step", *evaluation.COLUMNS]
        return table[order].sort_values(["seed", "step"], ignore_index=True)

    def tables(self) -> dict[str, pd.DataFrame]:
        """What its folder holds as CSV."""
        tables = {"episodes": self.episodes(), "summary": self.summary()}
        return tables | ({} if (more := self.evaluations()).empty else {"evaluations": more})

    def agent(self, seed: int = 0) -> Agent:
        """One seed's agent, on the CPU."""
        seed = int(number("seed", seed, 0, self.config.schedule.seeds - 1, whole=True))
        if self._log.diverged[seed]:
            raise UqrlError(
                f"Seed {seed} diverged at step {self._log.steps[seed]:,}: it has no agent."
            )
        learner = self.predictor(range(seed, seed + 1))
        return Agent(self.config, learner, self._legal[seed], seed)

    def evaluate(
        self,
        *,
        episodes: int | None = None,
        risk: str | Risk | None = None,
        env_options: Mapping[str, Any] | None = None,
        env: EnvLike | None = None,
        seed: int = 0,
        device: str = "auto",
    ) -> pd.DataFrame:
        """Judge each seed's greedy policy by its undiscounted return; a row per seed.

        Args:
            episodes: how many to sample. Left out, the result is exact where the dynamics are
                known (its `episodes` column is then 0), and from 20 episodes elsewhere.
            risk: what the `value` column measures, by default the run's risk. The agents still
                act on the risk that they were trained for.
            env_options: changes to the environment.
            env: another environment with the same spaces.
        """
        measure = Risk.parse(risk or self.config.risk)
        sampled = SAMPLED_EPISODES if episodes is None else episodes
        source = self.source(env, env_options)
        verdict = self.judge(
            source, sampled, prefer_exact=episodes is None, seed=seed, device=device
        )
        return self.tabulate(verdict.columns(measure))

    def judge(
        self,
        source: Source,
        episodes: int,
        *,
        prefer_exact: bool = True,
        seed: int = 0,
        device: str = "cpu",
    ) -> evaluation.Verdict:
        """The distributions behind `evaluate`."""
        chosen = pick_device(device)
        return evaluation.judge(
            self.config,
            self.predictor(device=chosen),
            source,
            episodes=int(number("episodes", episodes, 1, 1e7, whole=True)),
            streams=Streams.start(seed, self.config.schedule.seeds, chosen).fork("evaluation"),
            prefer_exact=prefer_exact,
        )

    def tabulate(self, columns: Columns) -> pd.DataFrame:
        """Figures of the final policies, with those of seeds that diverged left blank."""
        table = pd.DataFrame(columns)
        table.loc[self._log.diverged, table.columns.drop(["seed", "episodes"])] = np.nan
        return table

    def outcomes(
        self, *, env_options: Mapping[str, Any] | None = None, env: EnvLike | None = None
    ) -> Outcomes:
        """The exact return distribution and state visits of each seed's greedy policy."""
        source = self.source(env, env_options)
        return evaluation.exact(self.config, self.predictor(), source)

    def source(
        self, env: EnvLike | None = None, env_options: Mapping[str, Any] | None = None
    ) -> Source:
        """The run's environment, or a variant that its agents can act in."""
        source = reopen_source(self.config.env, self._env if env is None else env, env_options)
        source.require_spaces(self.config.spaces)
        return source

    def predictor(self, seeds: range | None = None, device: torch.device = _CPU) -> Learner:
        """Some seeds' final learners, or all, as one that only predicts."""
        seeds = seeds or range(self.config.schedule.seeds)
        return self.config.predictor(self._weights, seeds, device)

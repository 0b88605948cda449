"""The full description of a run, as `run.json` holds it."""

import json
from collections.abc import Mapping
from dataclasses import asdict, dataclass
from typing import Annotated, Any

import numpy as np
import torch
from torch import Tensor

from uqrl.agents.games.table import PLAYERS
from uqrl.agents.learner import Learner, Task, restore
from uqrl.agents.table import AGENTS, require_actions, risk_for, settings_of
from uqrl.core.errors import UqrlError
from uqrl.core.risk import Risk
from uqrl.core.settings import About, Settings
from uqrl.core.streams import Streams
from uqrl.envs.model import SolvedRule
from uqrl.envs.sources import Recipe, Source
from uqrl.envs.spaces import Spaces

FORMAT = 1
DEFAULT_STEPS = 10_000
_MOST = 10**12


@dataclass(frozen=True)
class Schedule(Settings):
    """How many learners train, and for how long."""

    seeds: Annotated[int, About("independent learners", 1)]
    seed: Annotated[int, About("starts their random streams", 0, 10**15)] = 0
    steps: Annotated[int | None, About("environment steps per seed", 1, _MOST)] = None
    episodes: Annotated[int | None, About("episodes per seed", 1, _MOST)] = None
    eval_every: Annotated[int | None, About("steps between greedy evaluations", 1, _MOST)] = None
    eval_episodes: Annotated[int, About("episodes per sampled evaluation", 1)] = 10
    tensorboard: Annotated[bool, About("whether to write TensorBoard logs")] = False

    def __post_init__(self) -> None:
        super().__post_init__()
        if (self.steps is None) == (self.episodes is None):
            raise UqrlError("Give the budget as steps or as episodes, not both.")

    @property
    def unit(self) -> str:
        return "steps" if self.steps else "episodes"

    @property
    def budget(self) -> int:
        return self.steps or self.episodes or 0


@dataclass(frozen=True)
class RunConfig:
    agent: str
    settings: Settings
    risk: Risk
    schedule: Schedule
    env: Recipe
    spaces: Spaces
    solved_rule: SolvedRule | None

    def __post_init__(self) -> None:
        if not self.plays:
            require_actions(self.agent, self.spaces)

    @property
    def plays(self) -> bool:
        """Whether this is a run of self-play."""
        return self.agent in PLAYERS

    @classmethod
    def of(
        cls,
        agent: str,
        source: Source,
        risk: str | Risk | None,
        settings: Mapping[str, Any],
        **schedule: Any,
    ) -> "RunConfig":
        """From a user's words, with defaults for what they leave out."""
        if schedule.get("steps") is None and schedule.get("episodes") is None:
            schedule["steps"] = DEFAULT_STEPS
        return cls(
            agent,
            AGENTS[agent].settings.from_options(settings, f"{agent} setting"),
            risk_for(agent, risk),
            Schedule(**schedule),
            source.recipe,
            source.spaces,
            source.solved_rule,
        )

    @property
    def risk_scope(self) -> str:
        """`episode` if the risk is of the whole episode's return, or `step` if of the rest."""
        whole = not self.risk.neutral and self.risk.kind in AGENTS[self.agent].episode_risks
        return "episode" if whole else "step"

    def learner_class(self) -> type[Learner]:
        return AGENTS[self.agent].learner_class().suited_to(self.spaces)

    def task(self, steps: int) -> Task:
        return Task(self.settings, self.spaces, self.risk, steps)

    def predictor(self, state: Mapping[str, Tensor], seeds: range, device: torch.device) -> Learner:
        """A learner that only predicts, from some seeds of a learner's `state`."""
        learner = self.learner_class()(self.task(0), Streams.start(0, len(seeds), device))
        restore(learner.state(), {name: t[seeds.start : seeds.stop] for name, t in state.items()})
        learner.refresh()
        return learner

    def to_json(self) -> str:
        fields = asdict(self) | {"risk": str(self.risk), "risk_scope": self.risk_scope}
        return json.dumps({"format": FORMAT} | fields, indent=2, default=_plain) + "\n"

    @classmethod
    def from_json(cls, fields: Mapping[str, Any]) -> "RunConfig":
        if fields["format"] != FORMAT:
            raise UqrlError(
                f"This run has format {fields['format']}, and this release reads format {FORMAT}. "
                "Upgrade uqrl."
            )
        return cls(
            fields["agent"],
            settings_of(fields["agent"]).from_options(fields["settings"], "setting"),
            Risk.parse(fields["risk"]),
            Schedule(**fields["schedule"]),
            Recipe(**fields["env"]),
            Spaces(**fields["spaces"]),
            fields["solved_rule"] and SolvedRule(**fields["solved_rule"]),
        )


def _plain(value: Any) -> Any:
    if isinstance(value, np.generic):
        return value.item()
    raise UqrlError(
        f"The environment option {value!r} cannot be stored as JSON. Pass a function that makes "
        "the environment with it."
    )

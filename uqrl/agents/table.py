"""The agents, by name."""

from dataclasses import dataclass
from pkgutil import resolve_name
from typing import TYPE_CHECKING

from uqrl.agents.settings import (
    DQNRPSettings,
    DQNSettings,
    QRDQNSettings,
    SafeExplorerSettings,
    UADQNSettings,
)
from uqrl.core.errors import UqrlError
from uqrl.core.registry import Registry
from uqrl.core.risk import KINDS, Risk
from uqrl.core.settings import Settings

if TYPE_CHECKING:
    from uqrl.agents.learner import Learner

CHECKPOINT_SECONDS = 5.0


@dataclass(frozen=True)
class AgentRow:
    """An agent.

    Attributes:
        learner: its class, or `module:Class` to import it on first use.
        risks: the kinds of risk that it can act on.
        episode_risks: those that it takes over the whole episode; the others are per step.
    """

    summary: str
    learner: "str | type[Learner]"
    settings: type[Settings]
    risks: tuple[str, ...] = ("mean",)
    default_risk: str = "mean"
    episode_risks: tuple[str, ...] = ()

    def learner_class(self) -> "type[Learner]":
        return resolve_name(self.learner) if isinstance(self.learner, str) else self.learner


AGENTS = Registry(
    "agent",
    {
        "safe-explorer": AgentRow(
            "explores deeply and falls rarely; cvar is of the whole episode",
            "uqrl.agents.safe_explorer:SafeExplorer",
            SafeExplorerSettings,
            risks=("mean", "mean-std", "cvar"),
            episode_risks=("cvar",),
        ),
        "dqn": AgentRow("deep Q-learning, epsilon-greedy", "uqrl.agents.dqn:DQN", DQNSettings),
        "qrdqn": AgentRow(
            "quantile regression DQN, acting on any risk",
            "uqrl.agents.qrdqn:QRDQN",
            QRDQNSettings,
            risks=KINDS,
        ),
        "dqnrp": AgentRow(
            "an ensemble with randomized priors, for deep exploration",
            "uqrl.agents.dqnrp:DQNRP",
            DQNRPSettings,
        ),
        "uadqn": AgentRow(
            "explores on epistemic uncertainty, avoids aleatoric",
            "uqrl.agents.uadqn:UADQN",
            UADQNSettings,
            risks=("mean", "mean-std"),
            default_risk="mean-std:0.5",
        ),
    },
)


def risk_for(agent: str, risk: str | Risk | None) -> Risk:
    """The risk that `agent` is to act on, or an error that names the agents which can."""
    row = AGENTS[agent]
    parsed = Risk.parse(row.default_risk if risk is None else risk)
    if parsed.kind not in row.risks:
        able = ", ".join(name for name, other in AGENTS.items() if parsed.kind in other.risks)
        raise UqrlError(
            f"{agent} cannot use the risk {parsed}: it takes only {' or '.join(row.risks)}. "
            f"Agents that can: {able}."
        )
    return parsed

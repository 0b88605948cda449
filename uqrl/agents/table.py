"""The agents, by name."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

from uqrl.agents.games.table import PLAYERS
from uqrl.agents.settings import (
    DQNRPSettings,
    DQNSettings,
    PPOSettings,
    QRDQNSettings,
    SACSettings,
    SafeExplorerSettings,
    TQCSettings,
    UADQNSettings,
)
from uqrl.core.errors import UqrlError
from uqrl.core.registry import Registry, imported
from uqrl.core.risk import KINDS, Risk
from uqrl.core.settings import Settings

if TYPE_CHECKING:
    from uqrl.agents.learner import Learner
    from uqrl.envs.spaces import Spaces

CHECKPOINT_SECONDS = 5.0


@dataclass(frozen=True)
class AgentRow:
    """An agent.

    Attributes:
        learner: its class, or `module:Class` to import it on first use.
        risks: the kinds of risk that it can act on.
        episode_risks: those that it takes over the whole episode; the others are per step.
        actions: the kinds of action that it can take.
        masks: whether it keeps to an environment's action masks.
        beliefs: which of `mean`, `epistemic` and `aleatoric` it estimates for each action.
    """

    summary: str
    learner: "str | type[Learner]"
    settings: type[Settings]
    risks: tuple[str, ...] = ("mean",)
    default_risk: str = "mean"
    episode_risks: tuple[str, ...] = ()
    actions: tuple[str, ...] = ("discrete",)
    masks: bool = True
    beliefs: tuple[str, ...] = ()

    def can_act_in(self, spaces: "Spaces") -> bool:
        return spaces.action_kind in self.actions and (self.masks or not spaces.masked)

    def learner_class(self) -> "type[Learner]":
        return imported(self.learner)


AGENTS = Registry(
    "agent",
    {
        "safe-explorer": AgentRow(
            "explores deeply and falls rarely; cvar is of the whole episode",
            "uqrl.agents.safe_explorer:SafeExplorer",
            SafeExplorerSettings,
            risks=("mean", "mean-std", "cvar"),
            episode_risks=("cvar",),
            beliefs=("mean", "epistemic", "aleatoric"),
        ),
        "dqn": AgentRow(
            "deep Q-learning, epsilon-greedy", "uqrl.agents.dqn:DQN", DQNSettings, beliefs=("mean",)
        ),
        "qrdqn": AgentRow(
            "quantile regression DQN, acting on any risk",
            "uqrl.agents.qrdqn:QRDQN",
            QRDQNSettings,
            risks=KINDS,
            beliefs=("mean", "aleatoric"),
        ),
        "dqnrp": AgentRow(
            "an ensemble with randomized priors, for deep exploration",
            "uqrl.agents.dqnrp:DQNRP",
            DQNRPSettings,
            beliefs=("mean", "epistemic"),
        ),
        "uadqn": AgentRow(
            "explores on epistemic uncertainty, avoids aleatoric",
            "uqrl.agents.uadqn:UADQN",
            UADQNSettings,
            risks=("mean", "mean-std"),
            default_risk="mean-std:0.5",
            beliefs=("mean", "epistemic", "aleatoric"),
        ),
        "sb3:dqn": AgentRow(
            "Stable-Baselines3's DQN",
            "uqrl.agents.sb3.values:DQN",
            DQNSettings,
            masks=False,
            beliefs=("mean",),
        ),
        "sb3:qrdqn": AgentRow(
            "sb3-contrib's QR-DQN, acting on any risk",
            "uqrl.agents.sb3.values:QRDQN",
            QRDQNSettings,
            risks=KINDS,
            masks=False,
            beliefs=("mean", "aleatoric"),
        ),
        "sb3:ppo": AgentRow(
            "Stable-Baselines3's PPO, for discrete or continuous actions",
            "uqrl.agents.sb3.ppo:PPO",
            PPOSettings,
            actions=("discrete", "continuous"),
            masks=False,
        ),
        "sb3:sac": AgentRow(
            "Stable-Baselines3's SAC, for continuous actions",
            "uqrl.agents.sb3.critics:SAC",
            SACSettings,
            actions=("continuous",),
            masks=False,
        ),
        "sb3:tqc": AgentRow(
            "sb3-contrib's TQC, for continuous actions and any risk",
            "uqrl.agents.sb3.critics:TQC",
            TQCSettings,
            risks=KINDS,
            actions=("continuous",),
            masks=False,
        ),
    },
)


def settings_of(agent: str) -> type[Settings]:
    """Of an agent, or of a self-play learner."""
    return PLAYERS[agent].settings if agent in PLAYERS else AGENTS[agent].settings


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


def require_actions(agent: str, spaces: "Spaces") -> None:
    """An error that names the agents which can act in `spaces`, unless `agent` is one."""
    if not AGENTS[agent].can_act_in(spaces):
        able = ", ".join(name for name, row in AGENTS.items() if row.can_act_in(spaces))
        kind = "masked" if spaces.masked else spaces.action_kind
        raise UqrlError(
            f"The environment's actions are {kind}, which {agent} cannot take. "
            f"Agents that can: {able}."
        )

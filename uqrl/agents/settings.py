"""Each agent's settings. The CLI, stored runs and the reference all read these."""

from dataclasses import dataclass
from typing import Annotated

from uqrl.core.errors import UqrlError
from uqrl.core.settings import About, Settings

Hidden = Annotated[tuple[int, ...], About("widths of the hidden layers", 1)]
LearningRate = Annotated[float, About("Adam's step size", 0, 1e38)]
BatchSize = Annotated[int, About("transitions per update", 1)]
Gamma = Annotated[float, About("the discount", 0, 1)]
BufferSize = Annotated[int, About("transitions that each seed remembers", 1)]
Warmup = Annotated[int, About("steps before the first update", 0)]
TargetEvery = Annotated[int, About("steps between copies to the target network", 1)]
TrainEvery = Annotated[int, About("steps between rounds of updates", 1)]
Updates = Annotated[int, About("updates per round", 1, 10_000)]
Quantiles = Annotated[int, About("quantiles of the return per action", 1)]
Members = Annotated[int, About("members of the ensemble", 1)]
Gain = Annotated[float, About("scale of the orthogonal initial weights", 1e-3)]
PriorScale = Annotated[float, About("weight of each member's frozen random network", 0)]


@dataclass(frozen=True)
class ReplaySettings(Settings):
    """What every agent that learns values from replay has."""

    hidden: Hidden = (64, 64)
    learning_rate: LearningRate = 1e-3
    batch_size: BatchSize = 64
    gamma: Gamma = 0.99
    buffer_size: BufferSize = 100_000
    warmup: Warmup = 500
    train_every: TrainEvery = 1
    updates: Updates = 1
    target_every: TargetEvery = 100


@dataclass(frozen=True)
class DQNSettings(ReplaySettings):
    epsilon: Annotated[float, About("final chance of a random action", 0, 1)] = 0.05
    exploration_steps: Annotated[int, About("steps over which that chance falls from 1", 1)] = 2000


@dataclass(frozen=True)
class QRDQNSettings(DQNSettings):
    quantiles: Quantiles = 50


@dataclass(frozen=True)
class DQNRPSettings(ReplaySettings):
    hidden: Hidden = (50, 50)
    batch_size: BatchSize = 128
    warmup: Warmup = 128
    target_every: TargetEvery = 4
    members: Members = 20
    prior_scale: PriorScale = 5.0
    bootstrap: Annotated[float, About("chance that a member learns from a transition", 0, 1)] = 0.5


@dataclass(frozen=True)
class UADQNSettings(ReplaySettings):
    hidden: Hidden = (100, 100)
    learning_rate: LearningRate = 2e-3
    gamma: Gamma = 1.0
    quantiles: Quantiles = 50
    beta: Annotated[float, About("epistemic sds of noise on the action values", 0)] = 2.0
    noise: Annotated[float, About("assumed sd of the data, which weights the anchors", 0)] = 1.0
    gain: Gain = 3.0


@dataclass(frozen=True)
class SafeExplorerSettings(ReplaySettings):
    """A finite world uses only `gamma`, `optimism` and the settings marked finite."""

    learning_rate: LearningRate = 2e-3
    warmup: Warmup = 64
    train_every: TrainEvery = 2
    target_every: TargetEvery = 25
    members: Members = 4
    quantiles: Quantiles = 16
    prior_scale: PriorScale = 1.0
    gain: Gain = 3.0
    lookahead: Annotated[int, About("most steps of reward in a target", 1, 100)] = 8
    optimism: Annotated[float, About("scales the assumed worth of the unknown", 0)] = 1.2
    plan_every: Annotated[int, About("finite: steps between plans", 1)] = 10
    sweeps: Annotated[int, About("finite: backups of every state per plan", 1, 10_000)] = 10
    outcomes: Annotated[int, About("finite: outcomes kept per state and action", 2)] = 16
    levels: Annotated[int, About("finite: levels of return needed, for cvar", 8)] = 128


@dataclass(frozen=True)
class PPOSettings(Settings):
    """Stable-Baselines3's defaults."""

    hidden: Hidden = (64, 64)
    learning_rate: LearningRate = 3e-4
    batch_size: Annotated[int, About("transitions per update", 2)] = 64
    gamma: Gamma = 0.99
    train_every: Annotated[int, About("steps in each rollout", 2)] = 2048
    epochs: Annotated[int, About("passes over each rollout", 1)] = 10
    gae_lambda: Annotated[float, About("weight of later steps in the advantage", 0, 1)] = 0.95
    clip: Annotated[float, About("bound on the change in an action's probability", 0)] = 0.2
    entropy: Annotated[float, About("weight of the entropy bonus", 0)] = 0.0


@dataclass(frozen=True)
class SACSettings(Settings):
    """Stable-Baselines3's defaults."""

    hidden: Hidden = (256, 256)
    learning_rate: LearningRate = 3e-4
    batch_size: BatchSize = 256
    gamma: Gamma = 0.99
    buffer_size: BufferSize = 1_000_000
    warmup: Warmup = 100
    train_every: TrainEvery = 1
    updates: Updates = 1
    tau: Annotated[float, About("share by which the target follows each update", 0, 1)] = 0.005


@dataclass(frozen=True)
class TQCSettings(SACSettings):
    quantiles: Quantiles = 25
    dropped: Annotated[int, About("top quantiles of each critic left out of the target", 0)] = 2

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.dropped >= self.quantiles:
            raise UqrlError(f"dropped must be fewer than the {self.quantiles} quantiles.")

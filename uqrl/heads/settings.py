"""Each supervised head's settings. The estimators, the CLI and stored models all read these."""

from dataclasses import dataclass
from typing import Annotated

from uqrl.core.settings import About, Settings

Members = Annotated[int, About("networks in the ensemble", 1, 1000)]
Dropout = Annotated[float, About("chance that a hidden unit is dropped", 0, 0.95)]
Draws = Annotated[int, About("draws in a belief", 2, 10_000)]


@dataclass(frozen=True)
class NetworkSettings(Settings):
    """What every head that is trained by gradient has."""

    hidden: Annotated[tuple[int, ...], About("widths of the hidden layers", 1, 16_384)] = (128, 128)
    ramps: Annotated[int, About("most ramp features per input, between its quantiles", 0, 256)] = 16
    learning_rate: Annotated[
        float | None, About("Adam's step size; left out, 0.004, or 0.002 for your network", 0, 1e3)
    ] = None
    weight_decay: Annotated[float, About("decoupled weight decay", 0, 1e3)] = 0.1
    batch_size: Annotated[int, About("rows per update", 2)] = 128
    epochs: Annotated[
        int | None, About("most passes over the rows; left out, 40, or 3,000 updates if more", 1)
    ] = None
    patience: Annotated[int, About("checks without gain before stopping; 0 never stops", 0)] = 8
    dropout: Dropout = 0.0
    adversarial: Annotated[float, About("size of adversarial changes, in input sds", 0, 10)] = 0.0


@dataclass(frozen=True)
class EnsembleSettings(NetworkSettings):
    members: Members = 10


@dataclass(frozen=True)
class PriorEnsembleSettings(EnsembleSettings):
    prior_scale: Annotated[float, About("weight of each member's frozen random network", 0)] = 1.0
    bootstrap: Annotated[bool, About("whether each member weights the rows at random")] = True


@dataclass(frozen=True)
class QuantileSettings(EnsembleSettings):
    members: Members = 5
    quantiles: Annotated[int, About("quantiles of the outcome", 3, 1000)] = 25


@dataclass(frozen=True)
class DropoutSettings(NetworkSettings):
    dropout: Annotated[float, About("chance that a hidden unit is dropped", 0.001, 0.95)] = 0.1
    draws: Draws = 32


@dataclass(frozen=True)
class LaplaceSettings(NetworkSettings):
    draws: Draws = 32


@dataclass(frozen=True)
class LinearSettings(Settings):
    degree: Annotated[int, About("highest degree of the polynomial features", 1, 20)] = 1
    draws: Draws = 32


@dataclass(frozen=True)
class GPSettings(Settings):
    varying_noise: Annotated[bool, About("regression: whether noise depends on the input")] = False
    exact_rows: Annotated[int, About("most rows of an exact GP", 1, 20_000)] = 3000
    inducing: Annotated[int, About("inducing points, with more rows than that", 1, 10_000)] = 1024
    tuning_rows: Annotated[int, About("most rows that set the length scales", 2, 20_000)] = 1000
    draws: Draws = 32

"""Each supervised head's settings. The estimators, the CLI and stored models all read these."""

from dataclasses import dataclass
from typing import Annotated

from uqrl.core.errors import unknown
from uqrl.core.settings import About, Settings, number

SDS_PER_RANGE = 12**0.5  # of an input that is spread evenly; heads take inputs in sds

Hidden = Annotated[tuple[int, ...], About("widths of the hidden layers", 1, 16_384)]
Ramps = Annotated[int, About("most ramp features per input, between its quantiles", 0, 256)]
Decay = Annotated[float, About("decoupled weight decay", 0, 1e3)]
BatchSize = Annotated[int, About("rows per update", 2)]
Patience = Annotated[int, About("checks without gain before stopping; 0 never stops", 0)]
Frozen = Annotated[bool, About("whether your network is trained already, and stays so")]
Members = Annotated[int, About("networks in the ensemble", 1, 1000)]
Dropout = Annotated[float, About("chance that a hidden unit is dropped", 0, 0.95)]
Draws = Annotated[int, About("draws in a belief", 2, 10_000)]


@dataclass(frozen=True)
class NetworkSettings(Settings):
    """What every head that is trained by gradient has."""

    hidden: Hidden = (128, 128)
    ramps: Ramps = 16
    learning_rate: Annotated[
        float | None, About("Adam's step size; left out, 0.004, or 0.002 for your network", 0, 1e3)
    ] = None
    weight_decay: Decay = 0.1
    batch_size: BatchSize = 128
    epochs: Annotated[
        int | None, About("most passes over the rows; left out, 40, or 3,000 updates if more", 1)
    ] = None
    patience: Patience = 8
    dropout: Dropout = 0.0
    adversarial: Annotated[float, About("size of adversarial changes, in input sds", 0, 10)] = 0.0
    mixup: Annotated[float, About("alpha of the Beta that blends pairs of rows", 0, 100)] = 0.0
    label_smoothing: Annotated[float, About("share of a label spread over all classes", 0, 1)] = 0.0
    focal: Annotated[float, About("power of the focal loss", 0, 20)] = 0.0
    entropy_bonus: Annotated[float, About("weight of the reward for unsure outputs", 0, 10)] = 0.0
    outlier_weight: Annotated[float, About("weight of the outliers given to fit", 0)] = 0.5
    self_calibrate: Annotated[bool, About("whether held-out rows set the confidence")] = True

    def for_classes(self) -> str | None:
        """The first setting in use that means nothing in regression."""
        names = ("label_smoothing", "focal", "entropy_bonus")
        return next((name for name in names if getattr(self, name)), None)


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
class RepulsiveSettings(EnsembleSettings):
    space: Annotated[str, About("where members repel: function or weight")] = "function"
    prior_sd: Annotated[float, About("of the prior on outputs, or on weights", 1e-6)] = 0.45
    ramps: Ramps = 0
    patience: Patience = 0

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.space not in (spaces := ("function", "weight")):
            raise unknown("space", self.space, spaces)
        number("members", self.members, 2, 1000)


@dataclass(frozen=True)
class SharedEnsembleSettings(NetworkSettings):
    members: Annotated[int, About("members that share the network", 2, 1000)] = 4


@dataclass(frozen=True)
class MasksemblesSettings(SharedEnsembleSettings):
    dropout: Annotated[float, About("share of units that a mask drops", 0.001, 0.95)] = 0.25


@dataclass(frozen=True)
class EpinetSettings(NetworkSettings):
    index: Annotated[int, About("dimensions of the epistemic index", 1, 1000)] = 8
    prior_weight: Annotated[float, About("weight of the frozen prior network", 0)] = 1.0
    frozen: Frozen = False
    draws: Draws = 32


@dataclass(frozen=True)
class VariationalSettings(NetworkSettings):
    """A prior takes the place of weight decay, and the posterior needs the whole budget."""

    hidden: Hidden = (100,)
    weight_decay: Decay = 0.0
    patience: Patience = 0
    draws: Draws = 32


@dataclass(frozen=True)
class PriorSettings(VariationalSettings):
    prior_sd: Annotated[float, About("of the Gaussian prior on each weight", 1e-6)] = 0.5


@dataclass(frozen=True)
class SparseSettings(VariationalSettings):
    kl_weight: Annotated[float, About("of the prior; 1 is the ELBO, and prunes more", 0)] = 0.3


@dataclass(frozen=True)
class VOGNSettings(PriorSettings):
    batch_size: BatchSize = 32


@dataclass(frozen=True)
class SinglePassSettings(NetworkSettings):
    hidden: Hidden = (64, 64, 64)
    bound: Annotated[float, About("on each layer's spectral norm", 0.01)] = 3.0
    frozen: Frozen = False


@dataclass(frozen=True)
class NUQSettings(SinglePassSettings):
    neighbours: Annotated[int, About("nearest rows that count", 1, 100_000)] = 32


@dataclass(frozen=True)
class DUQSettings(NetworkSettings):
    hidden: Hidden = (64, 64, 64)
    centroid_size: Annotated[int, About("dimensions of each class's space", 1, 4096)] = 16
    length_scale: Annotated[float, About("of the kernel around a centroid", 1e-3)] = 0.3
    penalty: Annotated[float, About("weight of the two-sided gradient penalty", 0)] = 0.02


@dataclass(frozen=True)
class EvidentialSettings(NetworkSettings):
    penalty: Annotated[float, About("weight of the penalty on misleading evidence", 0)] = 0.05
    strays: Annotated[float, About("most noise, in sds, of made-up outliers; 0 for none", 0)] = 8.0
    draws: Draws = 32


@dataclass(frozen=True)
class HMCSettings(Settings):
    hidden: Hidden = (50,)
    prior_sd: Annotated[float, About("of each weight, times the root of its fan-in", 1e-6)] = 2.0
    chains: Annotated[int, About("independent chains", 1, 100)] = 2
    warmup: Annotated[int, About("steps that set each chain's step size", 1)] = 60
    samples: Annotated[int, About("steps of each chain after those", 4)] = 100
    depth: Annotated[int, About("log2 of the most leapfrog steps in one", 1, 12)] = 6
    draws: Draws = 50


@dataclass(frozen=True)
class RVMSettings(Settings):
    bases: Annotated[int, About("most rows that may become relevance vectors", 1, 10_000)] = 500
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
    length_scale: Annotated[float | None, About("in input sds; left out, it is tuned", 1e-9)] = None
    ridge: Annotated[float, About("with that, the noise over the signal", 1e-12)] = 0.01
    draws: Draws = 32

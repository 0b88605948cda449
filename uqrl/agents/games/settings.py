"""The self-play learners' settings."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Annotated

from uqrl.core.settings import About, Settings

if TYPE_CHECKING:
    from uqrl.heads.populations import Population


@dataclass(frozen=True)
class PlaySettings(Settings):
    """Masked PPO with magnetic mirror descent. Payoffs are scaled to a unit size."""

    batch_size: Annotated[
        int | None, About("moves between updates; left out, it suits the game and the budget", 1)
    ] = None
    minibatch_size: Annotated[
        int | None, About("moves per step of Adam; left out, it suits the batch", 1)
    ] = None
    epochs: Annotated[int | None, About("passes over a batch; left out, 1 to 3", 1, 1000)] = None
    learning_rate: Annotated[float, About("Adam's first step size, which falls to 15%", 0, 1e3)] = (
        1.5e-3
    )
    clip: Annotated[float, About("PPO's bound on the change in a move's probability", 0)] = 0.2
    gae_lambda: Annotated[
        float | None, About("weight of returns against values; left out, 0.2 or 1", 0, 1)
    ] = None
    entropy: Annotated[float, About("first weight of the entropy bonus", 0)] = 0.02
    final_entropy: Annotated[float, About("its last weight", 0)] = 0.004
    barrier: Annotated[float, About("weight of the log barrier, relative to that", 0)] = 0.7
    magnet: Annotated[float, About("weight of the KL pull towards the reference policy", 0)] = 0.1
    magnet_rate: Annotated[float, About("how fast the reference follows, per batch", 0, 1)] = 0.01
    past: Annotated[float, About("share of games against a past policy", 0, 1)] = 0.0
    snapshots: Annotated[int, About("past policies, spread over training", 1, 1000)] = 8

    def population(self, inputs: int, outputs: int) -> "Population":
        raise NotImplementedError


@dataclass(frozen=True)
class SingleSettings(PlaySettings):
    hidden: Annotated[tuple[int, ...], About("widths of the hidden layers", 1, 16_384)] = (128, 128)

    def population(self, inputs: int, outputs: int) -> "Population":
        from uqrl.heads.populations import Explicit

        return Explicit(getattr(self, "members", 1), (inputs, *self.hidden, outputs))


@dataclass(frozen=True)
class EnsembleSettings(SingleSettings):
    members: Annotated[int, About("policies, paired at random", 1, 1000)] = 10


@dataclass(frozen=True)
class IETSettings(PlaySettings):
    latent: Annotated[int, About("dimensions of the latent", 1, 1000)] = 10
    width: Annotated[int, About("of the embedding and of each module", 1, 16_384)] = 64
    modules: Annotated[int, About("in each of the two layers", 2, 16)] = 2
    members: Annotated[
        int | None, About("fresh latents for each batch; left out, 2 to 8", 1, 10_000)
    ] = None

    def population(self, inputs: int, outputs: int) -> "Population":
        from uqrl.heads.populations import Implicit

        return Implicit(inputs, outputs, self.latent, self.width, self.modules)

"""The head that every agent shares: an ensemble of critics, with or without randomized priors."""

from dataclasses import dataclass
from functools import partial
from itertools import pairwise

from torch import Tensor

from uqrl.core.beliefs import Belief
from uqrl.core.distributions import Atoms
from uqrl.core.streams import Streams
from uqrl.heads.network import Initialiser, StackedNetwork, uniform


@dataclass(frozen=True)
class Architecture:
    """The shape of one learner's head.

    Attributes:
        inputs: the number of features, or of states if `finite`.
        quantiles: numbers predicted per output; with 1, the head predicts a mean.
        prior_scale: the weight of a frozen random network added to each member (Osband,
            Aslanides and Cassirer 2018). It keeps members apart where there is no data. It moves
            all of an output's quantiles together, so that ignorance does not look like risk.
    """

    inputs: int
    finite: bool
    outputs: int
    hidden: tuple[int, ...] = (64, 64)
    members: int = 1
    quantiles: int = 1
    prior_scale: float = 0.0
    initialiser: Initialiser = uniform

    @property
    def widths(self) -> tuple[int, ...]:
        return (self.inputs, *self.hidden, self.outputs * self.quantiles)

    @property
    def weights(self) -> int:
        """The number of trainable weights, over all members."""
        return self.members * sum((fan_in + 1) * out for fan_in, out in pairwise(self.widths))


class Ensemble:
    """One ensemble per seed: a quantile critic, a randomized-prior ensemble, or both at once.

    Inputs are `seeds x rows x features`, or `seeds x rows` indices, or `None` for every index.
    Predictions are `seeds x members x rows x outputs x quantiles`.
    """

    def __init__(self, architecture: Architecture, streams: Streams) -> None:
        self.architecture = architecture
        self.seeds = len(streams)
        members, widths = architecture.members, architecture.widths
        draw = partial(StackedNetwork.draw, initialiser=architecture.initialiser)
        self.network = draw(streams.fork("network"), members, widths)
        self._prior = None
        self._prior_table = None
        if architecture.prior_scale:
            self._prior = draw(streams.fork("prior"), members, (*widths[:-1], architecture.outputs))
            if architecture.finite:  # a frozen network over finite inputs is a table
                self._prior_table = self._prior.forward(None)[-1]
                self._prior = None

    def state(self) -> dict[str, Tensor]:
        """Views of all that defines the predictions, each with seeds first."""
        state = self.by_seed("network", self.network.parameters)
        if self._prior is not None:
            state |= self.by_seed("prior", self._prior.parameters)
        if self._prior_table is not None:
            state |= self.by_seed("prior_table", [self._prior_table])
        return state

    def by_seed(self, name: str, stacked: list[Tensor]) -> dict[str, Tensor]:
        """Name tensors whose first axis is seeds * members, and view them with seeds first."""
        return {f"{name}.{i}": t.unflatten(0, (self.seeds, -1)) for i, t in enumerate(stacked)}

    def predict(self, inputs: Tensor | None, network: StackedNetwork | None = None) -> Tensor:
        """Predictions of the trainable network, or of `network`, a copy of it."""
        return self.split(self.forward(self.share(inputs), network=network)[-1])

    def belief(self, predictions: Tensor) -> Belief:
        """The belief in which each member is a draw, from predictions with members first."""
        return Belief(Atoms(predictions))

    def share(self, inputs: Tensor | None) -> Tensor | None:
        """Give each member of a seed that seed's inputs."""
        members = self.architecture.members
        if inputs is None or members == 1:
            return inputs
        return inputs[:, None].expand(-1, members, *inputs.shape[1:]).flatten(0, 1)

    def forward(
        self,
        shared: Tensor | None,
        out: list[Tensor] | None = None,
        network: StackedNetwork | None = None,
    ) -> list[Tensor]:
        """The network's activations, with the prior added to the last."""
        activations = (network or self.network).forward(shared, out)
        if scale := self.architecture.prior_scale:
            prior = self._prior_outputs(shared)
            activations[-1].view(*prior.shape, -1).add_(prior[..., None], alpha=scale)
        return activations

    def split(self, outputs: Tensor) -> Tensor:
        """View the last activations as predictions."""
        shape = self.architecture
        return outputs.view(self.seeds, shape.members, -1, shape.outputs, shape.quantiles)

    def _prior_outputs(self, shared: Tensor | None) -> Tensor:
        if self._prior is not None:
            return self._prior.forward(shared)[-1]
        assert self._prior_table is not None
        if shared is None:
            return self._prior_table
        index = shared[..., None].expand(-1, -1, self._prior_table.shape[-1])
        return self._prior_table.gather(1, index)

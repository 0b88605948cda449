"""`ensemble`, `prior-ensemble` and `quantile`: each member is a draw."""

from functools import cached_property

from uqrl.heads.neural.head import NeuralHead
from uqrl.heads.neural.likelihoods import Likelihood, Quantiles


class DeepEnsemble(NeuralHead):
    """Lakshminarayanan et al. 2017; with `prior_scale`, Osband, Aslanides and Cassirer 2018."""


class QuantileEnsemble(NeuralHead):
    """Each member predicts quantiles under the pinball loss, as `qrdqn` does."""

    @cached_property
    def likelihood(self) -> Likelihood:
        return Quantiles(self.settings.quantiles)

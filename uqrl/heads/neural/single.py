"""`mc-dropout` and `laplace`: draws from one network."""

from torch import Tensor

from uqrl.core.beliefs import ClassBelief
from uqrl.heads.head import Rows
from uqrl.heads.linear import with_bias
from uqrl.heads.neural.head import NeuralHead
from uqrl.heads.neural.holdout import Holdout
from uqrl.heads.posteriors import Curvature


class MCDropout(NeuralHead):
    """Gal and Ghahramani 2016. Each draw is one mask, the same for every row."""

    def draws(self, inputs: Tensor) -> Tensor:
        return self.members.dropped_outputs(inputs[None], self.settings.draws)


class Laplace(NeuralHead):
    """A Gaussian around the last layer's trained weights, from the Gauss-Newton matrix, with the
    prior that has the greatest evidence (Daxberger et al. 2021).
    """

    def draws(self, inputs: Tensor) -> Tensor:
        features, weights = self.members.last_features(inputs[None])
        return with_bias(features.double()) @ self.learned.get("layers", weights[None].double())

    def conclude(self, rows: Rows, holdout: Holdout) -> None:
        super().conclude(rows, holdout)  # the noise, which weights each row's curvature
        curvature = None
        for inputs, _ in rows.chunks(512):
            features, weights = self.members.last_features(inputs[None])
            curvature = curvature or Curvature(len(weights), self.problem.classes or 1, self.device)
            belief = self.belief(inputs)
            if isinstance(belief, ClassBelief):
                curvature.add_classes(with_bias(features.double()), belief.probs)
            else:
                curvature.add_numbers(with_bias(features.double()), belief.aleatoric)
        assert curvature
        posterior, layer = curvature.decomposed(), weights.double()
        uncertain = layer[:, : self.problem.classes or 1]  # not the sd's column
        normals = self.normals("layers", self.settings.draws, *uncertain.shape)
        layers = layer.repeat(self.settings.draws, 1, 1)
        layers[..., : uncertain.shape[1]] += posterior.offsets(
            normals, posterior.best_prior(uncertain)
        )
        self.learned["layers"] = layers
        super().conclude(rows, holdout)

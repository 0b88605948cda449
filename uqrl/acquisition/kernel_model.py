"""The labeling loop's default classifier."""

from typing import Any, Self

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from uqrl.core.beliefs import ClassBelief, positions
from uqrl.core.distances import squared
from uqrl.data.targets import as_targets, classes_of
from uqrl.heads.recalibration import fit_temperature

_MOST_CENTRES, _MOST_JUDGED = 2000, 4000
_RIDGE, _SHARPNESS, _STEEPNESS = 0.05, 8.0, 6.0
_VIEW_WEIGHTS = (0.57, 0.82)  # of a row's own vector and its smoothed one; their squares sum to 1


class KernelClassifier:
    """Ridge regression on class indicators, with a Matern 3/2 kernel over `Space.smoothed` rows.

    It is a closed form, so a refit takes moments. The softmax over its scores has the temperature
    that fits its leave-one-out predictions.
    """

    def __init__(self, spread: float, seed: int) -> None:
        self._spread, self._seed = spread, seed

    def fit(self, views: Tensor, labels: NDArray[Any]) -> Self:
        self.classes_ = classes_of(as_targets(labels, len(labels)))
        classes = torch.from_numpy(positions(labels, self.classes_)).to(views.device)
        targets = torch.nn.functional.one_hot(classes).double()
        order = np.random.default_rng(self._seed).permutation(len(views))
        self._centres = views[np.sort(order[:_MOST_CENTRES])]
        gram = self._kernel(self._centres).double()
        identity = torch.ones_like(gram[0]).diag()
        if len(views) <= _MOST_CENTRES:
            inverse = torch.linalg.inv(gram + _RIDGE * identity)
            weights = inverse @ targets
            left_out = targets - weights / inverse.diagonal()[:, None]
        else:  # the same, among the functions that the centres span
            nearness = self._kernel(views).double()
            inverse = torch.linalg.inv(nearness.T @ nearness + _RIDGE * (gram + 1e-4 * identity))
            weights, judged = inverse @ (nearness.T @ targets), order[:_MOST_JUDGED]
            nearness, targets, classes = nearness[judged], targets[judged], classes[judged]
            leverage = ((nearness @ inverse) * nearness).sum(dim=1, keepdim=True)
            left_out = targets - (targets - nearness @ weights) / (1 - leverage)

        # A class's only label cannot be predicted from the others, and says nothing of confidence.
        fair, sharpness = classes.bincount()[classes] > 1, _SHARPNESS
        if fair.sum() > 1:
            belief = ClassBelief((sharpness * left_out[fair]).softmax(dim=1)[None])
            sharpness /= float(fit_temperature(belief, classes[fair])["temperature"])
        self._weights = (weights * sharpness).float()
        return self

    def predict_proba(self, views: Tensor) -> NDArray[np.float64]:
        scores = torch.cat([self._kernel(part) @ self._weights for part in views.split(4096)])
        return scores.double().softmax(dim=1).cpu().numpy()

    def predict(self, views: Tensor) -> NDArray[Any]:
        return self.classes_[self.predict_proba(views).argmax(axis=1)]

    def _kernel(self, views: Tensor) -> Tensor:
        weights = views.new_tensor(_VIEW_WEIGHTS)[:, None]
        left, right = ((each * weights).flatten(1) for each in (views, self._centres))
        reach = squared(left, right).mul_(_STEEPNESS / self._spread).sqrt_()
        return (1 + reach) * (-reach).exp()

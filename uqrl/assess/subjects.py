"""A model as something to explain: its uncertainty, with gradients, on flat encoded rows."""

from typing import Any

import numpy as np
import pandas as pd
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from uqrl.core.beliefs import ClassBelief
from uqrl.core.errors import UqrlError
from uqrl.data.features import Encoder, Scaler, as_inputs
from uqrl.heads import feeding
from uqrl.heads.estimators import Estimator
from uqrl.heads.neural import probes


class Subject:
    """A torch classifier's rows are scaled for the search, and scaled back for the module."""

    encoder: Encoder | Scaler

    def __init__(self, model: Any, X: Any) -> None:
        self._model, self._classes = model, getattr(model, "classes_", None)
        if isinstance(model, Estimator) and hasattr(model, "head_"):
            self.encoder, self._device = model.encoder_, model.head_.device
        elif isinstance(model, nn.Module):
            self.encoder = feeding.fitted_encoder(as_inputs(X, any_shape=True), True, True)
            self._device = next(model.parameters()).device
        else:
            raise UqrlError(
                "An explanation follows gradients, so it needs a fitted Classifier or Regressor, "
                f"or a torch module, and not {model!r:.80}."
            )
        if getattr(self.encoder, "indices", False):
            raise UqrlError("An explanation changes inputs by degrees, so they cannot be indices.")
        first = self._belief(self.encoded(self.aligned(X[:2])))
        self.group_count = first.probs.shape[1] if isinstance(first, ClassBelief) else 1

    def aligned(self, X: Any) -> Any:
        """With the cells of columns that the model ignores, which its encoder would blank."""
        given = as_inputs(X, any_shape=isinstance(self.encoder, Scaler))
        rows = self.encoder.aligned(given, "the model")
        if isinstance(rows, pd.DataFrame):
            rows = rows.copy()
            for name in rows.columns.intersection(given.columns):  # type: ignore[union-attr]
                rows[name] = given[name]
        return rows

    def encoded(self, rows: Any, *, keep_gaps: bool = False) -> Tensor:
        encoded = self.encoder.encode(rows, keep_gaps=keep_gaps)
        return torch.tensor(encoded, dtype=torch.float64, device=self._device).flatten(1)

    def uncertainty(self, rows: Tensor) -> Tensor:
        """The total: an entropy, or a variance."""
        belief = self._belief(rows)
        if type(belief) is ClassBelief:  # the entropy's slope at a probability of 0 is infinite
            return -(belief.probs * belief.probs.clamp_min(1e-30).log()).sum(dim=1)
        return belief.total

    def groups(self, rows: Tensor) -> Tensor:
        """Each row's likeliest class; in regression, all rows are one group."""
        if self.group_count == 1:
            return torch.zeros_like(rows[:, 0], dtype=torch.int64)
        return self._belief(rows).probs.argmax(dim=1)

    def judged(self, before: Tensor, after: Tensor) -> tuple[NDArray[Any], NDArray[Any]]:
        """The uncertainties of both, `2 x rows`, and the predictions for the second."""
        beliefs = [self._belief(part) for part in torch.cat([before, after]).split(1024)]
        totals = torch.cat([belief.total for belief in beliefs]).view(2, -1).cpu().numpy()
        if self.group_count == 1:
            means = torch.cat([belief.mean for belief in beliefs])
            return totals, means[len(before) :].cpu().numpy()
        likeliest = torch.cat([belief.probs.argmax(dim=1) for belief in beliefs])[len(before) :]
        names = np.arange(self.group_count) if self._classes is None else self._classes
        return totals, names[likeliest.cpu().numpy()]

    def _belief(self, rows: Tensor) -> Any:
        rows = rows.view(-1, *self.encoder.shape)
        if isinstance(self._model, Estimator):
            return self._model.belief_of_encoded(rows)
        centre, factor = (rows.new_tensor(part) for part in self.encoder.line())
        with probes.evaluating(self._model):
            logits = probes.call(self._model, rows / factor.where(factor > 0, torch.inf) + centre)
        if logits.shape[1] < 2:
            raise UqrlError("A module to explain must give a logit for each class.")
        return ClassBelief(logits.double().softmax(dim=1)[None])

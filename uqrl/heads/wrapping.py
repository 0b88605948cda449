"""Beliefs from models that are already trained."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
import torch
from numpy.typing import ArrayLike
from torch import Tensor
from torch.utils.data import DataLoader

from uqrl.core.beliefs import Belief, ClassBelief, positions
from uqrl.core.distributions import GaussianMixture
from uqrl.core.errors import UqrlError, unknown
from uqrl.core.settings import number
from uqrl.data.features import take
from uqrl.data.loaders import LoaderRows
from uqrl.heads.adapters import Adapter, Augmented, adapter_for
from uqrl.heads.estimators import Classifier, Regressor
from uqrl.heads.predictors import FEWEST_TO_CALIBRATE, ClassPredictor, NumberPredictor, Predictor
from uqrl.heads.table import HEADS, TASKS

_LEAST_ALEATORIC = 0.1  # of the errors' variance, however far the draws are apart
_KINDS = ("logits", "probabilities")
_ROUNDING, _TELLING_ROWS = 0.02, 20


def wrap(
    model: Any,
    X: Any = None,
    y: Any = None,
    *,
    task: str | None = None,
    classes: ArrayLike | None = None,
    gives: str | None = None,
    augment: Any = None,
    head: str | None = None,
    draws: int = 32,
    seed: int = 0,
    device: str = "auto",
) -> Any:
    """Give a trained model `belief`, `predict`, intervals or sets, and `calibrate`.

    The model is left as it was.

    Args:
        model: a list of models, each a draw; a torch module, under dropout if it has any; a
            scikit-learn forest, whose trees are the draws; a BoTorch model; or any estimator or
            function.
        X, y: rows that it did not train on. For regression, a variance network is fitted to its
            errors there; for classes, a temperature.
        task: `classification` or `regression`. A module with one output is taken for a
            regressor, and with more for a classifier that gives logits or probabilities.
        classes: the labels of a module's outputs, if they are not 0, 1, ...
        gives: `logits` or `probabilities`, for a function with one output that could be either.
        augment: functions that change a batch (a tensor, for a module), each of which is a
            draw; or one function that draws on torch's generator, for `draws` draws.
        head: `ddu`, `nuq` or `epinet`, to fit on a frozen module's features. X and y are then
            rows that it did train on, and the result is a `Classifier` or a `Regressor`.
        draws: under dropout or `augment`.
        device: where a variance network trains.
    """
    if task is not None and task not in TASKS:
        raise unknown("task", task, TASKS)
    draws = int(number("draws", draws, 1, 10_000, whole=True))
    adapter = adapter_for(model, draws if augment is None else 0, seed)
    adapter = adapter if augment is None else Augmented(adapter, augment, draws, seed)
    task = task or adapter.task(None if X is None else take(_as_rows(X, seed), slice(2)))
    if head is not None:
        if augment is not None:
            raise UqrlError("Give head= or augment=, not both.")
        if classes is None:
            return _on_features(model, head, task, X, y, seed=seed, device=device)
        names = np.array(classes)  # in the order of the module's outputs, which need not be sorted
        fitted = _on_features(model, head, task, X, positions(y, names), seed=seed, device=device)
        fitted.classes_ = names
        return fitted
    if task == "classification":
        classifier = WrappedClassifier(
            adapter, seed, adapter.classes if classes is None else classes, gives
        )
        return classifier if X is None else classifier.calibrate(X, y)
    regressor = WrappedRegressor(adapter, seed)
    return regressor if X is None else regressor.fit_variance(X, y, device)


def _on_features(module: Any, head: str, task: str, X: Any, y: Any, **options: Any) -> Any:
    able = [name for name, row in HEADS.items() if "frozen" in row.settings.describe()]
    if head not in able:
        raise unknown("head for a trained module", head, able)
    if X is None or not isinstance(module, torch.nn.Module):
        raise UqrlError(
            f"{head} needs a torch module, and the rows and targets that it trained on."
        )
    kind = Classifier if task == "classification" else Regressor
    model = kind(head, network=lambda: module, scale_inputs=False, frozen=True, **options)
    return model.fit(X, y)


class _Wrapped(Predictor):
    def __init__(self, adapter: Adapter, seed: int) -> None:
        self._adapter, self._seed = adapter, seed
        self.recalibrations_ = []

    def _rows(self, X: Any) -> Any:
        return _as_rows(X, self._seed)

    def _chunks(self, rows: Any) -> Iterator[Any]:
        size = self._adapter.rows_at_once
        return (take(rows, slice(first, first + size)) for first in range(0, len(rows), size))


class WrappedClassifier(ClassPredictor, _Wrapped):
    def __init__(
        self, adapter: Adapter, seed: int, classes: ArrayLike | None, gives: str | None
    ) -> None:
        super().__init__(adapter, seed)
        if gives not in (None, *_KINDS):
            raise unknown("kind of output", gives, _KINDS)
        self._gives = gives
        self.class_shares_ = None
        if classes is not None:
            self.classes_ = np.array(classes)

    def _rows(self, X: Any) -> Any:
        rows = super()._rows(X)
        if not hasattr(self, "classes_"):  # a module shows how many there are only when it is run
            self.classes_ = np.arange(self._probabilities(take(rows, slice(2))).shape[-1])
        return rows

    def _raw_beliefs(self, rows: Any) -> Iterator[ClassBelief]:
        for chunk in self._chunks(rows):
            if (probs := self._probabilities(chunk)).shape[-1] != len(self.classes_):
                raise UqrlError(
                    f"The model has {probs.shape[-1]} outputs for {len(self.classes_)} classes."
                )
            yield ClassBelief(probs)

    def _probabilities(self, chunk: Any) -> Tensor:
        outputs = self._adapter.outputs(chunk)
        gives = self._gives
        if outputs.shape[-1] == 1:  # of the second class
            gives = gives or self._adapter.lone_output(chunk)
            if (
                not gives
                and len(chunk) >= _TELLING_ROWS
                and 0 <= outputs.min() < outputs.max() <= 1
            ):
                raise UqrlError(
                    'All outputs lie within 0 and 1. Say gives="probabilities" or gives="logits".'
                )
            first = 1 - outputs if gives == "probabilities" else torch.zeros_like(outputs)
            outputs, gives = torch.cat([first, outputs], dim=-1), gives or "logits"
        totals = outputs.sum(dim=-1, keepdim=True)
        likely = outputs.min() >= 0 and (totals - 1).abs().max() < _ROUNDING
        if gives == "probabilities" and not likely:
            raise UqrlError("The model's outputs are not probabilities.")
        return outputs / totals if likely and gives != "logits" else outputs.softmax(dim=-1)


class WrappedRegressor(NumberPredictor, _Wrapped):
    _errors: Regressor | None = None

    def fit_variance(self, X: Any, y: Any, device: str) -> "WrappedRegressor":
        """Learn how large the errors are from held-out rows, as the aleatoric variance."""
        rows = self._rows(X)
        if len(rows) < FEWEST_TO_CALIBRATE:
            raise UqrlError(
                f"A variance network needs {FEWEST_TO_CALIBRATE} rows, not {len(rows)}."
            )
        means = torch.cat([self._adapter.numbers(chunk).mean for chunk in self._chunks(rows)])
        y = rows.targets() if y is None and isinstance(rows, LoaderRows) else y
        errors = self._encoded_targets(y, len(rows)) - means
        self._errors = Regressor(seed=self._seed, device=device).fit(
            _flat(take(rows, slice(None))), errors
        )
        return self

    def _raw_beliefs(self, rows: Any) -> Iterator[Belief]:
        for chunk in self._chunks(rows):
            belief = self._adapter.numbers(chunk)
            if self._errors is not None:
                errors = self._errors.belief(_flat(chunk))
                squares = errors.total + errors.mean.square()
                noise = (squares - belief.epistemic).clamp_min(_LEAST_ALEATORIC * squares)
                draws = GaussianMixture(belief.draws.values, variances=noise[None, :, None])
                belief = replace(belief, draws=draws)
            elif len(belief.draws.values) == 1 and not belief.aleatoric.any():
                raise UqrlError(
                    "This model gives one number and no uncertainty. Call wrap(model, X, y) with "
                    "rows that it did not train on, to fit a variance network to its errors."
                )
            yield belief


def _as_rows(given: Any, seed: int) -> Any:
    """Left as they are where possible, since the model may want texts, or a frame."""
    if isinstance(given, DataLoader):
        return LoaderRows(given, seed)
    rows = np.asarray(given) if isinstance(given, Sequence) else given
    if not len(rows):
        raise UqrlError("There are no rows.")
    return rows


def _flat(rows: Any) -> Any:
    return rows if isinstance(rows, pd.DataFrame) else rows.reshape(len(rows), -1)

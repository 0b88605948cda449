"""`Classifier` and `Regressor`: any head, as a scikit-learn estimator."""

from abc import abstractmethod
from collections.abc import Callable, Iterator
from os import PathLike
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd
import torch
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.utils.validation import check_is_fitted
from torch import Tensor

from uqrl.core.beliefs import Belief, interleaved, joined
from uqrl.core.devices import pick_device
from uqrl.core.errors import UqrlError
from uqrl.core.settings import seed_number
from uqrl.data.features import Encoder, Scaler, take
from uqrl.data.loaders import LoaderRows
from uqrl.data.targets import as_numbers, as_targets, classes_of
from uqrl.heads import DEFAULT_HEAD, feeding, overlap, saving
from uqrl.heads.head import Head, Problem, Rows
from uqrl.heads.predictors import FEWEST_TO_CALIBRATE, ClassPredictor, NumberPredictor, Predictor
from uqrl.heads.table import (
    CLASSIFY,
    DRAW_FUNCTIONS,
    HEADS,
    REGRESS,
    TAKE_A_NETWORK,
    TAKE_OUTLIERS,
    require_ability,
)

_NUMBERS_AT_ONCE = {"cpu": 2**23, "cuda": 2**27}
_CALIBRATION_SHARE = 0.2
_GUESSES = 4


class Estimator(Predictor, BaseEstimator):  # type: ignore[misc]
    """Fits a head to rows, and predicts with it.

    Args:
        head: a name in `uqrl.heads.table.HEADS`; by default, `ensemble`.
        network: a function that makes your own torch module, from nothing or `(inputs, outputs)`.
        scale_inputs: whether your network's inputs are standardised. If not, integers stay so.
        calibration: a method of `calibrate`, for which `fit` sets a fifth of the rows aside.
        settings: the head's own, such as `members`; `uqrl list HEAD` shows them.
    """

    ability: ClassVar[str]

    def __init__(
        self,
        head: str | None = None,
        *,
        seed: int = 0,
        device: str = "auto",
        network: Callable[..., torch.nn.Module] | None = None,
        scale_inputs: bool = True,
        calibration: str | None = None,
        **settings: Any,
    ) -> None:
        self.head, self.seed, self.device = head, seed, device
        self.network, self.scale_inputs, self.calibration = network, scale_inputs, calibration
        self._settings = settings

    def __getattr__(self, name: str) -> Any:
        if name in vars(self).get("_settings", ()):
            return self._settings[name]
        raise AttributeError(f"{type(self).__name__!r} object has no attribute {name!r}")

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        return {name: getattr(self, name) for name in self._get_param_names()} | self._settings

    def set_params(self, **params: Any) -> Self:
        """Any name is taken, since which settings there are depends on the head; `fit` checks."""
        own = {name: params.pop(name) for name in self._get_param_names() if name in params}
        self.__dict__.update(own, _settings=self._settings | params)
        return self

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.string = True
        return tags

    def __sklearn_is_fitted__(self) -> bool:
        return "head_" in vars(self)

    @torch.no_grad()
    def fit(self, X: Any, y: Any = None, *, outliers: Any = None) -> Self:
        """Learn from an array, a tensor, a data frame, or a `DataLoader` of (inputs, targets).

        Args:
            outliers: rows of no class, about which a classifier is to learn to be unsure.
        """
        method = self.calibration and self.method_name(self.calibration)
        self._problem((), 0)  # bad settings are named before any work
        rows = feeding.rows_of(X, self.seed, any_shape=self.network is not None)
        targets = as_targets(
            rows.targets() if y is None and isinstance(rows, LoaderRows) else y, len(rows)
        )
        self.__dict__.pop("head_", None)
        encoded = self._learn_targets(targets)
        training, aside = self._split(encoded, bool(method))

        own = take(rows, training) if method and not isinstance(rows, LoaderRows) else rows
        head = self.new_head(
            feeding.fitted_encoder(own, self.network is not None, self.scale_inputs)
        )
        inputs = feeding.inputs_by_position(rows, training, self.encoder_, head.device)
        strays = None if outliers is None else self._encoded_outliers(outliers).to(head.device)
        head.fit(Rows(inputs, self._scaled(encoded[training]).to(head.device), strays))
        head.learned = {name: t.contiguous() for name, t in head.learned.items()}  # as when loaded
        self.head_, self.recalibrations_ = head, []
        self.seen_ = overlap.fingerprints(self._encoded_chunks(rows), encoded)[training]
        return self._calibrated(method, take(rows, aside), encoded[aside]) if method else self

    def save(self, path: str | PathLike[str]) -> None:
        """Write a new folder of JSON and safetensors, which `uqrl.load` opens."""
        check_is_fitted(self)
        saving.save(self, path)

    def new_head(self, encoder: Encoder | Scaler) -> Head:
        """An untrained head for what `encoder` gives, which becomes this estimator's encoder."""
        self.encoder_, self.fitted_name_ = encoder, self._head_name()
        self.n_features_in_ = (
            len(encoder.columns) if isinstance(encoder, Encoder) else encoder.shape[0]
        )
        self.__dict__.pop("feature_names_in_", None)
        if isinstance(encoder, Encoder) and encoder.named:
            self.feature_names_in_ = np.array([c.name for c in encoder.columns], dtype=object)
        problem = self._problem(encoder.shape, len(getattr(self, "classes_", ())))
        return HEADS[self.fitted_name_].head_class()(problem)

    def _encoded_outliers(self, outliers: Any) -> Tensor:
        if self.ability != CLASSIFY:
            raise UqrlError("Only a classifier can learn from outliers.")
        require_ability(self._head_name(), TAKE_OUTLIERS)
        rows = feeding.rows_of(outliers, self.seed, any_shape=self.network is not None)
        chunks = self._encoded_chunks(self.encoder_.aligned(rows, type(self).__name__))
        return torch.from_numpy(np.concatenate([*chunks])).nan_to_num()

    def belief_of_encoded(self, inputs: Tensor) -> Any:
        """With gradients, from what `encoder_` gives, on the head's device."""
        belief = self._unscaled(self.head_.belief(inputs))
        for name, fitted in self.recalibrations_:
            if name == "isotonic" and self.ability == CLASSIFY:
                raise UqrlError(
                    "An isotonic recalibration has no gradients. Use the model without it."
                )
            belief = self.methods[name].use(
                belief, {k: t.to(inputs.device) for k, t in fitted.items()}
            )
        return belief

    def _head_name(self) -> str:
        return str(self.head or DEFAULT_HEAD).lower()

    def _problem(self, shape: tuple[int, ...], classes: int) -> Problem:
        name = self._head_name()
        require_ability(name, self.ability)
        if self.network is not None:
            require_ability(name, TAKE_A_NETWORK)
        settings = HEADS[name].settings.from_options(self._settings, f"{name} setting")
        seed = seed_number(self.seed)
        return Problem(settings, shape, classes, seed, pick_device(self.device), self.network)

    @abstractmethod
    def _learn_targets(self, targets: "pd.Series[Any]") -> Tensor:
        """Note their classes or units, and give them as `_encoded_targets` does."""

    def _scaled(self, targets: Tensor) -> Tensor:
        return targets

    def _unscaled(self, belief: Any) -> Any:
        return belief

    def _split(self, targets: Tensor, calibrating: bool) -> tuple[Any, Any]:
        """Positions to train on, and to calibrate on."""
        if not calibrating:
            return np.arange(len(targets)), np.arange(0)
        training, aside = feeding.split(targets, _CALIBRATION_SHARE, self.seed)
        if len(aside) < FEWEST_TO_CALIBRATE:
            raise UqrlError(
                f"calibration= sets a fifth of the rows aside, and needs {FEWEST_TO_CALIBRATE} "
                f"there. With {len(targets)} rows it would have {len(aside)}."
            )
        return training, aside

    def _rows(self, X: Any) -> Any:
        check_is_fitted(self)
        rows = feeding.rows_of(X, self.seed, any_shape=isinstance(self.encoder_, Scaler))
        return self.encoder_.aligned(rows, type(self).__name__)

    def _encoded_chunks(self, rows: Any, size: int | None = None) -> Iterator[Any]:
        return feeding.encoded_chunks(rows, self.encoder_, size)

    def _raw_beliefs(self, rows: Any) -> Iterator[Any]:
        device = self.head_.device
        size = max(_NUMBERS_AT_ONCE[device.type] // self.head_.numbers_per_row(), 1)
        for chunk in self._encoded_chunks(rows, size):
            with torch.no_grad():  # on a copy, as rounding depends on how memory is aligned
                belief = self._over_gaps(torch.tensor(chunk, device=device))
            yield self._unscaled(belief if device.type == "cpu" else joined([belief], len(chunk)))

    def _over_gaps(self, inputs: Tensor) -> Any:
        """Where training had no gaps, the draws each take a missing value to be something else."""
        if not (gaps := inputs.isnan()).any():
            return self.head_.belief(inputs)
        signs = self.head_.normals("gaps", _GUESSES, inputs.shape[1]).sign()
        return interleaved([self.head_.belief(torch.where(gaps, guess, inputs)) for guess in signs])

    def _require_unseen(self, rows: Any, targets: Tensor) -> None:
        overlap.require_unseen(
            self.seen_, overlap.fingerprints(self._encoded_chunks(rows), targets)
        )


class Classifier(ClassifierMixin, ClassPredictor, Estimator):  # type: ignore[misc]
    """Predicts labels of any type, with uncertainties in nats."""

    ability = CLASSIFY

    def _learn_targets(self, targets: "pd.Series[Any]") -> Tensor:
        self.classes_ = classes_of(targets)
        encoded = self._encoded_targets(targets, len(targets))
        self.class_shares_ = encoded.bincount().numpy() / len(encoded)
        return encoded


class Regressor(RegressorMixin, NumberPredictor, Estimator):  # type: ignore[misc]
    """Predicts a number, with uncertainties as variances in the target's units."""

    ability = REGRESS

    def _learn_targets(self, targets: "pd.Series[Any]") -> Tensor:
        numbers = as_numbers(targets)
        centre = float(numbers.mean())
        # A constant target is predicted as it is, with next to no uncertainty.
        self.units_ = (centre, max(float(numbers.std()), 1e-12 * abs(centre), 1e-100))
        if self._settings.get("frozen"):  # its outputs are in the targets' own units
            self.units_ = (0.0, 1.0)
        return torch.tensor(numbers)

    def as_botorch(self) -> Any:
        """A BoTorch model of the fitted head, in the units of the inputs and of the target."""
        from uqrl.heads.botorch_models import HeadModel

        check_is_fitted(self)
        require_ability(self.fitted_name_, DRAW_FUNCTIONS)
        if self.recalibrations_:
            raise UqrlError("A recalibration cannot pass to BoTorch. Use the model without it.")
        device = self.head_.device
        centre, factor = (torch.tensor(part, device=device) for part in self.encoder_.line())
        return HeadModel(
            self.head_.function(), lambda X: (X.to(centre) - centre) * factor, self.units_
        )

    def relevant_features(self, X: Any) -> Tensor | None:
        """The rows in units of the head's length scales, if it has any: what matters lies apart."""
        if (scales := self.head_.learned.get("process.length_scales")) is None:
            return None
        encoded = np.concatenate([*self._encoded_chunks(self._rows(X))])
        return torch.from_numpy(encoded).nan_to_num() / scales.cpu()

    def _scaled(self, targets: Tensor) -> Tensor:
        return (targets - self.units_[0]) / self.units_[1]

    def _unscaled(self, belief: Belief) -> Belief:
        return belief.rescaled(self.units_[1], self.units_[0])

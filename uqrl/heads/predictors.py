"""What any model with beliefs offers: predictions, intervals, sets and recalibration."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any, ClassVar, Self

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from uqrl.core.beliefs import Belief, ClassBelief, joined, positions
from uqrl.core.errors import UqrlError, unknown
from uqrl.core.settings import number
from uqrl.data.loaders import LoaderRows
from uqrl.data.targets import as_numbers, as_targets
from uqrl.heads import recalibration
from uqrl.heads.recalibration import Fitted, Method

FEWEST_TO_CALIBRATE = 10


class Predictor(ABC):
    """Works through rows a chunk at a time, so that only the result grows with them.

    Attributes:
        recalibrations_: each method's name and what it fitted, in the order of use.
    """

    methods: ClassVar[dict[str, Method]]
    recalibrations_: list[tuple[str, Fitted]]

    @abstractmethod
    def _rows(self, X: Any) -> Any:
        """The inputs, checked, as something with a length."""

    @abstractmethod
    def _raw_beliefs(self, rows: Any) -> Iterator[Any]:
        """On the CPU and before recalibration, for consecutive chunks."""

    @abstractmethod
    def _encoded_targets(self, y: Any, rows: int) -> Tensor: ...

    def _require_unseen(self, rows: Any, targets: Tensor) -> None:  # noqa: B027
        """An error if these are rows that the model trained on, as far as it can tell."""

    def require_unseen(self, X: Any, y: Any) -> None:
        """An error if the model can tell that it trained on these rows."""
        self._require_unseen(rows := self._rows(X), self._encoded_targets(y, len(rows)))

    def belief(self, X: Any) -> Any:
        """The belief about each row, as tensors on the CPU."""
        rows = self._rows(X)
        return joined(self._beliefs(rows), len(rows))

    def calibrate(self, X: Any, y: Any = None, method: str | None = None) -> Self:
        """Recalibrate on rows that training did not see, on top of any earlier recalibration.

        Args:
            method: `temperature` for classes or `variance` for numbers, by default; `isotonic`;
                or `conformal`, which sets intervals and sets, and lasts until the next method.
        """
        name = self.method_name(method)
        rows = self._rows(X)
        y = rows.targets() if y is None and isinstance(rows, LoaderRows) else y
        targets = self._encoded_targets(y, len(rows))
        if len(rows) < FEWEST_TO_CALIBRATE:
            raise UqrlError(
                f"Calibration needs at least {FEWEST_TO_CALIBRATE} rows, not {len(rows)}."
            )
        self._require_unseen(rows, targets)
        return self._calibrated(name, rows, targets)

    @classmethod
    def method_name(cls, method: str | None) -> str:
        names = [name for name, each in cls.methods.items() if each.fit]
        if (name := str(method or names[0]).lower()) not in names:
            raise unknown("calibration for this task", method, names)
        return name

    def _calibrated(self, name: str, rows: Any, targets: Tensor) -> Self:
        fit = self.methods[name].fit
        assert fit
        return self._with(name, fit(joined(self._beliefs(rows), len(rows)), targets))

    def _with(self, name: str, fitted: Fitted) -> Self:
        kept = [each for each in self.recalibrations_ if each[0] != "conformal"]
        self.recalibrations_ = [*kept, (name, fitted)]
        return self

    def _beliefs(self, rows: Any) -> Iterator[Any]:
        first = 0
        for belief in self._raw_beliefs(rows):
            for name, fitted in self.recalibrations_:
                belief = self.methods[name].use(belief, fitted)
            check = (
                belief.draws.sum(dim=(0, 2)) if isinstance(belief, ClassBelief) else belief.total
            )
            if not (finite := check.isfinite()).all():
                row = first + int(finite.int().argmin())
                raise UqrlError(f"The model's output is not finite for the row at position {row}.")
            first += len(check)
            yield belief

    def _each(self, X: Any, read: Any) -> NDArray[Any]:
        return torch.cat([read(belief) for belief in self._beliefs(self._rows(X))]).numpy()

    def _conformal_bound(self, coverage: float) -> Tensor | None:
        number("coverage", coverage, 1e-9, 1 - 1e-9)
        fitted = dict(self.recalibrations_).get("conformal")
        return None if fitted is None else recalibration.conformal_bound(fitted, coverage)


class ClassPredictor(Predictor):
    """Predicts classes.

    Attributes:
        classes_: the labels, in the order of the probabilities' columns.
        class_shares_: those of the training rows, where they are known.
    """

    methods = recalibration.FOR_CLASSES
    classes_: NDArray[Any]
    class_shares_: NDArray[np.float64] | None

    def belief(self, X: Any) -> ClassBelief:
        return replace(super().belief(X), classes=self.classes_)

    def predict_proba(self, X: Any) -> NDArray[np.float64]:
        return self._each(X, lambda belief: belief.probs)

    def predict(self, X: Any) -> NDArray[Any]:
        likeliest = self._each(X, lambda belief: belief.probs.argmax(dim=1))
        return self.classes_[likeliest]

    def predict_set(self, X: Any, coverage: float = 0.9) -> NDArray[np.bool_]:
        """Which classes each row might be, `rows x classes`. The likeliest is always one."""
        return self._each(X, lambda belief: self.set_of(belief, coverage))

    def set_of(self, belief: ClassBelief, coverage: float) -> Tensor:
        """Conformal after such a calibration, and else the fewest classes of that probability."""
        probs = belief.probs
        if (bound := self._conformal_bound(coverage)) is not None:
            return (1 - probs <= bound) | (probs == probs.amax(dim=1, keepdim=True))
        ranked, order = probs.sort(dim=1, descending=True, stable=True)
        needed = ranked.cumsum(dim=1) - ranked < coverage
        return torch.empty_like(needed).scatter_(1, order, needed)

    def shift_classes(self, shares: Any = None, *, X: Any = None, trained: Any = None) -> Self:
        """Correct for classes that are now commoner or rarer than in training.

        Args:
            shares: the new ones, by label or in the order of `classes_`. Or give `X`, unlabeled
                rows from which they are estimated.
            trained: the shares in training, for a wrapped model.
        """
        if (shares is None) == (X is None):
            raise UqrlError("Give either the new shares, or rows X to estimate them from.")
        if trained is None and self.class_shares_ is None:
            raise UqrlError("Give trained=, the classes' shares in the model's training rows.")
        old = self._shares(self.class_shares_ if trained is None else trained).clamp_min(1e-12)
        new = None if shares is None else self._shares(shares)
        self.recalibrations_ = [each for each in self.recalibrations_ if each[0] != "shares"]
        if new is None:
            new = recalibration.estimated_shares(torch.from_numpy(self.predict_proba(X)), old)
        return self._with("shares", {"ratios": new / old})

    def _shares(self, given: Any) -> Tensor:
        if isinstance(given, Mapping) or hasattr(given, "to_dict"):
            labels, values = zip(*dict(given).items(), strict=True)
            given = np.bincount(positions(list(labels), self.classes_), values, len(self.classes_))
        shares = torch.tensor(np.array(given, dtype=float))
        if shares.shape != self.classes_.shape or not (shares.min() >= 0 < shares.sum() < np.inf):
            raise UqrlError(f"Give a share of at least 0 for each of {len(self.classes_)} classes.")
        return shares / shares.sum()

    def _encoded_targets(self, y: Any, rows: int) -> Tensor:
        return torch.from_numpy(positions(as_targets(y, rows), self.classes_))


class NumberPredictor(Predictor):
    methods = recalibration.FOR_NUMBERS

    def belief(self, X: Any) -> Belief:
        return super().belief(X)

    def predict(self, X: Any, return_std: bool = False) -> Any:
        """The mean for each row and, if asked, the total sd too."""
        both = self._each(X, lambda belief: torch.stack([belief.mean, belief.total.sqrt()], 1))
        return tuple(both.T) if return_std else both[:, 0]

    def predict_interval(self, X: Any, coverage: float = 0.9) -> NDArray[np.float64]:
        """The lower and upper end for each row, `rows x 2`."""
        return self._each(X, lambda belief: self.interval_of(belief, coverage))

    def interval_of(self, belief: Belief, coverage: float) -> Tensor:
        """Conformal after such a calibration, and else the belief's central interval."""
        if (bound := self._conformal_bound(coverage)) is None:
            return torch.stack(belief.interval(coverage), dim=1)
        reach = bound * recalibration.positive_sd(belief)
        return torch.stack([belief.mean - reach, belief.mean + reach], dim=1)

    def _encoded_targets(self, y: Any, rows: int) -> Tensor:
        return torch.tensor(as_numbers(as_targets(y, rows)))

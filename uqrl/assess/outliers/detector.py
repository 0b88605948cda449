"""`OutlierDetector`: any score, as a conformal p-value."""

import math
from dataclasses import replace
from typing import Any, Self

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from uqrl.assess.checks import Floats, finite
from uqrl.assess.outliers import scores
from uqrl.assess.outliers.reference import Reference, Rows
from uqrl.assess.spacing import Spacing, embedded
from uqrl.assess.table import CLASSES, DETECTORS, LOGITS, NETWORK
from uqrl.core.arrays import as_array
from uqrl.core.beliefs import positions
from uqrl.core.devices import pick_device
from uqrl.core.errors import UqrlError
from uqrl.core.settings import number, seed_number, setting_name
from uqrl.data.features import take
from uqrl.data.targets import as_targets, classes_of
from uqrl.heads import feeding
from uqrl.heads.neural import probes

_FEWEST_ROWS, _CALIBRATION_SHARE, _MOST_CALIBRATION = 10, 0.25, 10_000
_AT_ONCE = 2048


class OutlierDetector:
    """A quarter of the rows, at most 10,000, turn scores into p-values (Bates et al. 2023).

    Args:
        method: one of `uqrl list detectors`; by default `knn` or, with labels, `blend`.
        network: your trained torch classifier. Distances are then taken in its last features.
        head: for `epistemic`.
        kind: `images`, for a list of paths. A list of texts is known by itself.
        encoder: a pretrained model's name or folder, for those two.
    """

    def __init__(
        self,
        method: str | None = None,
        *,
        network: nn.Module | None = None,
        head: str | None = None,
        kind: str | None = None,
        encoder: str | None = None,
        seed: int = 0,
        device: str = "auto",
    ) -> None:
        self._asked = method and setting_name(method).replace("_", "-")
        self.method, self._device = self._asked or "knn", pick_device(device)
        self._row = DETECTORS[self.method]
        self._seed = seed_number(seed)
        self._network, self._head, self._embedding = network, head, (kind, encoder, self._device)
        self._usual: Floats | None = None

    @torch.no_grad()
    def fit(self, X: Any, y: Any = None, *, logits: Any = None, outliers: Any = None) -> Self:
        """Learn what is normal.

        Args:
            y: the rows' classes, which some methods need and others can use.
            logits: your own model's, on rows that it did not train on. Give them later too.
            outliers: examples, for `combined` to set its weights by or a network to learn from.
        """
        X = feeding.rows_of(embedded(X, *self._embedding), self._seed, any_shape=True)
        if len(X) < _FEWEST_ROWS:
            raise UqrlError(f"A detector needs at least {_FEWEST_ROWS} rows, not {len(X)}.")
        y = None if y is None or as_targets(y, len(X)).nunique() == 1 else y
        self.method = self._asked or ("knn" if y is None else "blend")
        self._row = DETECTORS[self.method]
        self._require_needs(y, logits, outliers)
        self._usual, self._with_logits = None, logits is not None
        labels = np.zeros(len(X), np.int64)
        if y is not None:
            self.classes_ = classes_of(targets := as_targets(y, len(X)))
            labels = positions(targets, self.classes_)
        share = min(_CALIBRATION_SHARE, _MOST_CALIBRATION / len(X))
        kept, aside = feeding.split(torch.from_numpy(labels), share, self._seed)
        if len(aside) < len(X) * share / 2:
            raise UqrlError(
                f"{len(self.classes_):,} different labels in {len(X):,} rows are not classes."
            )
        kept = np.random.default_rng(self._seed).permutation(kept)
        self._spacing = None if self._network else Spacing(take(X, kept))
        rows = self._rows(X, logits)
        examples = (
            None if outliers is None else self._rows(embedded(outliers, *self._embedding), None)
        )
        own = torch.from_numpy(labels[kept]).to(self._device)
        self._reference = Reference(
            rows[kept], own, self._seed, self._head, self._network, examples
        )
        make: Any = self._row.make
        self._score = (getattr(scores, make) if isinstance(make, str) else make)(self._reference)
        self._usual = np.sort(self._scored(rows[aside]))
        return self

    def scores(self, X: Any, *, logits: Any = None) -> Floats:
        """The method's own score for each row; higher is stranger."""
        self._calibration()
        if self._with_logits != (logits is not None):
            raise UqrlError("Give logits= both to fit and afterwards, or to neither.")
        return self._scored(self._rows(embedded(X, *self._embedding), logits))

    def p_values(self, X: Any, *, logits: Any = None) -> Floats:
        """Small means unlike the data. A normal row's is at most a with chance at most a."""
        return self.p_values_of(self.scores(X, logits=logits))

    def p_values_of(self, found: Floats) -> Floats:
        usual = self._calibration()
        return (len(usual) - usual.searchsorted(found - 1e-9 * abs(found)) + 1) / (len(usual) + 1)

    def flag(self, X: Any, level: float = 0.05, *, logits: Any = None) -> NDArray[np.bool_]:
        """Which rows to raise an alarm for. About `level` of normal rows get one."""
        self.require_level(level)
        return self.p_values(X, logits=logits) <= level

    def require_level(self, level: float) -> None:
        needed = math.ceil(1 / number("level", level, 1e-12, 1) - 1e-9) - 1
        if needed > _MOST_CALIBRATION:
            raise UqrlError(f"The lowest alarm level is {1 / _MOST_CALIBRATION}, not {level}.")
        if (have := len(self._calibration())) < needed:
            raise UqrlError(
                f"Too few rows for an alarm level of {level}: it needs {needed:,} for calibration, "
                f"so {math.ceil(needed / _CALIBRATION_SHARE):,} in all, and there are {have:,}."
            )

    @torch.no_grad()
    def adversarial_scores(self, X: Any, y: Any, size: float = 0.1) -> Floats:
        """`scores` of the rows after an FGSM attack on the network (Goodfellow et al. 2015).

        Args:
            size: of the change in each input: in your network's units, or else in ranges.
        """
        self._calibration()
        if not hasattr(self, "classes_"):
            raise UqrlError("An attack needs a detector that was fitted with labels.")
        rows = self._rows(embedded(X, *self._embedding), None)
        labels = torch.from_numpy(positions(as_targets(y, len(rows)), self.classes_))
        moved = self._reference.nudged(rows, size, labels).inputs
        return self._scored(replace(rows, points=self._features(moved), inputs=moved))

    def _calibration(self) -> Floats:
        if self._usual is None:
            raise UqrlError("The detector has not been fitted.")
        return self._usual

    def _require_needs(self, y: Any, logits: Any, outliers: Any) -> None:
        network = self._network is not None or y is not None
        have = {CLASSES: y is not None, NETWORK: network, LOGITS: network or logits is not None}
        if lacking := [need for need in self._row.needs if not have[need]]:
            how = {CLASSES: "y", NETWORK: "y or network=", LOGITS: "y, logits= or network="}
            raise UqrlError(f"{self.method} needs {lacking[0]}: give {how[lacking[0]]}.")
        trains = self._row.needs and self.method != "blend" and not self._network and logits is None
        if outliers is not None and not (trains or self.method == "combined"):
            raise UqrlError(
                f"{self.method} learns nothing from outliers here. Use entropy or combined, with y."
            )

    def _rows(self, X: Any, logits: Any) -> Rows:
        if self._spacing:
            inputs = self._spacing.points(X, self._device)
        else:
            inputs = torch.tensor(as_array(X), device=self._device)
        given = (
            None
            if logits is None
            else torch.tensor(finite("logits", logits, 2)).to(self._device, torch.float64)
        )
        if given is not None and len(given) != len(inputs):
            raise UqrlError(f"There are {len(inputs):,} rows, but logits for {len(given):,}.")
        return Rows(self._features(inputs), inputs, given)

    def _features(self, inputs: Tensor) -> Tensor:
        if self._network is None:
            return inputs
        parts = [probes.last_layer(self._network, part)[0] for part in inputs.split(512)]
        return torch.cat(parts).detach().to(self._device, torch.float64)

    @torch.no_grad()
    def _scored(self, rows: Rows) -> Floats:
        parts = (rows[first : first + _AT_ONCE] for first in range(0, len(rows), _AT_ONCE))
        return finite("The score", torch.cat([self._score(part) for part in parts]).double(), 1)

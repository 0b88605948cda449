"""The four risk measures, for any distribution."""

import math
from dataclasses import dataclass
from typing import TYPE_CHECKING

from uqrl.core.errors import UqrlError, unknown

if TYPE_CHECKING:
    from torch import Tensor

    from uqrl.core.distributions import Atoms

MEASURES = {
    "mean": "the expected outcome",
    "mean-std:L": "the mean less L standard deviations",
    "quantile:A": "the outcome that bounds the worst share A",
    "cvar:A": "the mean of the worst share A",
}
KINDS = tuple(form.partition(":")[0] for form in MEASURES)


@dataclass(frozen=True)
class Risk:
    """A way to reduce a distribution to one number, in the units of the outcome."""

    kind: str = "mean"
    level: float = 0.0

    @classmethod
    def parse(cls, text: "str | Risk") -> "Risk":
        """Read `mean`, `mean-std:L`, `quantile:A` or `cvar:A`."""
        if isinstance(text, Risk):
            return text
        kind, colon, number = (part.strip() for part in str(text).lower().partition(":"))
        if kind not in KINDS:
            raise unknown("risk", text, MEASURES)
        if kind == "mean":
            if colon:
                raise UqrlError(f"Malformed risk {text!r}: mean takes no number.")
            return cls()
        try:
            level = float(number.replace(",", "."))
        except ValueError:
            raise UqrlError(f"Malformed risk {text!r}: give a number, as in {kind}:0.5.") from None
        if kind == "mean-std" and not 0 <= level < math.inf:
            raise UqrlError(f"Malformed risk {text!r}: L must be finite and at least 0.")
        if kind != "mean-std" and not 0 < level <= 1:
            raise UqrlError(
                f"Malformed risk {text!r}: A is the share of worst outcomes, above 0 and at most 1."
            )
        return cls(kind, level)

    def __str__(self) -> str:
        return self.kind if self.kind == "mean" else f"{self.kind}:{self.level:.15g}"

    @property
    def neutral(self) -> bool:
        """Whether this is the mean, by whatever name."""
        return (self.kind, self.level) in {("mean", 0), ("mean-std", 0), ("cvar", 1)}

    def of(
        self, outcome: "Atoms", *, maximize: bool = True, levels: "Tensor | None" = None
    ) -> "Tensor":
        """The measure of each distribution in a batch. With `maximize=False`, high is bad.

        Args:
            levels: doubles to use in place of `level`, one for each entry of the first axis.
        """
        if not maximize:
            return -self.of(-outcome, levels=levels)
        if self.neutral:
            return outcome.mean
        level: float | Tensor = self.level
        weight = level
        if levels is not None:
            level = levels.view(-1, *[1] * (outcome.values.ndim - 2))
            weight = level.to(outcome.values.dtype)
        if self.kind == "mean-std":
            return outcome.mean - weight * outcome.variance.sqrt()
        edge = outcome.quantile(level)
        if self.kind == "quantile":
            return edge
        return edge - outcome.shortfall(edge) / weight  # Rockafellar and Uryasev 2000

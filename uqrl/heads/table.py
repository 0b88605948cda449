"""The supervised heads, by name."""

from dataclasses import dataclass
from pkgutil import resolve_name
from typing import TYPE_CHECKING

from uqrl.core.errors import UqrlError
from uqrl.core.registry import Registry
from uqrl.core.settings import Settings
from uqrl.heads import settings

if TYPE_CHECKING:
    from uqrl.heads.head import Head

DEFAULT_HEAD = "ensemble"
TASKS = ("classification", "regression")
CLASSIFY, REGRESS, TAKE_A_NETWORK = "classify", "regress", "take a network"
DRAW_FUNCTIONS = "draw whole functions"  # consistently across rows, and with gradients


@dataclass(frozen=True)
class HeadRow:
    """A head: its class, or `module:Class` to import it on first use, and what it can do."""

    summary: str
    head: "str | type[Head]"
    settings: type[Settings]
    abilities: tuple[str, ...] = (CLASSIFY, REGRESS, TAKE_A_NETWORK, DRAW_FUNCTIONS)

    def head_class(self) -> "type[Head]":
        return resolve_name(self.head) if isinstance(self.head, str) else self.head


HEADS = Registry(
    "head",
    {
        "ensemble": HeadRow(
            "a deep ensemble; the default",
            "uqrl.heads.neural.ensembles:DeepEnsemble",
            settings.EnsembleSettings,
        ),
        "prior-ensemble": HeadRow(
            "an ensemble with randomized priors, which doubts more far from the data",
            "uqrl.heads.neural.ensembles:DeepEnsemble",
            settings.PriorEnsembleSettings,
        ),
        "quantile": HeadRow(
            "an ensemble of quantile networks, for noise of any shape",
            "uqrl.heads.neural.ensembles:QuantileEnsemble",
            settings.QuantileSettings,
            (REGRESS, TAKE_A_NETWORK, DRAW_FUNCTIONS),
        ),
        "mc-dropout": HeadRow(
            "one network, under many dropout masks",
            "uqrl.heads.neural.single:MCDropout",
            settings.DropoutSettings,
        ),
        "laplace": HeadRow(
            "one network, with a Gaussian posterior over its last layer",
            "uqrl.heads.neural.single:Laplace",
            settings.LaplaceSettings,
        ),
        "gp": HeadRow(
            "a Gaussian process, with inducing points on large data",
            "uqrl.heads.gp:GaussianProcess",
            settings.GPSettings,
            (CLASSIFY, REGRESS, DRAW_FUNCTIONS),
        ),
        "linear": HeadRow(
            "Bayesian linear or logistic regression, on polynomial features if asked",
            "uqrl.heads.linear:Linear",
            settings.LinearSettings,
            (CLASSIFY, REGRESS, DRAW_FUNCTIONS),
        ),
    },
)


def require_ability(head: str, ability: str) -> None:
    """An error that lists the heads which have `ability`, unless `head` is one."""
    if ability not in HEADS[head].abilities:
        able = ", ".join(name for name, row in HEADS.items() if ability in row.abilities)
        raise UqrlError(f"The head {head} cannot {ability}. Heads that can: {able}.")

"""The supervised heads, by name."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

from uqrl.core.errors import UqrlError
from uqrl.core.registry import Registry, imported
from uqrl.core.settings import Settings
from uqrl.heads import settings

if TYPE_CHECKING:
    from uqrl.heads.head import Head

TASKS = ("classification", "regression")
CLASSIFY, REGRESS, TAKE_A_NETWORK = "classify", "regress", "take a network"
TAKE_OUTLIERS = "learn from outliers"
DRAW_FUNCTIONS = "draw whole functions"  # consistently across rows, and with gradients


@dataclass(frozen=True)
class HeadRow:
    """A head: its class, or `module:Class` to import it on first use, and what it can do."""

    summary: str
    head: "str | type[Head]"
    settings: type[Settings]
    abilities: tuple[str, ...] = (CLASSIFY, REGRESS, TAKE_A_NETWORK, DRAW_FUNCTIONS, TAKE_OUTLIERS)

    def head_class(self) -> "type[Head]":
        return imported(self.head)


_OF_CLASSES = (CLASSIFY, TAKE_A_NETWORK, TAKE_OUTLIERS)
ONE_PASS = ("ddu", "duq", "nuq", "prior-network", "evidential")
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
        "repulsive": HeadRow(
            "an ensemble whose members push apart, towards the posterior",
            "uqrl.heads.neural.repulsive:Repulsive",
            settings.RepulsiveSettings,
        ),
        "batch-ensemble": HeadRow(
            "members that share weights, each with rank-one factors",
            "uqrl.heads.neural.sharing:BatchEnsemble",
            settings.SharedEnsembleSettings,
        ),
        "masksembles": HeadRow(
            "members that share weights, each behind a fixed mask",
            "uqrl.heads.neural.sharing:Masksembles",
            settings.MasksemblesSettings,
        ),
        "epinet": HeadRow(
            "one network, and a small one that adds doubt to it",
            "uqrl.heads.neural.epinet:Epinet",
            settings.EpinetSettings,
        ),
        "mean-field": HeadRow(
            "a Gaussian for each weight, by the ELBO",
            "uqrl.heads.neural.variational:MeanField",
            settings.PriorSettings,
        ),
        "vadam": HeadRow(
            "the same, from Adam's own second moments",
            "uqrl.heads.neural.natural:VadamHead",
            settings.PriorSettings,
        ),
        "vogn": HeadRow(
            "the same, from each row's gradient; slower, and sounder",
            "uqrl.heads.neural.natural:VOGNHead",
            settings.VOGNSettings,
        ),
        "gaussian-dropout": HeadRow(
            "one network, under multiplicative Gaussian noise",
            "uqrl.heads.neural.variational:GaussianDropout",
            settings.DropoutSettings,
        ),
        "sparse-dropout": HeadRow(
            "a dropout rate for each weight, which prunes most of them",
            "uqrl.heads.neural.variational:SparseDropout",
            settings.SparseSettings,
        ),
        "hmc": HeadRow(
            "samples of a small network's posterior; the slow reference",
            "uqrl.heads.hmc:HMC",
            settings.HMCSettings,
            (CLASSIFY, REGRESS, TAKE_A_NETWORK, DRAW_FUNCTIONS),
        ),
        "rvm": HeadRow(
            "a relevance vector machine: kernel regression on few rows",
            "uqrl.heads.rvm:RVM",
            settings.RVMSettings,
            (REGRESS, DRAW_FUNCTIONS),
        ),
        "ddu": HeadRow(
            "one pass: the density of a smooth network's features",
            "uqrl.heads.neural.densities:DDU",
            settings.SinglePassSettings,
            _OF_CLASSES,
        ),
        "duq": HeadRow(
            "one pass: the distance to each class's centroid",
            "uqrl.heads.neural.duq:DUQ",
            settings.DUQSettings,
            _OF_CLASSES,
        ),
        "nuq": HeadRow(
            "one pass: a kernel estimate over the nearest rows' features",
            "uqrl.heads.neural.densities:NUQ",
            settings.NUQSettings,
            _OF_CLASSES,
        ),
        "prior-network": HeadRow(
            "one pass: a Dirichlet, which outliers teach to be flat",
            "uqrl.heads.neural.evidence:PriorNetwork",
            settings.EvidentialSettings,
            _OF_CLASSES,
        ),
        "evidential": HeadRow(
            "one pass: a Dirichlet, or a normal-inverse-gamma",
            "uqrl.heads.neural.evidence:Evidential",
            settings.EvidentialSettings,
            (CLASSIFY, REGRESS, TAKE_A_NETWORK, TAKE_OUTLIERS),
        ),
    },
)


def require_ability(head: str, ability: str) -> None:
    """An error that lists the heads which have `ability`, unless `head` is one."""
    if ability not in HEADS[head].abilities:
        able = ", ".join(name for name, row in HEADS.items() if ability in row.abilities)
        raise UqrlError(f"The head {head} cannot {ability}. Heads that can: {able}.")

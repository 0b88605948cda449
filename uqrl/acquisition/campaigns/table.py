"""The acquisition functions, by name."""

from dataclasses import dataclass, field
from typing import Any

from uqrl.core.errors import UqrlError
from uqrl.core.registry import Registry


@dataclass(frozen=True)
class CriterionRow:
    """A BoTorch acquisition function, or `module:name` to import it on first use.

    Attributes:
        options: its keywords, beside those that `criteria.Situation` offers.
        scale: `log` for the log of a gain, `gain` for one that is never negative, or `any`.
        several: whether it is for several objectives.
        smooth: whether it gives a point the same value in any company, and so can be climbed.
    """

    summary: str
    make: Any
    options: dict[str, Any] = field(default_factory=dict)
    scale: str = "any"
    several: bool = False
    smooth: bool = True


CRITERIA = Registry(
    "acquisition function",
    {
        "log-ei": CriterionRow(
            "log expected improvement, less where noise would drown it; the default",
            "uqrl.acquisition.campaigns.criteria:augmented_log_ei",
            scale="log",
        ),
        "batch-log-ei": CriterionRow(
            "log expected improvement of the batch as a whole, by sampling",
            "botorch.acquisition:qLogExpectedImprovement",
            scale="log",
        ),
        "noisy-log-ei": CriterionRow(
            "the same, sampling which trial is truly the best too",
            "botorch.acquisition:qLogNoisyExpectedImprovement",
            {"cache_root": False},  # the cache is for GPyTorch's own models
            scale="log",
        ),
        "ucb": CriterionRow(
            "upper confidence bound: the mean plus two sds",
            "botorch.acquisition:UpperConfidenceBound",
            {"beta": 4.0},
        ),
        "pi": CriterionRow(
            "probability of improvement",
            "botorch.acquisition.analytic:LogProbabilityOfImprovement",
            scale="log",
        ),
        "thompson": CriterionRow(
            "the best of one draw of the function",
            "uqrl.acquisition.campaigns.criteria:thompson",
            smooth=False,
        ),
        "max-value-entropy": CriterionRow(
            "what a trial would tell of the best value (GIBBON)",
            "uqrl.acquisition.campaigns.criteria:max_value_entropy",
            scale="gain",
        ),
        "hypervolume": CriterionRow(
            "hypervolume improvement, with each fifth trial exploring; the default for several",
            "uqrl.acquisition.campaigns.criteria:hypervolume",
            scale="gain",
            several=True,
        ),
    },
)


def criterion_for(name: str | None, objectives: int) -> str:
    """The name, checked, or else the default."""
    name = str(name or ("hypervolume" if objectives > 1 else "log-ei")).lower()
    if CRITERIA[name].several != (objectives > 1):
        fitting = ", ".join(key for key, row in CRITERIA.items() if row.several == (objectives > 1))
        raise UqrlError(f"{name} is not for {objectives} objective(s). Choose from: {fitting}.")
    return name

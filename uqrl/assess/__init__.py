"""Statistics of results, and scores of uncertainty."""

from typing import TYPE_CHECKING

from uqrl.core.exports import on_first_use

if TYPE_CHECKING:
    from uqrl.assess.intervals import iqm_interval, mean_interval, probability_of_improvement
    from uqrl.assess.metrics import classification_metrics, regression_metrics

__all__ = [
    "classification_metrics",
    "iqm_interval",
    "mean_interval",
    "probability_of_improvement",
    "regression_metrics",
]
__getattr__ = on_first_use(
    __name__, {name: "metrics" if name.endswith("metrics") else "intervals" for name in __all__}
)

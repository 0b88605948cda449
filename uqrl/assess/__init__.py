"""Statistics of results."""

from uqrl.assess.intervals import iqm_interval, mean_interval, probability_of_improvement

__all__ = ["iqm_interval", "mean_interval", "probability_of_improvement"]

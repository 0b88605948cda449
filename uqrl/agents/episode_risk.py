"""The CVaR of a whole episode, as an expected utility.

The best CVaR is the greatest b - E[max(b - R, 0)] / A over thresholds b (Bauerle and Ott 2011).
For a fixed b that is an ordinary expectation, which a critic can maximise step by step if it
knows what is still *needed*: b less the return so far.
"""

from torch import Tensor

from uqrl.core.risk import Risk

# Where the threshold is safe whatever happens, this small weight on the mean breaks the tie.
_MEAN_WEIGHT = 0.01


def utility(surplus: Tensor, risk: Risk) -> Tensor:
    """Of ending an episode `surplus` above the threshold, which is negative if below it."""
    return surplus.clamp_max(0).add_(surplus, alpha=_MEAN_WEIGHT * risk.level)


def best_threshold(thresholds: Tensor, utilities: Tensor, risk: Risk) -> Tensor:
    """The threshold with the best CVaR, from expected utilities, `seeds x thresholds`."""
    worth = thresholds * (1 + _MEAN_WEIGHT) + utilities / risk.level
    return thresholds.gather(1, worth.argmax(dim=1, keepdim=True)).squeeze(1)

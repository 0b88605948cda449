"""The CVaR of a whole episode, as an expected utility.

The best CVaR is the greatest b - E[max(b - R, 0)] / A over thresholds b (Bauerle and Ott 2011).
For a fixed b that is an ordinary expectation, which a critic can maximise step by step if it
knows what is still *needed*: b less the return so far.
"""

from torch import Tensor

# Where the threshold is safe whatever happens, this small weight on the mean breaks the tie.
_MEAN_WEIGHT = 0.01


def utility(surplus: Tensor, shares: Tensor) -> Tensor:
    """Of ending an episode `surplus` above the threshold, which is negative if below it.

    `shares` is the A of each entry of the first axis.
    """
    weight = _MEAN_WEIGHT * shares.view(-1, *[1] * (surplus.ndim - 1))
    return surplus.clamp_max(0).add_(surplus * weight)


def best_threshold(thresholds: Tensor, utilities: Tensor, shares: Tensor) -> Tensor:
    """The threshold with the best CVaR, from expected utilities, `seeds x thresholds`."""
    worth = thresholds * (1 + _MEAN_WEIGHT) + utilities / shares[:, None]
    return thresholds.gather(1, worth.argmax(dim=1, keepdim=True)).squeeze(1)

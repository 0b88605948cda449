"""Setting a network's noise by its errors on held-out rows."""

import torch
from scipy.special import stdtrit
from torch import Tensor

from uqrl.core.beliefs import Belief
from uqrl.core.distributions import GaussianMixture
from uqrl.heads.minimising import minimise, with_gradient
from uqrl.heads.recalibration import Fitted

COVERAGE, _Z = 0.9, 1.6449
_MOST_EPISTEMIC = 0.5  # of the variance, over rows like those seen


def fit_noise(belief: Belief, targets: Tensor, members: int) -> Fitted:
    """Make the noise a rising line of the network's own, sized so that 90% intervals hold.

    Args:
        belief: from two of the `members` for each row or, for a lone member, from all its draws.
    """
    errors, own = (belief.mean - targets).square() + 1e-14, belief.aleatoric

    def line(logs: Tensor) -> Tensor:
        return logs[0].exp() * own + logs[1].exp()

    def robust_loss(logs: Tensor) -> Tensor:  # Laplace's, which a few wild errors cannot sway
        return ((2 * errors / line(logs)).sqrt() + line(logs).log() / 2).mean()

    start = (errors.mean() / 2 / torch.stack([own.mean(), own.new_ones(())])).log()
    logs = minimise(with_gradient(robust_loss), start, 40)
    logs += 2 * (bound((errors / line(logs)).sqrt()) / _Z).log()
    errors, spread = errors / line(logs), (belief.epistemic / line(logs)).mean()

    total = torch.ones_like(spread)
    if members > 2:
        # The whole ensemble errs less than two members. Theirs are not independent errors, so
        # it is credited with half of what those would give.
        total = (1 - (0.5 - 1 / members) * spread / errors.mean()).clamp_min(0.5)
        spread = spread * 2 * (1 - 1 / members)
    shrink = (_MOST_EPISTEMIC * total / spread.clamp_min(1e-30)).clamp_max(1)
    return {
        "line": logs.exp() * (total - shrink * spread),
        "shrink": shrink.sqrt(),
        "tails": _tails(errors.sqrt()),
    }


def unjudged_noise(like: Tensor) -> Fitted:
    """With no rows to hold out, the noise is taken to be all the targets' variance."""
    return {"line": like.new_tensor([0, 1]), "shrink": like.new_ones(()), "tails": like.new_ones(3)}


def with_noise(belief: Belief, fitted: Fitted) -> Belief:
    means = torch.lerp(belief.mean, belief.draws.mean, fitted["shrink"])
    noise = fitted["line"][0] * belief.aleatoric + fitted["line"][1]
    return Belief(
        GaussianMixture(means[..., None], variances=noise[None, :, None] * fitted["tails"])
    )


def bound(sizes: Tensor) -> Tensor:
    """What a new size stays under nine times in ten. Few sizes are taken to be normal errors."""
    count = len(sizes)
    if count < 40:
        return sizes.square().mean().sqrt() * stdtrit(count, (1 + COVERAGE) / 2)
    return sizes.quantile(COVERAGE * (count + 1) / count)


def _tails(errors: Tensor) -> Tensor:
    """The variances, of mean 1, of the three equal parts of the mixture that fits best."""
    narrow = (torch.arange(2, 11).to(errors) / 10)[:, None]
    options = torch.cat([narrow, narrow, 3 - 2 * narrow], dim=1)
    mixtures = GaussianMixture(errors.new_zeros(1), variances=options[:, None])
    return options[mixtures.log_prob(errors).mean(dim=1).argmax()]

"""`ddu` and `nuq`: how thickly the training rows lie around a row's features."""

import math

import torch
from torch import Tensor
from torch.nn.functional import softplus

from uqrl.core.beliefs import ScoredBelief
from uqrl.core.devices import require_memory
from uqrl.core.distances import neighbours
from uqrl.core.tensors import section, sections
from uqrl.heads.gaussians import fit_gaussians, log_density
from uqrl.heads.head import Rows
from uqrl.heads.neural import probes
from uqrl.heads.neural.descent import Descent
from uqrl.heads.neural.holdout import Holdout
from uqrl.heads.neural.smooth import Bounded, ResidualHead

_SAMPLE = 2000
_PRIOR_MASS = 0.01  # of a row at distance zero, spread over the classes


class _OnFeatures(ResidualHead):
    def descent(self, rows: int) -> Descent:
        return Bounded(self)

    def features(self, rows: Rows) -> Tensor:
        size = probes.traced(self.module, self.blank())[0].shape[1]
        require_memory(32 * len(rows) * size, self.device, "Use fewer rows or features.")
        return torch.cat([probes.traced(self.module, x)[0].double() for x, _ in rows.chunks(512)])


class DDU(_OnFeatures):
    """Mukhoti et al. 2021. Epistemic is about how many nats the log density lies under the median
    training row's, through a softplus; aleatoric is the softmax's entropy.
    """

    def conclude(self, rows: Rows, holdout: Holdout) -> None:
        super().conclude(rows, holdout)
        features = self.features(rows)
        gaussians = fit_gaussians(features, rows.targets, self.problem.classes)
        some = features[self.shuffled("typical", len(rows))[:256]]
        self.learned |= sections(gaussians=gaussians) | {
            "typical": log_density(gaussians, some).median()
        }

    def belief(self, inputs: Tensor) -> ScoredBelief:
        features, _, logits = probes.traced(self.module, inputs)
        density = log_density(section(self.learned, "gaussians"), features.double())
        probs = self.believed(logits[None]).probs
        return ScoredBelief.of(probs, softplus(self.learned["typical"] - density))

    def numbers_per_row(self) -> int:
        return super().numbers_per_row() + self.learned["gaussians.along"].numel() // 4


class NUQ(_OnFeatures):
    """Kotelevskii et al. 2022. Aleatoric is the chance that the likeliest class is wrong, and
    epistemic is log(1 + 2 sqrt(2 / pi) times the largest sd of a class's estimate).
    """

    def conclude(self, rows: Rows, holdout: Holdout) -> None:
        """The bandwidth is the one under which rows are likeliest, each left out in turn."""
        features, some = self.features(rows), self.shuffled("bandwidth", len(rows))[:_SAMPLE]
        centre = features.mean(dim=0)
        self.learned |= {"centre": centre, "rows": features.sub_(centre), "labels": rows.targets}
        squared, near = neighbours(features[some], features, self.settings.neighbours + 1)
        squared = squared.masked_fill(near == some[:, None], torch.inf)
        least = 1e-6 * features.var(dim=0).sum().clamp_min(1e-30)
        usual = squared[:, -1].nan_to_num(posinf=0).median().clamp_min(least)
        widths, labels = usual * 2 ** torch.arange(-6, 2).to(squared), rows.targets[some, None]
        estimates = (self._estimate(squared / width, near)[0] for width in widths)
        fits = [probs.gather(1, labels).log().mean() for probs in estimates]
        self.learned["width"] = widths[torch.stack(fits).argmax()]

    def belief(self, inputs: Tensor) -> ScoredBelief:
        features = probes.traced(self.module, inputs)[0].double() - self.learned["centre"]
        squared, near = neighbours(features, self.learned["rows"], self.settings.neighbours)
        probs, log_mass = self._estimate(squared / self.learned["width"], near)
        log_sd = ((probs * (1 - probs)).amax(dim=1).log() - log_mass) / 2
        epistemic = softplus(log_sd + math.log(2 * math.sqrt(2 / math.pi)))
        return ScoredBelief.of(probs, epistemic, 1 - probs.amax(dim=1))

    def _estimate(self, scaled: Tensor, near: Tensor) -> tuple[Tensor, Tensor]:
        """Nadaraya and Watson's probabilities, and the log of the kernel's sum."""
        classes, labels = self.problem.classes, self.learned["labels"][near]
        rows = torch.arange(len(near), device=near.device)[:, None].expand_as(near)
        votes = scaled.new_full((len(near), classes), _PRIOR_MASS / classes)
        votes.index_put_((rows, labels), (-scaled / 2).exp(), accumulate=True)
        return votes / votes.sum(dim=1, keepdim=True), (-scaled / 2).logsumexp(dim=1)

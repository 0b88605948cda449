"""Variance of gradients (Agarwal et al. 2022), with and without augmentation."""

import torch
from torch import Tensor

from uqrl.heads.head import Problem, Rows
from uqrl.heads.neural.descent import Batch, Descent
from uqrl.heads.neural.head import NeuralHead
from uqrl.heads.neural.holdout import Holdout
from uqrl.heads.settings import EnsembleSettings

_CHECKPOINTS, _TARGETED, _AT_ONCE = 12, 0.2, 1024


class Watched(NeuralHead):
    """Two networks, trained on every row for a fixed time. The second has rows augmented.

    Args:
        noise: the sd of the augmentation, which at each checkpoint moves to the fifth of the rows
            with the highest VoG (D'souza et al. 2021).

    Attributes:
        vog: over all checkpoints, `networks x rows`.
        fit_late: the second's mean probability of each row's label, over the last third of them.
    """

    def __init__(self, points: Tensor, labels: Tensor, seed: int, noise: float) -> None:
        epochs = min(max(-(-600 * 128 // len(points)), 8), 600)
        settings = EnsembleSettings(
            members=2, hidden=(128, 128), ramps=0, epochs=epochs, patience=0, self_calibrate=False
        )
        super().__init__(
            Problem(settings, points.shape[1:], int(labels.max()) + 1, seed, points.device)
        )
        self.points, self.labels, self.noise = points.float(), labels, noise
        self._sums, self._squares = torch.zeros(2, 2, *points.shape, device=points.device)
        self._chances: list[Tensor] = []
        self.targeted = torch.zeros_like(self.points[:, :1])
        self.fit(Rows(lambda at: self.points[at], labels))
        self.fit_late = torch.stack(self._chances[-max(len(self._chances) // 3, 1) :]).mean(dim=0)

    def holdout(self, rows: Rows, order: Tensor) -> Holdout:
        return Holdout.among(rows, order[:0], 2)

    def descent(self, rows: int) -> Descent:
        return _Watching(self, max(self.settings.epochs * -(-rows // 128) // _CHECKPOINTS, 1))

    def checkpoint(self) -> None:
        chances = []
        for first in range(0, len(self.points), _AT_ONCE):
            at = slice(first, first + _AT_ONCE)
            with torch.enable_grad():
                inputs = self.points[at].repeat(2, 1, 1).requires_grad_()
                # A bare logit's gradient hardly differs by row.
                logs = self.members.outputs(inputs).log_softmax(dim=2)
                own = logs.gather(2, self.labels[at, None].expand(2, -1, -1))
                (slopes,) = torch.autograd.grad(own.sum(), inputs)
            self._sums[:, at] += slopes
            self._squares[:, at] += slopes.square()
            chances.append(own.detach()[1, :, 0].exp())
        self._chances.append(torch.cat(chances))
        count = len(self._chances)
        variance = self._squares / count - (self._sums / count).square()
        self.vog = variance.clamp_min(0).sqrt().mean(dim=2)
        highest = self.vog[1].topk(int(_TARGETED * len(self.points))).indices
        self.targeted.zero_()[highest] = float(count > 1)


class _Watching(Descent):
    replayable = False

    def __init__(self, head: Watched, every: int) -> None:
        super().__init__(head.members, head.settings)
        self._head, self._every, self._steps = head, every, 0

    def step(self, batch: Batch) -> None:
        head = self._head
        plain, other = batch.inputs
        noise = head.noise * head.targeted[batch.rows] * torch.randn_like(other)
        super().step(batch._replace(inputs=torch.stack([plain, other + noise])))
        self._steps += 1
        if self._steps % self._every == 0:
            head.checkpoint()

"""Variance of gradients (Agarwal et al. 2022), in a network that may have rows augmented."""

import torch
from torch import Tensor

from uqrl.heads.head import Problem, Rows
from uqrl.heads.neural.descent import Batch, Descent
from uqrl.heads.neural.head import NeuralHead
from uqrl.heads.neural.holdout import Holdout
from uqrl.heads.settings import NetworkSettings

_CHECKPOINTS, _TARGETED = 12, 0.2


class Watched(NeuralHead):
    """One network, trained on every row for a fixed time.

    Args:
        noise: the sd of the augmentation, which at each checkpoint moves to the fifth of the rows
            with the highest VoG (D'souza et al. 2021). With 0 there is none.

    Attributes:
        vog: each row's, over all checkpoints.
        fit_late: the mean probability of each row's label, over the last third of them.
    """

    def __init__(self, points: Tensor, labels: Tensor, seed: int, noise: float) -> None:
        epochs = max(-(-600 * 128 // len(points)), 8)
        settings = NetworkSettings(
            hidden=(128, 128), ramps=0, epochs=min(epochs, 600), patience=0, self_calibrate=False
        )
        super().__init__(
            Problem(settings, points.shape[1:], int(labels.max()) + 1, seed, points.device)
        )
        self.points, self.labels, self.noise = points.float(), labels, noise
        self._sums, self._squares = torch.zeros(2, *points.shape, device=points.device)
        self._chances: list[Tensor] = []
        self.targeted = torch.zeros_like(self.points[:, :1])
        self.fit(Rows(lambda at: self.points[at], labels))
        self.fit_late = torch.stack(self._chances[-max(len(self._chances) // 3, 1) :]).mean(dim=0)

    def holdout(self, rows: Rows, order: Tensor) -> Holdout:
        return Holdout.among(rows, order[:0], 1)

    def descent(self, rows: int) -> Descent:
        return _Watching(self, max(self.settings.epochs * -(-rows // 128) // _CHECKPOINTS, 1))

    def checkpoint(self) -> None:
        chances = []
        for at in torch.arange(len(self.points), device=self.device).split(4096):
            with torch.enable_grad():
                logits = self.members.outputs((inputs := self.points[at].requires_grad_())[None])[0]
                logits = logits.log_softmax(dim=1)  # a bare logit's gradient hardly differs by row
                (slopes,) = torch.autograd.grad(
                    logits.gather(1, self.labels[at, None]).sum(), inputs
                )
            self._sums[at] += slopes
            self._squares[at] += slopes.square()
            chances.append(logits.detach().softmax(dim=1).gather(1, self.labels[at, None])[:, 0])
        self._chances.append(torch.cat(chances))
        count = len(self._chances)
        self.vog = (
            (self._squares / count - (self._sums / count).square()).clamp_min(0).sqrt().mean(1)
        )
        highest = self.vog.topk(int(_TARGETED * len(self.vog))).indices
        self.targeted.zero_()[highest] = float(count > 1)


class _Watching(Descent):
    replayable = False

    def __init__(self, head: Watched, every: int) -> None:
        super().__init__(head.members, head.settings)
        self._head, self._every, self._steps = head, every, 0

    def step(self, batch: Batch) -> None:
        head = self._head
        if head.noise:
            noise = head.noise * head.targeted[batch.rows] * torch.randn_like(batch.inputs)
            batch = batch._replace(inputs=batch.inputs + noise)
        super().step(batch)
        self._steps += 1
        if self._steps % self._every == 0:
            head.checkpoint()

"""Out-of-fold class probabilities, from networks that all train at once."""

import torch
from torch import Tensor

from uqrl.heads.head import Problem, Rows
from uqrl.heads.neural.head import NeuralHead
from uqrl.heads.neural.holdout import Holdout
from uqrl.heads.settings import EnsembleSettings

_MEMBERS = 8  # each holds out two blocks, and so a quarter of the rows
_SETTINGS = EnsembleSettings(
    members=_MEMBERS, hidden=(128,), ramps=0, dropout=0.5, patience=4, learning_rate=8e-3
)


class _Folded(NeuralHead):
    def holdout(self, rows: Rows, order: Tensor) -> Holdout:
        """Every row is in a block, and a class's rows go round blocks that are not adjacent."""
        order = order[rows.targets[order].argsort(stable=True)]
        blocks = torch.cat([order, order[: -len(order) % _MEMBERS]]).view(-1, _MEMBERS).T
        return Holdout(rows, blocks[torch.arange(_MEMBERS) * 3 % _MEMBERS], _MEMBERS)

    def conclude(self, rows: Rows, holdout: Holdout) -> None:
        super().conclude(rows, holdout)
        probs = self.believed(holdout.judged(self.members.outputs, 1024)[0]).probs
        places, order = holdout.blocks.flatten().sort(stable=True)
        self.probs = probs[order[places.diff(prepend=places[:1] - 1) > 0]]


def out_of_fold(points: Tensor, labels: Tensor, classes: int, seed: int) -> Tensor:
    """Each row's, from two networks that did not train on it."""
    points = (points - points.mean(dim=0)) / points.std(dim=0).clamp_min(0.1)
    head = _Folded(Problem(_SETTINGS, points.shape[1:], classes, seed, points.device))
    head.fit(Rows(lambda at: points.index_select(0, at), labels))
    return head.probs

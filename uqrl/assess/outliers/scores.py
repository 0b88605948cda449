"""The detectors. Each turns a `Reference` into a function of rows; a higher score is stranger."""

from collections.abc import Callable, Sequence

import numpy as np
import torch
from torch import Tensor

from uqrl.assess.outliers.reference import Reference, Rows
from uqrl.core import beliefs
from uqrl.core.distances import nearest, neighbours
from uqrl.heads.gaussians import class_means, whitening

Scorer = Callable[[Rows], Tensor]

_NEIGHBOURS = 3
_EXPLAINED, _MOST_AXES = 0.8, 40
_MOST_SUPPORT = 4000


def knn(reference: Reference) -> Scorer:
    return lambda rows: (
        neighbours(rows.points, reference.rows.points, _NEIGHBOURS)[0].sqrt().mean(1)
    )


def mahalanobis(reference: Reference) -> Scorer:
    """Lee et al. 2018."""
    points, labels = reference.rows.points, reference.labels
    means = class_means(points, labels, reference.classes)
    whiten = whitening(points - means[labels])
    centres = means[labels.unique()] @ whiten
    return lambda rows: nearest(rows.points @ whiten, centres)[0].sqrt()


def pca(reference: Reference) -> Scorer:
    parts = []
    for label in reference.labels.unique():
        own = reference.rows.points[reference.labels == label]
        _, sizes, axes = torch.linalg.svd(own - own.mean(dim=0), full_matrices=False)
        count = int((sizes.square().cumsum(dim=0) < _EXPLAINED * sizes.square().sum()).sum()) + 1
        parts.append((own.mean(dim=0), axes[: min(count, _MOST_AXES, len(axes) - 1)].T))

    def score(rows: Rows) -> Tensor:
        left = (
            (rows.points - m).square().sum(1) - ((rows.points - m) @ axes).square().sum(1)
            for m, axes in parts
        )
        return torch.stack(list(left)).amin(dim=0).clamp_min(0).sqrt()

    return score


def kde(reference: Reference) -> Scorer:
    """A Gaussian kernel, as wide as the usual gap between rows. Far rows add nothing to its sum."""
    points = reference.rows.points
    width = _usual_gap(points)
    return lambda rows: -(-neighbours(rows.points, points, 256)[0] / width).logsumexp(dim=1)


def one_class_svm(reference: Reference) -> Scorer:
    from sklearn.svm import OneClassSVM

    points = reference.rows.points[:_MOST_SUPPORT]
    state = np.random.get_state()  # the library draws a seed from it, which it never uses
    machine = OneClassSVM(gamma=float(0.5 / _usual_gap(points)), nu=0.1).fit(points.cpu().numpy())
    np.random.set_state(state)
    support, weights = (
        points.new_tensor(a) for a in (machine.support_vectors_, machine.dual_coef_[0])
    )
    # In logs, since far from all support the kernel's sum would round to a tie at zero.
    return lambda rows: (
        -(weights.log() - machine.gamma * torch.cdist(rows.points, support) ** 2).logsumexp(1)
    )


def max_softmax(reference: Reference) -> Scorer:
    """Hendrycks and Gimpel 2017, as log odds, which do not round to a tie."""
    return lambda rows: _log_odds_against(reference.logits(rows))


def entropy(reference: Reference) -> Scorer:
    return lambda rows: beliefs.entropy(reference.logits(rows).softmax(dim=1))


def energy(reference: Reference) -> Scorer:
    """Liu et al. 2020."""
    return lambda rows: -reference.logits(rows).logsumexp(dim=1)


def odin(reference: Reference) -> Scorer:
    """Liang et al. 2018, with a nudge in proportion to the inputs' spread."""
    size, warmth = 0.005 * float(reference.rows.inputs.std(dim=0).mean()), 1000
    return lambda rows: _log_odds_against(
        reference.logits(reference.nudged(rows, -size, None, warmth)) / warmth
    )


def dknn(reference: Reference) -> Scorer:
    """Papernot and McDaniel 2018: the share of neighbours against the best class. Their distance
    breaks the many ties.
    """
    layers = [torch.nn.functional.normalize(each) for each in reference.layers(reference.rows)]

    def score(rows: Rows) -> Tensor:
        pairs = zip(reference.layers(rows), layers, strict=True)
        found = [neighbours(torch.nn.functional.normalize(new), known, 25) for new, known in pairs]
        squared, near = (torch.cat(parts, dim=1) for parts in zip(*found, strict=True))
        labels = reference.labels[near]
        against = (labels != labels.cpu().mode(dim=1).values.to(labels)[:, None]).sum(dim=1)
        return (against + squared.mean(dim=1) / 4) / near.shape[1]

    return score


def epistemic(reference: Reference) -> Scorer:
    model = reference.classifier(reference.head)
    return lambda rows: model.belief(rows.inputs.flatten(1)).epistemic.to(rows.points)


def blend(reference: Reference) -> Scorer:
    """Distance catches what lies far from the classes, and the softmax what lies between them."""
    each, normal = _parts(reference, (knn, pca, max_softmax))
    weights = normal.new_tensor([1, 1, 0.7]) / (normal.std(dim=1) + 1e-30)
    return lambda rows: weights @ each(rows)


def combined(reference: Reference) -> Scorer:
    """Kaur et al. 2021. With example outliers, the standardised parts get fitted weights; without,
    the logs of their ranks are summed.
    """
    each, normal = _parts(reference, (mahalanobis, pca, entropy, odin, dknn))
    usual, aside, examples = normal.sort(dim=1).values, normal.shape[1], reference.outliers
    centre, spread = usual.mean(dim=1, keepdim=True), usual.std(dim=1, keepdim=True) + 1e-30
    if examples is not None:
        from sklearn.linear_model import LogisticRegression

        both = ((torch.cat([normal, each(examples)], dim=1) - centre) / spread).T.cpu().numpy()
        fitted = LogisticRegression(class_weight="balanced").fit(
            both, [0] * aside + [1] * len(examples)
        )
        return lambda rows: usual.new_tensor(fitted.coef_[0]) @ (each(rows) / spread)

    def score(rows: Rows) -> Tensor:
        above = aside - torch.searchsorted(usual, values := each(rows))
        return (((values - usual[:, -1:]) / spread).relu() - (above + 1).log()).sum(dim=0)

    return score


def _parts(
    reference: Reference, makers: Sequence[Callable[[Reference], Scorer]]
) -> tuple[Scorer, Tensor]:
    """A scorer of `parts x rows`, and its scores of a tenth of the rows, which it did not see."""
    aside, rows = max(len(reference.rows) // 10, 2), reference.rows
    rest = Reference(rows[aside:], reference.labels[aside:], reference.seed, given=reference.given)
    parts = [make(rest) for make in makers]

    def each(rows: Rows) -> Tensor:
        return torch.stack([part(rows) for part in parts])

    return each, each(rows[:aside])


def _log_odds_against(logits: Tensor) -> Tensor:
    top = logits.argmax(dim=1, keepdim=True)
    return logits.scatter(1, top, -torch.inf).logsumexp(dim=1) - logits.gather(1, top)[:, 0]


def _usual_gap(points: Tensor) -> Tensor:
    """The mean squared distance from a row to the nearest that differs."""
    some = points[:_MOST_SUPPORT].unique(dim=0)
    return neighbours(some, some, 2)[0][:, -1].mean().clamp_min(1e-12)

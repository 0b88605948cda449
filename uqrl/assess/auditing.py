"""Which labels are wrong, and which rows are only unusual."""

from typing import Any

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from uqrl.assess.checks import finite
from uqrl.assess.folding import out_of_fold
from uqrl.assess.gradients import Watched
from uqrl.assess.spacing import Spacing, embedded
from uqrl.core.beliefs import positions
from uqrl.core.devices import pick_device
from uqrl.core.distances import neighbours
from uqrl.core.errors import UqrlError
from uqrl.core.settings import seed_number
from uqrl.data.targets import as_targets, classes_of

_FEWEST_ROWS, _MOST_NEIGHBOURS = 20, 80
_VOTES = 0.3  # their weight, beside the classifier's
_UNUSUAL = 0.9  # the quantile of VoG above which a row is unusual


@torch.no_grad()
def audit_labels(
    X: Any,
    y: Any,
    *,
    probs: Any = None,
    encoder: str | None = None,
    seed: int = 0,
    device: str = "auto",
) -> pd.DataFrame:
    """A row for each of yours, in order.

    Args:
        X: features or texts.
        probs: your own model's, out of sample, with classes in sorted order; in place of ours.

    Returns:
        `label`; `suggestion`, the likeliest other class; `suspicion`, from 0 to 1, by which to
        sort; `vog` and `vog_augmented`, as quantiles; and `verdict`, which is `mislabeled`,
        `atypical` or `fine`.
    """
    target, seed = pick_device(device), seed_number(seed)
    X = embedded(X, None, encoder, target)
    points = Spacing(X).points(X, target)
    classes = classes_of(given := as_targets(y, len(points)))
    if len(points) < _FEWEST_ROWS or len(classes) < 2:
        raise UqrlError(
            f"An audit needs {_FEWEST_ROWS} rows and two classes, not {len(points)} and "
            f"{len(classes)}."
        )
    labels = torch.from_numpy(positions(given, classes)).to(target)
    points /= points.square().mean().sqrt().clamp_min(1e-30)
    near, weights, gap = _nearby(points, len(classes))
    shape = (len(points), len(classes))
    if probs is None:
        held_out = out_of_fold(points, labels, len(classes), seed)
    elif (held_out := points.new_tensor(finite("probs", probs, 2))).shape != shape:
        raise UqrlError(f"probs must have shape {shape}, not {tuple(held_out.shape)}.")
    elif held_out.min() < 0 or (held_out.sum(dim=1) - 1).abs().max() > 0.02:
        raise UqrlError("Each row of probs must be at least 0 and sum to 1. Are these logits?")

    suspicion = points.new_zeros(len(points))
    for _ in range(2):  # the second time, a suspect neighbour's vote counts for less
        votes = points.new_full(shape, 0.1 / len(classes))
        votes.scatter_add_(1, labels[near], weights * (1 - suspicion[near]))
        logs = torch.lerp(held_out.clamp_min(1e-12).log(), votes.log(), _VOTES)
        rival, suggestion = logs.scatter(1, labels[:, None], -torch.inf).max(dim=1)
        suspicion = (rival - logs.gather(1, labels[:, None])[:, 0]).sigmoid()
    watched = Watched(points, labels, seed, 2 * gap)
    vog, after = watched.vog.argsort().argsort() / len(points)
    # A rare kind of row is learned from its augmented copies; a wrong label fights its neighbours.
    wrong = suspicion > torch.where(watched.fit_late < 0.5, 0.7, 0.9)
    unusual = (vog > _UNUSUAL) | (suspicion > 0.5)
    columns = {"suspicion": suspicion, "vog": vog, "vog_augmented": after}
    verdicts = np.select(
        [wrong.cpu().numpy(), unusual.cpu().numpy()], ["mislabeled", "atypical"], "fine"
    )
    return pd.DataFrame(
        {"label": classes[labels.cpu()], "suggestion": classes[suggestion.cpu()]}
        | {name: values.cpu().numpy() for name, values in columns.items()}
        | {"verdict": verdicts},
        index=X.index if isinstance(X, pd.DataFrame) else None,
    )


def _nearby(points: Tensor, classes: int) -> tuple[Tensor, Tensor, float]:
    """Each row's neighbours; weights that favour the nearest; and the usual gap, in each input."""
    count = min(max(2 * len(points) // (3 * classes), 3), _MOST_NEIGHBOURS)
    squared, near = neighbours(points.float(), points.float(), count + 1)
    others = near != torch.arange(len(near), device=near.device)[:, None]
    weights = others / others.cumsum(dim=1).clamp_min(1).double().sqrt()
    return near, weights, float((squared[:, 1].median() / points.shape[1]).sqrt())

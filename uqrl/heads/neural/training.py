"""The one loop for heads that are trained by gradient."""

import itertools
import math
from collections.abc import Iterator

import torch
from scipy.special import betaincinv
from torch import Tensor

from uqrl.core.errors import UqrlError
from uqrl.core.graphs import Stage, captured
from uqrl.core.streams import Draws, Streams
from uqrl.heads.head import Rows
from uqrl.heads.neural.descent import Batch, Descent
from uqrl.heads.neural.holdout import Holdout
from uqrl.heads.neural.likelihoods import Likelihood
from uqrl.heads.neural.members import Members
from uqrl.heads.settings import NetworkSettings

_EPOCHS, _UPDATES, _UPDATES_UNCHECKED = 40, 3000, 300
_AVERAGE_EVERY = 4
_AVERAGED_SHARE = 0.1  # of the steps so far, about
_LEAST_GAIN = 0.002
_NEGLIGIBLE_ERROR = 1e-5


def train(
    descent: Descent,
    likelihood: Likelihood,
    rows: Rows,
    holdout: Holdout,
    settings: NetworkSettings,
    streams: Streams,
) -> None:
    """Leave the members at the running average of their weights that did best on held-out rows.

    Averaging does what a decaying step size would, without having to know when training ends.
    """
    members, size = descent.members, min(settings.batch_size, len(rows))
    per_epoch = -(-len(rows) // size)
    budget = max(_EPOCHS * per_epoch, _UPDATES) if holdout else _UPDATES_UNCHECKED
    budget = settings.epochs * per_epoch if settings.epochs else budget
    check_every = min(max(per_epoch, 24), 400)
    step = _update(descent, likelihood, rows, holdout, settings, streams)
    live, average = descent.adam.block, descent.adam.block.clone()
    best, kept, since = math.inf, None, 0
    counts = torch.arange(1, budget + 1, dtype=torch.float32, device=streams.device)
    for taken, index in zip(range(1, budget + 1), _batches(len(rows), size, streams), strict=False):
        step(
            {
                "index": index,
                "inputs": rows.inputs(index),
                "noise": members.noise(taken),
                "count": counts[taken - 1],
            }
        )
        if taken % _AVERAGE_EVERY == 0 or taken == budget:
            average.lerp_(live, min(_AVERAGE_EVERY / (_AVERAGED_SHARE * taken), 1))
        if taken % check_every and taken < budget:
            continue
        descent.adam.flush()
        if not (holdout and settings.patience):
            continue
        working = live.clone()
        live.copy_(average)
        error = float(likelihood.error(*holdout.judged(members.outputs, 2 * settings.batch_size)))
        since = 0 if error < best * (1 - _LEAST_GAIN) - _NEGLIGIBLE_ERROR else since + 1
        if error < best:
            best, kept = error, [tensor.clone() for tensor in (live, *members.buffers)]
        live.copy_(working)
        # Gains come more slowly late in training, so patience grows with it.
        if since >= max(settings.patience, taken // check_every // 4):
            break
    for tensor, values in zip((live, *members.buffers), kept or [average], strict=False):
        tensor.copy_(values)
    if not live.abs().max() < 1e6:
        raise UqrlError("Training diverged. Give a lower learning_rate.")


def _update(
    descent: Descent,
    likelihood: Likelihood,
    rows: Rows,
    holdout: Holdout,
    settings: NetworkSettings,
    streams: Streams,
) -> Stage:
    """One step. All members take the same batch, in which their held-out rows weigh nothing."""
    members, size = descent.members, min(settings.batch_size, len(rows))
    weights = holdout.weights() / size
    if getattr(settings, "bootstrap", False):  # Rubin's, in which no row is left out
        weights *= streams.fork("bootstrap").uniform(None, *weights.shape)[0].log().neg()
    targets = rows.targets.float() if rows.targets.is_floating_point() else rows.targets
    units = streams.fork("mixup").uniform(None, 4099)[0].cpu()
    shares = weights.new_tensor(betaincinv(settings.mixup, settings.mixup, units.numpy()))

    def update(draws: Draws) -> tuple[()]:
        inputs, index, count = draws["inputs"], draws["index"], draws["count"]
        own, weight = targets[index], weights[index].T[..., None]

        def slope(outputs: Tensor) -> Tensor:
            return likelihood.slope(outputs, own).mul_(weight)

        batch = Batch(
            inputs.expand(members.count, *inputs.shape),
            slope,
            own,
            weight,
            draws["noise"],
            count,
            index,
        )
        if settings.mixup:
            batch = _mixed(batch, likelihood, shares[(index + 61 * count.long()) % len(shares)])
        if settings.adversarial:
            batch = batch.with_rows(_worsened(members, batch, settings.adversarial), batch.slope)
        if rows.outliers is not None:
            strays = rows.outliers[(index + 61 * count.long()) % len(rows.outliers)].to(inputs)
            share = settings.outlier_weight / size
            batch = batch.with_rows(
                strays, lambda outputs: share * likelihood.outlier_slope(outputs)
            )
        descent.step(batch)
        return ()

    replayable = members.replayable and descent.replayable and not settings.adversarial
    return captured(update, streams.device) if replayable and likelihood.replayable else update


def _mixed(batch: Batch, likelihood: Likelihood, shares: Tensor) -> Batch:
    """Each row blended with the next, under a blend of their losses (Zhang et al. 2018)."""
    if not (inputs := batch.inputs[0]).is_floating_point():
        raise UqrlError("mixup blends inputs, so they cannot be integers.")
    inputs = torch.lerp(inputs.roll(1, 0), inputs, shares.view(-1, *[1] * (inputs.ndim - 1)))
    weight = batch.weights * (batch.weights.roll(1, 1) > 0)

    def slope(outputs: Tensor) -> Tensor:
        other, own = (likelihood.slope(outputs, t) for t in (batch.targets.roll(1), batch.targets))
        return torch.lerp(other, own, shares[:, None]).mul_(weight)

    return batch._replace(inputs=inputs.expand_as(batch.inputs), slope=slope)


def _batches(rows: int, size: int, streams: Streams) -> Iterator[Tensor]:
    """Full batches, epoch after epoch. The last of an epoch is filled from its first rows."""
    shuffles = streams.fork("batches")
    for first in itertools.count(0, epochs := max(2**16 // rows, 1)):
        orders = shuffles.uniform(range(first, first + epochs), rows)[:, 0].argsort(dim=1)
        yield from torch.cat([orders, orders[:, : -rows % size]], dim=1).view(-1, size)


def _worsened(members: Members, batch: Batch, size: float) -> Tensor:
    """Each member's inputs, moved by the sign of its loss's gradient (Goodfellow et al. 2015)."""
    with torch.enable_grad():
        outputs = members.outputs(moving := batch.inputs.clone().requires_grad_())
        (gradient,) = torch.autograd.grad(outputs, moving, batch.slope(outputs.detach()))
    return batch.inputs + size * gradient.sign()

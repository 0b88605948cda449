"""The one loop for heads that are trained by gradient."""

import itertools
import math
from collections.abc import Iterator
from functools import partial

import torch
from torch import Tensor

from uqrl.core.errors import UqrlError
from uqrl.core.graphs import Stage, captured
from uqrl.core.streams import Draws, Streams
from uqrl.heads.adam import Adam
from uqrl.heads.head import Rows
from uqrl.heads.neural.holdout import Holdout
from uqrl.heads.neural.likelihoods import Likelihood
from uqrl.heads.neural.members import Members, Slope
from uqrl.heads.settings import NetworkSettings

_EPOCHS, _UPDATES, _UPDATES_UNCHECKED = 40, 3000, 300
_AVERAGE_EVERY = 4
_AVERAGED_SHARE = 0.1  # of the steps so far, about
_LEAST_GAIN = 0.002
_NEGLIGIBLE_ERROR = 1e-5


def train(
    members: Members,
    likelihood: Likelihood,
    rows: Rows,
    holdout: Holdout,
    settings: NetworkSettings,
    streams: Streams,
) -> None:
    """Leave `members` at the running average of their weights that did best on held-out rows.

    Averaging does what a decaying step size would, without having to know when training ends.
    """
    size = min(settings.batch_size, len(rows))
    per_epoch = -(-len(rows) // size)
    budget = max(_EPOCHS * per_epoch, _UPDATES) if holdout else _UPDATES_UNCHECKED
    budget = settings.epochs * per_epoch if settings.epochs else budget
    check_every = min(max(per_epoch, 24), 400)
    rate = members.learning_rate if settings.learning_rate is None else settings.learning_rate
    adam = Adam(members.parameters, rate, settings.weight_decay)
    step = _update(members, likelihood, rows, holdout, adam, settings, streams)
    live, average = adam.block, adam.block.clone()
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
        adam.flush()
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
    members: Members,
    likelihood: Likelihood,
    rows: Rows,
    holdout: Holdout,
    adam: Adam,
    settings: NetworkSettings,
    streams: Streams,
) -> Stage:
    """One step. All members take the same batch, in which their held-out rows weigh nothing."""
    size = min(settings.batch_size, len(rows))
    weights = holdout.weights() / size
    if getattr(settings, "bootstrap", False):  # Rubin's, in which no row is left out
        weights *= streams.fork("bootstrap").uniform(None, *weights.shape)[0].log().neg()
    targets = rows.targets.float() if rows.targets.is_floating_point() else rows.targets

    def update(draws: Draws) -> tuple[()]:
        def slope(outputs: Tensor, copies: int = 1) -> Tensor:
            index = draws["index"].repeat(copies)
            return likelihood.slope(outputs, targets[index]).mul_(weights[index].T[..., None])

        inputs = draws["inputs"].expand(members.count, *draws["inputs"].shape)
        if settings.adversarial:
            inputs = torch.cat([inputs, _worsened(members, inputs, slope, settings.adversarial)], 1)
        members.gradients(
            inputs, partial(slope, copies=inputs.shape[1] // size), draws["noise"], adam.gradients
        )
        adam.step(draws["count"])
        return ()

    replayable = members.replayable and not settings.adversarial
    return captured(update, streams.device) if replayable else update


def _batches(rows: int, size: int, streams: Streams) -> Iterator[Tensor]:
    """Full batches, epoch after epoch. The last of an epoch is filled from its first rows."""
    shuffles = streams.fork("batches")
    for first in itertools.count(0, epochs := max(2**16 // rows, 1)):
        orders = shuffles.uniform(range(first, first + epochs), rows)[:, 0].argsort(dim=1)
        yield from torch.cat([orders, orders[:, : -rows % size]], dim=1).view(-1, size)


def _worsened(members: Members, inputs: Tensor, slope: Slope, size: float) -> Tensor:
    """Each member's inputs, moved by the sign of its loss's gradient (Goodfellow et al. 2015)."""
    with torch.enable_grad():
        outputs = members.outputs(moving := inputs.clone().requires_grad_())
        (gradient,) = torch.autograd.grad(outputs, moving, slope(outputs.detach()))
    return inputs + size * gradient.sign()

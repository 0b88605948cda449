"""Choosing a batch, one point after another."""

import warnings
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext

import numpy as np
import torch
from torch import Tensor

from uqrl.acquisition.campaigns.criteria import Score, score_for
from uqrl.acquisition.campaigns.history import History
from uqrl.acquisition.campaigns.outlook import Outlook
from uqrl.acquisition.campaigns.parameters import Floats
from uqrl.acquisition.campaigns.search import Search
from uqrl.acquisition.campaigns.space import keys
from uqrl.acquisition.campaigns.table import CriterionRow
from uqrl.core.devices import one_thread, own_generators, pick_device, seed_generators

_SMALL = 600  # trials, up to which more threads or a GPU cost more than they bring
_LEADERS = 4


@contextmanager
def computing(history: History, name: str) -> Iterator[torch.device]:
    """A device, with generators that depend on the seed and the number of trials alone."""
    small = len(history.points) <= _SMALL and history.plan.surrogate == "gp"
    device = pick_device("cpu" if small and name == "auto" else name)
    threads = one_thread() if small else nullcontext()
    with threads, own_generators(device), torch.no_grad(), warnings.catch_warnings():
        warnings.filterwarnings("ignore", module="botorch|gpytorch|linear_operator")
        seed_generators(history.plan.seed * 7919 + len(history.points), device)
        yield device


def suggest(history: History, count: int, criterion: CriterionRow, device: torch.device) -> Floats:
    """Up to `count` points; fewer only if the space is used up."""
    plan, space = history.plan, history.plan.space
    random = np.random.default_rng([plan.seed, len(history.points)])
    closed = ~history.measured if plan.revisit else slice(None)
    barred = set(keys(space.rounded(history.points[closed])))
    search = Search(
        space, lambda at: torch.from_numpy(space.features(at)).to(device), random, barred
    )
    results = history.gains[history.measured]
    informed = len(results) >= 2 and np.ptp(results, axis=0).any()
    informed = informed and (~history.pending).sum() >= plan.initial
    outlook = Outlook(history, device) if informed else None
    leaders = _leaders(outlook) if outlook else history.points[:0]

    chosen = history.points[:0]
    while len(chosen) < count and len(starts := search.starts(leaders)):
        if not len(chosen) and search.exhaustive and space.shared.any():
            starts = _with_company(starts, starts[:, space.shared], count)
        if outlook:
            pending = search.features(np.vstack([history.points[history.pending], chosen]))
            score = score_for(criterion, outlook, pending, search.features(starts[:1024]))
        else:
            taken = search.features(np.vstack([history.points, chosen]))
            score = _herding(search.features(space.sample(512, random)), taken)
            starts = starts[:512]
        point = search.best(score, starts, climb=bool(outlook) and criterion.smooth)
        chosen, search.like = np.vstack([chosen, point]), point if space.shared.any() else None
        barred.update(keys(short := space.rounded(point[None])))
        chosen[-1] = short if space.holds(short) and not space.shared.any() else point
    return chosen


def _leaders(outlook: Outlook) -> Floats:
    """The best trials on each objective, and on their sum."""
    history = outlook.history
    rows = np.flatnonzero(history.acceptable if history.acceptable.any() else history.allowed)
    ranks = history.gains[rows].argsort(axis=0).argsort(axis=0)
    orders = np.argsort(-np.column_stack([ranks, ranks.sum(axis=1)]), axis=0)[:_LEADERS]
    return history.points[rows[np.unique(orders)]]


def _with_company(points: Floats, shared: Floats, count: int) -> Floats:
    """The points whose per-batch values leave enough others for a batch, or else the most."""
    names = keys(shared)
    sizes = Counter(names)
    enough = min(count, max(sizes.values()))
    return points[[sizes[name] >= enough for name in names]]


def _herding(sample: Tensor, taken: Tensor) -> Score:
    """Favours the point that makes those taken look most like an even sample (Chen et al. 2010)."""
    width = sample.var(dim=0, correction=0).sum().clamp_min(1e-9)

    def nearness(inputs: Tensor, others: Tensor) -> Tensor:
        return (-torch.cdist(inputs, others).square() / width).exp().sum(dim=1)

    return lambda x: nearness(x, sample) / len(sample) - nearness(x, taken) / (len(taken) + 1)

"""`select`: one stateless call on any model's outputs."""

import inspect
from collections.abc import Callable, Iterable
from functools import partial
from typing import Any

import numpy as np
import torch
from numpy.typing import ArrayLike, NDArray
from torch import Tensor

from uqrl.acquisition import checks
from uqrl.acquisition.pool import Pool
from uqrl.acquisition.table import BELIEF, CLASSES, DRAWS, FEATURES, STRATEGIES, Chooser
from uqrl.core.arrays import as_array
from uqrl.core.beliefs import AnyBelief, ClassBelief, joined
from uqrl.core.devices import pick_device
from uqrl.core.errors import UqrlError, require_none
from uqrl.core.settings import number, setting_name

Strategy = str | Callable[..., ArrayLike] | None
SAMPLE = 20_000
_HOW_TO_GIVE = {
    FEATURES: "features=",
    CLASSES: "probs=, or a belief= about classes",
    BELIEF: "probs= or belief=",
    DRAWS: "probs= of draws x rows x classes, or a belief= with several draws",
}


def select(
    count: int,
    *,
    strategy: Strategy = None,
    features: Any = None,
    probs: Any = None,
    belief: AnyBelief | None = None,
    labeled: Iterable[int] | None = None,
    pending: Iterable[int] | None = None,
    exclude: Iterable[int] | None = None,
    sample: int = SAMPLE,
    seed: int = 0,
    device: str = "auto",
) -> NDArray[np.int64]:
    """The positions of `count` distinct rows to label next, best first.

    Args:
        strategy: a name in `uqrl.acquisition.table.STRATEGIES`, or your own function of `probs`,
            `features` or `belief` that scores each row. By default it is `uherding`, or `lcmd`
            for numbers; without features, `margin` or `variance`.
        features: `rows x width`, such as embeddings. A memory map is read a chunk at a time.
        probs: `rows x classes`, or `draws x rows x classes`. Or give a `belief`.
        labeled, pending: rows that have a label or soon will, so their neighbours are worth less.
        exclude: rows that merely cannot be chosen.
        sample: strategies that compare rows look at this many, or at four times `count`.
    """
    if probs is not None and belief is not None:
        raise UqrlError("Give probs= or belief=, not both.")
    table = None if features is None else checks.as_features(features)
    beliefs = checks.as_belief(belief) if probs is None else checks.as_probs(probs)
    size = checks.pool_size(table, beliefs)
    known, waiting, barred = (
        checks.as_rows(name, rows, size)
        for name, rows in {"labeled": labeled, "pending": pending, "exclude": exclude}.items()
    )
    eligible = np.ones(size, bool)
    eligible[np.concatenate([known, waiting, barred])] = False
    if (count := int(number("count", count, 0, np.inf, whole=True))) > eligible.sum():
        raise UqrlError(f"{count:,} rows were asked for, but only {eligible.sum():,} are left.")
    if not count:
        return np.zeros(0, np.int64)
    pool = Pool(
        torch.from_numpy(np.flatnonzero(eligible)),
        torch.from_numpy(np.unique(known)),
        torch.from_numpy(np.unique(waiting)),
        table,
        beliefs,
        np.random.default_rng(int(number("seed", seed, 0, 2**63, whole=True))),
        pick_device(device),
        int(number("sample", sample, 1, np.inf, whole=True)),
    )
    with torch.no_grad():
        return _chooser(strategy, pool)(pool, count).cpu().numpy()


def strategy_name(strategy: str) -> str:
    """The name in the table, or an error."""
    name = setting_name(strategy).replace("_", "-")
    STRATEGIES[name]
    return name


def _chooser(strategy: Strategy, pool: Pool) -> Chooser:
    if callable(strategy):
        return partial(_by_users_score, strategy)
    first = None if pool.all_beliefs is None else pool.belief(pool.open[:1])
    of_classes = isinstance(first, ClassBelief)
    draws = 0 if first is None else len(first.draws if of_classes else first.draws.values)
    given = {
        FEATURES: pool.all_features is not None,
        BELIEF: draws,
        CLASSES: of_classes,
        DRAWS: draws > 1,
    }
    if strategy is None and given[FEATURES]:
        strategy = "uherding" if of_classes or first is None else "lcmd"
    row = STRATEGIES[name := strategy_name(strategy or ("margin" if of_classes else "variance"))]
    if lacking := [need for need in row.needs if not given[need]]:
        able = ", ".join(n for n, other in STRATEGIES.items() if all(map(given.get, other.needs)))
        raise UqrlError(
            f"{name} needs {lacking[0]}: give {_HOW_TO_GIVE[lacking[0]]}. With what was given, "
            f"these work: {able}."
        )
    return row.chooser()


def _by_users_score(score: Callable[..., ArrayLike], pool: Pool, count: int) -> Tensor:
    """The function gets what its parameters name, for a chunk of rows at a time."""

    def belief(rows: Tensor) -> Any:
        return joined([pool.belief(rows)], len(rows))

    def probs(rows: Tensor) -> Any:
        return belief(rows).draws.squeeze(0).numpy()

    readers: dict[str, Callable[[Tensor], Any]] = {}
    if pool.all_beliefs is not None:
        readers |= {"probs": probs} if isinstance(belief(pool.open[:1]), ClassBelief) else {}
        readers["belief"] = belief
    if pool.all_features is not None:
        readers["features"] = lambda rows: pool.features(rows).cpu().numpy()
    names = [n for n in inspect.signature(score).parameters if n in ("probs", "belief", "features")]
    if lacking := [name for name in names if name not in readers]:
        raise UqrlError(f"Your strategy takes {lacking[0]}, which was not given.")

    def scored(rows: Tensor) -> NDArray[np.float64]:
        if names:
            found = score(**{name: readers[name](rows) for name in names})
        else:
            found = score(next(iter(readers.values()))(rows))
        if (scores := as_array(found).astype(float)).shape != rows.shape:
            raise UqrlError(
                f"Your strategy must give {len(rows)} scores, not shape {scores.shape}."
            )
        require_none(np.isnan(scores), "Your strategy gave NaN", rows.numpy())
        return scores

    return pool.best(
        torch.from_numpy(np.concatenate([*map(scored, pool.chunks(pool.open))])), count
    )

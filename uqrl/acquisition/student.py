"""A pool with the model that learns its labels and the strategy that asks for them."""

from collections.abc import Callable, Iterable, Mapping
from typing import Any
from zlib import crc32

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from sklearn.base import clone
from sklearn.dummy import DummyClassifier, DummyRegressor

from uqrl.acquisition import checks
from uqrl.acquisition.kernel_model import KernelClassifier
from uqrl.acquisition.selection import Strategy, select, strategy_name
from uqrl.acquisition.space import Space
from uqrl.acquisition.table import CLASSES, DRAWS, STRATEGIES
from uqrl.core.arrays import as_array
from uqrl.core.devices import pick_device
from uqrl.core.errors import UqrlError, unknown
from uqrl.core.settings import seed_number
from uqrl.data.features import take
from uqrl.heads.estimators import Classifier, Regressor
from uqrl.heads.table import CLASSIFY, ONE_PASS, REGRESS, TASKS, require_ability

Labels = Mapping[int, Any]
MOST_CONSIDERED = 50_000  # open rows that a model scores for one batch
_FEWEST_FOR_NUMBERS = 5
# Shares of the labels' variance that are unexplained. Past the first, typical rows teach more than
# far ones, and the model's idea of which inputs matter is not to be trusted. Past the second, nor
# is its idea of where it is unsure.
_ROUGH, _NOISY = 0.1, 0.35


def label_array(labels: Labels) -> NDArray[Any]:
    """In the labels' own type, or as objects if they have several."""
    return pd.Series(list(labels.values()), dtype=object).infer_objects().to_numpy()


def strategy_for(strategy: str, task: str) -> str:
    """The strategy's name, or an error now if the task could never give what it needs."""
    if CLASSES in STRATEGIES[name := strategy_name(strategy)].needs and task == "regression":
        able = ", ".join(other for other, row in STRATEGIES.items() if CLASSES not in row.needs)
        raise UqrlError(f"{name} is for classes. For regression there are: {able}.")
    return name


class Student:
    """It keeps no labels: each call is given them, and the model is refitted if they changed."""

    def __init__(
        self, features: Any, task: str, model: Any, strategy: Strategy, seed: int, device: str
    ) -> None:
        if task not in TASKS:
            raise unknown("task", task, TASKS)
        self.task, self._device = task, pick_device(device).type
        self._seed = seed_number(seed)
        self._strategy = strategy_for(strategy, task) if isinstance(strategy, str) else strategy
        self._rows = _as_pool(features)
        self._space = Space(self._rows, self._seed, self._device) if self._rows.ndim > 1 else None
        self._model = self._chosen_model(model)
        self._fitted: tuple[Labels, Any] | None = None

    def __len__(self) -> int:
        return len(self._rows)

    def fingerprints(self) -> NDArray[np.uint32]:
        """A checksum of each row. Numbers count as singles, so their type may change."""
        rows = self._rows
        if isinstance(rows, pd.DataFrame) or rows.dtype.kind not in "fiub":
            lines = pd.DataFrame(rows).itertuples(index=False)
            return np.array(
                [crc32("\0".join(map(str, line)).encode()) for line in lines], np.uint32
            )
        return np.array([crc32(np.ascontiguousarray(row, "<f4").data) for row in rows], np.uint32)

    def choose(
        self,
        count: int,
        labels: Labels,
        *,
        pending: Iterable[int],
        exclude: Iterable[int],
        turn: int,
        outputs: Mapping[str, Any] | None = None,
    ) -> NDArray[np.int64]:
        """Rows to label. `turn` counts the batches, and `outputs` are a user's, for `select`."""
        seed = int(np.random.default_rng([self._seed, turn]).integers(2**62))
        roles: dict[str, Any] = {"labeled": list(labels), "pending": pending, "exclude": exclude}
        roles = {name: checks.as_rows(name, rows, len(self)) for name, rows in roles.items()}
        given = {name: each for name, each in (outputs or {}).items() if each is not None}
        for name, each in given.items():
            rows = checks.as_belief(each) if name == "belief" else as_array(each)
            size = (
                rows.shape[-2:][0] if isinstance(rows, np.ndarray) else checks.pool_size(None, rows)
            )
            if size != len(self):
                raise UqrlError(f"{name} has {size:,} rows, and the pool {len(self):,}.")

        # On a large pool, the model sees a sample of the open rows, beside all the covered ones.
        shown = np.arange(len(self))
        is_open = ~np.isin(shown, np.concatenate(list(roles.values())))
        if not given and is_open.sum() > (most := max(MOST_CONSIDERED, 4 * count)):
            spare = np.random.default_rng(seed).permutation(np.flatnonzero(is_open))[most:]
            shown = np.delete(shown, spare)
            roles = {name: shown.searchsorted(rows) for name, rows in roles.items()}
        strategy, ready = self._strategy, self._can_learn(labels)
        if not given.keys() & {"probs", "belief"}:
            if ready and strategy not in ("random", "coreset"):
                given = self._outputs(labels, shown) | given
            elif strategy not in ("random", "coreset", "lcmd"):
                strategy = None  # nothing to go on yet, but the shape of the pool
        if "features" not in given and self._space:
            given["features"] = self._features(shown)
        if not given:
            given, strategy = {"features": np.zeros((len(shown), 1))}, "random"
        if strategy is None and self.task == "regression" and "features" in given:
            unexplained = _unexplained(given.get("belief"), labels)
            strategy = "uherding" if unexplained > _ROUGH else "lcmd"
            if unexplained > _NOISY:
                del given["belief"]
        return shown[
            select(count, strategy=strategy, seed=seed, device=self._device, **given, **roles)
        ]

    def fitted(self, labels: Labels) -> Any:
        if not labels:
            raise UqrlError("There are no labels to learn from yet.")
        if self._fitted is None or self._fitted[0] != labels:
            rows, targets = np.array(list(labels)), label_array(labels)
            if self._can_learn(labels):
                model = self._model()
            else:
                model = DummyRegressor() if self.task == "regression" else DummyClassifier()
            self._fitted = dict(labels), model.fit(self._inputs(model, rows), targets)
        return self._fitted[1]

    def about_pool(self, method: str, labels: Labels, rows: Any = None) -> Any:
        """What the fitted model's `method` says of some rows of the pool, or of all."""
        answer, rows = self._method(method, labels), np.arange(len(self)) if rows is None else rows
        parts = np.array_split(np.asarray(rows), -(-len(rows) // MOST_CONSIDERED))
        return np.concatenate([answer(self._inputs(self.fitted(labels), part)) for part in parts])

    def about(self, method: str, labels: Labels, features: Any) -> Any:
        """The same of new rows, or without any, of the pool."""
        if features is None:
            return self.about_pool(method, labels)
        new = _as_pool(features)
        if isinstance(self.fitted(labels), KernelClassifier) and self._space:
            new = self._space.smoothed(new)
        return self._method(method, labels)(new)

    def _method(self, name: str, labels: Labels) -> Any:
        if not hasattr(model := self.fitted(labels), name):
            raise UqrlError(f"The model, a {type(model).__name__}, has no {name}.")
        return getattr(model, name)

    def _chosen_model(self, model: Any) -> Callable[[], Any]:
        classes = self.task == "classification"
        if (
            model is None
            and isinstance(self._strategy, str)
            and DRAWS in STRATEGIES[self._strategy].needs
        ):
            model = "ensemble"
        if self._space is None and (model is None or isinstance(model, str)):
            return _no_model
        if model is None and classes and (space := self._space):
            return lambda: KernelClassifier(space.spread, self._seed)
        if model is None or isinstance(model, str):
            require_ability(head := (model or "gp").lower(), CLASSIFY if classes else REGRESS)
            needs = STRATEGIES[self._strategy].needs if isinstance(self._strategy, str) else ()
            if classes and DRAWS in needs and head in ONE_PASS:
                raise UqrlError(f"{self._strategy} needs several draws, and {head} takes one pass.")
            model = (Classifier if classes else Regressor)(
                head, seed=self._seed, device=self._device
            )
        if not hasattr(model, "fit"):
            raise UqrlError(
                f"model must be a head's name or a scikit-learn estimator, not {model!r}."
            )
        seeds = {
            name: self._seed % 2**32
            for name, value in clone(model).get_params().items()
            if name.endswith("random_state") and value is None
        }
        return lambda: clone(model).set_params(**seeds)

    def _can_learn(self, labels: Labels) -> bool:
        distinct = len(set(labels.values()))
        return distinct > 1 and (
            self.task == "classification" or len(labels) >= _FEWEST_FOR_NUMBERS
        )

    def _inputs(self, model: Any, rows: NDArray[np.int64]) -> Any:
        if isinstance(model, KernelClassifier) and self._space:
            return self._space.smoothed_at(rows)
        return take(self._rows, rows)

    def _outputs(self, labels: Labels, rows: NDArray[np.int64]) -> dict[str, Any]:
        """The model's predictions and features, as far as it has any."""
        model = self.fitted(labels)
        inputs = self._inputs(model, rows)
        if isinstance(model, KernelClassifier):
            return {"probs": model.predict_proba(inputs), "features": inputs[:, 1]}
        if hasattr(model, "belief"):
            belief = model.belief(inputs)
            trusted = isinstance(model, Regressor) and _unexplained(belief, labels) <= _ROUGH
            scaled = model.relevant_features(inputs) if trusted else None
            return {"belief": belief} | ({} if scaled is None else {"features": scaled})
        from uqrl.heads.adapters import is_forest  # which loads all of scikit-learn's ensembles
        from uqrl.heads.wrapping import wrap

        if self.task == "regression":
            return {"belief": wrap(model).belief(inputs)} if is_forest(model) else {}
        if hasattr(model, "predict_proba"):
            return {"belief": wrap(model, task=self.task).belief(inputs)}
        return {
            "belief": wrap(model.decision_function, task=self.task, gives="logits").belief(inputs)
        }

    def _features(self, rows: NDArray[np.int64]) -> Any:
        assert self._space
        if self.task == "regression":
            return self._space.at(rows)
        return self._space.smoothed_at(rows)[:, 1]


def _unexplained(belief: Any, labels: Labels) -> float:
    if belief is None or not labels:
        return 0
    return float(belief.total.mean() / np.var(list(labels.values())))


def _no_model() -> None:
    raise UqrlError(
        "The pool is not a table of features, so give a model= that takes its rows, or pass your "
        "model's outputs to ask."
    )


def _as_pool(given: Any) -> Any:
    rows = given if isinstance(given, pd.DataFrame) else as_array(given)
    if not rows.ndim or not len(rows):
        raise UqrlError("The features must have at least one row.")
    return rows

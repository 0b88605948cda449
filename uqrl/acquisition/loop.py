"""`LabelingLoop`: ask, tell, predict."""

from collections.abc import Iterable
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from uqrl.acquisition import checks
from uqrl.acquisition.ledger import Ledger
from uqrl.acquisition.selection import Strategy
from uqrl.acquisition.student import Student, label_array
from uqrl.core.beliefs import AnyBelief
from uqrl.core.errors import UqrlError, listed, require_none
from uqrl.data.targets import as_numbers, as_targets


class LabelingLoop:
    """Keeps a pool's labels and pending rows, and chooses what to label next.

    Args:
        features: the pool, as an array, a tensor, a memory map or a data frame; or a list of
            anything that your own `model` takes.
        task: `classification` or `regression`.
        model: a head's name or any scikit-learn estimator, which is cloned. The default for
            classes also learns from the unlabeled rows; for numbers it is `gp`.
        strategy: as in `select`.
        path: a SQLite file that keeps every label as it is told. Open it again to go on.
    """

    def __init__(
        self,
        features: Any,
        *,
        task: str = "classification",
        model: Any = None,
        strategy: Strategy = None,
        seed: int = 0,
        path: str | PathLike[str] | None = None,
        device: str = "auto",
    ) -> None:
        self._student = Student(features, task, model, strategy, seed, device)
        if path is not None:
            (path := Path(path).expanduser()).parent.mkdir(parents=True, exist_ok=True)
        self._ledger = Ledger(path)
        if path is not None:
            self._require_same_pool(path)

    def ask(
        self,
        count: int,
        *,
        probs: Any = None,
        features: Any = None,
        belief: AnyBelief | None = None,
    ) -> NDArray[np.int64]:
        """The positions of `count` rows, which are pending until they are told or released.

        Args:
            probs, features, belief: outputs for the whole pool from a model trained elsewhere.
        """
        with self._ledger.writing():
            rows = self._student.choose(
                count,
                self._ledger.labels(),
                pending=self.pending,
                exclude=list(self._ledger.answers()),
                turn=self._ledger.fact("batches", 0),
                outputs={"probs": probs, "features": features, "belief": belief},
            )
            self._ledger.hand_out(rows, "")
        return rows

    def tell(self, rows: Iterable[int], labels: Any, *, replace: bool = False) -> None:
        """Give labels, whether or not the rows were asked for. All are kept, or none.

        Args:
            replace: whether a label may differ from one that the row already has.
        """
        places = checks.as_rows("rows", rows, len(self._student)).tolist()
        targets = as_targets([labels] if np.isscalar(labels) else labels, len(places))
        targets = targets.set_axis(places)
        values = as_numbers(targets) if self._student.task == "regression" else targets
        given = [_storable(label) for label in values.tolist()]
        answers = dict(zip(places, given, strict=True))
        if twice := [
            row for row, label in zip(places, given, strict=True) if answers[row] != label
        ]:
            raise UqrlError(f"Two different labels were given for {listed('row', twice)}.")
        with self._ledger.writing():
            if not replace and (conflicts := self._ledger.conflicts(answers)):
                raise UqrlError(
                    f"Other labels were told before, for {listed('row', conflicts)}. To change "
                    "them, give replace=True."
                )
            self._ledger.record(answers, {}, "tell")

    def skip(self, rows: Iterable[int]) -> None:
        """Never ask for these unlabeled rows again."""
        places = checks.as_rows("rows", rows, len(self._student)).tolist()
        with self._ledger.writing():
            known = self._ledger.labels()
            self._ledger.record({row: None for row in places if row not in known}, {}, "skip")

    def release(self, rows: Iterable[int] | None = None) -> None:
        """Let pending rows, by default all, be asked for again."""
        self._ledger.release(
            self.pending if rows is None else checks.as_rows("rows", rows, len(self._student))
        )

    @property
    def labeled(self) -> NDArray[np.int64]:
        """The labeled rows, in the order that they were told."""
        return np.array(list(self._ledger.labels()), np.int64)

    @property
    def labels(self) -> NDArray[Any]:
        """Their labels."""
        return label_array(self._ledger.labels())

    @property
    def pending(self) -> NDArray[np.int64]:
        return np.array(list(self._ledger.pending()), np.int64)

    @property
    def classes_(self) -> NDArray[Any]:
        """The classes so far, in the order of `predict_proba`'s columns."""
        return self._student.fitted(self._ledger.labels()).classes_

    def predict(self, features: Any = None) -> NDArray[Any]:
        """For new rows or, by default, for the pool."""
        return self._student.about("predict", self._ledger.labels(), features)

    def predict_proba(self, features: Any = None) -> NDArray[np.float64]:
        return self._student.about("predict_proba", self._ledger.labels(), features)

    def _require_same_pool(self, path: Path) -> None:
        """Rows are positions, so labels would land on the wrong rows of another pool."""
        with self._ledger.writing():
            before, marks = self._ledger.fact("pool"), self._student.fingerprints()
            if (task := self._ledger.fact("task", self._student.task)) != self._student.task:
                raise UqrlError(f"{path} is a loop for {task}.")
            if before is not None:
                old = np.frombuffer(bytes.fromhex(before), "<u4")
                if len(old) > len(marks):
                    raise UqrlError(
                        f"{path} has a pool of {len(old):,} rows, and this has {len(marks):,}."
                    )
                require_none(old != marks[: len(old)], f"The pool differs from that of {path}")
            self._ledger.set_fact("pool", marks.astype("<u4").tobytes().hex())
            self._ledger.set_fact("task", self._student.task)


def _storable(label: Any) -> Any:
    label = label.item() if hasattr(label, "item") else label
    if not isinstance(label, str | int | float) or not str(label).strip():
        raise UqrlError(f"A label must be text, a number or a truth value, not {label!r}.")
    return label

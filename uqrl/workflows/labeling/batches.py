"""Handing rows out, and taking them back."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from uqrl.core.errors import UqrlError
from uqrl.core.settings import number
from uqrl.core.storage import require_new, write_text
from uqrl.data.tables import write_table, writer_for
from uqrl.workflows.labeling import studio
from uqrl.workflows.labeling.importing import known_classes
from uqrl.workflows.labeling.project import LABEL, Project

_HOLDOUT_SHARE = 0.25  # of each batch, until the holdout is labeled


def hand_out(
    project: Project, count: int, who: str, deliver: Callable[[int, list[int]], None] | None = None
) -> tuple[int, list[int]]:
    """Choose up to `count` rows and mark them pending. Give the batch's number and its rows.

    If `deliver` fails on those two, nothing is handed out.
    """
    number("-n", count, 1, 1e9, whole=True)
    student, ledger = project.student, project.ledger
    with ledger.writing():
        pending, holdout, turn = ledger.pending(), project.holdout(), ledger.fact("batches", 0)
        closed = ledger.answers().keys() | pending.keys()
        held = [row for row in holdout if row not in closed]
        # The pool may have grown since the student read it.
        barred = [row for row in closed | {*holdout} if row < len(student)]
        if not (left := len(student) - len(barred)) and not held:
            raise UqrlError(
                f"No rows are left; {len(pending):,} are pending, which `uqrl label release` frees."
            )
        held = held[: max(int(count * _HOLDOUT_SHARE + 0.99), count - left)]
        labels = {
            row: label for row, label in project.training_labels().items() if row < len(student)
        }
        waiting = [row for row in pending.keys() - {*holdout} if row < len(student)]
        rows = student.choose(
            min(count - len(held), left), labels, pending=waiting, exclude=barred, turn=turn
        ).tolist()
        random = np.random.default_rng([project.plan.seed, turn])
        for row in held:  # among the others, so that they get no special care
            rows.insert(random.integers(len(rows) + 1), row)
        batch = ledger.hand_out(rows, who)
        if deliver:
            deliver(batch, rows)
    return batch, rows


def write_batch(project: Project, count: int, out: Path | None, who: str) -> tuple[int, int, Path]:
    """Hand rows out in a new table or, for .json, as Label Studio's tasks with their interface."""
    for_studio = out is not None and out.suffix.lower() == ".json"
    if out and not for_studio:
        writer_for(out)

    def place(batch: int) -> Path:
        return out or project.folder / "batches" / f"batch-{batch}.csv"

    def deliver(batch: int, rows: list[int]) -> None:
        require_new(path := place(batch))
        table = project.sheet(rows)
        if not for_studio:
            write_table(path, table.assign(**{LABEL: ""}))
            return
        require_new(interface := path.with_suffix(".xml"))
        best = [each[0] for each in suggestions(project, rows) if each]
        write_text(interface, studio.configuration(project.plan, known_classes(project)))
        write_text(path, studio.tasks(project.plan, table, best))

    batch, rows = hand_out(project, count, who, deliver)
    return batch, len(rows), place(batch)


def suggestions(project: Project, rows: list[int]) -> list[list[tuple[Any, float | None]]]:
    """For each row, up to three likely classes with their probabilities, or a predicted number."""
    if len(set((labels := project.training_labels()).values())) < 2:
        return [[] for _ in rows]
    student = project.student
    if project.plan.task == "regression":
        return [[(guess, None)] for guess in student.about_pool("predict", labels, rows).tolist()]
    probs, classes = (
        student.about_pool("predict_proba", labels, rows),
        student.fitted(labels).classes_,
    )
    return [[(classes[i], float(each[i])) for i in np.argsort(-each)[:3]] for each in probs]

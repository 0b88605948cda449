"""What a project has come to: its predictions, and how well it is doing."""

from collections import Counter
from typing import Any

import numpy as np
import pandas as pd
from scipy.stats import binomtest

from uqrl.acquisition.student import label_array
from uqrl.assess.intervals import mean_interval
from uqrl.core.errors import UqrlError
from uqrl.workflows.labeling.project import LABEL, Project

_CURVE_SHARES = (0.1, 0.2, 0.4, 0.6, 0.8, 1)
_MOST_WATCHED, _FEWEST_HELD_OUT = 5000, 10
_SETTLED = 0.02  # the share of predictions, or of their sd, that the last fifth of labels moved


def predicted_table(project: Project) -> pd.DataFrame:
    """The whole pool, with a prediction wherever there is no label."""
    if len(set((training := project.training_labels()).values())) < 2:
        raise UqrlError("Predictions need two different labels, outside the holdout.")
    student = project.student
    table = project.sheet(range(len(student)))
    table[LABEL] = given = pd.Series(project.ledger.labels(), dtype=object).reindex(table.index)
    if project.plan.task == "regression":
        guesses, sureness = student.about_pool("predict", training), {}
        if hasattr(student.fitted(training), "predict_interval"):
            sureness = dict(
                zip(
                    ("low", "high"), student.about_pool("predict_interval", training).T, strict=True
                )
            )
    else:
        probs = student.about_pool("predict_proba", training)
        guesses = student.fitted(training).classes_[probs.argmax(axis=1)]
        sureness = {"confidence": probs.max(axis=1)}
    table["uqrl_prediction"] = given.where(given.notna(), guesses).infer_objects()
    return table.assign(
        **{f"uqrl_{name}": np.where(given.isna(), v, np.nan) for name, v in sureness.items()}
    )


def status(project: Project) -> dict[str, Any]:
    answers, labels, holdout = project.ledger.answers(), project.ledger.labels(), project.holdout()
    held = {row: labels[row] for row in holdout if row in labels}
    batches = Counter(project.ledger.pending().values())
    counts = Counter(dict.fromkeys(project.plan.classes or (), 0))
    counts.update(labels.values() if project.plan.task == "classification" else ())
    curve = _curve(project, held)
    return {
        "rows": len(project),
        "labeled": len(labels),
        "skipped": len(answers) - len(labels),
        "pending": batches.total(),
        "batches": [
            {"batch": b, "who": who, "pending": n} for (b, who), n in sorted(batches.items())
        ],
        "holdout": len(holdout),
        "holdout_labeled": len(held),
        "classes": dict(counts.most_common()),
        "curve": curve,
        "more_labels_help": curve[-1]["changed"] > _SETTLED if len(curve) > 1 else None,
    }


def _curve(project: Project, held: dict[int, Any]) -> list[dict[str, Any]]:
    """The model as the labels came in. Only random rows can say how good it is."""
    labels = list(project.training_labels().items())
    if len({label for _, label in labels}) < 2:
        return []
    student, classes = project.student, project.plan.task == "classification"
    watched = np.random.default_rng(project.plan.seed).permutation(len(student))[:_MOST_WATCHED]
    points, before = [], None
    for count in sorted({max(round(share * len(labels)), 1) for share in _CURVE_SHARES}):
        found = student.about_pool("predict", dict(labels[:count]), [*watched, *held])
        now, guesses = np.split(found, [len(watched)])
        point: dict[str, Any] = {"labels": count, "changed": None}
        if before is not None:
            point["changed"] = float(
                (now != before).mean() if classes else abs(now - before).mean() / (now.std() or 1)
            )
        if len(held) >= _FEWEST_HELD_OUT and classes:
            right = int((guesses == label_array(held)).sum())
            low, high = binomtest(right, len(held)).proportion_ci(method="wilson")
            point |= {"accuracy": right / len(held), "low": float(low), "high": float(high)}
        elif len(held) >= _FEWEST_HELD_OUT:
            ends = np.sqrt(mean_interval((guesses - label_array(held)) ** 2)[:3]).tolist()
            point |= dict(zip(("rmse", "low", "high"), ends, strict=True))
        points.append(point)
        before = now
    return points

"""`uqrl explain`: what would make a model sure of the rows that it doubts most."""

import re
from collections.abc import Collection, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import torch

from uqrl.assess.explaining import Explainer
from uqrl.core.errors import UqrlError
from uqrl.core.numerals import figure
from uqrl.core.settings import number
from uqrl.heads import feeding, saving
from uqrl.heads.estimators import Classifier, Regressor
from uqrl.report.calibration import plot_groups
from uqrl.report.figures import panels
from uqrl.report.page import Section
from uqrl.report.pictures import changed_pictures
from uqrl.workflows.findings import Findings, plain_table
from uqrl.workflows.labelled import labelled_table
from uqrl.workflows.predicting import inputs_for

_NAMED, _FEWEST_ROWS = 4, 30


def model_of_table(
    path: Path, target: str, task: str | None, ignore: Collection[str], **options: Any
) -> tuple[Any, Any, Any]:
    """A model of four fifths of the rows; those rows; and the rest, to be explained."""
    table = labelled_table(path, target, task, ignore)
    model: Any = (Classifier if table.task == "classification" else Regressor)(**options)
    kept, aside = feeding.split(
        torch.tensor(pd.factorize(table.targets)[0] * (table.task == "classification")),
        0.2,
        model.seed,
    )
    model.fit(table.inputs.iloc[kept], table.targets.iloc[kept])
    return model, table.inputs.iloc[kept], table.inputs.iloc[aside]


def saved_model(folder: Path, path: Path, data: Path | None, device: str) -> tuple[Any, Any, Any]:
    """The model; rows like its training rows; and those to be explained."""
    model = saving.load(folder, None, device)
    rows = inputs_for(model, folder, path)[2]
    usual = inputs_for(model, folder, data)[2] if data else rows
    if len(usual) < _FEWEST_ROWS:
        raise UqrlError(
            f"Learning what is plausible takes {_FEWEST_ROWS} rows, not {len(usual)}. Give more "
            "with --data."
        )
    return model, usual, rows


def explained(
    model: Any,
    usual: Any,
    rows: Any,
    *,
    top: int,
    method: str,
    count: int | None,
    fixed: Collection[str],
    shape: str | None,
    seed: int,
) -> Findings:
    sides = [int(side) for side in re.findall(r"\d+", shape or "")]
    if shape and (len(sides) != 2 or np.prod(sides) != rows.shape[1]):
        raise UqrlError(
            f"--shape is such as 8x8, with a pixel for each of {rows.shape[1]} columns."
        )
    doubt = model.belief(rows).total.numpy()
    rows = rows.iloc[
        np.argsort(-doubt, kind="stable")[: int(number("--rows", top, 1, 1e9, whole=True))]
    ]
    found = Explainer(model, usual, fixed=fixed, seed=seed).explain(rows, method, count=count)
    changes = found.changes().assign(row=lambda table: rows.index[table["row"]])
    spreads = usual.select_dtypes("number").std()

    def described(own: pd.DataFrame) -> str:
        cells = list(zip(own["column"], own["from"], own["to"], strict=True))
        cells.sort(key=lambda c: -abs(c[2] - c[1]) / spreads[c[0]] if c[0] in spreads else -np.inf)
        more = f"; {len(cells) - _NAMED} more" * (len(cells) > _NAMED)
        return (
            "; ".join(f"{name} {figure(old)} to {figure(new)}" for name, old, new in cells[:_NAMED])
            + more
        )

    words = {entry: described(own) for entry, own in changes.groupby("explanation")}
    table = pd.DataFrame(
        {
            "row": rows.index[found.rows],
            "prediction": model.predict(rows)[found.rows],
            "uncertainty": found.before,
            "new_prediction": found.predictions,
            "new_uncertainty": found.after,
            "change": [words.get(entry, "none found") for entry in range(len(found.rows))],
        }
    )
    halved = int((found.after <= found.before / 2).sum())
    lead = (
        f"The {len(rows):,} least certain rows, by {method.lower()}. The change at least halves "
        f"the uncertainty in {halved:,} of {len(table):,}. It explains the model, and not the "
        "world."
    )

    def sections() -> Iterator[Section]:
        points = {
            "explanations": np.column_stack(
                [found.distance, found.after / found.before.clip(1e-300)]
            )
        }
        plot = partial(
            plot_groups,
            points,
            xlabel="size of the change, in sds",
            ylabel="share of uncertainty left",
        )
        yield Section(
            "trade", "Change against certainty", "", [], [panels({"": plot}, legend=False)]
        )
        if sides:
            before, after = (
                each.fillna(0).to_numpy(float).reshape(-1, *sides)
                for each in (found.original, found.changed)
            )
            titles = [
                f"row {r}: {a} to {b}"
                for r, a, b in table[["row", "prediction", "new_prediction"]].to_numpy()
            ]
            text = "Each row, its change (red is more), and the result."
            yield Section(
                "pictures", "Pictures", text, [], [changed_pictures(before, after, titles)]
            )

    facts = {"explanations": table.to_dict("records"), "halved": halved}
    tables = {"explanations": table, "changes": changes}
    return Findings(
        "Why the model is unsure",
        lead,
        tables,
        [plain_table("Explanations", table.head(50))],
        sections,
        facts,
    )

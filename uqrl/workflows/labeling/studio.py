"""Label Studio's tasks, labeling configuration and exports."""

import json
import re
from pathlib import Path
from typing import Any
from urllib.parse import quote
from xml.etree.ElementTree import Element, SubElement, indent, tostring

import pandas as pd

from uqrl.core.errors import UqrlError
from uqrl.core.storage import read_json
from uqrl.data.tables import as_text
from uqrl.workflows.labeling.project import ID, LABEL, Plan

WHO = "uqrl_who"
_SHOWN, _TYPED = "uqrl_item", "uqrl_typed"


def tasks(plan: Plan, batch: pd.DataFrame, guesses: list[tuple[Any, float | None]]) -> str:
    """A task for each row of a batch, with any guess and its confidence as a prediction."""
    made = []
    for index, (_, row) in enumerate(batch.iterrows()):
        cells = {name: as_text(row[name]) for name in plan.columns}
        shown = (
            cells[plan.inputs[0]]
            if plan.encoder
            else "\n".join(f"{k}: {v}" for k, v in cells.items())
        )
        if plan.kind == "images":
            shown = f"/data/local-files/?d={quote(shown)}"
        task: dict[str, Any] = {"data": {ID: row[ID], _SHOWN: shown}}
        if guesses:
            guess, confidence = guesses[index]
            kind, value = ("number", guess) if confidence is None else ("choices", [guess])
            result = {"from_name": LABEL, "to_name": _SHOWN, "type": kind, "value": {kind: value}}
            task["predictions"] = [
                {"model_version": "uqrl", "score": confidence, "result": [result]}
            ]
        made.append(task)
    return json.dumps(made, indent=1, ensure_ascii=False) + "\n"


def configuration(plan: Plan, classes: list[str]) -> str:
    """The labeling interface that those tasks need. Open classes can also be typed."""
    view, target = Element("View"), {"toName": _SHOWN}
    SubElement(view, "Image" if plan.kind == "images" else "Text", name=_SHOWN, value=f"${_SHOWN}")
    if plan.task == "regression":
        SubElement(view, "Number", target, name=LABEL)
    if classes:
        choices = SubElement(view, "Choices", target, name=LABEL, choice="single")
        for name in classes:
            SubElement(choices, "Choice", value=name)
    if plan.task == "classification" and not plan.classes:
        SubElement(
            view, "TextArea", target, name=_TYPED, maxSubmissions="1", placeholder="another class"
        )
    indent(view)
    return tostring(view, "unicode") + "\n"


def read_export(path: Path) -> pd.DataFrame:
    """From a JSON or JSON-MIN export, a row for each annotation, indexed by its task's place."""
    try:
        exported = read_json(path)
        if not any("data" in task for task in exported):
            return from_flat_export(
                pd.DataFrame(exported, range(1, len(exported) + 1), dtype=object)
            )
        lines = [
            {
                ID: task["data"].get(ID),
                LABEL: _label_in(each),
                WHO: _author(each.get("completed_by")),
            }
            for task in exported
            for each in [a for a in task.get("annotations", ()) if not a.get("was_cancelled")]
            or [{}]
        ]
        return pd.DataFrame(lines, range(1, len(lines) + 1), dtype=object)
    except (TypeError, AttributeError, LookupError, ValueError) as error:
        if isinstance(error, UqrlError):
            raise
        raise UqrlError(f"{path} is not an export of Label Studio's: {error!r}.") from error


def from_flat_export(table: pd.DataFrame) -> pd.DataFrame:
    """A JSON-MIN or CSV export as a batch. Any other table is left as it is."""
    if _SHOWN not in table:
        return table
    columns = table.reindex(columns=[ID, LABEL, _TYPED, "annotator"]).astype(object).map(as_text)
    labels = columns[_TYPED].where(columns[_TYPED] != "", columns[LABEL]).map(_unwrapped)
    return pd.DataFrame({ID: columns[ID], LABEL: labels, WHO: columns["annotator"].map(_author)})


def _label_in(annotation: dict[str, Any]) -> Any:
    """A typed class wins over a ticked one, which may be only our prediction."""
    values = {part.get("from_name"): part["value"] for part in annotation.get("result", ())}
    value: Any = values.get(_TYPED) or values.get(LABEL) or next(iter(values.values()), {})
    found = value.get("choices") or value.get("text") or [value.get("number")]
    if len(found) > 1:
        raise UqrlError(f"An annotation has several labels, {found}, and a row takes one.")
    return found[0]


def _unwrapped(cell: str) -> str:
    """Flat exports write a number as [{"number": 3}]."""
    number = re.fullmatch(r"""\[\{["']number["']: ([^}]+)\}\]""", cell)
    return number[1] if number else cell


def _author(user: Any) -> str:
    user = user.get("email") or user.get("id") if isinstance(user, dict) else user
    return f"Label Studio user {user}" if user else ""

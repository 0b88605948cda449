"""Starting a project from a pool, and adding to the pool."""

import secrets
from collections.abc import Collection
from contextlib import closing
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from uqrl.acquisition import checks
from uqrl.acquisition.student import strategy_for
from uqrl.core.devices import pick_device
from uqrl.core.errors import UqrlError, require_none, unknown
from uqrl.core.settings import number, seed_number
from uqrl.core.storage import new_folder, require_empty
from uqrl.data.columns import typed
from uqrl.data.embedding import DEFAULT_ENCODERS, load_encoder, open_image
from uqrl.data.features import Encoder
from uqrl.data.tables import as_text, find_column, folded, is_identifier, read_table
from uqrl.heads.table import TASKS
from uqrl.workflows.labeling.importing import Imported, Sheet, record
from uqrl.workflows.labeling.names import comparable
from uqrl.workflows.labeling.project import Plan, Project


def start(
    folder: Path,
    pool: Path,
    *,
    text: str | None,
    images: str | None,
    features: Path | None,
    encoder: str | None,
    id_column: str | None,
    label: str | None,
    classes: list[str] | None,
    new_classes: Collection[str],
    holdout: int,
    task: str,
    strategy: str | None,
    who: str,
    seed: int,
    device: str,
) -> tuple[Project, Imported]:
    """Check the pool, copy it into a new project, and embed it."""
    require_empty(folder)
    sources = {"text": text, "images": images, "features": features}
    kind, *others = [name for name, given in sources.items() if given] or ["table"]
    if others or (encoder and kind not in DEFAULT_ENCODERS):
        raise UqrlError(
            "Give one of --text, --images and --features; --encoder suits the first two."
        )
    if task not in TASKS:
        raise unknown("task", task, TASKS)
    if classes and task == "regression":
        raise UqrlError("--classes is for classification, not for --task regression.")
    if classes and len(set(classes)) < 2:
        raise UqrlError("--classes takes two or more names with commas between.")
    table = read_table(pool, [name for name in (text, images, id_column, label) if name])
    if ours := [name for name in table if folded(name).startswith("uqrl_")]:
        raise UqrlError(f"{pool} has a column {ours[0]}, and such names are uqrl's own. Rename it.")
    column, id_column, label = (
        name and find_column(table, name) for name in (text or images, id_column, label)
    )
    inputs = [column] if column else []
    if kind == "table":
        inputs = [
            name
            for name in table
            if name not in (id_column, label) and not is_identifier(table[name])
        ]
    converted = typed(table[inputs] if kind == "table" else table[[]])
    if kind == "table" and not any(column.used for column in Encoder.fit(converted).columns):
        raise UqrlError(
            f"{pool} has no numbers or categories to learn from. Give --text or --images."
        )
    plan = Plan(
        kind,
        [name for name in table if name != label],  # type: ignore[misc]
        inputs,
        id_column,
        label,
        encoder or DEFAULT_ENCODERS.get(kind),
        task,
        classes,
        strategy and strategy_for(strategy, task),
        seed_number(seed),
        secrets.token_hex(8),
        converted.attrs | table.attrs,
    )
    number("holdout", holdout, 0, len(table) - 1, whole=True)
    content = _checked(plan, table, pool, features)
    if plan.encoder:
        load_encoder(kind, plan.encoder, pick_device(device))  # a wrong name must leave no project
    with new_folder(folder) as draft:
        project = Project.create(draft, plan)
        with closing(project.ledger.database), project.ledger.writing():
            rows = project.append(table, *content)
            project.hold_out(np.random.default_rng(seed).permutation(len(table))[:holdout])
            imported = _labels_of(project, table, rows, pool, who, new_classes)
    (project := Project(folder, device)).embed()
    return project, imported


def extend(
    project: Project, pool: Path, features: Path | None, who: str, new_classes: Collection[str]
) -> tuple[int, Imported]:
    """Add the rows that are not in the pool yet, and count them."""
    plan = project.plan
    if bool(features) != (plan.kind == "features"):
        raise UqrlError("Give --features here if, and only if, the project began with them.")
    table = read_table(pool, plan.inputs)
    spelled = {folded(name): name for name in [*plan.columns, plan.label_column] if name}
    table = table.rename(columns=lambda name: spelled.get(folded(name), name))
    for name in filter(None, (*plan.inputs, plan.id_column)):
        if name not in table:
            raise UqrlError(f"{pool} has no column {name!r}, which the project needs.")
    if extra := [name for name in table if name not in spelled.values()]:
        raise UqrlError(f"{pool} has a column {extra[0]!r}, which the project's pool has not.")
    images, vectors = _checked(plan, table, pool, features)
    if vectors is not None and vectors.shape[1] != (width := project.vectors(1).shape[1]):
        raise UqrlError(f"{features} has {vectors.shape[1]} features, and the project's {width}.")
    with project.ledger.writing():
        old = project.table()
        new = (places := _places(plan, old, table, pool)) < 0
        if plan.kind == "table":
            Encoder.fit(typed(pd.concat([old, table[new]])[plan.inputs]))
        kept = (
            None if each is None else [each[i] for i in np.flatnonzero(new)]
            for each in (images, vectors)
        )
        rows = project.append(table[new], *kept)
        places[new] = rows
        imported = _labels_of(project, table, places, pool, who, new_classes)
    project.embed()
    return len(rows), imported


def _places(plan: Plan, old: pd.DataFrame, table: pd.DataFrame, pool: Path) -> Any:
    """Each row's position in the pool, or -1. It is known by its id or else by all its cells."""
    shared = [name for name in plan.columns if name in table]
    known = {line: place for place, line in enumerate(comparable(old[shared]))}
    places = np.array([known.get(line, -1) for line in comparable(table[shared])])
    if plan.id_column:
        ids = set(comparable(old[[plan.id_column]]))
        taken = np.array([line in ids for line in comparable(table[[plan.id_column]])])
        problem = f"{pool} has an id of the pool's with other cells"
        require_none(taken & (places < 0), problem, table.index)
    return places


def _checked(plan: Plan, table: pd.DataFrame, pool: Path, features: Path | None) -> tuple[Any, Any]:
    """The rows' image paths and ready features, where the plan has those."""
    if plan.id_column:
        ids = table[plan.id_column].map(as_text)
        faulty = (ids.duplicated(keep=False) | (ids == "")).to_numpy()
        require_none(faulty, f"{pool} has a blank or repeated {plan.id_column}", table.index)
    if plan.encoder:
        cells = table[plan.inputs[0]].map(as_text)
        require_none((cells == "").to_numpy(), f"{pool} has an empty {plan.inputs[0]}", table.index)
    if plan.kind == "images":
        paths = [(pool.parent / cell).resolve() for cell in cells]
        unreadable = np.array([open_image(path) is None for path in paths])
        require_none(unreadable, f"{pool} names an image that cannot be read", table.index)
        return paths, None
    return None, read_features(features, pool, len(table)) if features else None


def read_features(path: Path, table: Path, rows: int) -> Any:
    """A .npy file's features, one row for each of a table's."""
    try:
        vectors = checks.as_features(np.load(path, mmap_mode="r"))
    except (OSError, ValueError, EOFError) as error:
        raise UqrlError(f"Cannot use {path}, whose rows count from 0. {error}") from error
    if len(vectors) != rows:
        raise UqrlError(f"{path} has {len(vectors):,} rows, and {table} has {rows:,}.")
    return vectors


def _labels_of(
    project: Project, table: pd.DataFrame, rows: Any, pool: Path, who: str, new: Collection[str]
) -> Imported:
    name = project.plan.label_column
    labels = table[name] if name in table else pd.Series("", table.index)
    sheet = Sheet(pool, pd.Series(rows, table.index), labels, pd.Series(who, table.index))
    return record(project, sheet, replace=False, new_classes=new)

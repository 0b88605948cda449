"""`uqrl list`: what there is, and how it can be set."""

import tomllib
from dataclasses import asdict
from typing import Annotated, Any

from typer import Argument

from uqrl.acquisition.campaigns.table import CRITERIA
from uqrl.acquisition.table import STRATEGIES
from uqrl.agents.games.table import PLAYERS
from uqrl.agents.table import AGENTS
from uqrl.assess.table import DETECTORS
from uqrl.cli.options import Json
from uqrl.cli.printing import print_json, print_table
from uqrl.core.errors import unknown
from uqrl.core.risk import MEASURES
from uqrl.core.settings import Settings
from uqrl.envs.games.table import GAMES
from uqrl.envs.table import ENVIRONMENTS
from uqrl.workflows.studies.table import STUDIES

Tables = dict[str, list[dict[str, Any]]]


def list_(
    name: Annotated[
        str | None, Argument(help="An agent, head or environment, to see its settings.")
    ] = None,
    json: Json = False,
) -> None:
    """List the agents, heads, strategies and the rest, or the settings of one."""
    tables = _everything() if name is None else _about(name.lower())
    if json:
        print_json(tables)
        return
    for title, rows in tables.items():
        _, *header = rows[0]
        print_table([title, *header], ([_as_text(cell) for cell in row.values()] for row in rows))
        print()


def _everything() -> Tables:
    from uqrl.heads.table import HEADS

    return {
        "agents": [
            {"name": name, "summary": row.summary, "risks": row.risks}
            for name, row in AGENTS.items()
        ],
        "environments": [
            {"name": name, "summary": row.summary, "gymnasium_id": row.gymnasium_id}
            for name, row in ENVIRONMENTS.items()
        ],
        "self-play": [{"name": name, "summary": row.summary} for name, row in PLAYERS.items()],
        "games": [{"name": n, "summary": r.summary, "moves": r.steps} for n, r in GAMES.items()],
        "heads": [
            {"name": name, "summary": row.summary, "can": row.abilities}
            for name, row in HEADS.items()
        ],
        "strategies": [
            {"name": name, "summary": row.summary, "needs": row.needs}
            for name, row in STRATEGIES.items()
        ],
        "acquisitions": [{"name": name, "summary": row.summary} for name, row in CRITERIA.items()],
        "detectors": [
            {"name": n, "summary": r.summary, "needs": r.needs} for n, r in DETECTORS.items()
        ],
        "studies": [
            {"name": name, "summary": tomllib.loads(path.read_text(encoding="utf-8"))["title"]}
            for name, path in STUDIES.items()
        ],
        "risks": [{"name": name, "summary": meaning} for name, meaning in MEASURES.items()],
    }


def _about(name: str) -> Tables:
    from uqrl.heads.table import HEADS

    families: dict[str, Any] = {"settings": AGENTS | HEADS, "self-play settings": PLAYERS}
    if found := {title: rows[name] for title, rows in families.items() if name in rows}:
        return {title: _described(row.settings()) for title, row in found.items()}
    if name in ENVIRONMENTS:
        options = {"grid": "S"} if name == "gridworld" else {}  # the one option with no default
        row = ENVIRONMENTS[name]
        return {"options": _described(row.recipe()) + _described(row.build(options))}
    if name in (tables := _everything()):
        return {name: tables[name]}
    raise unknown(
        "agent, head or built-in environment",
        name,
        [*AGENTS, *HEADS, *PLAYERS, *ENVIRONMENTS, *tables],
    )


def _described(settings: Settings) -> list[dict[str, Any]]:
    defaults = asdict(settings)
    return [
        {"name": name, "default": defaults[name], "meaning": about.meaning}
        for name, (_, about) in settings.describe().items()
    ]


def _as_text(cell: Any) -> str:
    if isinstance(cell, tuple):
        return ",".join(map(str, cell))
    return "" if cell is None else str(cell)

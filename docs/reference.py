"""Writes reference.md from the code: make reference"""

import inspect
from dataclasses import asdict
from pathlib import Path

import typer

import uqrl
import uqrl.acquisition
import uqrl.assess
import uqrl.heads
from uqrl.agents.games.table import PLAYERS
from uqrl.agents.table import AGENTS
from uqrl.cli.app import app
from uqrl.heads.table import HEADS


def commands(command, words):
    for name, inner in getattr(command, "commands", {}).items():
        yield from commands(inner, [*words, name])
    if not hasattr(command, "commands"):
        given = [
            p.metavar or p.name.upper() for p in command.params if not p.opts[0].startswith("-")
        ]
        flags = [p.opts[0] for p in command.params if p.opts[0].startswith("-")]
        own = " ".join(
            f"`{flag}`" for flag in flags if flag not in ("--seed", "--device", "--json")
        )
        yield f"| `{' '.join([*words, *given])}` | {command.help} | {own} |".replace(
            "TABLE|", "TABLE\\|"
        ).replace("NAME|", "NAME\\|")


def signature(name, thing):
    parameters = inspect.signature(thing).parameters.values()
    bare = [p.replace(annotation=p.empty) for p in parameters if p.name != "self"]
    return f"`{name}{inspect.Signature(bare)}`"


def names(package):
    for name in package.__all__:
        thing = getattr(package, name)
        if inspect.isclass(thing) and issubclass(thing, Exception):
            continue
        summary = " ".join(inspect.getdoc(thing).split("\n\n")[0].split())
        yield f"- {signature(name, thing)}: {summary}"
        for part, method in vars(thing).items() if inspect.isclass(thing) else ():
            if inspect.isfunction(method) and not part.startswith("_"):
                yield f"  - {signature(part, method)}"


def settings(table):
    """Each setting once, with who has it and their defaults."""
    found = {}
    for name, row in table.items():
        for key, default in asdict(row.settings()).items():
            meaning = row.settings.describe()[key][1].meaning
            found.setdefault((key, meaning), {}).setdefault(default, []).append(name)
    for (key, meaning), defaults in found.items():
        each = (
            f"{value} ({', '.join(who) if len(who) < 7 else f'{len(who)} of them'})"
            for value, who in defaults.items()
        )
        yield f"| `{key}` | {meaning} | {'; '.join(each)} |"


def reference():
    lines = [
        "# Reference",
        "",
        "Made from the code by `make reference`. `--help`, `help()` and `uqrl list` say more.",
    ]
    lines += [
        "",
        "## Commands",
        "",
        "All take `--json`, and those that compute take `--seed` and `--device`.",
        "",
    ]
    lines += ["| command | what it does | options |", "| --- | --- | --- |"]
    lines += commands(typer.main.get_command(app), ["uqrl"])
    for package in (uqrl, uqrl.heads, uqrl.acquisition, uqrl.assess):
        lines += ["", f"## `{package.__name__}`", "", *names(package)]
    for title, table in (("Agents'", AGENTS), ("Self-play's", PLAYERS), ("Heads'", HEADS)):
        lines += [
            "",
            f"## {title} settings",
            "",
            "| setting | meaning | default |",
            "| --- | --- | --- |",
        ]
        lines += settings(table)
    return "\n".join(lines) + "\n"


if __name__ == "__main__":
    Path(__file__).with_suffix(".md").write_text(reference(), encoding="utf-8")

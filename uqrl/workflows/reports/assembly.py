"""Gathering runs and studies into one page."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict, replace
from os import PathLike
from pathlib import Path
from typing import Any

from uqrl.acquisition.campaigns.campaign import Campaign
from uqrl.agents.config import RunConfig
from uqrl.agents.folder import AnyRun
from uqrl.core.errors import UqrlError
from uqrl.core.numerals import counted
from uqrl.report.page import Section, require_free, write_page
from uqrl.workflows.entries import Entry, Names, Study
from uqrl.workflows.opening import load
from uqrl.workflows.reports import axes, games, maps, tables, training
from uqrl.workflows.scores import Scoring

_SECTIONS = (
    tables.results,
    axes.frontiers,
    axes.sweeps,
    axes.shifts,
    training.learning_curves,
    training.greedy_curves,
    training.cumulative_falls,
    training.return_distributions,
    maps.maps,
)
_GAMES: tuple[Any, ...] = (games.results, games.curves)


def write_report(
    *folders: str | PathLike[str], out: str | PathLike[str] | None = None, seed: int = 0
) -> Path:
    """Write one HTML page on runs and studies, or a campaign, with its figures beside it.

    Args:
        out: the page, or a folder for it. By default it is `report.html`, inside a lone folder
            and otherwise here.
        seed: starts the evaluation of runs whose dynamics are not known.
    """
    paths = list(dict.fromkeys(Path(folder).expanduser() for folder in folders))
    if not paths:
        raise UqrlError("A report needs at least one folder of a run or a study.")
    page = Path(out).expanduser() if out else paths[0] if len(paths) == 1 else Path()
    if page.is_dir() or not page.suffix[1:].isalpha():
        page /= "report.html"
    if page.suffix.lower() not in (".html", ".htm"):
        raise UqrlError(f"A report is an HTML page, so {page} must end in .html or be a folder.")
    require_free(page)
    opened = {path: load(path, device="cpu") for path in paths}
    if len(paths) == 1 and isinstance(campaign := opened[paths[0]], Campaign):
        from uqrl.workflows.campaigns.page import write_campaign_page

        write_campaign_page(campaign, page, paths[0].resolve().name)
        return page
    if models := [path for path, each in opened.items() if not isinstance(each, AnyRun | Study)]:
        raise UqrlError(
            f"{models[0]} is no run or study. A report is on those, or on one campaign."
        )
    study = _gathered(opened, seed)
    write_study_page(study, page)
    return page


def write_study_page(study: Study, path: Path) -> None:
    cells = study.finished()
    seeds = sorted({cell.run.config.schedule.seeds for cell in cells})
    lead = counted(len(cells), "run")
    if seeds:
        counts = " or ".join(f"{count:,}" for count in seeds)
        lead += f" of {counts} seed{'s' * (seeds != [1])}. Intervals and bands are 95%, over seeds"
        lead += "; with under ten seeds they tend to be too narrow." if seeds[0] < 10 else "."

    def sections() -> Iterator[Section]:
        parts = {
            builds: study.part(games=bool(played))
            for played, builds in enumerate((_SECTIONS, _GAMES))
        }
        parts[(tables.comparisons,)] = study
        made = (
            build(part) for builds, part in parts.items() if part.finished() for build in builds
        )
        return filter(None, made)

    write_page(path, study.title, lead, study.caveats(), sections())


def _gathered(opened: Mapping[Path, AnyRun | Study], seed: int) -> Study:
    studies = [each for each in opened.values() if isinstance(each, Study)]
    if len(tails := {study.scoring.tail for study in studies}) > 1:
        raise UqrlError(f"These studies have different tails, {sorted(tails)}. Report each alone.")
    scoring = Scoring(tails.pop()) if tails else Scoring()
    runs = [each for each in opened.values() if isinstance(each, AnyRun)]
    names = dict(zip(runs, _told_apart(runs), strict=True))
    found = [
        (str(path), entry)
        for path, each in opened.items()
        for entry in (
            each.entries
            if isinstance(each, Study)
            else [Entry(names[each], each, scoring.score(each, seed))]
        )
    ]
    titles = [
        each.title if isinstance(each, Study) else p.resolve().name for p, each in opened.items()
    ]
    title = ", ".join(titles) if len(titles) <= 4 else f"{titles[0]} and {len(titles) - 1} more"
    return Study(title, _without_clashes(found), scoring)


def _told_apart(runs: Sequence[AnyRun]) -> Iterator[Names]:
    """Name each run by the options and settings in which it differs from others of its kind."""
    configs = [run.config for run in runs]

    def differing(own: Mapping[str, Any], others: Sequence[Mapping[str, Any]]) -> dict[str, Any]:
        return {k: v for k, v in own.items() if any(other.get(k) != v for other in others)}

    for config in configs:
        alike = [c.env.options for c in configs if c.env.label == config.env.label]
        rivals = [asdict(c.settings) for c in configs if c.agent == config.agent]
        options = differing(config.env.options, alike)
        options.pop("grid", None)  # too long for a name; such runs are told apart by folder
        labels = {"agent": config.agent, "env": config.env.label, "risk": str(config.risk)}
        settings = differing(asdict(config.settings), rivals)
        yield Names.of(
            labels, options, settings | differing(_budget(config), [*map(_budget, configs)])
        )


def _budget(config: RunConfig) -> dict[str, int]:
    return {config.schedule.unit: config.schedule.budget}


def _without_clashes(found: list[tuple[str, Entry]]) -> list[Entry]:
    """Add the folder to a name that would otherwise stand for two worlds, or for two runs."""
    recipes: dict[str, dict[str, str]] = defaultdict(dict)
    for folder, entry in found:
        if entry.run:
            recipes[entry.names.world].setdefault(repr(entry.run.config.env), folder)

    def world(entry: Entry) -> str:
        name = entry.names.world
        clash = entry.run and len(recipes[name]) > 1
        return (
            f"{name} ({recipes[name][repr(entry.run.config.env)]})" if entry.run and clash else name
        )

    uses = Counter((world(entry), entry.names.contender) for _, entry in found)
    entries = []
    for folder, entry in found:
        name = entry.names.contender
        name += f" ({folder})" * (uses[world(entry), name] > 1)
        entries.append(
            replace(entry, names=replace(entry.names, world=world(entry), contender=name))
        )
    return entries

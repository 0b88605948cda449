"""The page's tables and warnings."""

import math
from collections.abc import Sequence
from itertools import groupby

from uqrl.core.numerals import figure
from uqrl.report.page import Section, Table
from uqrl.workflows.entries import Finished, Study

_MOST_PAIRS = 1000


def result_tables(study: Study) -> list[Table]:
    """A table per world or, for a lone contender, one with a row per world."""
    cells = study.finished()
    lone = len({cell.names.contender for cell in cells}) == 1 < len(cells)
    tables = []
    for caption, group in ({cells[0].names.contender: cells} if lone else study.worlds()).items():
        measures = study.telling(group)
        rows = [
            [c.names.world if lone else c.names.contender, *(_shown(c, name) for name in measures)]
            for c in group
        ]
        tables.append(Table(caption, ["", *map(study.label, measures)], rows))
    return tables


def results(study: Study) -> Section:
    sampled = max(
        cell.scores.seeds["sampled_episodes"].fillna(0).max() for cell in study.finished()
    )
    how = (
        f"exact where the dynamics are known, and else from {sampled:.0f} episodes"
        if sampled
        else "exact"
    )
    text = (
        f"Final figures are of each seed's greedy policy, and are {how}. Returns and episodes are "
        "interquartile means of seeds. Falls, costs and regret are plain means, so that a few bad "
        "seeds show. Regret is how far a policy falls short of the exact optimum, in the risk that "
        "it was trained for."
    )
    if "mean" not in study.telling():
        text = "Returns are interquartile means of seeds. Falls and costs are plain means."
    return Section("results", "Results", text, result_tables(study))


def comparisons(study: Study) -> Section | None:
    tables, worlds, pairs = [], study.worlds(), study.comparisons()
    for world, rows in groupby(pairs.itertuples(index=False), lambda row: str(row.world)):
        chances: dict[tuple[str, str], dict[str, tuple[str, str]]] = {}
        for _, contender, rival, measure, *chance in rows:
            chances.setdefault((contender, rival), {})[measure] = _with_interval(chance, 2)
        measures = [
            m for m in study.telling(worlds[world]) if any(m in c for c in chances.values())
        ]
        header = ["", "against", *map(study.label, measures)]
        body = [[*pair, *(c.get(name, "") for name in measures)] for pair, c in chances.items()]
        tables.append(Table(world, header, body, folded=len(worlds) > 1 or len(body) > 10))
    text = "The chance that a random seed of the first beats one of the second; a tie is half."
    if sum(len(table.rows) for table in tables) > _MOST_PAIRS:
        return Section("comparisons", "Probability of improvement", "See comparisons.csv.")
    return Section("comparisons", "Probability of improvement", text, tables) if tables else None


def _shown(cell: Finished, measure: str) -> tuple[str, str]:
    estimate = cell.estimate(measure)
    if measure != "solved_at" or not estimate.values:
        return _with_interval(estimate, 3)
    solved = f"{cell.scores.seeds[measure].count()} of {estimate.values} solved"
    centre, interval = _with_interval(estimate, 3)
    return (
        ("-", solved)
        if math.isinf(estimate.centre)
        else (centre, "; ".join(filter(None, [interval, solved])))
    )


def _with_interval(estimate: Sequence[float], digits: int) -> tuple[str, str]:
    centre, low, high = (figure(round(part, 5), digits) for part in estimate[:3])
    return centre, f"{low} to {high}".replace("inf", "unsolved") if low != high else ""

"""`uqrl compare`: which head suits a table."""

from collections.abc import Collection, Iterator, Sequence
from pathlib import Path

import numpy as np

from uqrl.core.errors import UqrlError
from uqrl.core.settings import number, seed_number
from uqrl.heads.table import CLASSIFY, HEADS, REGRESS, require_ability
from uqrl.report.page import Section
from uqrl.workflows.diagnosis.racing import MEASURES, race, ranking, splits, unconverged
from uqrl.workflows.findings import Findings, bars, over_seeds
from uqrl.workflows.labelled import labelled_table

_MOST_ROWS = 10_000


def compare_table(
    path: Path,
    target: str,
    *,
    task: str | None,
    ignore: Collection[str],
    heads: Sequence[str],
    folds: int,
    seconds: float,
    seed: int,
    device: str,
) -> Findings:
    table = labelled_table(path, target, task, ignore)
    classify, seed = table.task == "classification", seed_number(seed)
    ability, heads = CLASSIFY if classify else REGRESS, [name.lower() for name in heads]
    for head in heads:
        require_ability(head, ability)
    heads = heads or [name for name, row in HEADS.items() if ability in row.abilities]
    some = np.sort(np.random.default_rng(seed).permutation(len(table.targets))[:_MOST_ROWS])
    folds = int(number("--folds", folds, 2, len(some) // 2, whole=True))
    parts = splits(table.inputs.iloc[some], table.targets.iloc[some], classify, folds, seed)
    found, missing = race(heads, parts, number("--seconds", seconds, 1, 1e7), seed, device)
    doubts = [f"{head} {why.rstrip('.')}." for head, why in missing.items()]
    if found.empty:
        raise UqrlError(f"No head has a result: {doubts[0]} Give more --seconds, or fewer --head.")
    ranked = ranking(found, classify)
    doubts += unconverged(ranked)
    labels = MEASURES[classify]
    means = ranked.groupby("head", sort=False)[list(labels)].mean().reset_index()
    unseen = "classes" if classify and table.targets.nunique() > 2 else "a region"
    lead = (
        f"{table.task.capitalize()} of {table.target} on {len(some):,} rows, over "
        f"{ranked['split'].nunique()} of {folds} folds, the best first. Novelty is how well "
        f"epistemic uncertainty picks out {unseen} that training lacked."
    )

    def sections() -> Iterator[Section]:
        yield Section(
            "ranking", "Ranking", "Means of folds, with 95% intervals.", [], [bars(ranked, labels)]
        )

    shown = [over_seeds("Heads", ranked, ["head"], labels)]
    facts = {"task": table.task, "heads": means.to_dict("records"), "left_out": missing}
    tables = {"ranking": means, "folds": ranked.drop(columns="warned")}
    return Findings(f"Heads on {path.name}", lead, tables, shown, sections, facts, doubts)

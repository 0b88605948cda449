"""Comparing strategies on a table whose labels are known."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import torch

from uqrl.acquisition.loop import LabelingLoop
from uqrl.acquisition.selection import strategy_name
from uqrl.assess.intervals import mean_interval
from uqrl.core.beliefs import positions
from uqrl.core.devices import pick_device
from uqrl.core.numerals import counted, figure
from uqrl.core.settings import number, seed_number
from uqrl.data.embedding import DEFAULT_ENCODERS, load_encoder
from uqrl.data.features import take
from uqrl.data.tables import as_text
from uqrl.heads.feeding import split
from uqrl.report.charts import Curve, plot_curves
from uqrl.report.figures import panels
from uqrl.report.page import Section, Table
from uqrl.workflows.findings import Findings, cell
from uqrl.workflows.labeling.pools import read_features
from uqrl.workflows.labelled import labelled_table

DEFAULT = "default"
_TEST_SHARE = 0.25


def learning_curve(
    pool: Any, labels: Any, test: Any, truth: Any, budget: int, batch: int, **options: Any
) -> Iterator[tuple[int, float]]:
    """After each batch, the number of labels and the accuracy or RMSE on the test rows."""
    loop = LabelingLoop(pool, **options)
    for known in range(0, budget, batch):
        rows = loop.ask(min(batch, budget - known))
        loop.tell(rows, labels[rows])
        guesses = loop.predict(test)
        if options.get("task") == "regression":
            yield known + len(rows), float(np.sqrt(np.mean((guesses - truth) ** 2)))
        else:
            yield known + len(rows), float(np.mean(guesses == truth))


@dataclass(frozen=True)
class Simulation:
    """`curves` has a row per strategy, seed and number of labels, with its `measure`."""

    curves: pd.DataFrame
    measure: str

    def by_seed(self, strategy: str) -> pd.DataFrame:
        own = self.curves[self.curves["strategy"] == strategy]
        return own.pivot(index="seed", columns="labels", values=self.measure)

    def summary(self) -> pd.DataFrame:
        """The curve's mean height, its end, and the labels saved in reaching where random ends."""
        sign, rows = 1 if self.measure == "accuracy" else -1, []
        goal = sign * self.by_seed("random").mean().iloc[-1]
        needed = {}
        for strategy in self.curves["strategy"].unique():
            table = self.by_seed(strategy)
            reached = table.columns[sign * table.mean() >= goal]
            needed[strategy] = reached[0] if len(reached) else np.nan
            area, final = mean_interval(table.mean(axis=1)), mean_interval(table.iloc[:, -1])
            rows.append((strategy, *area[:3], *final[:3], needed[strategy]))
        ends = [f"{name}{end}" for name in ("area", "final") for end in ("", "_low", "_high")]
        summary = pd.DataFrame(rows, columns=["strategy", *ends, "labels_to_match_random"])
        return summary.assign(labels_saved=needed["random"] - summary["labels_to_match_random"])

    def findings(self, title: str, choice: str) -> Findings:
        summary = self.summary()
        rows = [
            [
                name,
                cell(rest[:3]),
                cell(rest[3:6]),
                (figure(rest[6]) or "never", ""),
                (figure(rest[7]), ""),
            ]
            for name, *rest in summary.to_numpy().tolist()
        ]
        header = ["strategy", f"mean {self.measure}", f"final {self.measure}"]
        shown = Table("Summary", [*header, "labels to match random", "labels saved"], rows)

        def sections() -> Iterator[Section]:
            tables = {name: self.by_seed(name) for name in summary["strategy"]}
            curves = {name: Curve(t.columns, *mean_interval(t)[:3]) for name, t in tables.items()}
            plot = partial(plot_curves, curves, xlabel="labels", ylabel=self.measure)
            text = "On rows that no strategy could ask for."
            yield Section("curves", "Learning curves", text, [], [panels({title: plot})])

        lead = (
            f"{choice} Means over {counted(self.curves['seed'].nunique(), 'seed')}, with 95% "
            "intervals. To match random is to reach where it ends."
        )
        tables = {"summary": summary, "curves": self.curves}
        facts = {"measure": self.measure} | {n: t.to_dict("records") for n, t in tables.items()}
        return Findings(f"Labeling {title}", lead, tables, [shown], sections, facts)


def simulate(
    features: Any,
    labels: Any,
    task: str,
    strategies: Sequence[str],
    *,
    seeds: int,
    budget: int | None,
    batch: int | None,
    seed: int,
    **options: Any,
) -> Simulation:
    """For each seed, set a quarter of the rows aside, and let every strategy label the rest."""
    labels, records = np.asarray(labels), []
    coded = torch.tensor(labels if task == "regression" else positions(labels, np.unique(labels)))
    size = len(labels) - int(_TEST_SHARE * len(labels))
    budget = number("--budget", budget or min(size // 2, 500), 2, size, whole=True)
    batch = number("--batch", batch or max(budget // 10, 1), 1, budget, whole=True)
    names = dict.fromkeys(
        [*(name if name == DEFAULT else strategy_name(name) for name in strategies), "random"]
    )
    own_seeds = np.random.default_rng(seed_number(seed)).integers(
        2**31, size=number("--seeds", seeds, 1, 1000)
    )
    for index, own in enumerate(own_seeds.tolist()):
        pool, test = split(coded, _TEST_SHARE, own)
        data = take(features, pool), labels[pool], take(features, test), labels[test]
        for name in names:
            strategy = None if name == DEFAULT else name
            curve = learning_curve(
                *data, budget, batch, task=task, strategy=strategy, seed=own, **options
            )
            records += [(name, index, *point) for point in curve]
    measure = "rmse" if task == "regression" else "accuracy"
    return Simulation(
        pd.DataFrame(records, columns=["strategy", "seed", "labels", measure]), measure
    )


def simulate_table(
    path: Path,
    label: str,
    *,
    text: str | None,
    features: Path | None,
    encoder: str | None,
    task: str | None,
    strategies: Sequence[str],
    device: str,
    **options: Any,
) -> Findings:
    table = labelled_table(path, label, task, (), only=[text] if text else [] if features else None)
    inputs: Any = table.inputs
    if features:
        inputs = read_features(features, path, table.rows_in_file)[table.places]
    elif text:
        embed = load_encoder("text", encoder or DEFAULT_ENCODERS["text"], pick_device(device))
        inputs = embed(inputs.iloc[:, 0].map(as_text).tolist())
    strategies = strategies or [DEFAULT, "margin" if table.task == "classification" else "variance"]
    done = simulate(inputs, table.targets, table.task, strategies, device=device, **options)
    return done.findings(path.name, f"{table.task.capitalize()} of {table.target}, {table.reason}.")

"""What MC dropout's variance depends on, beside its closed form (Verdoja and Kyrki 2021)."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from typing import Annotated, Any

import numpy as np
import pandas as pd
import torch
from torch import nn

from uqrl.assess.intervals import mean_interval
from uqrl.core.settings import About, Settings
from uqrl.heads.head import Problem, Rows
from uqrl.heads.neural.single import MCDropout
from uqrl.heads.settings import DropoutSettings
from uqrl.report.charts import Curve, plot_curves
from uqrl.report.figures import Panel, panels
from uqrl.report.page import Section
from uqrl.workflows.findings import Findings, over_seeds

_USUAL: dict[str, Any] = {"rate": 0.2, "width": 100, "size": 2.0, "rows": 1024, "noise": 0.3}


@dataclass(frozen=True)
class Design(Settings):
    seeds: Annotated[int, About("repeats", 1, 1000)] = 3
    seed: Annotated[int, About("starts their random streams", 0, 10**14)] = 0
    rate: Annotated[tuple[float, ...], About("dropout rates", 0.001, 0.95)] = (0.05, 0.2, 0.4, 0.6)
    width: Annotated[tuple[int, ...], About("units", 1, 10_000)] = (10, 30, 100, 300)
    size: Annotated[tuple[float, ...], About("mean targets", -10, 10)] = (0.5, 1, 2, 4)
    rows: Annotated[tuple[int, ...], About("training rows", 16, 10**6)] = (128, 1024, 8192)
    noise: Annotated[tuple[float, ...], About("sds of the targets", 0, 10)] = (0, 0.3, 1)


def closed_form(rate: float, width: int, size: float, **_: Any) -> float:
    kept = 1 - rate
    return width * rate * kept * size**2 / (width * kept + rate) ** 2


@torch.no_grad()
def measured(
    rate: float, width: int, size: float, rows: int, noise: float, seed: int, device: str
) -> float:
    """Of one linear layer on inputs that are all 1, trained on noisy copies of one target."""
    epochs, where = -(-800 // -(-rows // 128)), torch.device(device)
    settings = DropoutSettings(
        epochs=epochs,
        patience=0,
        weight_decay=0,
        learning_rate=1 / width,
        draws=1000,
        self_calibrate=False,
    )
    head = MCDropout(
        Problem(
            settings,
            (width,),
            0,
            seed,
            where,
            lambda: nn.Sequential(nn.Dropout(rate), nn.Linear(width, 1, bias=False)),
        )
    )
    ones = torch.ones(rows, width, dtype=torch.float64, device=where)
    head.fit(Rows(lambda at: ones[at], size + noise * head.normals("targets", rows)))
    return float(head.belief(ones[:1]).epistemic)


def run(design: Design, title: str, device: str) -> Findings:
    records = [
        (
            axis,
            value,
            seed,
            measured(**keys, seed=design.seed + seed, device=device),
            closed_form(**keys),
        )
        for axis in _USUAL
        for value in getattr(design, axis)
        for keys in [_USUAL | {axis: value}]
        for seed in range(design.seeds)
    ]
    table = pd.DataFrame(records, columns=["varied", "value", "seed", "variance", "closed_form"])

    def sections() -> Iterator[Section]:
        plots: dict[str, Panel] = {}
        for axis, own in table.groupby("varied", sort=False):
            wide = own.pivot(index="seed", columns="value", values="variance")
            exact = own.groupby("value")["closed_form"].first()
            curves = {
                "measured": Curve(wide.columns, *mean_interval(wide)[:3]),
                "closed form": Curve(exact.index, exact, exact, exact),
            }
            plots[str(axis)] = partial(_from_zero, curves, xlabel=str(axis))
        yield Section(
            "variance", "Variance", "One thing changes in each panel.", [], [panels(plots)]
        )

    usual = ", ".join(f"{name} {value}" for name, value in _USUAL.items())
    lead = (
        "The variance of one linear layer of K units under dropout at rate p = 1 - q is K p q y² / "
        "(K q + p)², for targets of mean y. Neither the rows nor the noise enter it. Unless "
        f"varied: {usual}."
    )
    shown = [
        over_seeds(
            "Variance",
            table,
            ["varied", "value"],
            {"variance": "measured", "closed_form": "closed form"},
        )
    ]
    return Findings(
        title, lead, {"results": table}, shown, sections, {"results": table.to_dict("records")}
    )


def _from_zero(curves: dict[str, Curve], **place: Any) -> None:
    ax = plot_curves(curves, ylabel="variance", **place)
    ax.set_ylim(0, 1.2 * np.max([np.max(curve.centre) for curve in curves.values()]))

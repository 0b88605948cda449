"""Every head on two toy problems, beside `hmc`, and then on real data."""

import warnings
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from typing import Annotated, Any

import numpy as np
import pandas as pd
from sklearn.datasets import load_diabetes, load_digits, make_moons
from sklearn.metrics import roc_auc_score

from uqrl.core.settings import About, Settings
from uqrl.heads.estimators import Classifier, Regressor
from uqrl.heads.table import CLASSIFY, HEADS, REGRESS
from uqrl.report.figures import Panel, panels
from uqrl.report.page import Section
from uqrl.report.pictures import plot_band, plot_field
from uqrl.workflows.diagnosis.racing import MEASURES, race, ranking, splits, unconverged
from uqrl.workflows.findings import Findings, over_seeds, plain_table

GAP = np.linspace(-0.8, 0.8, 17)[:, None]
_LINE = np.linspace(-4, 4, 161)[:, None]
_PLANE = np.stack(np.meshgrid(np.linspace(-3.5, 4.5, 60), np.linspace(-3, 3.5, 50)), axis=-1)


@dataclass(frozen=True)
class Design(Settings):
    seeds: Annotated[int, About("folds of the real data, of five", 0, 5)] = 3
    seed: Annotated[int, About("starts the random streams", 0, 10**14)] = 0
    heads: Annotated[str, About("names with commas between; left empty, all")] = ""


def with_gap(seed: int) -> tuple[Any, Any]:
    random = np.random.default_rng(seed)
    x = random.uniform(1, 2.5, 80) * random.choice([-1, 1], 80)
    return x[:, None], np.sin(2 * x) + 0.3 * x + 0.1 * random.normal(size=80)


def far_auroc(model: Any, seed: int) -> float:
    """How well epistemic uncertainty tells new moons from points at least 1 away from them."""
    near = make_moons(500, noise=0.1, random_state=seed + 1)[0]
    far = np.random.default_rng(seed).uniform(-8, 8, (2000, 2))
    far = far[np.linalg.norm(far[:, None] - near, axis=2).min(axis=1) > 1]
    return float(
        roc_auc_score(np.r_[[0] * 500, [1] * len(far)], model.belief(np.r_[near, far]).epistemic)
    )


def run(design: Design, title: str, device: str) -> Findings:
    names = [name.strip().lower() for name in design.heads.split(",") if name.strip()] or list(
        HEADS
    )
    able = {
        task: [name for name in names if task in HEADS[name].abilities]
        for task in (CLASSIFY, REGRESS)
    }
    moons, gap = make_moons(300, noise=0.1, random_state=design.seed), with_gap(design.seed)
    fields: dict[str, Panel] = {}
    bands: dict[str, Panel] = {}
    toys: dict[str, dict[str, float]] = {name: {} for name in names}
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", RuntimeWarning)
        for name in sorted(able[CLASSIFY], key="hmc".__ne__):
            classifier = Classifier(name, seed=design.seed, device=device).fit(*moons)
            doubt = classifier.belief(_PLANE.reshape(-1, 2)).epistemic.view(_PLANE.shape[:2])
            fields[name], toys[name]["far_auroc"] = (
                partial(plot_field, _PLANE, doubt, *moons),
                far_auroc(classifier, design.seed),
            )
        for name in sorted(able[REGRESS], key="hmc".__ne__):
            regressor = Regressor(name, seed=design.seed, device=device).fit(*gap)
            belief = regressor.belief(_LINE)
            bands[name] = partial(
                plot_band,
                _LINE[:, 0],
                belief.mean,
                belief.epistemic.sqrt(),
                belief.total.sqrt(),
                gap,
            )
            toys[name]["sd_in_gap"] = float(regressor.belief(GAP).epistemic.sqrt().mean())
    doubts = [str(each.message) for each in caught if each.category is RuntimeWarning]
    toy = pd.DataFrame.from_dict(toys, orient="index").rename_axis("head").reset_index()
    shown, results = [plain_table("Toy problems", toy)], [toy.assign(data="toys")]

    for data, load, task in (
        ("digits", load_digits, CLASSIFY),
        ("diabetes", load_diabetes, REGRESS),
    ):
        if design.seeds and able[task]:
            inputs, targets = load(return_X_y=True, as_frame=True)
            parts = splits(inputs, targets, task == CLASSIFY, 5, design.seed)
            found, missing = race(able[task], parts[: design.seeds + 1], 1e6, design.seed, device)
            doubts += [f"On {data}, {head} {why}" for head, why in missing.items()]
            results.append(ranked := ranking(found, task == CLASSIFY).assign(data=data))
            doubts += [f"On {data}, {doubt}" for doubt in unconverged(ranked)]
            labels = MEASURES[task == CLASSIFY]
            shown.append(over_seeds(data.capitalize(), ranked, ["head"], labels))

    def sections() -> Iterator[Section]:
        for name, heading, text, plots in (
            (
                "moons",
                "Two moons",
                "Darker is more epistemic uncertainty, on each head's own scale.",
                fields,
            ),
            (
                "gap",
                "Regression with a gap",
                "The mean, with two epistemic sds and two total sds.",
                bands,
            ),
        ):
            yield Section(
                name,
                heading,
                text,
                [],
                [panels(plots, size=(2.2, 1.8), legend=False, abreast=5)] if plots else [],
            )

    lead = (
        "Far AUROC is how well epistemic uncertainty picks out points far from two moons. The sd "
        "in the gap is epistemic, and hmc's is the reference. Novelty is the AUROC on held-out "
        "classes, or on a held-out region."
    )
    table = pd.concat(results, ignore_index=True).drop(columns="warned", errors="ignore")
    return Findings(
        title,
        lead,
        {"results": table},
        shown,
        sections,
        {"results": table.to_dict("records")},
        doubts,
    )

"""Do the usual cures for overconfidence cost the ranking of errors (Singh et al. 2021)?"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Annotated, Any

import numpy as np
import pandas as pd
from scipy.ndimage import rotate
from sklearn.datasets import load_digits

from uqrl.assess.classes import classification_metrics
from uqrl.core.settings import About, Settings
from uqrl.heads.estimators import Classifier
from uqrl.report.page import Section
from uqrl.workflows.findings import Findings, bars, over_seeds

_CURES = ("label_smoothing", "mixup", "focal", "entropy_bonus")
_LABELS = {"accuracy": "accuracy", "ece": "ECE", "auroc": "AUROC"}


@dataclass(frozen=True)
class Design(Settings):
    seeds: Annotated[int, About("repeats, each with other training rows", 1, 1000)] = 10
    seed: Annotated[int, About("starts their random streams", 0, 10**14)] = 0
    rows: Annotated[int, About("training rows", 50, 1500)] = 300
    epochs: Annotated[int, About("passes over them, with no early stopping", 1)] = 200
    label_smoothing: Annotated[float, About("its strength", 0, 1)] = 0.05
    mixup: Annotated[float, About("its alpha", 0, 100)] = 0.2
    focal: Annotated[float, About("its power", 0, 20)] = 3.0
    entropy_bonus: Annotated[float, About("its weight", 0, 10)] = 0.1


def run(design: Design, title: str, device: str) -> Findings:
    digits, records = load_digits(), []
    methods: dict[str, dict[str, Any]] = {"plain": {}, "temperature": {"self_calibrate": True}}
    methods |= {name: {name: getattr(design, name)} for name in _CURES}
    for seed in range(design.seed, design.seed + design.seeds):
        random = np.random.default_rng(seed)
        training, test = np.split(random.permutation(len(digits.target)), [design.rows])
        images = digits.images[test]
        shifts = {
            "clean": images,
            "noisy": (
                images + 4 * random.normal(size=images.shape) * (digits.images.std(0) > 2)
            ).clip(0, 16),
            "rotated": rotate(images, 15, (1, 2), reshape=False, order=1),
        }
        for method, own in methods.items():
            plain = {
                "members": 1,
                "ramps": 0,
                "epochs": design.epochs,
                "patience": 0,
                "self_calibrate": False,
            }
            model = Classifier(seed=seed, device=device, **plain | own)  # type: ignore[arg-type]
            model.fit(digits.data[training], digits.target[training])
            for shift, rows in shifts.items():
                probs = model.predict_proba(rows.reshape(len(rows), -1))
                scores = classification_metrics(digits.target[test], probs, classes=model.classes_)
                records.append({"inputs": shift, "method": method, "seed": seed} | scores)
    table = pd.DataFrame(records).sort_values("inputs", kind="stable", ignore_index=True)

    def sections() -> Iterator[Section]:
        for shift, own in table.groupby("inputs"):
            yield Section(
                str(shift),
                f"{str(shift).capitalize()} inputs",
                "",
                [],
                [bars(own, _LABELS, "method")],
            )

    lead = (
        f"One network on {design.rows} of scikit-learn's digits, over {design.seeds} seeds. A "
        "lower ECE is better calibration. A higher AUROC means that confidence tells right from "
        "wrong better."
    )
    shown = [over_seeds("Means of seeds", table, ["inputs", "method"], _LABELS)]
    return Findings(
        title, lead, {"results": table}, shown, sections, {"results": table.to_dict("records")}
    )

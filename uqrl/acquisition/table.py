"""The strategies, by name."""

from collections.abc import Callable
from dataclasses import dataclass
from pkgutil import resolve_name
from typing import TYPE_CHECKING

from uqrl.core.registry import Registry

if TYPE_CHECKING:
    from torch import Tensor

    from uqrl.acquisition.pool import Pool

Chooser = Callable[["Pool", int], "Tensor"]
"""From a pool and a count to that many distinct rows among those that are open."""

FEATURES, CLASSES, BELIEF, DRAWS = "features", "class probabilities", "a belief", "several draws"


@dataclass(frozen=True)
class StrategyRow:
    """A strategy: its function, or `module:function` to import it on first use, and its needs."""

    summary: str
    choose: "str | Chooser"
    needs: tuple[str, ...] = ()

    def chooser(self) -> Chooser:
        if isinstance(self.choose, str):
            return resolve_name(f"uqrl.acquisition.{self.choose}")
        return self.choose


STRATEGIES = Registry(
    "strategy",
    {
        "uherding": StrategyRow(
            "rows that stand for much of what is uncertain", "herding:uherding", (FEATURES,)
        ),
        "lcmd": StrategyRow(
            "the farthest row of the largest cluster", "geometry:lcmd", (FEATURES,)
        ),
        "coreset": StrategyRow("the row farthest from any label", "geometry:coreset", (FEATURES,)),
        "badge": StrategyRow("large and varied gradients", "geometry:badge", (FEATURES, CLASSES)),
        "margin": StrategyRow("the two likeliest classes are closest", "scores:margin", (CLASSES,)),
        "least-confidence": StrategyRow(
            "the likeliest class is least likely", "scores:least_confidence", (CLASSES,)
        ),
        "entropy": StrategyRow("the most total uncertainty", "scores:entropy", (BELIEF,)),
        "variance": StrategyRow("the most variance between draws", "scores:variance", (DRAWS,)),
        "disagreement": StrategyRow(
            "the same, by its name for classes", "scores:variance", (DRAWS,)
        ),
        "bald": StrategyRow("the most information about the model", "scores:bald", (DRAWS,)),
        "power-bald": StrategyRow("drawn in proportion to that", "scores:power_bald", (DRAWS,)),
        "batch-bald": StrategyRow(
            "the most information together", "information:batch_bald", (DRAWS,)
        ),
        "epig": StrategyRow("the most information about other rows", "information:epig", (DRAWS,)),
        "random": StrategyRow("any rows", "scores:random"),
    },
)

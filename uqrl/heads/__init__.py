"""Models that turn inputs into beliefs: for many learners at once, or as estimators."""

from typing import TYPE_CHECKING

from uqrl.core.exports import on_first_use

if TYPE_CHECKING:
    from uqrl.heads.estimators import Classifier, Regressor
    from uqrl.heads.optimisers import VOGN, Vadam
    from uqrl.heads.wrapping import wrap

DEFAULT_HEAD = "ensemble"

__all__ = ["VOGN", "Classifier", "Regressor", "Vadam", "wrap"]
__getattr__ = on_first_use(
    __name__,
    {"Classifier": "estimators", "Regressor": "estimators", "wrap": "wrapping"}
    | {"VOGN": "optimisers", "Vadam": "optimisers"},
)

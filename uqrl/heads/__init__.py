"""Models that turn inputs into beliefs: for many learners at once, or as estimators."""

from typing import TYPE_CHECKING

from uqrl.core.exports import on_first_use

if TYPE_CHECKING:
    from uqrl.heads.estimators import Classifier, Regressor
    from uqrl.heads.wrapping import wrap

__all__ = ["Classifier", "Regressor", "wrap"]
__getattr__ = on_first_use(
    __name__, {"Classifier": "estimators", "Regressor": "estimators", "wrap": "wrapping"}
)

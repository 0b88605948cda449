"""Judging uncertainty, finding outliers and bad labels, and explaining doubt."""

from typing import TYPE_CHECKING

from uqrl.core.exports import on_first_use

if TYPE_CHECKING:
    from uqrl.assess.auditing import audit_labels
    from uqrl.assess.classes import classification_metrics, rejection_threshold
    from uqrl.assess.explaining import Explainer
    from uqrl.assess.intervals import iqm_interval, mean_interval, probability_of_improvement
    from uqrl.assess.numbers import group_calibration, regression_metrics
    from uqrl.assess.outliers.detector import OutlierDetector
    from uqrl.assess.outliers.generating import generate_outliers
    from uqrl.assess.segmentation import PatchCounts, PixelDDU, pixel_belief

_HOMES = {
    "Explainer": "explaining",
    "OutlierDetector": "outliers.detector",
    "PatchCounts": "segmentation",
    "PixelDDU": "segmentation",
    "audit_labels": "auditing",
    "classification_metrics": "classes",
    "generate_outliers": "outliers.generating",
    "group_calibration": "numbers",
    "iqm_interval": "intervals",
    "mean_interval": "intervals",
    "pixel_belief": "segmentation",
    "probability_of_improvement": "intervals",
    "regression_metrics": "numbers",
    "rejection_threshold": "classes",
}
__all__ = [
    "Explainer",
    "OutlierDetector",
    "PatchCounts",
    "PixelDDU",
    "audit_labels",
    "classification_metrics",
    "generate_outliers",
    "group_calibration",
    "iqm_interval",
    "mean_interval",
    "pixel_belief",
    "probability_of_improvement",
    "regression_metrics",
    "rejection_threshold",
]
__getattr__ = on_first_use(__name__, _HOMES)

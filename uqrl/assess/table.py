"""The outlier detectors by name, and what scores are called."""

from dataclasses import dataclass

from uqrl.core.registry import Registry

LABELS = {
    "log_loss": "log loss",
    "brier": "Brier score",
    "ece": "calibration error (ECE)",
    "ece_equal_mass": "ECE, bins of equal mass",
    "ece_per_class": "ECE, mean over classes",
    "auroc": "AUROC of confidence against correctness",
    "aurc": "area under the rejection curve",
    "coverage": "coverage at 90%",
    "mdae": "median absolute error",
    "marpd": "mean absolute relative difference, %",
    "r2": "R²",
    "corr": "correlation",
    "rms_calibration": "RMS calibration error",
    "mean_calibration": "mean calibration error",
    "miscalibration_area": "miscalibration area",
    "check": "check score",
    "interval": "interval score",
} | {name: name.upper() for name in ("rmse", "mae", "nll", "crps")}

LOGITS, NETWORK, CLASSES = "logits", "a network", "labels"


@dataclass(frozen=True)
class DetectorRow:
    """`make` is a function from a `Reference` to a scorer, or its name in `outliers.scores`.

    With labels, a network is trained for those that need one.
    """

    summary: str
    make: object
    needs: tuple[str, ...] = ()


DETECTORS = Registry(
    "detector",
    {
        "blend": DetectorRow(
            "knn, pca and max-softmax; the default with labels", "blend", (LOGITS, CLASSES)
        ),
        "knn": DetectorRow("mean distance to the nearest rows; the default without labels", "knn"),
        "mahalanobis": DetectorRow(
            "distance to the nearest class, under one covariance", "mahalanobis"
        ),
        "pca": DetectorRow("what the nearest class's principal axes leave over", "pca"),
        "kde": DetectorRow("a kernel estimate of the density", "kde"),
        "one-class-svm": DetectorRow("the side of a one-class SVM's boundary", "one_class_svm"),
        "max-softmax": DetectorRow("how unlikely the likeliest class is", "max_softmax", (LOGITS,)),
        "entropy": DetectorRow("the entropy of the softmax", "entropy", (LOGITS,)),
        "energy": DetectorRow("the free energy of the logits", "energy", (LOGITS,)),
        "odin": DetectorRow(
            "max softmax, warmed and after a nudge of the input", "odin", (NETWORK,)
        ),
        "dknn": DetectorRow(
            "neighbours with other labels, at every layer", "dknn", (NETWORK, CLASSES)
        ),
        "epistemic": DetectorRow("a head's epistemic uncertainty", "epistemic", (CLASSES,)),
        "combined": DetectorRow(
            "Kaur's combination of five of those", "combined", (NETWORK, CLASSES)
        ),
    },
)

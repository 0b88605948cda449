"""PnPOOD (Rawat et al. 2021): texts that begin as yours do, and lie just outside them."""

import re
from collections import Counter
from collections.abc import Sequence

import numpy as np
import torch

from uqrl.assess.outliers.detector import OutlierDetector
from uqrl.assess.outliers.steering import Steered
from uqrl.assess.spacing import embedded
from uqrl.core.devices import pick_device
from uqrl.core.errors import UqrlError
from uqrl.core.settings import number

DEFAULT_MODEL = "distilbert/distilgpt2"
_WORDS = """album army bank battle bird budget chemistry church climate coach concert court doctor
election engine farm festival film flight football forest galaxy garden guitar hospital hotel island
jury kitchen laptop loan medicine mountain museum novel ocean painting planet poem police recipe
religion river robot salary school senate software soldier stadium storm teacher tennis theatre
traffic train vaccine village weather wedding"""
_AT_ONCE, _SURPLUS, _EDGE = 32, 1.5, 0.05


def generate_outliers(
    texts: Sequence[str],
    count: int = 200,
    *,
    words: Sequence[str] | None = None,
    model: str = DEFAULT_MODEL,
    encoder: str | None = None,
    steer: bool = True,
    length: int = 12,
    seed: int = 0,
    device: str = "auto",
) -> list[str]:
    """Up to `count` texts, to give a detector or a classifier as `outliers=`.

    Half as many again are written. Those that a detector takes for normal are dropped, and of the
    rest the nearest to your texts are kept.

    Args:
        words: of other domains. By default, everyday topics that your texts seldom name.
        steer: if false, the language model writes as it likes.
    """
    texts, target = list(texts), pick_device(device)
    if not all(isinstance(text, str) for text in texts):
        raise UqrlError("Outliers can be generated only from a list of texts.")
    wanted = int(_SURPLUS * number("count", count, 1, 1e6, whole=True)) + 1
    detector = OutlierDetector(seed=seed, device=device).fit(
        embedded(texts, "text", encoder, target)
    )
    if words is None:
        uses = Counter(word for text in texts for word in {*re.findall(r"\w+", text.lower())})
        words = [word for word in _WORDS.split() if uses[word] <= len(texts) / 1000]
    writer, random = Steered(model, words, target), torch.Generator().manual_seed(seed)
    starts = [texts[row] for row in np.random.default_rng(seed).integers(len(texts), size=wanted)]
    length = int(number("length", length, 1, 200, whole=True))
    written = [
        text
        for first in range(0, wanted, _AT_ONCE)
        for text in writer.continued(
            starts[first : first + _AT_ONCE], length, 0.5, int(steer), random
        )
    ]
    scores = detector.scores(embedded(written, "text", encoder, target))
    chances = detector.p_values_of(scores)
    outside = chances <= max(_EDGE, detector.p_values_of(np.array([1e300]))[0])
    return [*dict.fromkeys(written[row] for row in scores.argsort() if outside[row])][: int(count)]

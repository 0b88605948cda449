"""Texts and images as vectors, through pretrained encoders."""

from collections.abc import Callable, Sequence
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from PIL import Image, ImageOps

from uqrl.core.errors import UqrlError, require_extra

Embed = Callable[[Sequence[Any]], NDArray[np.float32]]
DEFAULT_ENCODERS = {
    "text": "sentence-transformers/all-MiniLM-L6-v2",
    "images": "facebook/dinov2-small",
}
_NEEDS = {"text": ("sentence_transformers", "text"), "images": ("transformers", "vision")}
_IMAGES_AT_ONCE = 16


@lru_cache(maxsize=1)
def load_encoder(kind: str, name: str, device: torch.device) -> Embed:
    """The encoder of that name, or in that folder, for `text` or `images`."""
    module, extra = _NEEDS[kind]
    require_extra(extra, module, module)
    try:
        return (_for_text if kind == "text" else _for_images)(name, device)
    except (OSError, ValueError, ImportError) as error:
        raise UqrlError(f"Cannot load the encoder {name}: {error}") from error


def open_image(path: Path) -> Image.Image | None:
    """Upright and in RGB, or None if it cannot be read."""
    try:
        with Image.open(path) as image:
            return ImageOps.exif_transpose(image).convert("RGB")
    except (OSError, ValueError, SyntaxError, Image.DecompressionBombError):
        return None


def _for_text(name: str, device: torch.device) -> Embed:
    from sentence_transformers import SentenceTransformer

    model: Any = SentenceTransformer(name, device=device.type)
    return lambda texts: model.encode(list(texts), show_progress_bar=False)


def _for_images(name: str, device: torch.device) -> Embed:
    from transformers import AutoImageProcessor, AutoModel

    prepare, model = (
        AutoImageProcessor.from_pretrained(name),
        AutoModel.from_pretrained(name).to(device),
    )

    @torch.no_grad()
    def embed(paths: Sequence[Path]) -> NDArray[np.float32]:
        parts = []
        for first in range(0, len(paths), _IMAGES_AT_ONCE):
            images = [open_image(path) for path in paths[first : first + _IMAGES_AT_ONCE]]
            if None in images:
                raise UqrlError(f"Cannot read the image {paths[first + images.index(None)]}.")
            outputs = model(**prepare(images=images, return_tensors="pt").to(device))
            pooled = getattr(outputs, "pooler_output", None)
            parts.append((outputs.last_hidden_state[:, 0] if pooled is None else pooled).flatten(1))
        return torch.cat(parts).float().cpu().numpy()

    return embed

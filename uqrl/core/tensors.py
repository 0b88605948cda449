"""Named tensors: in sections, and in files that are checked and read without pickle."""

import zlib
from collections.abc import Mapping
from pathlib import Path

import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import save_file
from torch import Tensor

from uqrl.core.errors import UqrlError
from uqrl.core.storage import replacing


def write_tensors(path: Path, tensors: Mapping[str, Tensor]) -> None:
    """Save as safetensors, with a checksum."""
    on_host = {name: tensor.cpu().contiguous() for name, tensor in tensors.items()}
    with replacing(path) as draft:
        save_file(on_host, draft, metadata={"crc32": _checksum(on_host)})


def read_tensors(path: Path) -> dict[str, Tensor]:
    """Load what `write_tensors` saved, onto the CPU."""
    try:
        with safe_open(path, framework="pt") as file:
            names, metadata = file.keys(), file.metadata() or {}
            # Copied, because a file that is still mapped cannot be replaced on Windows.
            tensors = {name: file.get_tensor(name).clone() for name in names}
    except (OSError, SafetensorError) as error:
        raise UqrlError(f"{path} is damaged or unreadable: {error}.") from error
    if metadata.get("crc32") != _checksum(tensors):
        raise UqrlError(f"{path} is damaged: its contents do not match its checksum.")
    return tensors


def section(tensors: Mapping[str, Tensor], prefix: str) -> dict[str, Tensor]:
    """The tensors that `sections` put under `prefix`."""
    start = f"{prefix}."
    return {name.removeprefix(start): t for name, t in tensors.items() if name.startswith(start)}


def sections(**parts: Mapping[str, Tensor]) -> dict[str, Tensor]:
    """One flat mapping, with names such as `replay.reward`."""
    return {f"{prefix}.{name}": t for prefix, part in parts.items() for name, t in part.items()}


def _checksum(tensors: Mapping[str, Tensor]) -> str:
    checksum = 0
    for name, tensor in sorted(tensors.items()):
        checksum = zlib.crc32(f"{name} {tensor.dtype} {list(tensor.shape)}".encode(), checksum)
        if tensor.numel():
            checksum = zlib.crc32(tensor.reshape(-1).view(torch.uint8).numpy().data, checksum)
    return str(checksum)

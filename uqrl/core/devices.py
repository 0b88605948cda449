"""Choosing a device that can hold the work."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager

import psutil
import torch

from uqrl.core.errors import UqrlError
from uqrl.core.settings import device_name


def pick_device(name: str | torch.device) -> torch.device:
    """Resolve `auto`, `cpu` or `cuda`."""
    choice = device_name(name)
    if choice != "cpu" and torch.cuda.is_available():
        return torch.device("cuda")
    if choice == "cuda":
        raise UqrlError("Device 'cuda' was asked for, but torch finds no CUDA card. Use 'cpu'.")
    return torch.device("cpu")


def require_memory(size: int, device: torch.device, advice: str) -> None:
    """Refuse work that needs `size` bytes if the device has fewer free."""
    if size > _free_bytes(device):
        gc.collect()  # earlier runs may be waiting for it
    if size > (free := _free_bytes(device)):
        raise UqrlError(
            f"This needs about {size / 2**30:,.1f} GiB of memory, and the {device.type} device "
            f"has {free / 2**30:,.1f} GiB free. {advice}"
        )


def _free_bytes(device: torch.device) -> int:
    if device.type != "cuda":
        return psutil.virtual_memory().available
    torch.cuda.empty_cache()  # or what earlier runs left would count as used
    return torch.cuda.mem_get_info(device)[0]


@contextmanager
def own_generators(device: torch.device) -> Iterator[None]:
    """For code that reads torch's global generators and dtype: set the caller's aside."""
    dtype = torch.get_default_dtype()
    torch.set_default_dtype(torch.float32)
    try:
        with torch.random.fork_rng([device] if device.type == "cuda" else []):
            yield
    finally:
        torch.set_default_dtype(dtype)


def seed_generators(seed: int, device: torch.device) -> None:
    """Seed the global generators that `own_generators` restores, and no others."""
    torch.default_generator.manual_seed(seed)
    if device.type == "cuda":
        torch.cuda.manual_seed(seed)


@contextmanager
def one_thread() -> Iterator[None]:
    """Compute on one CPU thread, and then restore the caller's count."""
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        yield
    finally:
        torch.set_num_threads(threads)

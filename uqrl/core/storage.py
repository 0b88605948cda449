"""Files that are written whole or not at all."""

import glob
import json
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from filelock import FileLock, Timeout
from safetensors import SafetensorError

from uqrl.core.errors import UqrlError


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yield a draft to write, which takes the place of `path` once it is safely on disk."""
    draft = path.with_name(f".{path.name}.{os.getpid()}.draft")  # so two writers cannot mix
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        _sweep_drafts(path)
        draft.touch()
        mode = draft.stat().st_mode
        yield draft
        draft.chmod(mode)  # safetensors makes its files private, whatever the umask
        with draft.open("rb+") as file:
            os.fsync(file.fileno())
        draft.replace(path)
    except (OSError, SafetensorError) as error:
        raise UqrlError(f"Cannot write {path}: {error}.") from error
    finally:
        with suppress(OSError):
            draft.unlink()


def _sweep_drafts(path: Path) -> None:
    """Remove those of `path` that killed processes left."""
    for draft in path.parent.glob(f".{glob.escape(path.name)}.*.draft"):
        import psutil

        if (writer := draft.suffixes[-2][1:]).isdecimal() and not psutil.pid_exists(int(writer)):
            draft.unlink(missing_ok=True)


def require_empty(folder: Path) -> None:
    if folder.is_file() or any(folder.glob("*")):
        raise UqrlError(f"{folder} is not empty. Give a new or empty folder.")


def require_new(file: Path) -> None:
    if file.exists():
        raise UqrlError(f"{file} already exists, and may hold someone's work. Choose another name.")


@contextmanager
def new_folder(path: Path) -> Iterator[Path]:
    """Yield a draft to fill, which becomes the folder `path` once it is whole."""
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with TemporaryDirectory(prefix=".draft-", dir=path.parent) as scratch:
            (draft := Path(scratch) / "folder").mkdir()
            yield draft
            if path.is_dir():
                path.rmdir()  # which fails unless it is empty
            draft.rename(path)
    except OSError as error:
        raise UqrlError(f"Cannot write {path}: {error.strerror}.") from error


@contextmanager
def locked(folder: Path) -> Iterator[None]:
    """Make a folder and keep other writers out. The system frees the lock of a killed process."""
    lock = FileLock(folder / ".lock", timeout=0)
    try:
        folder.mkdir(parents=True, exist_ok=True)
        lock.acquire()
    except Timeout:
        raise UqrlError(f"Another process is training in {folder}.") from None
    except OSError as error:
        raise UqrlError(f"Cannot write to {folder}: {error.strerror}.") from error
    try:
        yield
    finally:
        lock.release()


def write_text(path: Path, text: str) -> None:
    with replacing(path) as draft:
        draft.write_text(text, encoding="utf-8")


def read_json(path: Path) -> Any:
    try:
        return json.loads(path.read_bytes())
    except (OSError, ValueError) as error:
        raise UqrlError(f"{path} is damaged or unreadable: {error}.") from error

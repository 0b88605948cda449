import os
import subprocess
import sys

import pytest
import torch

from uqrl import UqrlError
from uqrl.core.storage import replacing
from uqrl.core.tensors import read_tensors, write_tensors


def test_a_failed_write_leaves_the_old_file_and_no_draft(tmp_path):
    path = tmp_path / "file"
    path.write_text("old")
    with pytest.raises(UqrlError, match="No space"), replacing(path) as draft:
        draft.write_text("half")
        raise OSError("No space left on device")
    assert [(p.name, p.read_text()) for p in tmp_path.iterdir()] == [("file", "old")]


def test_a_dead_writers_draft_is_swept_and_a_living_ones_is_left(tmp_path):
    with subprocess.Popen([sys.executable, "-c", ""]) as dead:
        pass
    drafts = [tmp_path / f".a[1].csv.{pid}.draft" for pid in (dead.pid, os.getppid())]
    for draft in drafts:
        draft.write_text("half")
    with replacing(tmp_path / "a[1].csv") as draft:
        draft.write_text("whole")
    assert {p: p.read_text() for p in tmp_path.iterdir()} == {
        drafts[1]: "half",
        tmp_path / "a[1].csv": "whole",
    }


@pytest.mark.parametrize(
    "damage", [lambda b: b[:-3], lambda b: b"", lambda b: b[:-1] + bytes([b[-1] ^ 1])]
)
def test_damage_down_to_one_bit_is_noticed(tmp_path, damage):
    path = tmp_path / "tensors"
    write_tensors(path, {"a": torch.arange(5.0), "empty": torch.zeros(2, 0)})
    assert read_tensors(path)["a"].tolist() == [0, 1, 2, 3, 4]
    path.write_bytes(damage(path.read_bytes()))
    with pytest.raises(UqrlError, match="damaged"):
        read_tensors(path)

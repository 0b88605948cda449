"""Running contestants in fresh processes, and naming the machine."""

import argparse
import ctypes
import gc
import json
import os
import platform
import subprocess
import sys
import threading
import time
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path

import cpuinfo
import loky
import psutil

UQRL = Path(sys.executable).with_name("uqrl")


@dataclass
class Timing:
    seconds: float
    gibibytes: float
    outputs: list[dict]


def run_together(*commands: list[object], pin: bool = False) -> Timing:
    """Start `python -m COMMAND` for each at once, and wait. `pin` gives each a core of its own."""
    began, processes = time.perf_counter(), []
    for core, command in zip(os.sched_getaffinity(0), commands, strict=False):
        prefix = ["taskset", "-c", str(core)] if pin else []
        arguments = [*prefix, sys.executable, "-m", *map(str, command)]
        processes.append(subprocess.Popen(arguments, stdout=subprocess.PIPE))
    outputs, peak = [], 0
    for process in processes:
        outputs.append(json.loads(process.stdout.read()))
        peak += os.wait4(process.pid, 0)[2].ru_maxrss
    return Timing(time.perf_counter() - began, peak / 2**20, outputs)


def command(*words: object) -> tuple[float, float]:
    """Seconds, and the most GiB that the command and its children held at once."""
    began, peak = time.perf_counter(), 0
    process = psutil.Popen(
        [UQRL, *map(str, words)], stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL
    )
    while process.poll() is None:
        with suppress(psutil.Error):
            family = [process, *process.children(recursive=True)]
            peak = max(peak, sum(each.memory_info().rss for each in family))
        time.sleep(0.1)
    assert process.returncode == 0, words
    return time.perf_counter() - began, peak / 2**30


def in_parallel(function: Callable, jobs: list[tuple]) -> list:
    """Each job's result, from a one-thread process per core."""
    pool = loky.get_reusable_executor(env={"OMP_NUM_THREADS": "1", "PYTHONWARNINGS": "ignore"})
    return list(pool.map(function, *zip(*jobs, strict=True)))


@contextmanager
def watched() -> Iterator[Timing]:
    """The time that a block takes in this process, and the most that memory grows meanwhile."""
    process, cost, done = psutil.Process(), Timing(0, 0, []), threading.Event()
    gc.collect()
    ctypes.CDLL(None).malloc_trim(0)  # or memory that was freed earlier would hide the growth
    before, began = process.memory_info().rss, time.perf_counter()

    def watch() -> None:
        while not done.wait(0.01):
            cost.gibibytes = max(cost.gibibytes, (process.memory_info().rss - before) / 2**30)

    threading.Thread(target=watch, daemon=True).start()
    yield cost
    done.set()
    cost.seconds = time.perf_counter() - began


def verdict(target: str, met: bool) -> str:
    return f"{target}, {'met' if met else 'missed'}"


def machine(*packages: str) -> str:
    releases = ", ".join(f"{name} {version(name)}" for name in ("torch", *packages))
    return (
        f"{cpuinfo.get_cpu_info()['brand_raw']}, {psutil.cpu_count()} cores, "
        f"Python {platform.python_version()}, {releases}"
    )


def row(*cells: object) -> None:
    """Print a row of a Markdown table."""
    print("| " + " | ".join(map(str, cells)) + " |", flush=True)


def header(*cells: str) -> None:
    row(*cells)
    row(*["---"] * len(cells))


def run_parts(description: str, parts: dict[str, Callable[[Path], None]], *packages: str) -> None:
    """Run the parts named on the command line, or all, on the folder given as --data."""
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("parts", nargs="*", help=", ".join(parts))
    parser.add_argument("--data", type=Path, default=Path("data"), help="the public data sets")
    arguments = parser.parse_args()
    warnings.simplefilter("ignore")
    print(machine(*packages))
    for name in arguments.parts or parts:
        print()
        parts[name](arguments.data)

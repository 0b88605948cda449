"""Training speed beside the peers, on two CPU cores under Linux. Name rows to run only those.

Every time is that of a whole process, imports included. A peer that trains one seed at a time
runs as two one-thread processes. Where only its speed matters it trains `--peer-seeds` in each,
and its time for 32 is its start-up, once, plus 16 times its time per seed.
"""

import argparse
import statistics
import subprocess
import sys
import time
from functools import cache
from pathlib import Path

from benchmarks.timing import Timing, header, machine, row, run_together

SEEDS, STEPS = 32, 10_000
MAP = Path(__file__).with_name("five-by-five.toml")
CLIFF = Path(__file__).parents[1] / "uqrl/envs/maps/cliff-falls.toml"
SB3, JAX, PLAIN = (f"benchmarks.peers.{name}" for name in ("sb3", "jax_dqn", "plain_uadqn"))


def typical(attempt, repeats: int = 3) -> Timing:
    return sorted((attempt() for _ in range(repeats)), key=lambda t: t.seconds)[repeats // 2]


@cache
def ours(
    agent: str, env: object, seeds: int = SEEDS, steps: int = STEPS, repeats: int = 3
) -> Timing:
    return typical(lambda: run_together(["benchmarks.ours", agent, env, steps, seeds]), repeats)


def one_by_one(command: list[object], each: int) -> Timing:
    timing = run_together(*([*command, STEPS, *range(core, 2 * each, 2)] for core in (0, 1)))
    training = statistics.mean(output["training"] for output in timing.outputs)
    timing.seconds += training / each * (SEEDS // 2 - each)
    return timing


def jax() -> Timing:
    """The quicker of one process on both cores, and a process on each."""
    whole = run_together([JAX, MAP, STEPS, SEEDS])
    halves = typical(lambda: run_together(*[[JAX, MAP, STEPS, SEEDS // 2]] * 2, pin=True))
    return min(whole, halves, key=lambda timing: timing.seconds)


def compare(work: str, peer_name: str, target: float, mine: Timing, peer: Timing) -> None:
    def late_return(timing: Timing) -> str:
        return f"{statistics.median(r for o in timing.outputs for r in o['returns']):.3g}"

    ratio = peer.seconds / mine.seconds
    row(
        work,
        f"{mine.seconds:.1f} s, {mine.gibibytes:.2f} GiB",
        f"{peer_name}: {peer.seconds:.1f} s",
        f"{ratio:.1f}x",
        f"{target}x, {'met' if ratio >= target else 'missed'}",
        f"{late_return(mine)} / {late_return(peer)}",
    )


def help_time() -> None:
    def once() -> Timing:
        began = time.perf_counter()
        command = [Path(sys.executable).with_name("uqrl"), "--help"]
        subprocess.run(command, check=True, capture_output=True)
        return Timing(time.perf_counter() - began, 0, [])

    seconds = typical(once, 11).seconds
    verdict = "met" if seconds <= 0.3 else "missed"
    row("`uqrl --help`", f"{seconds:.2f} s", "", "", f"0.3 s, {verdict}", "")


def ten_times() -> None:
    for seeds, steps in ((10 * SEEDS, STEPS), (SEEDS, 10 * STEPS)):
        timing = ours("dqn", MAP, seeds, steps, repeats=1)
        size = f"`dqn`, {seeds} seeds x {steps:,} steps"
        row(size, f"{timing.seconds:.1f} s, {timing.gibibytes:.2f} GiB", "", "", "", "")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("rows", nargs="*")
    parser.add_argument("--peer-seeds", type=int, default=1, choices=range(1, 17))
    arguments = parser.parse_args()
    each = arguments.peer_seeds
    rows = {
        "dqn": lambda: compare(
            "`dqn`, 25 cells", "SB3", 20, ours("dqn", MAP), one_by_one([SB3, "dqn", MAP], each)
        ),
        "jax": lambda: compare("`dqn`, 25 cells", "JAX", 2, ours("dqn", MAP), jax()),
        "qrdqn": lambda: compare(
            "`qrdqn`, 25 cells",
            "sb3-contrib",
            20,
            ours("qrdqn", MAP),
            one_by_one([SB3, "qrdqn", MAP], each),
        ),
        "cartpole": lambda: compare(
            "`dqn`, CartPole-v1",
            "SB3",
            8,
            ours("dqn", "CartPole-v1", repeats=1),
            one_by_one([SB3, "dqn", "CartPole-v1"], SEEDS // 2),  # all 32, to compare returns
        ),
        "one-seed": lambda: compare(
            "`dqn`, 25 cells, one seed",
            "SB3",
            2,
            ours("dqn", MAP, seeds=1),
            run_together([SB3, "dqn", MAP, STEPS, 0]),
        ),
        "uadqn": lambda: compare(
            "`uadqn`, `cliff-falls`",
            "plain torch",
            16,
            ours("uadqn", CLIFF, repeats=1),
            one_by_one([PLAIN, CLIFF], each),
        ),
        "safe-explorer": lambda: compare(
            "`safe-explorer`, `cliff-falls`",
            "our `uadqn`",
            1,
            ours("safe-explorer", CLIFF, repeats=1),
            ours("uadqn", CLIFF, repeats=1),
        ),
        "help": help_time,
        "ten-times": ten_times,
    }
    print(machine("stable-baselines3", "jax"), end="\n\n")
    header("work", "uqrl", "peer", "speed-up", "target", "median late return, uqrl / peer")
    for name in arguments.rows or rows:
        rows[name]()


if __name__ == "__main__":
    main()

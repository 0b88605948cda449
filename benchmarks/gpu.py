"""Agents and self-play on a CUDA card. On an H100, the target for 1,024 seeds of `dqn` is 5 s."""

import gc
import sys
import time

import torch

import uqrl
from benchmarks.selfplay import our_rate
from benchmarks.timing import header, machine, row
from uqrl.envs.games.table import GAMES

if not torch.cuda.is_available():
    sys.exit("This benchmark needs a CUDA card.")
print(f"{torch.cuda.get_device_name()}; {machine()}\n")
header("agent", "seeds", "after start-up", "steps a second", "peak memory")
for agent, seeds in [
    ("dqn", 1024),
    ("qrdqn", 1024),
    ("uadqn", 256),
    ("dqnrp", 64),
    ("safe-explorer", 1024),
]:
    uqrl.train(agent, "cliff-falls", seeds=2, steps=600, device="cuda")  # loads CUDA's libraries
    gc.collect()
    torch.cuda.reset_peak_memory_stats()
    began = time.perf_counter()
    uqrl.train(agent, "cliff-falls", seeds=seeds, steps=10_000, device="cuda")
    seconds, peak = time.perf_counter() - began, torch.cuda.max_memory_allocated() / 2**30
    row(agent, seeds, f"{seconds:.1f} s", f"{seeds * 10_000 / seconds:,.0f}", f"{peak:.2f} GiB")

print()
header("game", "random moves a second", "`iet`, moves a second: 1 seed", "32 seeds")
for game in GAMES:
    size = 2**15 if game == "leduc" else 2**13
    runs = [
        uqrl.selfplay("iet", game, seeds=seeds, steps=rounds * size, batch_size=size, device="cuda")
        for seeds, rounds in ((1, 2), (1, 20), (32, 20))
    ]
    rates = (run.summary()["steps"].sum() / run.seconds for run in runs[1:])
    row(game, *(f"{rate:,.0f}" for rate in (our_rate(game, 2**20, "cuda"), *rates)))

"""`dqn` with 1,024 seeds x 10,000 steps on a CUDA card. The target on an H100 is 5 s."""

import gc
import sys
import time

import torch

import uqrl
from benchmarks.timing import header, machine, row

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

"""Running jobs on this machine."""

import os
import signal
import sys
from collections.abc import Sequence
from concurrent.futures import FIRST_COMPLETED, Future, wait
from threading import Thread
from typing import Any

import loky
import psutil
import torch

from uqrl.workflows.studies.jobs import Arrivals, Ending, Job, reason

_EFFORT_WORTH_A_PROCESS = 15_000  # each takes a few seconds to start
_BYTES_PER_PROCESS = 2 * 2**30


def run_here(jobs: Sequence[Job], device: torch.device, workers: int | None) -> Arrivals:
    """Yield each job's endings as they come. Small tensors prefer processes to threads."""
    threads = torch.get_num_threads()
    if workers is None:
        worth_it = device.type == "cpu" and sum(j.effort for j in jobs) > _EFFORT_WORTH_A_PROCESS
        # Users' own code may lean on this process's state, so it stays here unless they ask.
        worth_it &= all(cell.config.env.name for job in jobs for cell in job.cells.values())
        room = psutil.virtual_memory().available // _BYTES_PER_PROCESS
        workers = min(threads, room) if worth_it else 1
    if (workers := min(workers, len(jobs))) <= 1:
        yield from (job.run(device.type) for job in jobs)
        return

    def new_pool() -> Any:  # of one process, so that a crash takes down one job
        return loky.ProcessPoolExecutor(
            1, initializer=settle, initargs=(max(threads // workers, 1),)
        )

    waiting, idle = list(jobs), [new_pool() for _ in range(workers)]
    running: dict[Future[dict[int, Ending]], tuple[Job, Any]] = {}
    ended: list[dict[int, Ending]] = []
    try:
        while waiting or running or ended:
            while waiting and idle:
                job, pool = waiting.pop(0), idle.pop()
                running[pool.submit(job.run, device.type)] = job, pool
            yield from ended
            ended = []
            for future in wait(running, return_when=FIRST_COMPLETED).done:
                job, pool = running.pop(future)
                if error := future.exception():
                    pool.shutdown(kill_workers=True)
                    pool = new_pool()
                ended.append(job.failed(reason(error)) if error else future.result())
                idle.append(pool)
    finally:
        for pool in (*idle, *(pool for _, pool in running.values())):
            pool.shutdown(kill_workers=pool not in idle)


def settle(threads: int) -> None:
    """Prepare a worker process."""
    torch.set_num_threads(threads)
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the parent answers Ctrl-C
    os.dup2(sys.stderr.fileno(), sys.stdout.fileno())  # stdout is for the result alone
    parent = psutil.Process().parent()
    if parent:  # if that is killed, nobody is left to want the result
        Thread(target=lambda: (parent.wait(), os._exit(1)), daemon=True).start()

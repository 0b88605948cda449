"""Running jobs on a Ray cluster. Jobs and checkpoints travel through Ray, so no disk is shared."""

import logging
import os
import socket
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext
from ipaddress import IPv4Address, IPv6Address, ip_address
from typing import Any
from unittest.mock import patch
from urllib.parse import urlsplit

import torch

import uqrl
from uqrl.core.errors import UqrlError, require_extra
from uqrl.workflows.studies.jobs import Arrivals, Ending, Job, reason

_CONNECT_SECONDS = 5
_RETRIES = 3  # of a job whose worker died
_QUIET: Any = {"logging_level": logging.ERROR, "log_to_driver": False}


@contextmanager
def connected(address: str) -> Iterator[None]:
    """Join the cluster at `address`, or start one for `local`. A caller's own connection stays."""
    require_extra("ray", "ray", "Ray")
    import ray

    if ray.is_initialized():
        yield
        return
    loopback = address == "local" or (address != "auto" and _listener(address).is_loopback)
    own: Any = {"include_dashboard": False} if address == "local" else {}
    with patch.dict(os.environ, RAY_USAGE_STATS_ENABLED="0"):
        try:
            with private_node() if loopback else nullcontext():
                ray.init(address, **_QUIET, **own)
        except (OSError, RuntimeError, ValueError, ray.exceptions.RayError) as error:
            raise UqrlError(f"Cannot reach a Ray cluster at {address}: {error}") from error
        try:
            yield
        finally:
            ray.shutdown()


@contextmanager
def private_node() -> Iterator[None]:
    """Ray nodes started in here listen on loopback alone, and call nobody.

    Ray has no option for either. It widens a loopback address unless clusters are off, and its API
    server asks cloud metadata services where it runs even when usage statistics are off.
    """
    settings = {"RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0", "RAY_USAGE_STATS_ENABLED": "0"}
    with (
        patch.dict(os.environ, settings),
        patch("ray._private.ray_constants.ENABLE_RAY_CLUSTER", False),
        patch("ray._private.node.Node.start_api_server"),
    ):
        yield


def run_on_cluster(jobs: Sequence[Job], device: str) -> Arrivals:
    """Yield each job's endings, once, as they come. A job has a GPU if the cluster has any."""
    import ray

    gpus = int(device != "cpu" and ray.cluster_resources().get("GPU", 0) >= 1)
    if device == "cuda" and not gpus:
        raise UqrlError("Device 'cuda' was asked for, but the Ray cluster has no GPU.")
    remote: Any = ray.remote(num_cpus=1, num_gpus=gpus, max_retries=_RETRIES)(_run)
    running = {remote.remote(job, "cuda" if gpus else "cpu", uqrl.__version__): job for job in jobs}
    try:
        while running:
            (ready,), _ = ray.wait(list(running))
            job = running.pop(ready)
            try:
                endings = ray.get(ready)
            except ray.exceptions.RayError as error:
                endings = job.failed(reason(getattr(error, "cause", None) or error))
            yield endings
    finally:
        for task in running:
            ray.cancel(task, force=True)


def _run(job: Job, device: str, version: str) -> dict[int, Ending]:
    if version != uqrl.__version__:
        return job.failed(f"A worker has uqrl {uqrl.__version__}, and the study {version}.")
    torch.set_num_threads(1)
    return job.run(device)


def _listener(address: str) -> IPv4Address | IPv6Address:
    """Who answers at `address`. If nobody does, Ray itself would go on trying for minutes."""
    try:
        parts = urlsplit(address if "://" in address else f"//{address}")
        if not (parts.hostname and parts.port):
            raise ValueError("give local, auto, HOST:PORT or ray://HOST:PORT")
        with socket.create_connection((parts.hostname, parts.port), _CONNECT_SECONDS) as link:
            return ip_address(link.getpeername()[0])
    except (OSError, ValueError) as error:
        raise UqrlError(f"Cannot reach a Ray cluster at {address}: {error}.") from error

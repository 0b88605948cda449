import os
import secrets
import socket
import threading
import time
from ipaddress import ip_address
from pathlib import Path

import gymnasium
import pandas as pd
import psutil
import pytest

import uqrl
from uqrl.workflows.studies.cluster import connected, private_node

TOKEN = secrets.token_hex(32)
ray = pytest.importorskip("ray")


@pytest.fixture(autouse=True)
def _own_token(monkeypatch):
    """Or Ray would write one into the home folder."""
    monkeypatch.setenv("RAY_AUTH_TOKEN", TOKEN)


def test_a_worker_killed_in_mid_study_loses_nothing_and_counts_nothing_twice():
    from ray.cluster_utils import Cluster

    here, victim = os.getpid(), Path("victim").resolve()

    class Stalling(gymnasium.Wrapper):
        """The first worker to get this far says who it is, and waits to be killed."""

        steps = 0

        def step(self, action):
            self.steps += 1
            if self.steps == 40 and os.getpid() != here and not victim.exists():
                victim.with_suffix(".draft").write_text(str(os.getpid()))
                victim.with_suffix(".draft").rename(victim)
                time.sleep(120)
            return self.env.step(action)

    def lake():
        return Stalling(gymnasium.make("FrozenLake-v1"))

    def kill():
        while not victim.exists():
            time.sleep(0.05)
        psutil.Process(int(victim.read_text())).kill()

    Path("ledge.toml").write_text('grid = "S~G"\nwind = 0.3')
    spec = {
        "agent": "dqn",
        "seeds": 2,
        "steps": 200,
        "warmup": 20,
        "vary": {"env": [lake, "ledge.toml"]},
    }
    with private_node():
        cluster = Cluster()
        cluster.add_node(num_cpus=0)
        cluster.add_node(num_cpus=2)
    try:
        threading.Thread(target=kill, daemon=True).start()
        remote = uqrl.study(spec, ray=cluster.address, out="remote", device="cpu")
    finally:
        cluster.shutdown()
    assert not psutil.pid_exists(int(victim.read_text()))
    local = uqrl.study(spec, out="local", device="cpu")
    pd.testing.assert_frame_equal(remote, local, check_exact=True)
    for name in local["run"]:
        checkpoints = {
            Path(side, "runs", name, "checkpoint.safetensors").read_bytes()
            for side in ("remote", "local")
        }
        assert len(checkpoints) == 1


def test_a_local_cluster_listens_on_loopback_alone_and_has_no_api_server():
    before = dict(os.environ)
    earlier = {each.laddr for each in psutil.Process().net_connections("inet")}  # other tests'
    with connected("local"):
        table = uqrl.study(agent="dqn", env="cliff-falls", steps=20, ray="local", device="cpu")
        family = [psutil.Process(), *psutil.Process().children(recursive=True)]
        sockets = [each for process in family for each in process.net_connections("inet")]
        commands = " ".join(word for process in family for word in process.cmdline())
    sockets = [each for each in sockets if each.laddr not in earlier]
    hosts = [ip_address(end.ip) for each in sockets for end in (each.laddr, each.raddr) if end]
    assert len(hosts) > 3
    assert all((getattr(host, "ipv4_mapped", None) or host).is_loopback for host in hosts)
    assert "dashboard.py" not in commands
    assert table["status"].tolist() == ["done"] * 5
    assert (ray.is_initialized(), dict(os.environ)) == (False, before)


def test_an_unreachable_cluster_is_named_before_anything_is_written():
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        for address in (f"127.0.0.1:{closed.getsockname()[1]}", "no-port"):
            with pytest.raises(uqrl.UqrlError, match=f"Cannot reach a Ray cluster at {address}"):
                uqrl.study("shift", ray=address, out="study")
    assert not Path("study").exists()

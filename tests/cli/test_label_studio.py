"""A round trip through a real server. Set UQRL_LABEL_STUDIO to its `label-studio` command."""

import json
import os
import secrets
import socket
import subprocess
import time
from contextlib import suppress
from pathlib import Path
from urllib.request import ProxyHandler, Request, build_opener

import pytest

from tests.cli.test_commands import call
from tests.cli.test_labeling import NAMES, POOL, add, answered, exported

COMMAND = os.environ.get("UQRL_LABEL_STUDIO")
PRIVATE = {
    "COLLECT_ANALYTICS": "false",
    "LATEST_VERSION_CHECK": "false",
    "FEATURE_FLAGS_OFFLINE": "true",
    "SENTRY_DSN": "",
    "FRONTEND_SENTRY_DSN": "",
}


@pytest.fixture
def api():
    with socket.create_server(("127.0.0.1", 0)) as free:
        port, token = free.getsockname()[1], secrets.token_hex(20)
    place = [
        "--internal-host",
        "127.0.0.1",
        "--port",
        str(port),
        "--data-dir",
        str(Path("studio").resolve()),
    ]
    user = ["--username", "test@example.com", "--password", token, "--user-token", token]
    server = subprocess.Popen(
        [COMMAND, "start", "--no-browser", "--enable-legacy-api-token", *place, *user],
        env=os.environ | PRIVATE | {"LABEL_STUDIO_BASE_DATA_DIR": place[-1]},
    )

    def request(path, body=None):
        headers = {"Authorization": f"Token {token}", "Content-Type": "application/json"}
        made = Request(
            f"http://127.0.0.1:{port}/api/{path}", body and json.dumps(body).encode(), headers
        )
        with build_opener(ProxyHandler({})).open(made, timeout=60) as answer:
            return answer.read()

    try:
        for _ in range(240):
            with suppress(OSError):
                request("projects")
                break
            time.sleep(1)
        yield request
    finally:
        server.kill()
        server.wait()


@pytest.mark.skipif(not COMMAND, reason="set UQRL_LABEL_STUDIO to run it")
def test_tasks_go_to_a_server_and_each_kind_of_export_comes_back(api):
    POOL.to_csv("pool.csv", index=False)
    call("label init p pool.csv --id key")
    add(answered("batch.csv"))
    call("label next p -n 5 --out tasks.json")
    project = json.loads(
        api("projects", {"title": "uqrl", "label_config": Path("tasks.xml").read_text()})
    )["id"]
    made = json.loads(
        api(
            f"projects/{project}/import?return_task_ids=true",
            json.loads(Path("tasks.json").read_text()),
        )
    )
    assert made["prediction_count"] == 5
    for index, task in enumerate(made["task_ids"][:4]):
        result = json.loads(api(f"tasks/{task}"))["predictions"][0]["result"]
        if index == 1:
            result.append(
                {
                    "from_name": "uqrl_typed",
                    "to_name": "uqrl_item",
                    "type": "textarea",
                    "value": {"text": ["spam"]},
                }
            )
        api(f"tasks/{task}/annotations", {"result": result, "was_cancelled": not index})

    for kind, name in {"JSON": "full.json", "JSON_MIN": "min.json", "CSV": "flat.csv"}.items():
        Path(name).write_bytes(api(f"projects/{project}/export?exportType={kind}"))
        assert call(f"label add p {name} --json")["added"] == 3, Path(name).read_text()
        labels = exported()
        assert labels["uqrl_label"][
            labels["uqrl_label"] != NAMES[labels["key"].astype(int)]
        ].tolist() == ["spam"]
        call("label undo p")

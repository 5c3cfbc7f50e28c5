"""The two ways to run the whole service: `tocsin up` and the Procfile."""

import os
import sys
from pathlib import Path

import httpx

from cli.local.children import answers
from cli.local.redis import local_redis
from tests.cli.commands import ROOT, TOCSIN, AtTerminal, tocsin
from testsupport.waiting import free_port, wait_for


def investigate(url):
    path = "/v1/incidents/" + httpx.post(f"{url}/v1/incidents", json={"title": "Slow"}).json()["id"]
    wait_for(lambda: httpx.get(url + path).json()["status"] == "completed", "the report")
    return path


def test_up_passes_the_doctor_and_keeps_its_incidents_between_runs(tmp_path):
    command = [*TOCSIN, "up", "--port", "0"]
    with AtTerminal(command, tmp_path) as up:
        path = investigate(up.expect(r"Console +(\S+)/\n")[1])
        examined = tocsin(tmp_path, "doctor")
        assert up.interrupt() == 0
    assert examined.returncode == 0, examined.stdout
    assert "Warnings: 0" in examined.stdout

    with AtTerminal(command, tmp_path) as up:
        url = up.expect(r"Console +(\S+)/\n")[1]
        assert httpx.get(url + path).json()["status"] == "completed"


def test_honcho_runs_the_procfile(tmp_path):
    programs, port = Path(sys.executable).parent, free_port()
    (tmp_path / "Procfile").write_text((ROOT / "Procfile").read_text())
    path = f"{programs}{os.pathsep}{os.environ['PATH']}"
    with (
        local_redis(tmp_path / "redis") as server,
        AtTerminal(
            ["honcho", "start"], tmp_path, PATH=path, PORT=port, REDIS_URL=server.url
        ) as ran,
    ):
        try:
            wait_for(lambda: answers(f"http://127.0.0.1:{port}/readyz"), "the API")
            investigate(f"http://127.0.0.1:{port}")
        finally:  # honcho's children are in process groups of their own
            ran.interrupt()

import asyncio
import json
import re
import socket
import subprocess
import sys
import threading
from contextlib import AsyncExitStack
from http.server import BaseHTTPRequestHandler, HTTPServer
from importlib.util import find_spec
from pathlib import Path

import jsonschema
import psutil
import pytest

from cli.local.children import Child
from domain.errors import BadSettings
from evidence.mcp import McpServers, NotSent, OutcomeUnknown, ToolFailed
from infra.settings import settings_from
from testsupport.waiting import free_port, listening, missing, program, wait_for

SERVER = str(Path(__file__).with_name("server.py"))
PATIENT = {"connect_timeout": 60}


@pytest.fixture
async def connect():
    async with AsyncExitStack() as opened:

        def connect(**servers):
            servers = {name: {**PATIENT, **server} for name, server in servers.items()}
            connected = McpServers(settings_from({"mcp": servers}))
            opened.push_async_callback(connected.aclose)
            return connected

        yield connect


@pytest.fixture
def journal(tmp_path):
    (path := tmp_path / "journal").touch()
    return path


@pytest.fixture
def stdio(journal):
    return {"command": sys.executable, "args": ["-P", SERVER, str(journal)]}


def serve_http(journal, port):
    child = Child("the MCP server", [sys.executable, "-P", SERVER, journal, str(port)], grace=0)
    child.wait_until(lambda: listening(port))
    return child


def published(name):
    if not find_spec(name.replace("-", "_")):
        missing(f"pip install {name}")
    return name


async def offered(servers):
    tools, unchecked = await servers.tools()
    return {tool.name: tool for tool in tools}, [entry["reason"] for entry in unchecked]


async def test_published_servers_offer_only_their_allowed_read_only_tools(connect, tmp_path):
    git = [program("git", install="apt install git"), "-C", str(tmp_path)]
    subprocess.run([*git, "init", "-q"], check=True)
    author = ["-c", "user.name=T", "-c", "user.email=t@example.com"]
    subprocess.run([*git, *author, "commit", "--allow-empty", "-qm", "Shrink pool"], check=True)
    servers = connect(
        git={"command": published("mcp-server-git"), "tools": ["git_*"]},
        time={"command": published("mcp-server-time"), "tools": ["convert_time"]},
    )

    tools, unchecked = await offered(servers)

    assert unchecked == []
    assert {"git__git_log", "git__git_show", "time__convert_time"} <= set(tools)
    assert not {"git__git_commit", "git__git_reset", "time__get_current_time"} & set(tools)
    assert "Shrink pool" in await tools["git__git_log"].run({"repo_path": str(tmp_path)})
    noon = {"source_timezone": "UTC", "time": "12:00", "target_timezone": "Asia/Tokyo"}
    jsonschema.validate(noon, tools["time__convert_time"].parameters)
    assert "21:00" in await tools["time__convert_time"].run(noon)
    with pytest.raises(ToolFailed, match="Mars"):
        await tools["time__convert_time"].run({**noon, "target_timezone": "Mars"})


async def test_a_tool_is_offered_only_if_the_server_or_the_settings_call_it_read_only(
    connect, stdio
):
    listed = {"tools": ["pid", "unmarked", "restart", "pids"], "read_only": ["unmarked"]}
    tools, [reason] = await offered(connect(ops={**stdio, **listed}))

    assert set(tools) == {"ops__pid", "ops__unmarked"}
    assert "has no tool pids (did you mean pid?)" in reason
    assert "does not mark restart read-only" in reason


async def test_names_descriptions_and_results_are_made_fit_for_a_model(connect, stdio):
    server = {**stdio, "tools": ["logs*"]}
    tools, _ = await offered(connect(**{"eu.prod": server, "eu prod": server}))

    assert len(tools) == 2
    for name, tool in tools.items():
        assert re.fullmatch(r"[A-Za-z0-9_-]{1,64}", name)
        assert len(tool.description) <= 240
        assert tool.parameters["properties"] == {"title": {"default": "", "type": "string"}}
    result = await tool.run({})
    assert len(result) <= 400_000
    assert re.fullmatch(r"first\n.*characters left out.*last", result, re.S)


async def test_one_process_serves_every_task_is_replaced_at_its_death_and_ends_with_us(
    connect, stdio
):
    servers = connect(ops=stdio)
    [first] = set(await asyncio.gather(*(servers.call("ops", "pid", {}) for _ in range(20))))
    assert await asyncio.create_task(servers.call("ops", "pid", {})) == first

    psutil.Process(int(first)).kill()
    second = await servers.call("ops", "pid", {})
    assert second != first

    await servers.aclose()
    assert not psutil.pid_exists(int(second))


async def test_a_server_gets_only_the_secrets_meant_for_it(connect, stdio, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "ours")
    monkeypatch.setenv("TOCSIN_REDIS_URL", "ours")
    servers = connect(ops={**stdio, "env": {"KUBECONFIG": "theirs"}})

    seen = json.loads(await servers.call("ops", "environment", {}))

    assert seen["KUBECONFIG"] == "theirs"
    assert "ours" not in seen.values()


async def test_dead_and_silent_servers_are_unchecked_and_the_rest_still_work(connect, stdio):
    script = {"command": sys.executable, "tools": ["*"]}
    with socket.create_server(("127.0.0.1", 0)) as deaf:
        url = f"http://127.0.0.1:{deaf.getsockname()[1]}/mcp"
        servers = connect(
            absent={"command": "no-such-mcp-server", "tools": ["*"]},
            broken={**script, "args": ["-c", "raise SystemExit('no kubeconfig')"]},
            silent={**script, "args": ["-c", "import sys; sys.stdin.read()"], "connect_timeout": 1},
            deaf={"url": url, "tools": ["*"], "connect_timeout": 1},
            closed={"url": f"http://127.0.0.1:{free_port()}/mcp", "tools": ["*"]},
            lost={**stdio, "cwd": "no-such-folder", "tools": ["*"]},
            ops={**stdio, "tools": ["pid"]},
        )
        tools, (absent, broken, silent, unanswered, closed, lost) = await offered(servers)

    assert set(tools) == {"ops__pid"}
    assert "there is no program no-such-mcp-server" in absent
    assert "no kubeconfig" in broken
    assert lost.endswith("no-such-folder is not a folder")
    assert "no answer within 1 s" in silent
    assert "no answer within 1 s" in unanswered
    assert closed.startswith("MCP server closed could not be reached")


async def test_a_server_that_failed_is_not_started_for_every_incident_but_is_tried_again(
    connect, stdio, tmp_path
):
    starts = tmp_path / "starts"
    second_time_lucky = '[ -e "$0" ] && exec "$@"; sleep 0.5; touch "$0"'
    arguments = ["-c", second_time_lucky, str(starts), stdio["command"], *stdio["args"]]
    servers = connect(ops={"command": "sh", "args": arguments, "tools": ["pid"]})

    first = await offered(servers)
    assert first[0] == {}
    assert await offered(servers) == first
    async with asyncio.timeout(60):
        while not (again := await offered(servers))[0]:
            await asyncio.sleep(0.05)
    assert again[1] == []


async def test_an_action_is_sent_once_and_each_failure_says_what_is_known(connect, stdio, journal):
    servers = connect(ops={**stdio, "timeout": 2}, absent={"command": "no-such-mcp-server"})

    assert await servers.call("ops", "restart", {"service": "cart"}) == "restarted cart"
    for server, tool in (("ops", "gone"), ("absent", "restart"), ("unknown", "restart")):
        with pytest.raises(NotSent):
            await servers.call(server, tool, {})
    with pytest.raises(ToolFailed, match=r"no such deployment; password=\[masked\]"):
        await servers.call("ops", "refuse", {})
    with pytest.raises(OutcomeUnknown, match="no answer within 2 s"):
        await servers.call("ops", "hang", {})
    with pytest.raises(OutcomeUnknown):
        await servers.call("ops", "crash", {})

    assert journal.read_text().split() == ["restart", "hang", "crash"]


async def test_an_http_server_is_used_again_after_its_restart(connect, journal):
    port = free_port()
    servers = connect(ops={"url": f"http://127.0.0.1:{port}/mcp", "tools": ["pid"]})

    with serve_http(journal, port) as first:
        tools, _ = await offered(servers)
        assert await tools["ops__pid"].run({}) == str(first.pid)
        with pytest.raises(OutcomeUnknown):
            await servers.call("ops", "crash", {})
    wait_for(lambda: not listening(port))
    with pytest.raises(NotSent):
        await servers.call("ops", "restart", {"service": "cart"})
    with serve_http(journal, port) as second:
        assert await tools["ops__pid"].run({}) == str(second.pid)

    assert journal.read_text().split() == ["crash"]


async def test_headers_are_sent_and_a_refusal_is_named_without_them(connect):
    seen = set()

    class Refuses(BaseHTTPRequestHandler):
        def do_POST(self):
            self.rfile.read(int(self.headers["Content-Length"]))
            seen.add(self.headers["X-Key"])
            self.send_error(401)

    with HTTPServer(("127.0.0.1", 0), Refuses) as http:
        threading.Thread(target=http.serve_forever, daemon=True).start()
        url = f"http://127.0.0.1:{http.server_port}/mcp?k=swordfish"
        servers = connect(ops={"url": url, "headers": {"X-Key": "swordfish"}, "tools": ["*"]})
        _, [reason] = await offered(servers)
        http.shutdown()

    assert seen == {"swordfish"}
    assert "HTTP 401" in reason
    assert "swordfish" not in reason


@pytest.mark.parametrize(
    ("server", "message"),
    [
        ({}, "give either command"),
        ({"command": "x", "url": "http://127.0.0.1/"}, "give either command"),
        ({"command": "x", "headers": {"a": "b"}}, "headers go with url"),
        ({"command": "x", "read_only": ["a"]}, "a is in read_only but not in tools"),
        ({"command": "x", "tools": ["*"], "read_only": ["*"]}, "exact names"),
    ],
)
def test_contradictory_settings_are_explained(server, message):
    with pytest.raises(BadSettings, match=message):
        settings_from({"mcp": {"ops": server}})

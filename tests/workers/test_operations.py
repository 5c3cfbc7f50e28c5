"""Caps, retention, a full Redis, failover, and starts that cannot work."""

import socket
import sys

import pytest

from infra.store.keys import FORMAT
from tests.workers.support import finished_nodes, runbooks_in, send
from testsupport.forks import TOCSIN
from testsupport.stack import Process, RedisServer
from testsupport.waiting import free_port, listening, wait_for


def test_a_cap_ends_the_incident_with_what_it_had_and_a_retry_goes_on(stack, model_server):
    settings = {"runbooks": runbooks_in(stack.folder), "models": model_server.models()}
    stack.start({**settings, "workers": {"max_running_time": 4}})
    model_server.hold()
    incident = stack.settled(stack.open(labels={"alertname": "DiskFull"}), "failed")
    assert "workers.max_running_time" in incident["error"]
    assert incident["report"]["steps"] == ["Delete the rotated logs.", "Grow the volume."]
    stack.post(f"/v1/incidents/{incident['id']}/retry")
    done = stack.settled(incident["id"])
    assert (done["error"], done["report"]["unchecked"]) == (None, [])
    assert set(finished_nodes(stack, incident["id"]).values()) == {1}


def test_what_was_not_checked_outlives_a_failure_and_the_checkpoints(stack, model_server):
    settings = {"runbooks": {"dir": "absent"}, "models": model_server.models()}
    stack.start({**settings, "workers": {"max_steps": 2}, "retention": {"checkpoints": 0}})
    failed = stack.settled(stack.open(), "failed")
    gap, failure = failed["report"]["unchecked"]
    assert (gap.startswith("runbooks: "), "workers.max_steps" in failure) == (True, True)

    path = f"/v1/incidents/{failed['id']}"
    wait_for(lambda: not stack.http.get(f"{path}/checkpoints").json()["items"], "shedding")
    fork = stack.settled(stack.post(f"{path}/forks")["id"])
    assert fork["report"]["unchecked"] == [gap]


def test_finished_incidents_shed_and_expire_and_waiting_ones_stay(stack, receiver, backend):
    settings = {
        "runbooks": runbooks_in(stack.folder),
        "actions": {"restart": {"url": receiver.url, "match": {"case": "wait"}}},
        "retention": {"checkpoints": 0, "incidents": "1h"},
        "incidents": {"stale_after": 0},
    }
    stack.start(settings, backend=backend)
    client = stack.redis.client
    waiting = stack.settled(stack.open(labels={"case": "wait"}), "waiting")
    done = stack.settled(stack.open(labels={"alertname": "DiskFull"}, dedup_key="k"))
    path = f"/v1/incidents/{done['id']}"

    def shed():
        bodies = client.keys(f"*{done['id']}x*")
        return not bodies and not stack.http.get(f"{path}/checkpoints").json()["items"]

    wait_for(shed, "the checkpoints to go")
    assert stack.get(done["id"]) == done
    stack.post(f"{path}/messages", text="What now?")
    followed = stack.settled(done["id"])
    assert (len(followed["messages"]), followed["report"]) == (2, done["report"])
    fork = stack.settled(stack.post(f"{path}/forks")["id"])
    assert fork["report"]["steps"] == done["report"]["steps"]

    wait_for(shed, "the follow-up's checkpoints to go")
    client.zadd("tocsin:timers", {f"expire|{done['id']}|": 1}, xx=True)
    wait_for(lambda: stack.http.get(path).status_code == 404, "the incident to expire")
    wait_for(lambda: not any(b"bodies|" in one for one in client.zrange("tocsin:timers", 0, -1)))
    traces = [*client.keys(), *client.hvals("tocsin:alerts")]
    traces += [*client.zrange("tocsin:index", 0, -1), *client.zrange("tocsin:timers", 0, -1)]
    assert not [trace for trace in traces if done["id"].encode() in trace]
    stack.decide(waiting)
    assert stack.settled(waiting["id"])["actions"][0]["status"] == "succeeded"


def test_a_full_redis_refuses_intake_while_accepted_work_finishes(stack, model_server, backend):
    stack.start({"models": model_server.models()}, workers=0, backend=backend)
    stack.add_worker("--concurrency", "1")
    held = model_server.hold()
    accepted = [stack.open(severity="low") for _ in range(3)]
    assert held.arrived.wait(60)
    used = stack.redis.client.info("memory")["used_memory"]
    stack.redis.client.config_set("maxmemory", used // 2)

    def refused():
        response = stack.http.post("/v1/incidents", json={"title": "More", "dedup_key": "more"})
        return response.status_code == 503 and response

    assert "full" in wait_for(refused).json()["detail"]
    held.release()
    for incident_id in accepted:
        assert stack.settled(incident_id)["report"]["written_by"] == "cheap"


def test_work_goes_on_after_a_sentinel_failover(stack, receiver):
    primary = stack.redis = RedisServer(stack.folder, "--repl-diskless-sync-delay", "0")
    replica = RedisServer(stack.folder, "--replicaof", "127.0.0.1", str(primary.port))
    port = free_port()
    (stack.folder / "sentinel.conf").write_text(
        f"bind 127.0.0.1\nport {port}\nsentinel monitor main 127.0.0.1 {primary.port} 1\n"
        "sentinel down-after-milliseconds main 2000\nsentinel failover-timeout main 3000\n"
    )
    wait_for(lambda: replica.client.info("replication")["master_link_status"] == "up")
    argv = [primary.process.popen.args[0], stack.folder / "sentinel.conf", "--sentinel"]
    sentinel = Process(argv, stack.folder / "sentinel.log")
    try:
        wait_for(lambda: listening(port) and "+slave" in sentinel.output, "Sentinel")
        stack.start(
            {
                "redis_url": f"sentinel://127.0.0.1:{port}/main/0",
                "store": {"wait_for_replicas": 1},
                "actions": {"restart": {"url": receiver.url, "match": {}}},
            }
        )
        incident = stack.settled(stack.open(), "waiting")
        key = f"tocsin:incident:{incident['id']}"
        wait_for(lambda: replica.client.hget(key, "status") == b"waiting", "replication")
        primary.kill()
        wait_for(lambda: stack.decide(incident).status_code == 202, "the new primary")
        assert stack.settled(incident["id"])["actions"][0]["status"] == "succeeded"
        assert len(receiver.calls) == 1
        wait_for(lambda: any(c["cmd"] == "brpop" for c in replica.client.client_list()), "Celery")

        unsafe = stack.http.post("/v1/incidents", json={"title": "No replica is left"})
        assert (unsafe.status_code, "wait_for_replicas" in unsafe.text) == (503, True)
    finally:
        sentinel.kill()
        replica.kill()


@pytest.mark.parametrize("command", ["api", "worker"])
def test_data_of_a_newer_format_is_refused(stack, command):
    stack.redis = RedisServer(stack.folder)
    stack.configure({"port": stack.port})
    stack.redis.client.hset("tocsin:meta", "format", FORMAT + 1)
    process = Process([*TOCSIN, command], stack.folder / "log")
    assert process.popen.wait(120) == 2
    assert f"format {FORMAT + 1}" in process.output
    assert "Traceback" not in process.output


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ("", "no Redis is configured"),
        ("redis_url = 'http://x'", "redis_url: not a Redis URL"),
        (
            "redis_url = 'redis://:sesame@127.0.0.1:{port}'",
            "cannot reach Redis at redis://127.0.0.1",
        ),
        ("[workers]\nconcurency = 1", "did you mean concurrency?"),
    ],
)
def test_a_worker_that_cannot_start_says_why(tmp_path, settings, cause):
    (tmp_path / "tocsin.toml").write_text(settings.format(port=free_port()))
    process = Process([*TOCSIN, "worker"], tmp_path / "log")
    assert process.popen.wait(120) == 2
    assert cause in process.output
    assert "Traceback" not in process.output
    assert "sesame" not in process.output


def test_an_mcp_tool_is_called_as_an_action_with_redis_on_a_unix_socket(stack, tmp_path_factory):
    socket = tmp_path_factory.mktemp("s") / "r"  # short: a socket's path is limited
    stack.redis = RedisServer(stack.folder, "--unixsocket", str(socket))
    clock = {"command": sys.executable, "args": ["-m", "mcp_server_time"], "connect_timeout": 60}
    action = {"mcp": {"server": "clock", "tool": "get_current_time"}, "match": {}}
    action["arguments"] = {"timezone": "{labels.zone}"}
    settings = {"mcp": {"clock": clock}, "actions": {"tell_time": action}}
    stack.start({"redis_url": f"unix://{socket}?db=0", **settings})
    for zone, status in (("Asia/Tokyo", "succeeded"), ("Nowhere/Land", "failed")):
        incident = stack.settled(stack.open(labels={"zone": zone}), "waiting")
        stack.decide(incident)
        [called] = stack.settled(incident["id"])["actions"]
        assert (called["status"], zone in called["detail"]) == (status, True)
    wait_for(lambda: any(c["cmd"] == "brpop" for c in stack.redis.client.client_list()), "Celery")


def test_a_full_redis_takes_resolves_says_so_and_is_freed_by_a_purge(stack):
    stack.start()
    firing, redis = stack.settled(send(stack, "DiskFull"))["id"], stack.redis.client
    empty = redis.info("memory")["used_memory"]
    for number in range(150):
        last = stack.open(f"Filler {number}", description="x" * 8000)
    stack.settled(last)
    wait_for(lambda: not stack.http.get("/v1/incidents?status=running").json()["items"])
    redis.config_set("maxmemory", empty + 700_000)

    def opening():
        return stack.http.post("/v1/incidents", json={"title": "More", "dedup_key": "more"})

    wait_for(lambda: opening().status_code == 503, "a refusal")
    assert not redis.exists(f"tocsin:incident:{firing}:journal")
    assert stack.http.get("/readyz").json()["status"] == "full"
    assert "tocsin_intake_refusals_total 0" not in stack.http.get("/metrics").text
    assert send(stack, "DiskFull", "resolved", ends="2026-03-01T11:00:00Z") == firing
    assert stack.get(firing)["alert_status"] == "resolved"

    redis.config_set("maxmemory", redis.info("memory")["used_memory"])
    assert (
        stack.command("incidents", "purge", "--older-than", "0s", "--url", stack.url).returncode
        == 0
    )
    wait_for(lambda: opening().status_code == 202, "room")


def test_a_shorter_retention_applies_to_what_is_stored_already(stack):
    stack.start()
    path = f"/v1/incidents/{stack.settled(stack.open())['id']}"
    stack.workers.pop().terminate()
    stack.configure({"retention": {"checkpoints": 0}})
    stack.add_worker()
    wait_for(lambda: not stack.http.get(f"{path}/checkpoints").json()["items"], "shedding")


def test_a_request_that_never_arrives_whole_is_given_up(stack):
    stack.start({"intake": {"read_timeout": 0.2}}, workers=0)
    with socket.create_connection(("127.0.0.1", stack.port), 60) as stalled:
        stalled.sendall(
            b"POST /v1/incidents HTTP/1.1\r\nHost: localhost\r\nContent-Length: 9\r\n\r\n{"
        )
        assert stalled.recv(12) == b"HTTP/1.1 408"


STUBBORN_WORKER = """
import asyncio, contextlib, cli.main, workers.worker

async def ignore_cancellation(*_):
    while True:
        with contextlib.suppress(asyncio.CancelledError):
            await asyncio.Event().wait()

workers.worker.keep_timers = ignore_cancellation
cli.main.main()
"""


def test_a_drained_worker_exits_though_a_task_never_ends(stack):
    stack.start({"workers": {"drain": 1}}, workers=0)
    worker = Process([sys.executable, "-P", "-c", STUBBORN_WORKER, "worker"], stack.folder / "log")
    try:
        worker.wait_until(lambda: "worker ready" in worker.output, "the worker was ready")
        assert worker.terminate() == 0
    finally:
        worker.kill()
    assert "ignore_cancellation" in worker.output

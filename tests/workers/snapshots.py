"""Everything in a Redis, as a file that does not depend on the server's version.

`python -m tests.workers.snapshots` captures incidents in the present format, once it is released.
A file under stored/ is never captured again or edited: it stands for what its users have.
"""

import gzip
import json
import socket
import tempfile
import time
from base64 import b64decode, b64encode
from pathlib import Path

from domain.clock import stamp, stamp_of_seconds
from infra.store.keys import FORMAT
from tests.workers.support import finished_nodes, runbooks_in, send
from testsupport.model_server import ModelServer, calls
from testsupport.stack import Stack
from testsupport.waiting import wait_for

STORED = Path(__file__).parent / "stored"
CENTURY = "36500d"


def settings(stack, model_server):
    return {
        "runbooks": runbooks_in(stack.folder),
        "models": model_server.models(),
        "actions": {"restart": {"command": ["true"], "match": {"service": "checkout"}}},
        "review": {"expires_after": CENTURY},
        "retention": {"checkpoints": CENTURY, "incidents": CENTURY},
    }


def eventful_settings(stack):
    """The action `unsure` tells its key, and dies."""
    for name in ("web", "shop"):
        old, new = stamp_of_seconds(time.time() - 600), stamp()
        refused = f"{new} ERROR dial tcp sessions:6379: connect: connection refused\n"
        (stack.folder / f"{name}.log").write_text(f"{old} INFO served\n{refused * 30}")
    unsure = ["sh", "-c", "echo key=$IDEMPOTENCY_KEY; kill -9 $$"]
    restart = {"command": ["echo", "{pod}"], "arguments": {"pod": "{labels.pod}"}}
    return {
        "runbooks": runbooks_in(stack.folder),
        "logs": {"files": {name: f"{name}.log" for name in ("web", "shop")}},
        "actions": {
            "restart": restart | {"match": {"fix": "restart"}},
            "unsure": {"command": unsure, "match": {"fix": "unsure"}},
        },
        "incidents": {"second_look_after": 0.2, "stale_after": CENTURY},
        "review": {"expires_after": CENTURY},
        "retention": {"checkpoints": CENTURY, "incidents": CENTURY},
    }


def read(path):
    return json.loads(gzip.decompress(path.read_bytes()))


def load(client, path):
    """Returns the ids of the incidents, by the state that they were stored in."""
    snapshot = read(path)
    for command in snapshot["commands"]:
        client.execute_command(*map(b64decode, command))
    return snapshot["incidents"]


def _recreate(client, key):
    match client.type(key):
        case b"string":
            return "SET", key, client.get(key)
        case b"hash":
            return "HSET", key, *(word for pair in client.hgetall(key).items() for word in pair)
        case b"list":
            return "RPUSH", key, *client.lrange(key, 0, -1)
        case b"set":
            return "SADD", key, *client.smembers(key)
        case b"zset":
            members = client.zrange(key, 0, -1, withscores=True)
            return "ZADD", key, *(word for name, score in members for word in (repr(score), name))
        case b"ReJSON-RL":
            return "JSON.SET", key, "$", client.execute_command("JSON.GET", key)
    raise ValueError(key)


def _capture(stack, model_server, backend):
    stack.start(settings(stack, model_server), backend=backend)
    incidents = {
        "finished": stack.settled(send(stack, "DiskFull", severity="low"))["id"],
        "waiting": stack.settled(send(stack, "DiskFull", service="checkout"), "waiting")["id"],
    }
    model_server.queue(calls("search_runbooks", query="volume"))
    held = model_server.hold()
    incidents["mid_run"] = send(stack, "DiskFull", severity="critical", cluster="b")
    assert held.arrived.wait(60)
    stack.workers[0].kill()
    incidents["queued"] = send(stack, "DiskFull", severity="low", cluster="c")
    _save(stack, incidents, f"format-{FORMAT}-{backend}")


def _capture_eventful(stack, _, backend):
    stack.start(own := eventful_settings(stack), backend=backend)
    ids = {
        name: stack.settled(send(stack, "Failing", starts=stamp(), service=service))["id"]
        for name, service in (("lead", "web"), ("member", "shop"))
    }
    for name, fix in (("acted", "restart"), ("unknown", "unsure")):
        ids[name] = send(stack, name, fix=fix, pod="db-0")
        stack.decide(stack.settled(ids[name], "waiting"))
        stack.until(ids[name], lambda one: one["actions"] and one["status"] != "running")
    proof = {"id": "own", "source": "own", "kind": "fault", "conclusive": True}
    proof |= {"summary": "The cache leaks.", "data": {"series": [[60, 1], [120, 9]], "unit": "B"}}
    fork = stack.post(f"/v1/incidents/{ids['acted']}/forks", changes={"findings": [proof]})
    ids["proved"] = stack.settled(fork["id"])["id"]

    stack.workers.pop().terminate()
    for hour, pod in ((10, "a-0"), (11, "b-0")):
        ids["group"] = send(
            stack, "Group", starts=f"2026-03-01T{hour}:00:00Z", pod=pod, fix="restart"
        )
    with socket.create_server(("127.0.0.1", 0)) as silent:
        stack.add_worker()
        stack.settled(ids["group"], "waiting")
        stack.workers.pop().terminate()
        url = f"http://127.0.0.1:{silent.getsockname()[1]}"
        stack.configure(own | {"prometheus": {"url": url, "timeout": 120}})
        stack.add_worker()
        ids["gathering"] = send(stack, "DiskFull", service="web")
        finished = lambda: finished_nodes(stack, ids["gathering"])["runbooks"]  # noqa: E731
        wait_for(finished, "one source to be stored")
        stack.workers.pop().kill()
    _save(stack, ids, f"format-{FORMAT}-{backend}-eventful")


def _save(stack, incidents, name):
    client = stack.redis.client
    lasting = [key for key in sorted(client.keys()) if client.ttl(key) == -1]
    commands = [
        [b64encode(word if isinstance(word, bytes) else word.encode()).decode() for word in command]
        for command in (_recreate(client, key) for key in lasting)
    ]
    shown = {one: stack.get(one) for one in incidents.values()}
    snapshot = json.dumps({"incidents": incidents, "commands": commands, "shown": shown})
    with (STORED / f"{name}.json.gz").open("xb") as file:
        file.write(gzip.compress(snapshot.encode(), mtime=0))


def capture_with(capture):
    for backend in ("core", "modules"):
        with (
            tempfile.TemporaryDirectory() as folder,
            ModelServer() as model_server,
            Stack(Path(folder)) as stack,
        ):
            capture(stack, model_server, backend)


if __name__ == "__main__":
    capture_with(_capture)
    capture_with(_capture_eventful)

"""Everything in a Redis, as a file that does not depend on the server's version.

`python -m tests.workers.snapshots` captures incidents in the present format. A file under stored/
is never captured again or edited: it stands for what users of that format have.
"""

import gzip
import json
import tempfile
from base64 import b64decode, b64encode
from pathlib import Path

from infra.store.keys import FORMAT
from tests.workers.support import runbooks_in, send
from testsupport.model_server import ModelServer, calls
from testsupport.stack import Stack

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


def load(client, path):
    """Returns the ids of the incidents, by the state that they were stored in."""
    snapshot = json.loads(gzip.decompress(path.read_bytes()))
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

    client = stack.redis.client
    lasting = [key for key in sorted(client.keys()) if client.ttl(key) == -1]
    commands = [
        [b64encode(word if isinstance(word, bytes) else word.encode()).decode() for word in command]
        for command in (_recreate(client, key) for key in lasting)
    ]
    snapshot = json.dumps({"incidents": incidents, "commands": commands})
    with (STORED / f"format-{FORMAT}-{backend}.json.gz").open("xb") as file:
        file.write(gzip.compress(snapshot.encode(), mtime=0))


if __name__ == "__main__":
    for backend in ("core", "modules"):
        with (
            tempfile.TemporaryDirectory() as folder,
            ModelServer() as model_server,
            Stack(Path(folder)) as stack,
        ):
            _capture(stack, model_server, backend)

"""What any earlier release stored must open whole, and resume."""

import pytest

from infra.store.keys import FORMAT
from tests.workers.snapshots import STORED, load, settings
from tests.workers.support import finished_nodes
from testsupport.stack import RedisServer


@pytest.mark.parametrize("version", range(1, FORMAT + 1))
def test_stored_incidents_open_and_resume(stack, model_server, backend, version):
    stack.redis = RedisServer(stack.folder, backend=backend)
    ids = load(stack.redis.client, STORED / f"format-{version}-{backend}.json.gz")
    stack.start(settings(stack, model_server))

    assert stack.settled(ids["queued"])["report"]["written_by"] == "cheap"

    resumed = stack.settled(ids["mid_run"])
    assert (resumed["usage"]["model_calls"], resumed["usage"]["lost_calls"]) == (3, 1)
    nodes = finished_nodes(stack, resumed["id"])
    assert (nodes["runbooks"], nodes["use_tool"], nodes["report"]) == (1, 1, 1)

    stack.decide(stack.settled(ids["waiting"], "waiting"))
    assert stack.settled(ids["waiting"])["actions"][0]["status"] == "succeeded"

    finished = stack.settled(ids["finished"])
    assert finished["findings"][0]["data"]["path"] == "DiskFull.md"
    path = f"/v1/incidents/{finished['id']}"
    steps = stack.http.get(f"{path}/checkpoints").json()["items"]
    fork = stack.settled(stack.post(f"{path}/forks", checkpoint_id=steps[-3]["id"])["id"])
    assert fork["report"] == finished["report"]
    stack.post(f"{path}/messages", text="What now?")
    assert len(stack.settled(finished["id"])["messages"]) == 2
    assert len(stack.http.get("/v1/incidents?q=DiskFull").json()["items"]) == 5

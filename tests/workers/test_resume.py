"""G3 and G4, on both checkpointers."""

import signal

import httpx

from tests.workers.support import everything_of, finished_nodes, runbooks_in, send
from testsupport.model_server import answer
from testsupport.waiting import wait_for


def start(stack, model_server, backend, *, environment=None, **workers):
    settings = {"runbooks": runbooks_in(stack.folder), "models": model_server.models()}
    stack.start(
        {**settings, "workers": workers}, workers=2, backend=backend, environment=environment
    )


def caught_in_a_model_call(stack, model_server, reply=None):
    held = model_server.hold(reply)
    incident_id = send(stack, "DiskFull", severity="low")
    assert held.arrived.wait(60)
    return incident_id, held


def test_another_worker_finishes_after_kill_9_in_one_trace(stack, model_server, backend, jaeger):
    start(stack, model_server, backend, environment=jaeger.environment)
    incident_id, _ = caught_in_a_model_call(stack, model_server)

    def spans():
        trace = httpx.get(f"{jaeger.url}/api/traces/{stack.get(incident_id)['trace_id']}").json()
        return [span for one in trace["data"] or [] for span in one["spans"]]

    def names():
        return {span["operationName"] for span in spans()}

    wait_for(lambda: "route_model" in names(), "the first worker's spans")
    stack.holder(incident_id).kill()

    incident = stack.settled(incident_id)
    assert incident["report"]["written_by"] == "cheap"
    assert (incident["usage"]["model_calls"], incident["usage"]["lost_calls"]) == (2, 1)
    assert set(finished_nodes(stack, incident_id).values()) == {1}
    assert [event["reason"] for event in stack.events(incident_id, "worker_lost")] == ["gone"]

    wait_for(lambda: {"report", "POST /v1/webhooks/alertmanager"} <= names(), "the whole trace")
    found = spans()
    workers = {tag["value"] for s in found for tag in s["tags"] if tag["key"] == "tocsin.worker"}
    assert len(workers) == 2
    parents = {reference["spanID"] for span in found for reference in span["references"]}
    assert parents <= {span["spanID"] for span in found}


def test_a_worker_woken_past_its_lease_changes_nothing(stack, model_server, backend):
    start(stack, model_server, backend, lease=3)
    incident_id, held = caught_in_a_model_call(stack, model_server, answer(summary="Stale."))
    frozen = stack.holder(incident_id)
    frozen.signal(signal.SIGSTOP)
    stack.settled(incident_id)
    before = everything_of(stack, incident_id)

    held.release()
    frozen.signal(signal.SIGCONT)
    frozen.wait_until(lambda: "left the incident to another worker" in frozen.output, "it gave up")
    assert everything_of(stack, incident_id) == before
    assert "Stale." not in stack.get(incident_id)["report"]["summary"]


def test_a_redis_restart_and_a_drain_repeat_nothing(stack, model_server, backend):
    start(stack, model_server, backend, settle=3)
    incident_id, held = caught_in_a_model_call(stack, model_server)
    stack.redis.kill()
    refused = stack.http.post("/v1/incidents", json={"title": "Unsaved"})
    assert (refused.status_code, "retry-after" in refused.headers) == (503, True)
    assert "cannot reach Redis" in refused.json()["detail"]
    held.release()
    stack.redis.start()
    wait_for(lambda: stack.http.get("/readyz").json().get("workers") == 2, "both workers")
    assert stack.settled(incident_id)["usage"]["model_calls"] == len(model_server.requests) == 1
    assert not stack.events(incident_id, "worker_lost")
    wait_for(
        lambda: sum(client["cmd"] == "brpop" for client in stack.redis.client.client_list()) == 2,
        "Celery to consume again",
    )

    send(stack, "DiskFull", "resolved")
    held = model_server.hold()
    incident_id = send(stack, "DiskFull", severity="low", cluster="other")
    assert held.arrived.wait(60)
    leaving = stack.holder(incident_id)
    leaving.popen.terminate()
    leaving.wait_until(lambda: "draining" in leaving.output, "it drained")
    held.release()
    assert leaving.popen.wait(60) == 0
    assert stack.settled(incident_id)["usage"]["model_calls"] == 1
    steps = stack.events(incident_id, "node_finished")
    assert set(finished_nodes(stack, incident_id).values()) == {1}
    assert len({step["worker"] for step in steps}) == 2
    assert not stack.events(incident_id, "worker_lost")

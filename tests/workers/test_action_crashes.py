"""G5 across kill -9, and waiting across a restart of everything."""

import signal
import sys
import threading

from tests.workers.support import finished_nodes, runbooks_in
from testsupport.model_server import calls
from testsupport.waiting import wait_for


def actions_at(receiver):
    return {
        "once": {"url": receiver.url, "match": {"case": "once"}},
        "again": {"url": receiver.url, "match": {"case": "again"}, "idempotent": True},
    }


def both_waiting(stack):
    ids = [stack.open(labels={"case": case}) for case in ("once", "again")]
    return [stack.settled(incident_id, "waiting") for incident_id in ids]


def keys(receiver, incident):
    return [call.headers["idempotency-key"] for call in receiver.calls_for(incident["id"])]


def test_a_kill_before_during_or_after_the_call_never_doubles_it(stack, receiver):
    stack.start({"actions": actions_at(receiver)})

    def replace_worker():
        stack.workers[-1].kill()
        stack.add_worker()

    # Before: the worker dies with the approvals stored and not yet applied.
    pair = both_waiting(stack)
    stack.workers[-1].signal(signal.SIGSTOP)
    for incident in pair:
        stack.decide(incident)
    replace_worker()
    for incident in pair:
        assert stack.settled(incident["id"])["actions"][0]["status"] == "succeeded"
        assert len(keys(receiver, incident)) == 1

    # During: no answer has come. After: it has, and the worker never gets to store it.
    for answered in (False, True):
        once, again = both_waiting(stack)
        gate = threading.Event()
        receiver.reply = lambda call, gate=gate: gate.wait() and 200
        expected = len(receiver.calls) + 2
        stack.decide(once)
        stack.decide(again)
        wait_for(lambda expected=expected: len(receiver.calls) == expected, "both calls")
        if answered:
            stack.workers[-1].signal(signal.SIGSTOP)
            gate.set()
        replace_worker()
        gate.set()

        asked = stack.settled(once["id"], "waiting")
        assert asked["review"]["kind"] == "unknown_outcome"
        assert stack.decide(once).status_code == 202  # the first approval, doubled
        stack.decide(asked, "reject")
        assert stack.settled(once["id"])["actions"][0]["status"] == "unknown"
        assert len(keys(receiver, once)) == 1
        assert stack.settled(again["id"])["actions"][0]["status"] == "succeeded"
        assert (len(keys(receiver, again)), len(set(keys(receiver, again)))) == (2, 1)


def test_a_waiting_incident_outlives_every_process(stack, receiver, backend):
    actions = actions_at(receiver)
    stack.start({"actions": actions}, backend=backend)
    unchanged, changed = both_waiting(stack)
    for process in (stack.api, *stack.workers, stack.redis):
        process.kill()
    stack.redis.start()
    actions["again"]["url"] += "/elsewhere"
    stack.start({"actions": actions})

    assert stack.get(unchanged["id"]) == unchanged
    stack.decide(unchanged)
    stack.decide(changed)
    assert stack.settled(unchanged["id"])["actions"][0]["status"] == "succeeded"
    assert "settings changed" in stack.settled(changed["id"])["actions"][0]["detail"]
    assert len(receiver.calls) == 1
    assert set(finished_nodes(stack, unchanged["id"]).values()) == {1}


def test_dry_run_report_reviews_and_breakpoints(stack, receiver):
    review = {"pause_before": ["route_model"], "reports_from": "high"}
    stack.start({"actions": actions_at(receiver), "dry_run": True, "review": review})

    def questions(**fields):
        incident_id, kinds = stack.open(**fields), []
        while (
            incident := stack.until(
                incident_id, lambda one: one["status"] in ("waiting", "completed")
            )
        )["review"]:
            kinds.append(incident["review"]["kind"])
            stack.decide(incident)
        return kinds, incident

    kinds, incident = questions(labels={"case": "once"})
    assert (kinds, incident["actions"][0]["status"]) == (["breakpoint", "action"], "dry_run")
    assert not receiver.calls
    assert questions(severity="critical")[0] == ["breakpoint", "report"]


def test_a_pause_inside_a_subgraph_goes_on_from_there(stack, model_server):
    nodes = ["runbooks_search", "investigate", "use_tool"]
    settings = {"runbooks": runbooks_in(stack.folder), "models": model_server.models()}
    stack.start({**settings, "review": {"pause_before": nodes}})
    model_server.queue(calls("search_runbooks", query="volume"))
    incident_id = stack.open("A volume has no space left", severity="critical")
    for node in nodes:
        paused = stack.settled(incident_id, "waiting")
        assert paused["review"]["question"] == f"Go on to {node}?"
        assert node not in finished_nodes(stack, incident_id)
        stack.decide(paused)
    assert stack.settled(incident_id)["usage"]["model_calls"] == 2
    finished = finished_nodes(stack, incident_id)
    assert [finished[node] for node in ("runbooks_look_up", *nodes)] == [1] * 4


def test_an_incident_that_kills_workers_runs_alone_and_fails_visibly(stack, model_server):
    kill_my_worker = [sys.executable, "-c", "import os; os.kill(os.getppid(), 9)"]
    poison = {"command": kill_my_worker, "match": {"case": "poison"}, "idempotent": True}
    settings = {
        "actions": {"poison": poison | {"auto_approve_up_to": "high"}},
        "models": model_server.models(),
        "workers": {"isolate_after": 1, "max_crashes": 3},
    }
    stack.start(settings)
    held = model_server.hold()
    neighbour = stack.open(severity="low")
    assert held.arrived.wait(60)
    killer = stack.open(labels={"case": "poison"}, severity="low")
    assert stack.workers[0].popen.wait(60) == -signal.SIGKILL

    survivor = stack.add_worker()
    stack.settled(neighbour)
    failed = stack.settled(killer, "failed")
    assert "died 3 times" in failed["error"]
    assert "died 3 times" in failed["report"]["unchecked"][-1]
    assert survivor.popen.poll() is None

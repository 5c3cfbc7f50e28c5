"""Reviews (G6), actions and time travel, on one stack."""

import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.workers.support import everything_of, finished_nodes, runbooks_in, send
from testsupport.model_server import ModelServer, answer
from testsupport.receiver import Receiver
from testsupport.stack import Stack
from testsupport.waiting import free_port, wait_for

REPLICAS = {"type": "object", "properties": {"replicas": {"type": "integer", "maximum": 9}}}
ECHO = "import os, sys; print(sys.argv[1:], 'OPENAI_API_KEY' in os.environ)"


@pytest.fixture(scope="module")
def receiver():
    with Receiver() as receiver:
        yield receiver


@pytest.fixture(scope="module")
def model_server():
    with ModelServer() as server:
        yield server


@pytest.fixture(scope="module")
def stack(tmp_path_factory, receiver, model_server):
    def action(case, **fields):
        return {"url": receiver.url, "match": {"case": case}, **fields}

    actions = {
        "restart": action("~one|two"),
        "scale": action("two", parameters=REPLICAS, arguments={"replicas": 2}),
        "auto": action("auto", auto_approve_up_to="low"),
        "held": action("held", auto_approve_up_to="high"),
        "secret": {
            "command": ["sh", "-c", 'echo "$0" "$OWN"', "${OPS_TOKEN}"],
            "env": {"OWN": "sesame-of-its-own"},
            "match": {"case": "secret"},
        },
        "sync": action("sync", idempotent=True),
        "nowhere": action("nowhere", url=f"http://127.0.0.1:{free_port()}"),
        "echo": {
            "command": [sys.executable, "-c", ECHO, "{pod}"],
            "arguments": {"pod": "{labels.pod}"},
            "match": {"case": "echo"},
        },
    }
    with Stack(tmp_path_factory.mktemp("reviews")) as stack:
        fix = "---\naction: {name: scale, arguments: {replicas: 4}}\n---\n# Busy\n\n1. Scale.\n"
        settings = {
            "runbooks": runbooks_in(stack.folder, Busy=fix),
            "actions": actions,
            "models": model_server.models(),
            "incidents": {"second_look_after": 0.1},
            "review": {"max_requests": 1, "pause_before": ["review"]},
        }
        yield stack.start(
            settings,
            environment={"OPENAI_API_KEY": "sk-not-for-actions", "OPS_TOKEN": "open-sesame"},
        )


def waiting(stack, case, severity="low", **labels):
    labels = {"alertname": "DiskFull", "case": case, **labels}
    return stack.settled(stack.open(labels=labels, severity=severity), "waiting")


def outcomes(incident):
    return [(action["name"], action["status"]) for action in incident["actions"]]


def test_an_action_waits_for_approval_and_runs_once(stack, receiver):
    incident = waiting(stack, "one")
    assert incident["report"]["draft"]
    assert incident["review"]["action"]["target"] == f"POST {receiver.url}"
    assert not receiver.calls_for(incident["id"])
    assert not stack.redis.client.zscore("tocsin:leases", incident["id"])

    assert stack.decide(incident, comment="go").status_code == 202
    done = stack.settled(incident["id"])
    assert (outcomes(done), done["review"]) == ([("restart", "succeeded")], None)
    assert not done["report"]["draft"]
    assert {"by": "local", "comment": "go"}.items() <= done["reviews"][0]["decision"].items()
    assert stack.decide(incident).status_code == 202
    assert stack.decide(incident, "reject").status_code == 409
    [call] = receiver.calls_for(incident["id"])
    assert call.headers["idempotency-key"] == done["actions"][0]["id"]

    assert done["actions"][0]["alert_cleared"] is False
    stack.post(f"/v1/incidents/{incident['id']}/resolve")
    assert stack.get(incident["id"])["actions"][0]["alert_cleared"] is True
    stack.post(f"/v1/incidents/{incident['id']}/messages", text="What now?")
    assert stack.settled(incident["id"])["actions"][0]["tries"] == 1


def test_of_racing_reviewers_one_wins(stack, receiver):
    incident = waiting(stack, "one")
    with ThreadPoolExecutor(10) as pool:
        verdicts = ["approve", "reject"] * 5
        codes = list(pool.map(lambda one: stack.decide(incident, one).status_code, verdicts))
    won = stack.settled(incident["id"])["reviews"][0]["decision"]["decision"]
    assert codes == [202 if verdict == won else 409 for verdict in verdicts]
    assert len(receiver.calls_for(incident["id"])) == (won == "approve")


def test_a_doubled_decision_does_not_answer_the_next_question(stack, receiver):
    first = waiting(stack, "two")
    stack.decide(first)
    second = stack.settled(first["id"], "waiting")
    assert stack.decide(first).status_code == 202
    assert stack.settled(first["id"], "waiting")["review"] == second["review"]

    for wrong in ({"replicas": 10}, {"other": 1}, {"replicas": -(2**70)}):
        refused = stack.decide(second, "edit", arguments=wrong)
        assert refused.status_code in (400, 422)
        assert "arguments" in refused.json()["detail"]
    assert stack.decide(second, "edit", arguments={"replicas": 5}).status_code == 202
    stack.settled(first["id"])
    assert [call.json["arguments"] for call in receiver.calls_for(first["id"])] == [
        {},
        {"replicas": 5},
    ]


def test_editing_the_report_is_no_yes_to_the_action(stack, receiver):
    incident = waiting(stack, "one")
    stack.decide(incident, "edit", report={"summary": "It was the cron job.", "steps": []})
    again = stack.settled(incident["id"], "waiting")
    assert (again["report"]["summary"], again["report"]["steps"]) == ("It was the cron job.", [])
    stack.decide(again, "reject")
    assert outcomes(stack.settled(incident["id"])) == [("restart", "not_approved")]
    assert not receiver.calls_for(incident["id"])


def test_a_request_for_more_goes_to_the_model_a_bounded_number_of_times(stack, model_server):
    incident = waiting(stack, "one")
    stack.decide(incident, "request_info", comment="Is the replica lagging?")
    again = stack.settled(incident["id"], "waiting")
    assert "Is the replica lagging?" in model_server.requests[-1].text
    assert [message["role"] for message in again["messages"]] == ["user", "assistant"]
    assert again["review"]["id"] != incident["review"]["id"]
    assert again["review"]["action"] == incident["review"]["action"]
    assert stack.decide(again, "request_info", comment="More").status_code == 409


def test_a_review_expires_to_not_approved(stack, receiver):
    incident = waiting(stack, "one")
    timer = f"review|{incident['id']}|{incident['review']['id']}"
    assert stack.redis.client.zadd("tocsin:timers", {timer: 1}, xx=True, ch=True)
    done = stack.until(incident["id"], lambda one: one["status"] == "completed")
    assert (done["actions"][0]["decision"], outcomes(done)[0][1]) == ("expired", "not_approved")
    assert stack.decide(incident).status_code == 409
    assert not receiver.calls_for(incident["id"])


def test_a_resolve_withdraws_the_review_and_a_new_firing_asks_again(stack):
    labels = {"case": "one", "severity": "low", "cluster": "withdrawn"}
    incident = stack.settled(send(stack, "DiskFull", **labels), "waiting")
    send(stack, "DiskFull", "resolved", **labels)
    assert stack.settled(incident["id"])["actions"][0]["decision"] == "withdrawn"
    assert stack.decide(incident).status_code == 409
    send(stack, "DiskFull", starts="2026-03-01T11:00:00Z", **labels)
    again = stack.until(incident["id"], lambda one: one["review"])
    assert again["usage"]["model_calls"] == 1


def test_a_rise_in_severity_supersedes_the_review(stack):
    labels = {"case": "one", "cluster": "rising"}
    incident = stack.settled(send(stack, "DiskFull", severity="low", **labels), "waiting")
    send(stack, "DiskFull", severity="critical", **labels)
    again = stack.settled(incident["id"], "waiting")
    assert again["risk"]["level"] == "high"
    assert (stack.decide(incident).status_code, stack.decide(again).status_code) == (409, 202)


def test_settings_approve_only_up_to_their_risk(stack):
    low = stack.settled(
        stack.open(labels={"case": "auto", "alertname": "DiskFull"}, severity="low")
    )
    assert (outcomes(low), low["reviews"]) == ([("auto", "succeeded")], [])
    assert waiting(stack, "auto", "medium")["review"]["action"]["name"] == "auto"


def test_an_automatic_approval_lapses_if_the_severity_rises_meanwhile(
    stack, model_server, receiver
):
    labels = {"case": "auto", "cluster": "meanwhile"}
    held = model_server.hold()
    incident_id = send(stack, "DiskFull", severity="low", **labels)
    assert held.arrived.wait(60)
    send(stack, "DiskFull", severity="critical", **labels)
    held.release()
    assert stack.settled(incident_id, "waiting")["review"]["action"]["name"] == "auto"
    assert not receiver.calls_for(incident_id)


def test_a_runbook_or_a_model_may_propose_only_what_is_declared(stack, model_server):
    action = waiting(stack, "", alertname="Busy")["review"]["action"]
    assert (action["proposed_by"], action["arguments"]) == ("runbook", {"replicas": 4})

    model_server.queue(answer(action="scale", action_arguments='{"replicas": 3}'))
    action = waiting(stack, "")["review"]["action"]
    assert (action["proposed_by"], action["arguments"]) == ("model", {"replicas": 3})

    model_server.queue(answer(action="scale", action_arguments='{"replicas": 3000}'))
    refused = stack.settled(stack.open(labels={"alertname": "DiskFull"}, severity="low"))
    assert "scale was not proposed" in " ".join(refused["report"]["unchecked"])


def test_a_command_gets_a_label_as_one_argument_and_no_secrets(stack):
    incident = waiting(stack, "echo", pod="a b; $(id) {pod}")
    stack.decide(incident)
    detail = stack.settled(incident["id"])["actions"][0]["detail"]
    assert detail == "exit status 0 ['a b; $(id) {pod}'] False"

    option = stack.settled(stack.open(labels={"case": "echo", "pod": "--all"}, severity="low"))
    assert "read as an option" in " ".join(option["report"]["unchecked"])


@pytest.mark.parametrize(
    ("case", "replies", "status"),
    [
        ("one", [500], "failed"),
        ("one", [None], "unknown"),
        ("one", [504], "unknown"),
        ("one", [303], "unknown"),
        ("sync", [None, 200], "succeeded"),
        ("nowhere", [], "failed"),
    ],
)
def test_only_an_idempotent_action_is_called_again(stack, receiver, case, replies, status):
    incident = waiting(stack, case)
    script = iter(replies)
    receiver.reply = lambda call: next(script, 200)
    stack.decide(incident)
    ended = stack.settled(incident["id"], "waiting" if status == "unknown" else "completed")
    assert ended["actions"][0]["status"] == status
    assert len(receiver.calls_for(incident["id"])) == len(replies)
    if status == "unknown":
        stack.decide(ended)
        assert stack.settled(incident["id"])["actions"][0]["tries"] == 2


def test_an_unsupported_answer_on_high_risk_waits_for_a_person(stack, model_server):
    model_server.queue(answer(cause="A guess.", citations=["invented"]))
    incident = waiting(stack, "", "critical")
    assert incident["review"]["kind"] == "unsupported"
    stack.decide(incident, "edit", report={"cause": "A bad deploy"})
    report = stack.settled(incident["id"])["report"]
    assert (report["cause"], report["edited_by"]) == ("A bad deploy", "local")
    assert report["summary"].startswith("A bad deploy. Before it was corrected, the report said: ")


def test_forks_from_every_checkpoint_do_nothing_and_leave_the_original(stack, receiver):
    incident = waiting(stack, "one")
    stack.decide(incident)
    stack.settled(incident["id"])
    path = f"/v1/incidents/{incident['id']}"
    steps = stack.http.get(f"{path}/checkpoints").json()["items"]
    assert [node for step in steps for node in step["nodes"]] == [
        *("assess", "runbooks", "weigh", "route_model", "diagnose", "verify"),
        *("draft", "review", "act", "report"),
    ]
    assert "findings" in next(step for step in steps if "runbooks" in step["nodes"])["changed"]
    before, calls = everything_of(stack, incident["id"]), len(receiver.calls)

    for step in steps:
        fork = stack.settled(stack.post(f"{path}/forks", checkpoint_id=step["id"])["id"])
        assert (fork["actions"], fork["reviews"]) == ([], [])
        assert fork["report"]["citations"] == incident["report"]["citations"]
        assert fork["forked_from"] == {"incident_id": incident["id"], "checkpoint_id": step["id"]}
    for step in (steps[0], steps[-1]):
        body = {"checkpoint_id": step["id"], "changes": {"route": "strong", "title": "Other"}}
        fork = stack.settled(stack.post(f"{path}/forks", **body)["id"])
        assert (fork["route"], fork["report"]["written_by"], fork["title"]) == (
            "strong",
            "strong",
            "Other",
        )
    assert "runbooks" not in finished_nodes(stack, fork["id"])
    assert (everything_of(stack, incident["id"]), len(receiver.calls)) == (before, calls)

    assert stack.http.post(f"{path}/forks", json={"checkpoint_id": "x"}).status_code == 404
    live = stack.post(f"{path}/forks", checkpoint_id=steps[-3]["id"], effects=True)["id"]
    assert stack.settled(live, "waiting")["review"]["action"]["name"] == "restart"


def test_a_finding_that_a_fork_marks_conclusive_is_its_proof(stack):
    origin = stack.settled(stack.open(labels={"alertname": "DiskFull"}, severity="low"))
    proof = {"id": "own", "source": "own", "kind": "fault", "conclusive": True, "data": {}}
    changes = {"route": "none", "findings": [proof | {"summary": "The cache leaks."}]}
    fork = stack.settled(stack.post(f"/v1/incidents/{origin['id']}/forks", changes=changes)["id"])
    assert (fork["report"]["basis"], fork["report"]["cause"]) == ("proved", "The cache leaks.")
    assert fork["findings"][0]["claim"]["strength"] == "proved"


def test_a_cancelled_incident_stops_and_a_retry_goes_on_from_its_step(stack, model_server):
    held = model_server.hold()
    incident_id = stack.open(labels={"alertname": "DiskFull"}, severity="low")
    assert held.arrived.wait(60)
    assert stack.http.post(f"/v1/incidents/{incident_id}/retry").status_code == 409
    stack.post(f"/v1/incidents/{incident_id}/cancel")
    assert stack.settled(incident_id, "cancelled")["usage"]["lost_calls"] == 1
    stack.post(f"/v1/incidents/{incident_id}/retry")
    stack.settled(incident_id)
    assert set(finished_nodes(stack, incident_id).values()) == {1}
    assert stack.http.post(f"/v1/incidents/{incident_id}/cancel").status_code == 409


def test_a_cancel_during_a_call_says_that_it_may_have_gone_out(stack, receiver):
    incident = waiting(stack, "one")
    gate = threading.Event()
    receiver.reply = lambda call: gate.wait() and 200
    try:
        stack.decide(incident)
        wait_for(lambda: receiver.calls_for(incident["id"]), "the call")
        stack.post(f"/v1/incidents/{incident['id']}/cancel")
        assert outcomes(stack.settled(incident["id"], "cancelled")) == [("restart", "unknown")]
    finally:
        gate.set()


def test_an_action_held_for_a_person_stays_held_when_its_alert_flaps(stack, model_server, receiver):
    labels = {"case": "held", "severity": "critical", "cluster": "flapping"}
    model_server.queue(answer(cause="A guess.", citations=["invented"]))
    incident_id = send(stack, "DiskFull", **labels)
    for hour in range(10, 15):
        question = stack.until(incident_id, lambda one: one["review"])["review"]["question"]
        assert "Please take a look. Run held?" in question
        send(stack, "DiskFull", "resolved", starts=f"2026-03-01T{hour}:00:00Z", **labels)
        assert "nobody has confirmed" in stack.settled(incident_id)["report"]["unchecked"][-1]
        send(stack, "DiskFull", starts=f"2026-03-01T{hour + 1}:00:00Z", **labels)
    assert not receiver.calls_for(incident_id)


def test_a_reviewer_sees_no_secret_of_the_settings(stack):
    incident = waiting(stack, "secret")
    stack.decide(incident)
    done = stack.settled(incident["id"])
    assert done["actions"][0]["detail"] == "exit status 0 [masked] [masked]"
    assert "sesame" not in str(done)


def test_cancelling_closes_the_review_and_a_retry_asks_again(stack):
    incident = waiting(stack, "one")
    stack.post(f"/v1/incidents/{incident['id']}/cancel")
    stack.settled(incident["id"], "cancelled")
    assert stack.decide(incident).status_code == 409
    stack.post(f"/v1/incidents/{incident['id']}/retry")
    again = stack.settled(incident["id"], "waiting")
    assert again["review"]["action"] == incident["review"]["action"]

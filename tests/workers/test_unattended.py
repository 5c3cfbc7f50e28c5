"""What the settings may run with nobody asked, and under which key."""

import time

import pytest

from domain.clock import stamp, stamp_of_seconds
from tests.workers.support import send
from testsupport.receiver import Receiver
from testsupport.stack import Stack

SERVICES = ("checkout", "payments", "search", "web", "maps", "ads")
ANY_SERVICE = {"type": "object", "properties": {"service": {"type": "string"}}}


@pytest.fixture(scope="module")
def tocsin(tmp_path_factory):
    with Stack(tmp_path_factory.mktemp("unattended")) as stack, Receiver() as stack.target:
        for name in SERVICES:
            log(stack, name, "INFO served", ago=600)
        log(stack, "checkout", "ERROR dial tcp payments:8080: connect: connection refused", 30)
        for name in ("payments", "maps", "ads"):
            log(stack, name, "FATAL no space left on device")
        restart = {
            "url": f"{stack.target.url}/restart/{{service}}",
            "arguments": {"service": "{labels.service}"},
            "parameters": ANY_SERVICE,
        }
        stack.settings = {
            "logs": {"files": {name: f"{name}.log" for name in SERVICES}},
            "services": {"calls": {"web": ["maps", "ads"]}},
            "actions": {
                "restart": restart | {"match": {"service": "~.+"}, "auto_approve_up_to": "medium"}
            },
        }
        yield stack.start(stack.settings)


@pytest.fixture(autouse=True)
def _the_target_works(tocsin):
    tocsin.target.reply = lambda call: 200
    tocsin.target.calls.clear()


def log(tocsin, service, line, times=1, ago=0):
    with (tocsin.folder / f"{service}.log").open("a") as file:
        file.write(f"{stamp_of_seconds(time.time() - ago)} {line}\n" * times)


def alerted(tocsin, name, service, status, **labels):
    return tocsin.settled(send(tocsin, name, starts=stamp(), service=service, **labels), status)


def called(tocsin):
    return [call.path for call in tocsin.target.calls]


def keys(tocsin):
    return [call.headers["idempotency-key"] for call in tocsin.target.calls]


def test_a_victim_waits_for_a_person_and_the_culprit_is_restarted_once(tocsin):
    victim = alerted(tocsin, "Errors", "checkout", "waiting")
    assert victim["report"]["diagnosis"]["component"] == "payments"
    assert "the diagnosis points to payments, not to checkout" in victim["review"]["question"]

    culprit = alerted(tocsin, "Errors", "payments", "completed")
    assert culprit["part_of"] == victim["id"]
    second = alerted(tocsin, "Down", "payments", "waiting")
    assert "already been called in this outage" in second["review"]["question"]
    assert called(tocsin) == ["/restart/payments"]

    tocsin.decide(victim)
    tocsin.settled(victim["id"])
    assert called(tocsin) == ["/restart/payments", "/restart/checkout"]


def test_a_victim_of_two_faults_waits_for_a_person_too(tocsin):
    victim = alerted(tocsin, "Errors", "web", "waiting")
    assert victim["report"]["diagnosis"] is None
    assert "the evidence points to ads or maps" in victim["review"]["question"]
    assert called(tocsin) == []


def test_a_question_runs_nothing_by_itself(tocsin):
    asked = tocsin.open("is search slow?", question=True, labels={"service": "search"})
    assert "only asked a question" in tocsin.settled(asked, "waiting")["review"]["question"]
    assert called(tocsin) == []


def test_what_was_decided_long_before_a_worker_gets_to_it_is_asked_again(tocsin):
    approved = alerted(tocsin, "Late", "search", "waiting", severity="critical")
    tocsin.workers.pop().terminate()
    tocsin.decide(approved)
    unheard = send(tocsin, "Restored", starts=stamp(), service="search")
    client, key = tocsin.redis.client, f"tocsin:incident:{approved['id']}:reviews"
    earlier = int(time.time() - 3600) * 1000
    decision = f'{{"decision": "approve", "by": "local", "at": {earlier}}}'
    client.hset(key, f"{approved['review']['id']}:decision", decision)
    client.hset(f"tocsin:incident:{unheard}", "last_alert_at", earlier)
    tocsin.add_worker()

    for incident_id in (approved["id"], unheard):
        assert "15 min" in tocsin.settled(incident_id, "waiting")["review"]["question"]
    assert called(tocsin) == []
    tocsin.decide(tocsin.get(unheard))
    assert tocsin.settled(unheard)["actions"][0]["status"] == "succeeded"


def test_a_different_request_has_a_different_key_and_a_repeat_has_the_same(tocsin):
    replies = iter([422, 504, 504, 200])
    tocsin.target.reply = lambda call: next(replies)
    incident = alerted(tocsin, "Keys", "search", "waiting", severity="critical")
    tocsin.decide(incident)
    [failed] = tocsin.settled(incident["id"])["actions"]
    tocsin.post(f"/v1/incidents/{incident['id']}/actions/{failed['id']}/propose")
    for decision, changes in (
        ("edit", {"arguments": {"service": "a"}}),
        ("approve", {}),
        ("edit", {"arguments": {"service": "b"}}),
    ):
        tocsin.decide(tocsin.settled(incident["id"], "waiting"), decision, **changes)
    tocsin.settled(incident["id"])

    assert called(tocsin) == ["/restart/search", "/restart/a", "/restart/a", "/restart/b"]
    first, second, repeat, last = keys(tocsin)
    assert (len({first, second, last}), repeat) == (3, second)


def test_an_edit_does_not_follow_the_settings_to_a_target_that_nobody_saw(tocsin):
    incident = alerted(tocsin, "Moved", "search", "waiting", severity="critical")
    moved = tocsin.settings["actions"]["restart"] | {"url": f"{tocsin.target.url}/drop/{{service}}"}
    tocsin.configure(tocsin.settings | {"actions": {"restart": moved}})
    tocsin.workers.pop().terminate()
    tocsin.add_worker()
    tocsin.decide(incident, "edit", arguments={"service": "a"})
    [action] = tocsin.settled(incident["id"])["actions"]
    assert (called(tocsin), "settings have changed" in action["detail"]) == ([], True)

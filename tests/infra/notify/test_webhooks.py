from itertools import pairwise

import pytest
from standardwebhooks import Webhook, WebhookVerificationError

from tests.infra.notify.conftest import SECRETS, told
from testsupport.stack import AT_REST
from testsupport.waiting import wait_for


def test_the_reference_verifier_accepts_either_secret_and_no_changed_body(tocsin, receiver):
    incident_id = tocsin.open("Zahlung schlägt fehl 支払い", labels={"to": "signed"})
    [delivery] = told(tocsin, incident_id)
    [request] = receiver.sent("/signed", incident_id)

    for secret in SECRETS:
        body = Webhook(secret).verify(request.body, request.headers)
    with pytest.raises(WebhookVerificationError):
        Webhook(SECRETS[0]).verify(request.body + b" ", request.headers)
    assert (body["type"], body["data"]["title"]) == (
        "incident.report",
        "Zahlung schlägt fehl 支払い",
    )
    assert body["data"]["report"] == tocsin.get(incident_id)["report"]
    assert body["data"]["url"] == f"https://tocsin.example.com/incidents/{incident_id}"
    assert (request.headers["webhook-id"], request.headers["x-team"]) == (
        delivery["id"],
        "payments",
    )


def test_a_review_its_report_and_an_answer_are_each_told_once_in_order(tocsin, receiver):
    incident_id = tocsin.open(labels={"to": "signed", "fix": "restart"})
    [asking] = receiver.wait("/signed", incident_id)
    waiting = tocsin.settled(incident_id, "waiting")
    assert asking.json["data"]["review"] == waiting["review"]
    assert asking.json["data"]["report"]["draft"]

    tocsin.decide(waiting)
    told(tocsin, incident_id, 2)
    tocsin.post(f"/v1/incidents/{incident_id}/messages", text="what happened?")
    incident = tocsin.until(incident_id, lambda i: i["messages"] and i["status"] in AT_REST)
    if incident["review"]:  # with no model, a question may be handed to a person
        tocsin.decide(incident)
    wait_for(lambda: receiver.sent("/signed", incident_id)[-1].json["type"] == "incident.answer")

    bodies = [request.json for request in receiver.sent("/signed", incident_id)]
    assert [body["type"] for body in bodies[:2]] == ["incident.review", "incident.report"]
    assert bodies[1]["data"]["actions"][0]["status"] == "succeeded"
    assert bodies[-1]["data"]["question"]["text"] == "what happened?"
    assert bodies[-1]["data"]["answer"] == tocsin.get(incident_id)["messages"][1]


def test_a_failed_attempt_is_repeated_under_the_same_id(tocsin, receiver):
    receiver.queue("/flaky", (500, "", {}), (302, "", {"Location": f"{receiver.url}/elsewhere"}))
    incident_id = tocsin.open(labels={"to": "flaky"})

    [delivery] = told(tocsin, incident_id)

    assert (delivery["status"], delivery["attempts"], delivery["error"]) == ("delivered", 3, None)
    assert [r.headers["webhook-id"] for r in receiver.sent("/flaky")] == [delivery["id"]] * 3
    assert receiver.sent("/elsewhere") == []


@pytest.mark.parametrize(("status", "attempts"), [(500, 3), (404, 3), (410, 1)])
def test_a_delivery_that_is_given_up_shows_on_the_incident(tocsin, receiver, status, attempts):
    receiver.queue("/broken", *[(status, "", {})] * attempts)
    incident_id = tocsin.open(labels={"to": "broken"})

    [delivery] = told(tocsin, incident_id)

    assert (delivery["status"], delivery["attempts"]) == ("failed", attempts)
    assert str(status) in delivery["error"]
    [event] = tocsin.events(incident_id, "not_notified")
    assert (event["destination"], event["error"]) == ("webhooks.broken", delivery["error"])
    assert tocsin.get(incident_id)["status"] == "completed"


def test_no_error_gives_away_the_url(tocsin):
    [delivery] = told(tocsin, tocsin.open(labels={"to": "closed"}))

    assert "cannot be reached" in delivery["error"]
    assert "s3cret" not in delivery["error"] + "".join(w.output for w in tocsin.workers)


def test_retry_after_holds_back_the_whole_destination(tocsin, receiver):
    receiver.queue("/busy", (429, "", {"Retry-After": 1}))
    first = tocsin.open(labels={"to": "busy"})
    tocsin.until(first, lambda incident: any(d["error"] for d in incident["deliveries"]))
    tocsin.open(labels={"to": "busy"})

    refused, *later = receiver.wait("/busy", count=3)

    assert all(request.at >= refused.at + 1 for request in later)


def test_a_destination_hears_only_of_what_it_asked_for(tocsin, receiver):
    labels = {"to": "picky", "fix": "restart"}
    mild, grave = (tocsin.open(severity=word, labels=labels) for word in ("low", "critical"))
    for incident_id in (mild, grave):
        tocsin.decide(tocsin.settled(incident_id, "waiting"), "reject")
        tocsin.settled(incident_id)

    assert [(d["kind"], d["status"]) for d in told(tocsin, grave)] == [("review", "delivered")]
    assert told(tocsin, mild, count=0) == []
    assert [request.json["data"]["id"] for request in receiver.sent("/picky")] == [grave]


def test_a_fork_tells_nobody(tocsin, receiver):
    original = tocsin.open(labels={"to": "signed"})
    told(tocsin, original)

    fork = tocsin.settled(tocsin.post(f"/v1/incidents/{original}/forks")["id"])

    assert fork["deliveries"] == []


def test_two_workers_send_one_heartbeat_in_each_period(tocsin, receiver):
    beats = receiver.wait("/heartbeat", count=6)

    assert sum(b.at - a.at for a, b in pairwise(beats)) / (len(beats) - 1) > 0.35

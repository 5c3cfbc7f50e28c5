"""Storms, flapping and disorder, seen from outside a running Tocsin."""

import time
from datetime import UTC, datetime, timedelta
from itertools import permutations

import pytest

from domain.clock import stamp
from tests.api.senders.bodies import pod_alert, sample
from tests.api.senders.conftest import SECOND_LOOK_AFTER
from tests.api.senders.listing import incidents
from testsupport.waiting import wait_for

FIRST, SECOND = "2026-03-04T09:00:00Z", "2026-03-04T09:10:00Z"


def send(tocsin, *alerts):
    response = tocsin.http.post("/v1/webhooks/alertmanager", json={"alerts": alerts})
    assert response.status_code == 202, response.text
    return [alert["incident_id"] for alert in response.json()["alerts"]]


def assessments(tocsin, incident_id):
    """How many times the investigation has begun."""
    steps = tocsin.http.get(f"/v1/incidents/{incident_id}/checkpoints").json()["items"]
    return sum("assess" in step["nodes"] for step in steps)


def notices(tocsin, incident_id):
    """What the webhook was told of the incident, once nothing more is on its way."""

    def delivered(incident):
        return {delivery["status"] for delivery in incident["deliveries"]} == {"delivered"}

    tocsin.until(incident_id, delivered, "the notifications")
    return [notice["type"] for notice in tocsin.told if notice["data"]["id"] == incident_id]


def test_five_thousand_pods_failing_alike_are_one_incident_and_one_notification(tocsin):
    pods = [pod_alert("CrashLooping", f"pod-{number}") for number in range(5000)]
    (incident_id,) = set(send(tocsin, *pods))
    assert set(send(tocsin, *pods)) == {incident_id}
    incident = tocsin.settled(incident_id)
    assert incident["alert_count"] == 5000
    assert len(incident["alerts"]) < 100

    send(tocsin, *({**pod, "status": "resolved"} for pod in pods[1:]))
    assert tocsin.settled(incident_id)["alert_status"] == "firing"
    send(tocsin, {**pods[0], "status": "resolved"})
    assert tocsin.settled(incident_id)["alert_status"] == "resolved"
    assert notices(tocsin, incident_id) == ["incident.report"]


def test_a_flapping_alert_is_investigated_once(tocsin):
    (incident_id,) = send(tocsin, pod_alert("Flapping"))
    tocsin.settled(incident_id)
    for minute in range(10, 20):
        for status in ("firing", "resolved"):
            alert = pod_alert("Flapping", status=status, starts=f"2026-03-04T09:{minute}:00Z")
            assert send(tocsin, alert) == [incident_id]
            assert tocsin.settled(incident_id)["alert_status"] == status
    assert assessments(tocsin, incident_id) == 1
    assert notices(tocsin, incident_id) == ["incident.report"]


def test_a_rise_in_severity_reassesses_the_incident(tocsin):
    (incident_id,) = send(tocsin, pod_alert("Worsening", severity="low"))
    assert tocsin.settled(incident_id)["risk"]["level"] == "low"
    assert send(tocsin, pod_alert("Worsening", severity="critical")) == [incident_id]
    tocsin.until(incident_id, lambda incident: incident["risk"]["level"] == "high", "the new risk")


def test_alerts_that_join_late_cause_one_second_look(tocsin):
    (incident_id,) = send(tocsin, pod_alert("Spreading"))
    tocsin.settled(incident_id)
    began = time.monotonic()
    for wave in range(2):
        send(
            tocsin, *(pod_alert("Spreading", f"pod-{wave + 1}{number:02}") for number in range(25))
        )
    # On a stalled machine the waves may come far enough apart to earn a look each.
    most = 2 if time.monotonic() - began < SECOND_LOOK_AFTER else 3
    wait_for(lambda: assessments(tocsin, incident_id) > 1, "the second look")
    assert tocsin.settled(incident_id)["alert_count"] == 51
    assert assessments(tocsin, incident_id) <= most
    assert notices(tocsin, incident_id) == ["incident.report"]


@pytest.mark.parametrize(
    ("messages", "ending"),
    [
        ([("firing", FIRST), ("resolved", FIRST), ("firing", FIRST)], "resolved"),
        ([("firing", FIRST), ("resolved", FIRST), ("firing", SECOND)], "firing"),
        (
            [("firing", FIRST), ("resolved", FIRST), ("firing", SECOND), ("resolved", SECOND)],
            "resolved",
        ),
    ],
)
def test_messages_in_any_order_end_in_the_same_state(tocsin, messages, ending):
    for order in permutations(messages):
        name = f"Disorder {order}"
        ids = [send(tocsin, pod_alert(name, status=status, starts=at))[0] for status, at in order]
        (incident_id,) = set(ids) - {None}
        assert tocsin.get(incident_id)["alert_status"] == ending, order


def test_a_resolve_that_gives_only_its_end_may_overtake_its_firing(tocsin):
    tocsin.http.post("/v1/webhooks/cloudwatch", json=sample("cloudwatch/ok"))
    tocsin.http.post("/v1/webhooks/cloudwatch", json=sample("cloudwatch/alarm_json_in_string"))
    assert [found["alert_status"] for found in incidents(tocsin, "catalog-db-cpu")] == ["resolved"]


def test_a_prometheus_alert_resolves_when_its_lease_lapses(tocsin):
    ends = stamp(datetime.now(UTC) + timedelta(seconds=2))
    tocsin.http.post("/api/v2/alerts", json=[{"labels": {"alertname": "Leased"}, "endsAt": ends}])
    wait_for(lambda: incidents(tocsin, "Leased")[0]["alert_status"] == "resolved", "the lapse")
    assert stamp() >= ends


def test_a_rule_ignores_the_watchdog_but_not_its_neighbour(tocsin):
    watchdog, neighbour = send(tocsin, pod_alert("Watchdog"), pod_alert("Neighbour"))
    assert (watchdog, bool(neighbour)) == (None, True)

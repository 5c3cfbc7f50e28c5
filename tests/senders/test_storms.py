"""Storms, flapping and disorder, seen from outside a running Tocsin."""

from datetime import UTC, datetime, timedelta
from itertools import permutations

import pytest

from domain.clock import stamp
from tests.senders.bodies import pod_alert, sample
from tests.senders.running import incidents, running, settled
from tests.support.waiting import wait_for

FIRST, SECOND = "2026-03-04T09:00:00Z", "2026-03-04T09:10:00Z"


@pytest.fixture(scope="module")
def api(tmp_path_factory):
    rules = [{"match": {"alertname": "Watchdog"}, "ignore": True}]
    folder = tmp_path_factory.mktemp("tocsin")
    with running(folder, rules=rules, incidents={"second_look_after": 1}) as client:
        yield client


def send(api, *alerts):
    response = api.post("/v1/webhooks/alertmanager", json={"alerts": alerts})
    assert response.status_code == 202, response.text
    return [alert["incident_id"] for alert in response.json()["alerts"]]


def assessments(api, incident_id):
    """How many times the investigation has begun."""
    steps = api.get(f"/v1/incidents/{incident_id}/checkpoints").json()["items"]
    return sum("assess" in step["nodes"] for step in steps)


def test_five_thousand_pods_failing_alike_are_one_incident(api):
    pods = [pod_alert("CrashLooping", f"pod-{number}") for number in range(5000)]
    (incident_id,) = set(send(api, *pods))
    assert set(send(api, *pods)) == {incident_id}
    incident = settled(api, incident_id)
    assert (incident["status"], incident["alert_count"]) == ("completed", 5000)
    assert len(incident["alerts"]) < 100

    send(api, *({**pod, "status": "resolved"} for pod in pods[1:]))
    assert settled(api, incident_id)["alert_status"] == "firing"
    send(api, {**pods[0], "status": "resolved"})
    assert settled(api, incident_id)["alert_status"] == "resolved"


def test_a_flapping_alert_is_investigated_once(api):
    (incident_id,) = send(api, pod_alert("Flapping"))
    settled(api, incident_id)
    for minute in range(10, 20):
        for status in ("firing", "resolved"):
            alert = pod_alert("Flapping", status=status, starts=f"2026-03-04T09:{minute}:00Z")
            assert send(api, alert) == [incident_id]
            assert settled(api, incident_id)["alert_status"] == status
    assert assessments(api, incident_id) == 1


def test_a_rise_in_severity_reassesses_the_incident(api):
    (incident_id,) = send(api, pod_alert("Worsening", severity="low"))
    assert settled(api, incident_id)["risk"]["level"] == "low"
    assert send(api, pod_alert("Worsening", severity="critical")) == [incident_id]
    wait_for(lambda: settled(api, incident_id)["risk"]["level"] == "high", "the new risk")


def test_alerts_that_join_late_cause_one_second_look(api):
    (incident_id,) = send(api, pod_alert("Spreading"))
    settled(api, incident_id)
    send(api, *(pod_alert("Spreading", f"late-{number}") for number in range(50)))
    wait_for(lambda: assessments(api, incident_id) > 1, "the second look")
    assert settled(api, incident_id)["alert_count"] == 51
    assert assessments(api, incident_id) == 2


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
def test_messages_in_any_order_end_in_the_same_state(api, messages, ending):
    for order in permutations(messages):
        name = f"Disorder {order}"
        ids = [send(api, pod_alert(name, status=status, starts=at))[0] for status, at in order]
        (incident_id,) = set(ids) - {None}
        assert api.get(f"/v1/incidents/{incident_id}").json()["alert_status"] == ending, order


def test_a_resolve_that_gives_only_its_end_may_overtake_its_firing(api):
    api.post("/v1/webhooks/cloudwatch", json=sample("cloudwatch/ok"))
    api.post("/v1/webhooks/cloudwatch", json=sample("cloudwatch/alarm_json_in_string"))
    assert [found["alert_status"] for found in incidents(api, "catalog-db-cpu")] == ["resolved"]


def test_a_prometheus_alert_resolves_when_its_lease_lapses(api):
    ends = stamp(datetime.now(UTC) + timedelta(seconds=2))
    api.post("/api/v2/alerts", json=[{"labels": {"alertname": "Leased"}, "endsAt": ends}])
    wait_for(lambda: incidents(api, "Leased")[0]["alert_status"] == "resolved", "the lapse")
    assert stamp() >= ends


def test_a_rule_ignores_the_watchdog_but_not_its_neighbour(api):
    watchdog, neighbour = send(api, pod_alert("Watchdog"), pod_alert("Neighbour"))
    assert (watchdog, bool(neighbour)) == (None, True)

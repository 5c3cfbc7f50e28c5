import json
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.workers.support import finished_nodes, runbooks_in, send
from testsupport.stack import Stack
from testsupport.waiting import wait_for

LATER = "2026-03-01T11:00:00Z"


@pytest.fixture(scope="module")
def stack(tmp_path_factory):
    with Stack(tmp_path_factory.mktemp("lifecycle")) as stack:
        rules = [
            {"match": {"tier": "1"}, "risk": "high", "reason": "customers see it"},
            {"match": {"alertname": "Watchdog"}, "ignore": True},
        ]
        incidents = {"second_look_after": 0.2, "reopen_window": "1h", "stale_after": "2h"}
        yield stack.start(
            {"runbooks": runbooks_in(stack.folder), "rules": rules, "incidents": incidents}
        )


def age(stack, incident_id, field, hours):
    stack.redis.client.hincrby(f"tocsin:incident:{incident_id}", field, -hours * 3_600_000)


def test_an_alert_gets_a_report_that_cites_its_runbook(stack):
    incident = stack.settled(send(stack, "DiskFull", severity="low", tier="1"))
    [finding] = incident["findings"]
    assert finding["data"]["path"] == "DiskFull.md"
    assert incident["report"]["citations"] == [finding["id"]]
    assert incident["report"]["steps"] == ["Delete the rotated logs.", "Grow the volume."]
    assert incident["report"]["cause"] is None
    assert incident["risk"]["level"] == "high"
    assert "customers see it" in incident["risk"]["reasons"]
    assert (incident["route"], incident["decisions"][0]["wanted"]) == ("none", "strong")
    assert incident["usage"]["cost_usd"] == 0


def test_fifty_racing_copies_open_one_incident(stack):
    with ThreadPoolExecutor(50) as pool:
        answers = list(
            pool.map(lambda _: stack.post("/v1/incidents", title="Race", dedup_key="r"), range(50))
        )
    [incident_id] = {answer["id"] for answer in answers}
    assert sum(not answer["duplicate"] for answer in answers) == 1
    incident = stack.settled(incident_id)
    assert (incident["alert_count"], incident["repeats"]) == (1, 49)
    assert finished_nodes(stack, incident_id)["assess"] == 1


def test_without_a_dedup_key_each_is_new(stack):
    assert stack.open(labels={"alertname": "Same"}) != stack.open(labels={"alertname": "Same"})


def test_a_rule_can_ignore_an_alert(stack):
    assert send(stack, "Watchdog") is None


def test_a_flapping_alert_reopens_its_incident_until_the_window_has_passed(stack):
    first = send(stack, "Flap")
    stack.settled(first)
    assert send(stack, "Flap", "resolved", ends="2026-03-01T10:05:00Z") == first
    assert stack.get(first)["alert_status"] == "resolved"
    assert send(stack, "Flap", starts=LATER) == first
    assert stack.get(first)["alert_status"] == "firing"
    assert finished_nodes(stack, first)["assess"] == 1

    send(stack, "Flap", "resolved", starts=LATER, ends="2026-03-01T11:05:00Z")
    age(stack, first, "resolved_at", 1)
    assert send(stack, "Flap", starts="2026-03-01T13:00:00Z") != first


def test_an_incident_that_never_resolves_goes_stale(stack):
    first = send(stack, "Silent")
    age(stack, first, "last_alert_at", 3)
    assert send(stack, "Silent") != first


def test_messages_out_of_order_end_in_the_right_state(stack):
    assert send(stack, "Early", "resolved", ends=LATER) is None
    assert stack.get(send(stack, "Early"))["alert_status"] == "resolved"

    second_episode = send(stack, "Late", starts=LATER)
    send(stack, "Late", "resolved", ends="2026-03-01T10:05:00Z")
    assert stack.get(second_episode)["alert_status"] == "firing"


def test_late_alerts_cause_one_second_look_which_reasons_only_about_news(stack):
    incident_id = send(stack, "Storm", pod="0")
    stack.settled(incident_id)
    alerts = [{"labels": {"alertname": "Storm", "pod": str(pod)}} for pod in range(1, 30)]
    stack.post("/v1/webhooks/alertmanager", alerts=alerts)
    wait_for(lambda: stack.events(incident_id, "second_look"))
    incident = stack.settled(incident_id)
    assert (incident["alert_count"], len(incident["alerts"])) == (30, 20)
    nodes = finished_nodes(stack, incident_id)
    assert (nodes["runbooks"], nodes["route_model"]) == (2, 1)

    runbooks_in(stack.folder, Storm="# Storm\n\n## Steps\n\n1. Roll back.\n")
    wait_for(lambda: stack.settled(stack.open(labels={"alertname": "Storm"}))["findings"])
    send(stack, "Storm", pod="30")
    stack.until(incident_id, lambda one: one["report"]["steps"] == ["Roll back."])


def test_a_rise_in_severity_reassesses(stack):
    incident_id = send(stack, "Rising", severity="info")
    assert stack.settled(incident_id)["risk"]["level"] == "low"
    assert send(stack, "Rising", severity="critical") == incident_id
    incident = stack.settled(incident_id)
    assert (incident["severity"], incident["risk"]["level"]) == ("critical", "high")


def test_the_list_filters_searches_and_pages(stack):
    ids = [stack.open(f"PagedThing {n}", labels={"zone": "é=1"}, severity="low") for n in range(5)]
    stack.open("PagedThing elsewhere", severity="low")
    found, query = [], {"q": "paged", "label": "zone=é=1", "severity": "low", "limit": 2}
    while True:
        page = stack.http.get("/v1/incidents", params=query).json()
        found += [incident["id"] for incident in page["items"]]
        if not (cursor := page["next_cursor"]):
            break
        query["cursor"] = cursor
    assert found == ids[::-1]


def test_the_event_stream_ends_with_the_incident_and_resumes(stack):
    def read(**headers):
        text = stack.http.get(f"/v1/incidents/{incident_id}/events", headers=headers).text
        return [json.loads(line[6:]) for line in text.splitlines() if line.startswith("data: ")]

    incident_id = stack.open()
    events = read()
    assert [event["id"] for event in events] == list(range(1, len(events) + 1))
    assert events[-1]["status"] == "completed"
    assert read(**{"Last-Event-ID": "4"}) == events[4:]


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        (b"{", "JSON"),
        (b"{}", "title"),
        (b'{"title": " "}', "title"),
        (b'{"title": "x", "severity": "dire"}', "critical"),
        (b'{"title": "x", "labels": {"a": []}}', "labels"),
    ],
)
def test_a_bad_body_is_refused_with_its_cause(stack, body, cause):
    response = stack.http.post("/v1/incidents", content=body)
    assert response.status_code in (400, 422)
    assert response.headers["content-type"] == "application/problem+json"
    assert cause in response.text


def test_an_id_cannot_name_another_key(stack):
    assert stack.http.get(f"/v1/incidents/{stack.open()}:events").status_code == 404


def test_a_follow_up_is_answered_beside_the_report(stack):
    before = stack.settled(stack.open("Checkout is slow"))
    stack.post(f"/v1/incidents/{before['id']}/messages", text="How do I grow a full volume?")
    after = stack.settled(before["id"])
    assert [message["role"] for message in after["messages"]] == ["user", "assistant"]
    assert "Grow the volume." in after["messages"][1]["text"]
    assert after["report"] == before["report"]


def test_a_question_is_answered_asked_back_or_handed_to_a_person(stack):
    answered = stack.settled(stack.open("How do I grow a full volume?", question=True))
    assert answered["report"]["citations"]

    vague = stack.settled(stack.open("it is broken", question=True))
    assert vague["report"]["question_back"]
    stack.post(f"/v1/incidents/{vague['id']}/messages", text="How do I grow a full volume?")
    assert "question_back" not in stack.settled(vague["id"])["report"]

    unknown = stack.settled(stack.open("Who owns the zeppelin fleet?", question=True), "waiting")
    assert unknown["review"]["kind"] == "unsupported"

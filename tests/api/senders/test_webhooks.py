"""The routes, in the real app on a real Redis, with no worker."""

import gzip
import json
import random

import pytest

from tests.api.senders.bodies import (
    DROP,
    EXPECTED,
    FOLDER,
    changed,
    paths,
    pod_alert,
    sample,
    source_of,
)
from tests.api.senders.tokens import ADMIN, INTAKE, TOKENS


@pytest.fixture
def api(app_with):
    return app_with()


def rejects(api):
    return api.get("/v1/rejects", headers=ADMIN).json()["items"]


def test_every_sample_gives_its_expected_alerts(api):
    for name, expected in EXPECTED.items():
        body = (FOLDER / name).read_bytes()
        response = api.post(f"/v1/webhooks/{expected['source']}", content=body)
        assert response.status_code == 202, name
        for alert, wanted in zip(response.json()["alerts"], expected["alerts"], strict=True):
            assert (alert["status"], alert["severity"]) == (wanted["status"], wanted["severity"])
            assert wanted["title_contains"] in alert["title"], name
            assert alert["incident_id"] or alert["status"] == "resolved", name


@pytest.mark.parametrize("source", sorted({source_of(name) for name in EXPECTED}))
def test_no_dropped_nulled_or_retyped_field_gives_a_5xx(api, source):
    retyped = random.Random(source)
    for name in (name for name in EXPECTED if source_of(name) == source):
        document = sample(name)
        for path in paths(document):
            other = retyped.choice(["odd\0\ud800", 10**30, -1.5, True, [[None]], {"a": {}}])
            # As one list of messages, which costs a third of the requests.
            bodies = [changed(document, path, value) for value in (DROP, None, other)]
            messages = [m for body in bodies for m in (body if isinstance(body, list) else [body])]
            response = api.post(f"/v1/webhooks/{source}", content=json.dumps(messages))
            assert response.status_code in (202, 400), (name, path, response.text)


def test_a_slash_at_the_end_of_the_url_is_no_redirect(api):
    body = {"alerts": [pod_alert("Disk")]}
    response = api.post("/v1/webhooks/alertmanager/", json=body, follow_redirects=False)
    assert response.json()["alerts"][0]["incident_id"]


def test_a_compressed_put_is_taken(api):
    body = gzip.compress(json.dumps(sample("grafana/firing_with_values")).encode())
    response = api.put("/v1/webhooks/grafana", content=body, headers={"Content-Encoding": "gzip"})
    assert response.json()["alerts"][0]["incident_id"]


def test_an_unknown_sender_is_told_the_nearest(api):
    response = api.post("/v1/webhooks/graphana", json={})
    assert response.status_code == 404
    assert "did you mean grafana?" in response.json()["detail"]


def test_an_unreadable_body_is_kept_with_its_secrets_masked(app_with):
    api = app_with(tokens=TOKENS, intake={"keep_rejects": 2})
    body = f'{{"routing_key": "R0UT1NG", "service_key": "0LDKEY", "note": "{INTAKE}", oops'
    for source in ("gcp", "azure", "sentry"):
        response = api.post(f"/v1/webhooks/{source}?token={INTAKE}", content=body + "x" * 50_000)
        assert response.status_code == 400
        assert "not valid JSON" in response.json()["detail"]
    assert api.post("/v2/enqueue", content="from a stranger").status_code != 202
    newest, _ = rejects(api)
    assert (newest["source"], newest["reason"]) == ("sentry", response.json()["detail"])
    assert newest["body"].count("[masked]") == 3
    assert (len(newest["body"]), newest["body_bytes"]) == (16 * 1024, len(body) + 50_000)


def test_a_bad_alert_is_named_and_kept_while_its_neighbour_is_taken(api):
    answer = api.post("/v1/webhooks/alertmanager", json={"alerts": [7, pod_alert("A")]}).json()
    assert answer["alerts"][0]["incident_id"]
    assert [refusal["position"] for refusal in answer["refused"]] == [0]
    assert "the other alerts were taken" in rejects(api)[0]["reason"]


@pytest.mark.parametrize(
    ("body", "status", "setting"),
    [
        ({"alerts": [pod_alert("A")] * 4}, 413, "max_alerts"),
        (pod_alert("A", a="1", b="2", c="3"), 413, "max_labels"),
        (pod_alert("A" * 3000), 413, "max_body_bytes"),
        (json.loads("[" * 70 + "]" * 70), 400, "max_nesting"),
    ],
)
def test_a_limit_names_its_setting_and_stores_nothing(app_with, body, status, setting):
    api = app_with(intake={"max_alerts": 3, "max_labels": 5, "max_body_bytes": 2000})
    response = api.post("/v1/webhooks/alertmanager", json=body)
    assert response.status_code == status
    assert setting in response.json()["detail"]
    assert setting in rejects(api)[0]["reason"]
    assert api.get("/v1/incidents").json()["items"] == []


def test_the_alertmanager_drop_in_answers_as_the_original(api):
    assert api.post("/api/v2/alerts", json=[pod_alert("A")]).status_code == 200
    assert api.post("/api/v2/alerts", json=[{}, pod_alert("B")]).status_code == 400
    assert len(api.get("/v1/incidents").json()["items"]) == 2


def test_the_pagerduty_drop_in_makes_up_a_key_that_resolves_the_alert(app_with):
    api = app_with(tokens=TOKENS)
    trigger = {**sample("pagerduty_events/trigger_without_dedup_key"), "routing_key": INTAKE}
    answer = api.post("/v2/enqueue", json=trigger)
    assert (answer.status_code, answer.json()["status"]) == (202, "success")

    ending = {"routing_key": INTAKE, "event_action": "resolve"}
    refusal = api.post("/v2/enqueue", json=ending)
    assert (refusal.status_code, refusal.json()["status"]) == (400, "invalid event")
    ending["dedup_key"] = answer.json()["dedup_key"]
    assert api.post("/v2/enqueue", json=ending).json()["dedup_key"] == ending["dedup_key"]
    (incident,) = api.get("/v1/incidents", headers=ADMIN).json()["items"]
    assert incident["alert_status"] == "resolved"


@pytest.mark.parametrize("key", ["wrong", "admin-0123456789", "", None, {"a": "é"}])
def test_no_other_routing_key_is_let_in(app_with, key):
    event = {**sample("pagerduty_events/trigger"), "routing_key": key}
    assert app_with(tokens=TOKENS).post("/v2/enqueue", json=event).status_code == 401


def test_a_nearly_full_redis_puts_senders_off_with_a_503(app_with, own_redis):
    api = app_with(store={"refuse_above": 0.0001})
    own_redis.client.config_set("maxmemory", "1gb")
    try:
        response = api.post("/api/v2/alerts", json=[pod_alert("A")])
    finally:
        own_redis.client.config_set("maxmemory", "0")
    assert (response.status_code, response.headers["Retry-After"]) == (503, "5")


def test_senders_are_put_off_while_redis_is_down_and_taken_once_it_is_back(api, own_redis):
    event = sample("pagerduty_events/trigger")
    own_redis.kill()
    try:
        put_off = api.post("/v2/enqueue", json=event)
        unreadable = api.post("/v1/webhooks/gcp", content="{")
    finally:
        own_redis.start()
    assert (put_off.status_code, put_off.headers["Retry-After"]) == (503, "5")
    assert unreadable.status_code == 400
    assert api.post("/v2/enqueue", json=event).status_code == 202

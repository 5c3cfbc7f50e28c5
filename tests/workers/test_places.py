"""Alerts of different places share no incident, outage or link."""

import time

import pytest

from domain.clock import stamp, stamp_of_seconds
from tests.workers.snapshots import CENTURY, STORED, load, settings
from tests.workers.support import send
from testsupport.stack import RedisServer, Stack

APART = [
    ({"namespace": "monitoring", "exported_namespace": "a"}, {"exported_namespace": "b"}),
    ({"region": "eu"}, {"region": "us"}),
    ({"deployment_environment": "prod"}, {"deployment_environment": "staging"}),
    ({"kube_namespace": "c"}, {"kube_namespace": "d"}),
    ({"kube_cluster_name": "eu"}, {"kube_cluster_name": "us"}),
    ({"Environment": "qa"}, {"Environment": "uat"}),
    ({"account": "1"}, {"account": "2"}),
]


@pytest.fixture(scope="module")
def tocsin(tmp_path_factory):
    folder = tmp_path_factory.mktemp("places")
    refused = f"{stamp()} ERROR dial tcp redis:6379: connect: connection refused\n"
    (folder / "api.log").write_text(
        f"{stamp_of_seconds(time.time() - 600)} INFO up\n{refused * 30}"
    )
    with Stack(folder) as stack:
        yield stack.start({"logs": {"files": {"api": "api.log"}}})


def alerted(tocsin, name, **labels):
    return tocsin.settled(send(tocsin, name, starts=stamp(), service="api", **labels))


def taken(tocsin, sender, body):
    return tocsin.post(f"/v1/webhooks/{sender}", **body)["alerts"][0]["incident_id"]


@pytest.mark.parametrize(("here", "there"), APART)
def test_another_place_is_another_incident_in_no_outage_and_not_linked(tocsin, here, there):
    one, other = (alerted(tocsin, "Errors", **labels) for labels in (here, here | there))
    assert one["id"] != other["id"]
    assert other["report"]["diagnosis"]["component"] == "redis"
    assert (other["part_of"], other["linked"]) == (None, [])
    neighbour = alerted(tocsin, "Slow", **here | there)
    assert (neighbour["part_of"], neighbour["linked"]) == (other["id"], [other["id"]])
    for incident in (one, other, neighbour):
        tocsin.post(f"/v1/incidents/{incident['id']}/resolve")


def test_two_spellings_of_one_place_are_one_place(tocsin):
    one = alerted(tocsin, "Errors", env="prod", namespace="shop")
    spelt = {"environment": "Production", "kube_namespace": "shop"}
    assert alerted(tocsin, "Errors", **spelt)["id"] == one["id"]
    assert alerted(tocsin, "Slow", **spelt)["part_of"] == one["id"]


def test_a_sentry_issue_has_an_incident_in_each_environment_and_one_resolve_ends_all(tocsin):
    def seen(environment):
        event = {"issue_id": "7", "title": "KeyError", "environment": environment}
        return taken(tocsin, "sentry", {"action": "triggered", "data": {"event": event}})

    staging, prod, *again = map(seen, ("staging", "prod", "staging", "prod"))
    assert (staging != prod, again) == (True, [staging, prod])
    taken(tocsin, "sentry", {"action": "resolved", "data": {"issue": {"id": "7", "title": "x"}}})
    assert {tocsin.get(one)["alert_status"] for one in (staging, prod)} == {"resolved"}


def test_places_are_read_from_pagerduty_details_and_google_locations(tocsin):
    def paged(region):
        payload = {"summary": "Down", "custom_details": {"region": region}}
        return taken(tocsin, "pagerduty_events", {"dedup_key": region, "payload": payload})

    def opened(location):
        resource = {"labels": {"location": location}}
        incident = {"incident_id": location, "policy_name": "Down", "resource": resource}
        return taken(tocsin, "gcp", {"incident": incident})

    assert paged("eu") != paged("us")
    assert opened("us-east1-b") == opened("us-east1-c") != opened("europe-west1")


@pytest.mark.parametrize("version", [1, 2])
def test_what_a_release_left_open_is_still_joined_and_resolved(stack, model_server, version):
    stack.redis = RedisServer(stack.folder)
    ids = load(stack.redis.client, STORED / f"format-{version}-core.json.gz")
    lasting = {"incidents": {"stale_after": CENTURY, "max_age": CENTURY}}
    stack.start(settings(stack, model_server) | lasting)
    for name, labels in {
        "waiting": {"service": "checkout"},
        "queued": {"severity": "low", "cluster": "c"},
    }.items():
        for status in ("firing", "resolved"):
            for more in ({"instance": "new"}, {}):
                assert send(stack, "DiskFull", status, **labels, **more) == ids[name]
            assert stack.get(ids[name])["alert_status"] == status

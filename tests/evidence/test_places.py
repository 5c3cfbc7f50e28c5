"""Only staging is broken, so an alert from production must get none of its evidence."""

import json
import time
from dataclasses import replace

import pytest

from evidence.changes.recent import concerns
from evidence.kubernetes.identity import Identity
from evidence.logs.parties import is_database
from tests.evidence.logs.test_elasticsearch import AT, SINCE, elasticsearch, logs
from tests.evidence.support import gather, loki, subject
from tests.evidence.traces.test_source import tempo
from testsupport.traffic import Fault, traffic
from testsupport.waiting import free_port

# As an alert spells it, as the store does, and the store's values for here and for elsewhere.
SPELT = [
    ({"env": "prod"}, "deployment.environment", "Production", "staging"),
    ({"kube_namespace": "shop"}, "k8s.namespace.name", "shop", "billing"),
    ({"namespace": "monitoring", "exported_namespace": "shop"}, "namespace", "shop", "monitoring"),
    ({"region": "eu-west-1"}, "cloud.region", "eu-west-1", "us-east-1"),
]


async def test_prometheus(cluster):
    async def blamed(**labels):
        about = subject({"service": "checkout", **labels}, cluster.at)
        findings, _ = await gather(cluster.settings, about)
        assert findings
        return [one["claim"]["component"] for one in findings.values() if "claim" in one]

    assert "payments" in await blamed(env="stg", kube_namespace="twins")
    assert await blamed(env="prod", kube_namespace="twins") == []
    assert await blamed(env="prod", namespace="monitoring", exported_namespace="calm") == []
    # The exporter's neighbours are no evidence, and what it relays is.
    assert await blamed(namespace="slow", exported_namespace="calm") == []
    assert "payments" in await blamed(namespace="monitoring", exported_namespace="relayed")


@pytest.mark.parametrize("selector", [{}, {"selector": '{app="$service"}'}])
@pytest.mark.parametrize(("labels", "name", "here", "there"), SPELT)
async def test_loki(labels, name, here, there, selector):
    name = name.replace(".", "_")
    streams = [
        ({"app": "cart", name: here}, [(at, "ERROR no price") for at in SINCE]),
        ({"app": "cart", name: there}, [(at, "FATAL on fire") for at in SINCE]),
    ]
    with loki(streams) as server:
        settings = {"loki": {"url": server.url, **selector}}
        findings, _ = await gather(settings, subject({"service": "cart", **labels}, AT))

    assert "no price" in json.dumps(findings)
    assert "on fire" not in json.dumps(findings)


@pytest.mark.parametrize(
    "field", ["service.environment", "resource.attributes.deployment.environment.name"]
)
async def test_elasticsearch(field):
    documents = [
        *logs("cart", "shop", "ERROR no price", SINCE, **{field: "production"}),
        *logs("cart", "shop", "FATAL on fire", SINCE, **{field: "staging"}),
        *logs("cart", "billing", "FATAL on fire", SINCE),
    ]
    about = subject({"service": "cart", "environment": "prod", "kube_namespace": "shop"}, AT)
    with elasticsearch(documents) as server:
        findings, _ = await gather({"elasticsearch": {"url": server.url}}, about)

    assert "no price" in json.dumps(findings)
    assert "on fire" not in json.dumps(findings)


def placed(spans, name, value, **others):
    """`others` has the value for a service that runs elsewhere."""
    return [replace(s, resource={**s.resource, name: others.get(s.service, value)}) for s in spans]


async def blamed_by_traces(spans, labels, **own):
    with tempo(spans) as server:
        settings = {"traces": {"url": server.url, "api": "tempo", "timeout": 60, **own}}
        findings, _ = await gather(
            settings, subject({"service": "checkout", **labels}, START + 420)
        )
    assert findings
    return [one["claim"]["component"] for one in findings.values() if "claim" in one]


START = int(time.time()) - 660
SLOW = traffic(Fault(slow={"payments": 2}), requests=40, start=START)


@pytest.mark.parametrize(("labels", "name", "here", "there"), SPELT[:2])
async def test_traces(labels, name, here, there):
    well = traffic(Fault(), requests=40, start=START, seed=1)
    spans = [*placed(well, name, here), *placed(SLOW, name, there)]

    assert await blamed_by_traces(spans, labels) == []


async def test_a_call_that_leads_into_another_namespace_is_evidence():
    spans = placed(SLOW, "k8s.namespace.name", "shop", payments="billing", web="edge")

    assert await blamed_by_traces(spans, {"namespace": "shop"}) == ["payments"]


async def test_a_busy_place_does_not_crowd_out_the_traces_of_a_quiet_one():
    busy = traffic(Fault(), requests=1500, start=START, seed=1)
    spans = [*placed(busy, "env", "prod"), *placed(SLOW, "env", "staging")]

    assert await blamed_by_traces(spans, {"env": "staging"}, max_traces=70) == ["payments"]


@pytest.mark.parametrize(("labels", "name", "here", "there"), SPELT)
def test_changes(labels, name, here, there):
    def deploy(value):
        return {"service": "cart", "labels": {name: value}}

    assert concerns(deploy(here), "cart", labels)
    assert not concerns(deploy(there), "cart", labels)


async def test_a_databases_match_holds_in_any_spelling_and_keeps_other_places_out():
    def database(match):
        return {"url": f"redis://127.0.0.1:{free_port()}", "match": match}

    own = {
        "cart-live": database({"env": "prod", "team": "data"}),
        "cart-test": database({"env": "~stag.*", "team": "data"}),
    }
    for labels in ({"team": "data"}, {"service": "cart"}):
        about = subject({"environment": "production", **labels})
        told = json.dumps(await gather({"databases": own}, about))
        assert ("cart-live" in told, "cart-test" in told) == (True, False)


def test_what_only_works_with_a_database_is_not_one():
    for name in ("mongo-sync", "redis_exporter", "db-migrations", "postgres-operator"):
        assert not is_database(name)
    for name in ("mongodb-geo", "redis-cart", "orders-db", "sync-db", "postgres-primary"):
        assert is_database(name)


@pytest.mark.parametrize(
    ("known", "place", "fits"),
    [
        ({"nicknames": ["prod-us"]}, {"cluster": "Production_US"}, True),
        ({"nicknames": ["prod-us"]}, {"cluster": "prod-eu"}, False),
        ({"nicknames": ["prod-1"]}, {"cluster": "prod-2"}, False),
        ({"nicknames": ["prod-us"]}, {"cluster": "staging"}, False),
        ({"nicknames": ["acme-prod-us"]}, {"cluster": "prod"}, None),
        ({"nicknames": ["work"]}, {"cluster": "prod-us"}, None),
        ({"nicknames": ["blue"], "strangers": ["green"]}, {"cluster": "green"}, False),
        ({"names": ["blue"]}, {"cluster": "green"}, False),
        ({"names": ["blue"]}, {"cluster": "arn:aws:eks:eu-west-1:1:cluster/blue"}, True),
        ({}, {"cluster": "prod-us"}, None),
        ({}, {"env": "prod"}, True),
        ({"nicknames": ["staging"]}, {"env": "prod"}, None),
        ({"nicknames": ["prod"]}, {"env": "staging", "namespace": "shop-stg"}, True),
        ({"regions": ["eu-west-1"]}, {"region": "us-east-1"}, False),
        ({"regions": ["eu-west-1"]}, {"region": "eu"}, True),
    ],
)
def test_a_clusters_names_tell_whether_an_alert_is_from_it(known, place, fits):
    empty = {"nicknames": [], "strangers": [], "names": [], "regions": [], "nodes": frozenset()}

    assert Identity(**empty | known).is_from_here(place) is fits

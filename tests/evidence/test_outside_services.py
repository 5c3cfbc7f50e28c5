"""Today's Jaeger, Tempo and Loki as stand-ins written from their source, and a real Prometheus."""

import json
import time
from dataclasses import replace

import httpx
import pytest

from domain.clock import seconds_of_stamp
from evidence.traces.comparison import compare
from evidence.traces.kept import as_recorded
from evidence.traces.otlp import as_otlp
from tests.evidence.support import gather, loki, parameters_of, subject
from tests.evidence.traces.test_source import SLOW_QUERY, tempo
from testsupport.http import LocalServer
from testsupport.traffic import START, Fault, traffic
from testsupport.waiting import wait_for


def jaeger_v3(spans, elsewhere):
    def answer(call):
        asked = parameters_of(call)
        if call.path.startswith("/api/v3/services"):
            return 200, json.dumps({"services": sorted({span.service for span in spans})})
        if not call.path.startswith("/api/v3/traces?"):
            return elsewhere
        start, end = (seconds_of_stamp(asked[f"query.startTime{s}"]) for s in ("Min", "Max"))
        own = (s for s in spans if s.service == asked["query.serviceName"])
        ids = sorted({s.trace for s in own if start <= s.start < end})
        ids = set(ids[: int(asked["query.searchDepth"])])
        if not ids:
            return 404, json.dumps({"error": {"httpCode": 404, "message": "No traces found"}})
        return 200, json.dumps({"result": as_otlp([s for s in spans if s.trace in ids], str)})

    return LocalServer(answer)


@pytest.mark.parametrize("elsewhere", [(404, "404 page not found"), (200, "<!doctype html>")])
async def test_a_jaeger_that_has_only_its_third_api(elsewhere):
    start = int(time.time()) - 660
    with jaeger_v3(traffic(SLOW_QUERY, start=start), elsewhere) as server:
        about = subject({"service": "checkout"}, start + 420)
        findings, unchecked = await gather({"traces": {"url": server.url, "timeout": 60}}, about)

    assert findings["traces:payments"]["claim"]["kind"] == "slow"
    assert unchecked == []


async def test_requests_that_tempo_still_hides_are_not_said_to_look_as_before():
    now = time.time()
    spans = [span for span in traffic(Fault(), start=now - 600) if span.start < now - 30]
    with tempo(spans) as server:
        own = {"url": server.url, "api": "tempo", "timeout": 60}
        findings, unchecked = await gather({"traces": own}, subject({"service": "checkout"}, now))

    assert not findings
    assert "none is of the alert's time" in unchecked[0]


@pytest.mark.parametrize("name", ["rpc.status_code", "rpc.response.status_code"])
def test_stable_attribute_names_blame_the_dependency_as_the_deprecated_ones_did(name):
    spans = traffic(Fault(fails="charge"))
    calls = {span.parent for span in spans if span.service == "payments"}

    def renamed(span):
        if span.id not in calls:
            return span
        code = "OK" if span.error is None else "INTERNAL"
        attributes = {"server.service.name": "payments", name: code}
        return replace(span, attributes=attributes, error=span.error and "rpc failed")

    # It sends no spans of its own, so only its caller's attributes speak of it.
    spans = [one for one in spans if one.service != "payments"]
    spans = [as_recorded(renamed(span)) for span in spans]
    assert any(name in span.attributes for span in spans)

    assert compare(spans, START + 300, "checkout").culprits[0].service == "payments"


async def test_an_exception_that_loki_keeps_as_metadata_is_read():
    at = int(time.time()) - 60
    thrown = {
        "exception_type": "java.net.ConnectException",
        "exception_message": "Connect to stock:8080 failed: Connection refused",
        "severity_text": "ERROR",
    }
    streams = [
        ({"service_name": "cart"}, [(t, "served") for t in range(at - 3000, at, 10)]),
        (
            {"service_name": "cart", **thrown},
            [(t, "Request failed") for t in range(at - 90, at, 3)],
        ),
    ]
    with loki(streams) as server:
        findings, _ = await gather({"loki": {"url": server.url}}, subject({"service": "cart"}, at))

    claim = next(iter(findings.values()))["claim"]
    assert (claim["component"], claim["kind"]) == ("stock", "down")


async def test_a_scrapes_error_is_found_in_a_pool_of_another_name(prometheus):
    with LocalServer(lambda call: 401) as target:
        address = target.url.removeprefix("http://")
        job = {
            "job_name": "serviceMonitor/shop/cart/0",
            "scrape_interval": "1s",
            "static_configs": [{"targets": [address], "labels": {"job": "cart"}}],
        }
        with prometheus({"scrape_configs": [job]}) as server:
            url, query = f"{server.url}/api/v1/query", {"query": "count_over_time(up[1m]) > 2"}
            wait_for(lambda: httpx.get(url, params=query).json()["data"]["result"], "scrapes")
            about = subject({"job": "cart", "instance": address}, expression="up == 0")
            findings, _ = await gather({"prometheus": {"url": server.url, "timeout": 60}}, about)

    assert "cart answers, but" in findings["alert:expression"]["summary"]
    assert "401" in findings["alert:expression"]["summary"]

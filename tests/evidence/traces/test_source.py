"""Traces through a real Jaeger, a local server that plays Tempo, and bundles."""

import asyncio
import base64
import gzip
import json
import re
import time
from contextlib import aclosing

import httpx
import pytest
from click.testing import CliRunner

from cli.investigate import command as investigate
from domain.clock import stamp_of_seconds
from domain.errors import BadInput
from evidence.scope import AlertScope
from evidence.traces.jaeger import JaegerStore
from evidence.traces.otlp import as_otlp
from evidence.traces.recorded import read_spans
from evidence.traces.source import TraceSource
from tests.evidence.support import context_for, gather, parameters_of, subject, use_tool
from testsupport.http import LocalServer
from testsupport.traffic import START, Fault, as_zipkin, traffic
from testsupport.waiting import wait_for

SLOW_QUERY = Fault(slow={"payments SELECT orders": 1.8}, part=0.5)
TOLD = (
    r"100% of checkout's extra [\d.]+ m?s is spent in payments' SELECT orders \(.*\), only on v42\."
)


def shop(start):
    """The alerted requests, and a bystander that fails harder."""
    bystander = Fault(slow={"reports": 20}, fails="export")
    return [*traffic(SLOW_QUERY, start=start), *traffic(bystander, start=start, entry="reports")]


@pytest.fixture(scope="module")
def traced(jaeger):
    """Settings, and the time of the alert."""
    start = int(time.time()) - 660
    spans = as_zipkin(shop(start))
    # Jaeger drops what overflows its queue of 2,000 spans.
    for first in range(0, len(spans), 900):
        batch = spans[first : first + 900]
        httpx.post(
            jaeger.environment["OTEL_EXPORTER_ZIPKIN_ENDPOINT"], json=batch
        ).raise_for_status()
        last = f"{jaeger.url}/api/traces/{batch[-1]['traceId']}"
        wait_for(lambda last=last: httpx.get(last).is_success, "Jaeger to store the traces")
    return {"traces": {"url": jaeger.url, "timeout": 60}}, start + 420


def test_a_slowed_operation_goes_through_jaeger_to_the_report(stack, traced):
    settings, _ = traced
    stack.start(settings)

    opened = {"title": "Checkout is slow", "labels": {"service": "checkout"}}
    incident_id = stack.http.post("/v1/incidents", json=opened).json()["id"]
    stack.settled(incident_id)

    incident = stack.get(incident_id)
    report = incident["report"]
    assert (report["basis"], report["diagnosis"]["component"]) == ("likely", "payments")
    assert re.match(TOLD, report["summary"])
    assert "reports" not in json.dumps(report)
    [bars, link] = next(f for f in incident["findings"] if f["source"] == "traces")["exhibits"]
    assert bars["measures"][0]["label"] == "payments SELECT orders"
    example = httpx.get(link["url"].replace("/trace/", "/api/traces/")).json()["data"][0]
    assert max(span["duration"] for span in example["spans"]) > 1.8e6


async def test_jaeger_is_searched_by_an_attribute(traced):
    settings, at = traced
    context = context_for(settings)
    scope = AlertScope.of(subject({}, at), context.settings)

    async with aclosing(JaegerStore(context.settings.traces)) as store:
        sample = await store.sample(scope, "checkout", {"service.version": "v42"})

    assert {span.attributes["service.version"] for span in sample.spans} == {"v42"}


async def test_the_tool_compares_another_services_requests(traced):
    settings, at = traced

    told = await use_tool(
        settings, subject({}, at) | {"title": "?"}, "compare_traces", service="Reports"
    )

    assert "reports' export, which failed" in told
    assert "deadlock detected" in told


async def test_requests_do_not_explain_an_alert_about_something_else(traced):
    settings, at = traced
    expiring = subject({"service": "checkout"}, at) | {"title": "Certificate expires"}
    disk = subject({"instance": "db:9100"}, at) | {"title": "Disk errors"}

    findings, _ = await gather(settings, expiring)

    assert [found["claim"]["strength"] for found in findings.values()] == ["weak"]
    assert not await context_for(settings).sources[TraceSource].applies(disk)


async def test_a_service_with_no_traces_is_unchecked_and_not_clean(traced):
    settings, at = traced

    findings, unchecked = await gather(settings, subject({"service": "search"}, at))

    assert findings == {}
    assert unchecked == ["there are no traces of search around the alert"]


def bundle_at(folder, at):
    incident = {
        "title": "Checkout is slow",
        "labels": {"service": "checkout"},
        "started_at": stamp_of_seconds(at),
        "recorded_at": stamp_of_seconds(at + 200),
    }
    (folder / "incident.json").write_text(json.dumps(incident))
    return json.loads(CliRunner().invoke(investigate, [str(folder), "--json"]).stdout)["report"]


async def test_what_is_recorded_and_what_jaeger_lets_one_download_tell_the_same(traced, tmp_path):
    settings, at = traced
    sources = context_for(settings).sources
    assert (
        await sources[TraceSource].record(subject({"service": "checkout"}, at), [], tmp_path) == []
    )
    assert [check.detail for check in await sources[TraceSource].check()] == ["knows 7 services"]
    await sources.aclose()
    recorded = await asyncio.to_thread(bundle_at, tmp_path, at)
    query = {"service": "checkout", "limit": 500}
    download = httpx.get(f"{settings['traces']['url']}/api/traces", params=query).content
    (tmp_path / "spans.json").write_bytes(download)

    assert re.match(TOLD, recorded["summary"])
    assert re.match(TOLD, (await asyncio.to_thread(bundle_at, tmp_path, at))["summary"])


def tempo(spans):
    """As Tempo's API documents it: ids with no leading zeros in a search, and base64 in a trace."""

    def answer(call):
        asked = parameters_of(call)
        if call.path.startswith("/api/search/tag/service.name/values"):
            return 200, json.dumps({"tagValues": sorted({span.service for span in spans})})
        if call.path.startswith("/api/search?"):
            tests = [one.split(" = ") for one in asked["q"].strip("{ }").split(" && ")]
            wanted = {n.removeprefix("resource").lstrip("."): json.loads(v) for n, v in tests}
            within = range(int(asked["start"]), int(asked["end"]))
            ids = {
                s.trace
                for s in spans
                if int(s.start) in within
                and wanted.items() <= {**s.resource, "service.name": s.service}.items()
            }
            found = [{"traceID": one.lstrip("0")} for one in sorted(ids)[: int(asked["limit"])]]
            return 200, json.dumps({"traces": found, "metrics": {}} if found else {"metrics": {}})
        trace = call.path.removeprefix("/api/traces/").rstrip("?").zfill(32)
        batches = as_otlp([span for span in spans if span.trace == trace], str)["resourceSpans"]
        for span in (span for batch in batches for span in batch["scopeSpans"][0]["spans"]):
            for name in ("traceId", "spanId", "parentSpanId"):
                span[name] = base64.b64encode(bytes.fromhex(span[name])).decode()
            span["kind"] = ["", "SPAN_KIND_INTERNAL", "SPAN_KIND_SERVER", "SPAN_KIND_CLIENT"][
                span["kind"]
            ]
        return 200, json.dumps({"batches": batches})

    return LocalServer(answer)


async def test_tempo_is_searched_and_its_traces_are_fetched():
    start = int(time.time()) - 660
    with tempo(shop(start)) as server:
        own = {
            "url": server.url,
            "api": "tempo",
            "timeout": 60,
            "trace_url": "https://g.invalid/$trace",
        }
        about = subject({"service": "checkout"}, start + 420)
        findings, unchecked = await gather({"traces": own}, about)

    found = findings["traces:payments"]
    assert re.match(TOLD, found["summary"])
    assert found["exhibits"][1]["url"] == f"https://g.invalid/{found['data']['trace_id']}"
    assert unchecked == []


@pytest.mark.parametrize(
    "saved",
    [
        lambda text: gzip.compress(text.encode()),
        lambda text: text.encode("utf-16"),
        lambda text: f"\ufeff[{text}]".encode(),
        lambda text: f'{{"resourceSpans": []}}\r\n{text}\r\n'.encode(),
    ],
    ids=["gzip", "utf-16", "list", "lines"],
)
def test_the_way_that_spans_were_saved_changes_nothing(tmp_path, saved):
    spans = traffic(Fault(fails="charge"), requests=4, start=START)
    (path := tmp_path / "spans.json").write_bytes(saved(json.dumps(as_otlp(spans, str))))

    def essence(spans):
        return sorted(
            (s.id, s.parent, s.service, s.kind, s.error or "", round(s.end, 2)) for s in spans
        )

    assert essence(read_spans(path)) == essence(spans)


@pytest.mark.parametrize(
    ("text", "told"),
    [("", "not valid JSON"), ('{"a": 1}', "lacks 'resourceSpans'"), ("[3]", "neither OTLP")],
)
def test_a_bad_file_names_its_cause(tmp_path, text, told):
    (path := tmp_path / "spans.json").write_text(text)

    with pytest.raises(BadInput, match=told):
        read_spans(path)


def test_a_busy_dependency_does_not_take_the_blame_for_time_that_its_caller_spent_itself(tmp_path):
    spans = traffic(Fault(slow={"checkout": 1}))
    (tmp_path / "spans.json").write_text(json.dumps(as_otlp(spans, str)))
    rows = [f"{START + 30 * n},{5 if n < 10 else 95},10" for n in range(20)]
    (tmp_path / "metrics.csv").write_text("\n".join(["time,stock::cpu_pct,mail::cpu_pct", *rows]))

    report = bundle_at(tmp_path, START + 330)

    assert report["diagnosis"]["component"] == "checkout"
    assert report["suspects"][0]["component"] == "stock"

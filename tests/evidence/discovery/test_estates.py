"""Outages on hosts and middleware, with no setting but Prometheus' address."""

import json
from types import SimpleNamespace

import httpx
import pytest
from click.testing import CliRunner

from cli.coverage import command
from domain.clock import stamp_of_seconds
from domain.query_templates import fill
from evidence.alert.source import AlertSource
from evidence.bundle import Bundle
from evidence.discovery import shared_discovery
from evidence.prometheus.client import Prometheus
from evidence.sources import Sources
from graphs.context import GatherContext
from graphs.summary import from_findings
from incidents.recording import record_sources
from infra.settings import settings_from
from tests.evidence.discovery.conftest import AT, CHECKS
from tests.evidence.support import context_for, gathered, subject

HOST = {"job": "node", "instance": "10.0.0.5:9100"}
CPU = 'sum by (job, instance) (rate(node_cpu_seconds_total{mode="user"}[2m])) > 1.6'
PROXY = (
    'sum by (proxy) (rate(haproxy_backend_http_responses_total{code="5xx"}[2m]))'
    " / sum by (proxy) (rate(haproxy_backend_http_responses_total[2m])) > 0.05"
)
ERRORS = {"alertname": "HighErrorRate", "job": "shop"}
# The rule, its labels, the diagnosis, and words of the report.
CASES = {
    "cpu-hog": (CPU, HOST, ("thumbs", "cpu"), "The process thumbs uses 1.3 cores of CPU, up from"),
    "busy-all-round": (CPU, HOST, None, "no one process that Prometheus sees accounts for it"),
    "hog-beside-a-service": (
        None,
        {"alertname": "HighLatency", "job": "shop"},
        ("thumbs", "cpu"),
        "web-1 has its CPU 95% busy. The process thumbs",
    ),
    "no-processes": (CPU, HOST, None, "add process-exporter"),
    "memory-hog": (
        "node_memory_MemAvailable_bytes / node_memory_MemTotal_bytes < 0.1",
        HOST,
        ("importer", "memory"),
        "web-1: available memory is 2%",
    ),
    "disk": (
        "node_filesystem_avail_bytes / node_filesystem_size_bytes < 0.1",
        {**HOST, "mountpoint": "/var"},
        ("web-1", "disk_full"),
        "indexer wrote",
    ),
    "backend": (
        PROXY,
        {"alertname": "High5xx", "proxy": "shop"},
        ("shop", "errors"),
        "server shop2",
    ),
    "instance": (None, ERRORS, ("shop", "errors"), "instance b:80: 80% of its requests"),
    "consumer": (
        "sum by (queue) (rabbitmq_queue_messages_ready) > 100",
        {"queue": "emails"},
        ("mailer", "down"),
        "the queue emails has no consumer",
    ),
    "alarm": (
        "rabbitmq_alarms_memory_used_watermark > 0",
        {"job": "rabbitmq"},
        ("rabbitmq", "memory"),
        "publishers are blocked",
    ),
    "exporter": (
        "up == 0",
        {"job": "bouncer", "instance": "10.0.0.4:9127"},
        ("bouncer-exporter", "down"),
        "only an exporter",
    ),
    "host-gone": ("up == 0", HOST, ("web-1", "down"), "none of its targets (node and shop)"),
    "behind-a-pool": (
        PROXY,
        {"alertname": "High5xx", "proxy": "shop"},
        ("postgres", "down"),
        "pg_up is 0",
    ),
    "unmeasured-pool": (None, ERRORS, None, "shop: error ratio rose from 0% to 50%"),
    "otel": (
        None,
        {"alertname": "HighLatency", "job": "shop"},
        ("pay", "slow"),
        "0.02 s to 0.92 s",
    ),
    "unseen": (None, ERRORS, None, "latency and errors of shop could not be seen"),
}


def about(env, rule, labels):
    alert = subject({**labels, "env": env}, AT - 120, rule and _in(env, rule))
    return alert | {"title": "Failing", "recorded_at": stamp_of_seconds(AT)}


def _in(env, rule):
    return rule.replace("by (", "by (env, ")


def values(url):
    return {"prometheus": {"url": url, "timeout": 60}}


@pytest.mark.parametrize("env", CASES)
async def test_an_outage_is_told_alike_live_and_from_its_recording(url, env, tmp_path):
    rule, labels, wanted, fact = CASES[env]
    alert, live = about(env, rule, labels), context_for(values(url))
    try:
        state = await gathered(alert, live)
        await record_sources(live.settings, live.sources, alert, state["findings"], tmp_path)
    finally:
        await live.sources.aclose()
    settings = settings_from({})
    replay = GatherContext(settings, Sources(settings, None, Bundle(tmp_path)), lambda *_: None)

    report = from_findings(state, live.settings)
    replayed = from_findings(await gathered(alert, replay), settings)

    diagnosis = report["diagnosis"]
    said = " ".join([report["summary"], *(gap["reason"] for gap in state["unchecked"])])
    assert (diagnosis and (diagnosis["component"], diagnosis["kind"])) == wanted, said
    assert fact in said
    assert "search" not in said
    assert (replayed["diagnosis"], replayed["summary"]) == (diagnosis, report["summary"])


async def test_software_with_no_file_is_known_by_its_exporter_and_is_a_lead(url):
    context = context_for(values(url))
    try:
        state = await gathered(about("unknown-software", None, ERRORS), context)
    finally:
        await context.sources.aclose()

    [lead] = from_findings(state, context.settings)["suspects"]
    assert lead["reason"].startswith("varnish is down: its exporter at 10.0.0.8:9131 cannot reach")


async def test_a_limited_asker_is_not_told_what_else_runs_on_the_host(url):
    alert = about("hog-beside-a-service", *CASES["hog-beside-a-service"][:2])
    context = context_for(values(url))
    try:
        limit = {"limit": [{"env": "hog-beside-a-service"}], "confined": True}
        told = json.dumps((await gathered(alert | limit, context))["findings"])
    finally:
        await context.sources.aclose()

    assert "95% busy" in told
    assert "thumbs" not in told


@pytest.mark.parametrize("env", CHECKS)
def test_a_known_fault_is_found_in_its_sample(url, env):
    query = fill(CHECKS[env].query, {}, scope=f'env="{env}"', by="job", window="120s")

    answer = httpx.post(f"{url}/api/v1/query", data={"query": query, "time": AT}).json()

    assert len(answer["data"]["result"]) == 1


async def test_a_storm_of_alerts_shares_one_discovery(url, monkeypatch):
    asked, fetch = [], Prometheus._fetch
    monkeypatch.setattr(Prometheus, "_fetch", lambda *given: asked.append(given) or fetch(*given))
    context = context_for(values(url))
    discovery = shared_discovery(context.settings, context.settings.prometheus, context.sources)
    try:
        first = await discovery.estate({}, AT - 3600, AT)
        second = await discovery.estate({}, AT - 3600, AT + 30)
    finally:
        await context.sources.aclose()

    assert second is first
    assert len(asked) == 5


@pytest.fixture
def at_the_alert(monkeypatch):
    monkeypatch.setattr("evidence.alert.coverage.time", SimpleNamespace(time=lambda: AT))


def test_coverage_names_each_rules_component_and_the_settings_that_it_lacks(
    url, at_the_alert, monkeypatch
):
    logs = {"logs": {"files": {name: f"/{name}.log" for name in ("shop", "mailer", "pgbouncer")}}}
    monkeypatch.setattr(
        "cli.coverage.connected_settings", lambda: settings_from(values(url) | logs)
    )

    document = json.loads(CliRunner().invoke(command, ["--json"]).stdout)

    rules = {rule["rule"]: rule for rule in document["rules"]}
    assert [one["name"] for one in rules["QueueGrows"]["components"]] == ["mailer"]
    assert rules["QueueGrows"]["gaps"] == rules["Watchdog"]["gaps"] == []
    [shop] = rules["Backend5xx"]["components"]
    assert (shop["name"], shop["evidence"]) == ("shop", ["metrics", "requests", "logs"])
    assert {"logs.files.postgres", "databases.postgres"} <= {g["setting"] for g in shop["gaps"]}
    assert "no series of rabbitmq_queue_messages_redy" in rules["Misspelt"]["gaps"][0]["missing"]
    assert "2 of 4 alert rules have all" in CliRunner().invoke(command).stdout


async def test_the_doctor_sums_coverage_up(url, at_the_alert):
    sources = context_for(values(url)).sources
    try:
        [result] = await sources[AlertSource].check()
    finally:
        await sources.aclose()

    assert (result.status, result.mend) == ("warn", "`tocsin coverage` says what to add.")
    assert result.detail.startswith("1 of 4 alert rules")

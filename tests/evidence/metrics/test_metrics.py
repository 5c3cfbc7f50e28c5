"""The queries and the ranking, against a real Prometheus."""

import time
from types import SimpleNamespace

import httpx
import numpy as np
import pytest

from cli.local.jaeger import local_jaeger
from domain.errors import BadSettings, SourceUnavailable
from domain.query_templates import fill
from evidence.metrics.rule import Rule
from evidence.metrics.tools import table_tool
from evidence.prometheus.series import Metric, Table
from evidence.scope import AlertScope
from infra.settings import settings_from
from tests.evidence.cluster import ODD_NAMESPACE
from tests.evidence.support import gather, subject, use_tool
from testsupport.http import LocalServer
from testsupport.waiting import wait_for

CALLS = {"services": {"calls": {"checkout": ["payments", "catalog"]}}}


def p99(metric="http_request_duration_seconds", namespace="slow"):
    buckets = f'rate({metric}_bucket{{namespace="{namespace}"}}[1m])'
    return f"histogram_quantile(0.99, sum by (le, service) ({buckets})) > 1"


def alert(cluster, namespace, expression=None, **more):
    # As in real life, `cluster` is an external label: on the alert, but on no stored series.
    labels = {"service": "checkout", "namespace": namespace, "cluster": "eu-1"}
    return subject(labels, cluster.at, expression, **more)


def settings(cluster, **prometheus):
    return {"prometheus": {**cluster.settings["prometheus"], "kubernetes": False, **prometheus}}


def faults(findings):
    return [found["data"]["service"] for found in findings.values() if found["kind"] == "fault"]


async def test_the_slowed_dependency_is_named_with_a_series_and_an_onset(cluster):
    findings, unchecked = await gather(settings(cluster) | CALLS, alert(cluster, "slow", p99()))

    found = findings["metrics:payments"]
    assert faults(findings) == ["payments"]
    assert "payments: p99 latency rose from 0.0995 s to 2.4" in found["summary"]
    assert found["summary"].endswith("that shows in checkout too.")
    assert not found["conclusive"]
    assert 0 <= found["data"]["onset"] - cluster.ago(8) < 90
    assert found["data"]["unit"] == "s"
    assert 0 <= findings["alert:expression"]["data"]["onset"] - cluster.ago(8) < 60
    assert "p99 latency is 2.48 s, up from 0.248 s" in findings["alert:expression"]["summary"]
    assert unchecked == []


@pytest.mark.parametrize(
    ("namespace", "expression", "told"),
    [
        ("slow", None, "p99"),
        (ODD_NAMESPACE, None, "p99"),
        ("custom", p99("shop_rpc_seconds", "custom"), "shop_rpc_seconds p99"),
        ("failing", None, "error ratio rose from 0% to 23.1%"),
        ("mesh", None, "mesh error ratio rose from 0% to 23.1%"),
    ],
)
async def test_the_defaults_find_the_cause_with_no_call_graph(cluster, namespace, expression, told):
    findings, _ = await gather(settings(cluster), alert(cluster, namespace, expression))

    assert faults(findings)[0] == "payments"
    assert f"payments: {told}" in findings["metrics:payments"]["summary"]


async def test_a_busy_service_is_blamed_for_its_own_alert_and_not_for_a_calm_neighbours(cluster):
    own = subject({"service": "payments", "namespace": "busy"}, cluster.at)
    findings, _ = await gather(settings(cluster), own)
    assert (
        "payments: CPU rose from 0.0667 cores to 1 cores" in findings["metrics:payments"]["summary"]
    )

    findings, _ = await gather(settings(cluster), alert(cluster, "busy"))
    assert faults(findings) == []


async def test_a_counter_reset_and_another_namespaces_fault_accuse_nobody(cluster):
    findings, unchecked = await gather(settings(cluster), alert(cluster, "calm"))

    assert [found["kind"] for found in findings.values()] == ["clean"]
    assert findings["metrics:ranking"]["summary"].startswith("Nothing stands out in")
    assert unchecked == []


@pytest.mark.parametrize(
    ("labels", "told"),
    [({"service": "catalog"}, "Nothing points to this alert"), ({}, "At the same time: payments")],
)
async def test_a_slow_service_is_not_offered_as_the_cause_of_another_matter(cluster, labels, told):
    about = subject({**labels, "namespace": "slow"}, cluster.at)

    findings, _ = await gather(settings(cluster), {**about, "title": "Certificate expires soon"})

    assert faults(findings) == []
    assert [found["summary"].startswith(told) for found in findings.values()] == [True]


async def test_an_alert_that_fires_on_the_first_slow_sample_names_the_cause(cluster, monkeypatch):
    first = cluster.ago(8) + 16
    monkeypatch.setattr("evidence.scope.time", SimpleNamespace(time=lambda: first))
    about = subject({"service": "checkout", "namespace": "slow"}, first, p99())

    findings, _ = await gather(settings(cluster) | CALLS, about)

    assert faults(findings) == ["payments"]


async def test_finding_no_series_is_not_a_clean_result(cluster):
    about = subject({"service": "checkout"}, cluster.at - 86400)

    findings, unchecked = await gather(settings(cluster), about)

    assert findings == {}
    assert "no query found series" in unchecked[0]


async def test_own_queries_run_and_a_broken_one_spoils_nothing_else(cluster):
    queries = {
        "backlog": {"query": 'jobs_waiting{namespace="$namespace"}', "service_label": "team"},
        "broken": {"query": "sum(("},
        "not for this alert": {"query": 'up{instance="$instance"}'},
    }

    findings, unchecked = await gather(settings(cluster, queries=queries), alert(cluster, "queues"))

    assert "payments: backlog rose from 10 to 910" in findings["metrics:payments"]["summary"]
    assert unchecked[0].startswith("broken: Prometheus answered 400: ")
    assert "parse error" in unchecked[0]


async def test_series_over_the_cap_are_said_to_be_left_out(cluster):
    _, unchecked = await gather(settings(cluster, max_series=2), alert(cluster, "slow"))

    assert "p99: only 2 series were compared (prometheus.max_series)" in unchecked


async def test_the_host_in_the_alerts_url_is_never_contacted(cluster):
    visits = []
    with LocalServer(visits.append) as elsewhere:
        about = alert(cluster, "slow", p99(), origin=elsewhere.url)
        findings, _ = await gather(settings(cluster), about)

    assert "It began at" in findings["alert:expression"]["summary"]
    assert visits == []


async def test_the_call_graph_comes_from_a_real_jaeger(cluster):
    def span(name, number, **more):
        timing = {"timestamp": int((time.time() - 60) * 1e6), "duration": 1000}
        ids = {"traceId": "a" * 16, "id": str(number) * 16}
        return {"name": "pay", "localEndpoint": {"serviceName": name}, **ids, **timing, **more}

    with local_jaeger() as jaeger:
        spans = [span("checkout", 1), span("payments", 2, parentId="1" * 16)]
        httpx.post(
            jaeger.environment["OTEL_EXPORTER_ZIPKIN_ENDPOINT"], json=spans
        ).raise_for_status()
        wait_for(lambda: "child" in httpx.get(f"{jaeger.url}/api/dependencies").text, "the trace")
        traced = {"services": {"jaeger": {"url": jaeger.url}}}
        findings, _ = await gather(settings(cluster) | traced, alert(cluster, "slow"))

    assert findings["metrics:payments"]["summary"].endswith("that shows in checkout too.")

    findings, unchecked = await gather(settings(cluster) | traced, alert(cluster, "slow"))

    assert faults(findings)[0] == "payments"
    assert unchecked[0].startswith("the call graph: cannot reach Jaeger")


async def test_the_tool_shows_a_resource_at_its_limit_and_one_of_several_percentiles():
    moves = {f"latency_p{n}_s": (0.1, n) for n in (50, 90, 99)} | {"cpu_usage_percent": (85, 100)}
    moves |= {f"count_{letter}": (1, 9) for letter in "abcdefgh"}
    values = np.repeat([*moves.values()], 2, axis=1).astype(float)
    table = Table([Metric("web", name, "other") for name in moves], np.arange(4) * 60.0, values)
    tool = table_tool(lambda: table, AlertScope("web", {}, 0, 120, 180, 180))

    rows = (await tool.run({"service": "web"})).splitlines()[1:]

    assert rows[0] == "web cpu_usage_percent: usually 85; 85 85 → 100 100"
    assert [row.split(":")[0] for row in rows if "latency" in row] == ["web latency_p99_s"]


async def test_the_tool_shows_a_short_outage_that_a_median_would_hide():
    values = np.ones((1, 60))
    values[0, 36:38] = 0
    table = Table([Metric("web", "success", "other")], np.arange(60) * 60.0, values)
    tool = table_tool(lambda: table, AlertScope("web", {}, 0, 1800, 3600, 3600))

    heading, *rows = (await tool.run({"service": "web"})).splitlines()

    assert "each 5 min" in heading
    assert rows == ["web success: usually 1; 1 1 → 1 0 1 1 1 1"]


async def test_the_tool_puts_what_changed_first_and_passes_on_a_parse_error(cluster):
    about = alert(cluster, "queues")

    told = await use_tool(settings(cluster), about, "query_metrics", promql="jobs_waiting")

    assert "team=payments: usually 10" in told.splitlines()[1]
    assert told.splitlines()[1].endswith(" 910")
    with pytest.raises(SourceUnavailable, match="parse error"):
        await use_tool(settings(cluster), about, "query_metrics", promql="rate(")


@pytest.mark.parametrize(
    ("expression", "measured"),
    [
        ('rate(a{code=~"5..",b=">1"}[5m]) > 0.05', 'rate(a{code=~"5..",b=">1"}[5m])'),
        ("(a > 0) / b <= (14.4 * 0.001)", "(a > 0) / b"),
        ("a > 1 and b > 2", None),
        ("sum(a > 1)", None),
        ("a > b", None),
        ("up == 0", None),
    ],
)
def test_only_a_final_threshold_is_taken_off_an_expression(expression, measured):
    assert Rule.of(subject({}, expression=expression)).measured == measured


def test_a_label_is_escaped_for_the_place_where_it_is_used():
    filled = fill('a{x="$v", y=~"$v-.*"}[$window] "$1"', {"v": 'p."$v\n'}, window="1m")

    assert filled == r'a{x="p.\"$v\n", y=~"p\\.\"\\$v\n-.*"}[1m] "$1"'


@pytest.mark.parametrize("query", ["up{job=$service}", "up{job='$service'}", "up{job=`$service`}"])
def test_a_label_outside_double_quotes_is_refused(query):
    with pytest.raises(BadSettings, match=r"put \$service inside double quotes"):
        settings_from(
            {"prometheus": {"url": "http://a.invalid", "queries": {"q": {"query": query}}}}
        )

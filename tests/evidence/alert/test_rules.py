"""Rules as the community writes them, on a real Prometheus. The cases are model-written."""

import time

import pytest

from domain.clock import stamp_of_seconds
from evidence.discovery.components import Components
from graphs.summary import from_findings
from infra.settings import settings_from
from tests.evidence.support import context_for, gathered, subject
from testsupport.history import blocks_of

AT = int(time.time()) // 60 * 60 - 600
TIMES = range(AT - 3600, AT + 1, 30)

# The value, or for a counter the rate, before and since five minutes before the alert.
SERIES = {
    'http_requests_total{job="mailer",code="200"}': (50, 5),
    'http_requests_total{job="mailer",code="500"}': (0.1, 45),
    'http_requests_total{job="wiki",code="200",handler="/"}': (10, 10),
    'http_requests_total{job="wiki",code="404",handler="/"}': (0.1, 0.1),
    'http_requests_total{job="wiki",code="404",handler="/admin"}': (0.1, 9),
    'payouts_failed_total{job="payouts",route="/pay"}': (0.01, 2),
    'payouts_failed_total{job="payouts",route="/list"}': (0.01, 0.01),
    'probe_success{instance="https://status.example.com"}': (1, 0),
    'probe_http_status_code{instance="https://status.example.com"}': (200, 503),
    'kubelet_volume_stats_available_bytes{persistentvolumeclaim="data-0"}': (5e9, 0),
    'mysql_global_status_threads_connected{instance="erp-mysql:9104"}': (40, 149),
    'mysql_global_variables_max_connections{instance="erp-mysql:9104"}': (151, 151),
    'node_cpu_seconds_total{instance="app-2:9100",mode="idle"}': (0.75, 0.04),
    'up{job="node-exporter",instance="app-3:9100"}': (1, 0),
    'redis_up{job="redis",instance="carts:9121"}': (1, 0),
    'redis_exporter_last_scrape_error{job="redis",instance="carts:9121",err="NOAUTH"}': (0, 1),
    'redis_up{job="valkey",instance="tokens:9121"}': (1, 0),
    'redis_exporter_last_scrape_error{job="valkey",instance="tokens:9121",err="dial tcp"}': (0, 1),
}


@pytest.fixture(scope="module")
def url(prometheus, tmp_path_factory):
    folder, lines = tmp_path_factory.mktemp("history"), []
    for series, levels in SERIES.items():
        value = 0
        for at in TIMES:
            level = levels[at > AT - 300]
            value = value + 30 * level if "_total{" in series else level
            lines.append(f"{series} {value} {at}")
    with prometheus({}, storage=blocks_of(lines, folder)) as server:
        yield server.url


CASES = {
    "every label summed away": (
        "sum(rate(payouts_failed_total[5m])) > 0.5",
        {},
        ("payouts", "errors"),
        "route /pay",
    ),
    "bad requests": (
        'sum by (job) (rate(http_requests_total{code=~"4.."}[5m]))'
        " / sum by (job) (rate(http_requests_total[5m])) > 0.05",
        {"job": "wiki", "alertname": "High4xx"},
        None,
        "4xx ratio",
    ),
    "a probe": (
        "probe_success == 0",
        {"instance": "https://status.example.com"},
        ("status.example.com", "errors"),
        "HTTP 503",
    ),
    "a volume": (
        "kubelet_volume_stats_available_bytes < 1e8",
        {"persistentvolumeclaim": "data-0"},
        ("data-0", "disk_full"),
        "is full",
    ),
    "connections": (
        "mysql_global_status_threads_connected / mysql_global_variables_max_connections > 0.8",
        {"job": "mysqld-exporter", "instance": "erp-mysql:9104"},
        ("erp-mysql", "connections"),
        "149 of 151",
    ),
    "a busy host": (
        '1 - avg by (instance) (rate(node_cpu_seconds_total{mode="idle"}[5m])) > 0.8',
        {"instance": "app-2:9100"},
        None,
        "app-2: CPU use is 96%",
    ),
    "an exporter": (
        "up == 0",
        {"job": "node-exporter", "instance": "app-3:9100"},
        ("node-exporter", "down"),
        "app-3:9100",
    ),
    "a server that refuses its exporter's login": (
        "redis_up == 0",
        {"job": "redis", "instance": "carts:9121"},
        None,
        "answers, but refuses its exporter: NOAUTH",
    ),
    "a server that its exporter cannot reach": (
        "redis_up == 0",
        {"job": "valkey", "instance": "tokens:9121"},
        ("valkey", "down"),
        "cannot reach it",
    ),
}


@pytest.mark.parametrize(("rule", "labels", "wanted", "fact"), CASES.values(), ids=CASES)
async def test_a_rule_is_about_its_own_subject_while_another_fails_harder(
    url, rule, labels, wanted, fact
):
    about = subject(labels, AT, rule) | {"title": "Failing", "recorded_at": stamp_of_seconds(AT)}
    context = context_for({"prometheus": {"url": url, "timeout": 60}})
    try:
        report = from_findings(await gathered(about, context), context.settings)
    finally:
        await context.sources.aclose()

    diagnosis = report["diagnosis"]
    assert (diagnosis and (diagnosis["component"], diagnosis["kind"])) == wanted
    assert fact in report["summary"]
    assert "mailer" not in report["summary"]


@pytest.mark.parametrize(
    ("metric", "labels", "wanted"),
    [
        ("kafka_consumergroup_lag", {"job": "kafka-exporter", "consumergroup": "cart"}, "cart"),
        ("slo:sli_error:ratio_rate5m", {"sloth_service": "wallet"}, "wallet"),
        ("istio_requests_total", {"job": "envoy-stats", "destination_app": "reviews"}, "reviews"),
        ("mysql_up", {"job": "mysqld-exporter", "instance": "10.0.0.8:9104"}, "mysql"),
        ("redis_up", {"job": "redis-exporter", "instance": "redis-2:9121"}, "redis"),
        ("pg_up", {"job": "postgres-exporter", "instance": "crm-db.example.com:9187"}, "crm-db"),
        ("node_load1", {"job": "node-exporter", "instance": "127.0.0.1:9100"}, "127.0.0.1"),
        ("probe_success", {"job": "blackbox", "instance": "https://[::1]:8443/"}, "[::1]:8443"),
        ("up", {"job": "pgbouncer", "instance": "db:9127"}, "pgbouncer-exporter"),
        ("up", {"job": "haproxy", "instance": "lb:8404"}, "haproxy"),
    ],
)
def test_the_component_is_named_as_the_settings_name_it(metric, labels, wanted):
    settings = settings_from({"logs": {"files": {"redis": "/a.log", "crm-db": "/b.log"}}})
    assert Components(settings).of(metric, labels) == wanted

"""One real Prometheus with many estates, each in an environment of its own. Model-written."""

import json
import re
import time

import pytest

from evidence.knowledge import built_in
from testsupport.history import blocks_of

AT = int(time.time()) // 60 * 60 - 60
TIMES = range(AT - 1800, AT + 1, 30)
MI = 2**20
_COUNTER = re.compile(r"\w+(_total|_count|_sum|_bucket|_accepted|_handled|_overflow)\{")
_GAUGES = ("pg_stat_activity_count", "envoy_cluster_membership_total")


def target(job, instance, series=None, up=1):
    """A value, or for a counter a rate, may be a pair: before, and in the last five minutes."""
    own = f'job="{job}",instance="{instance}"'
    return {
        f"{name.partition('{')[0]}{{{own},{name.partition('{')[2].rstrip('}')}}}": value
        for name, value in {"up": up, **(series or {})}.items()
    }


def host(address, name, series=None, up=1):
    own = {"node_boot_time_seconds": 1, f'node_uname_info{{nodename="{name}"}}': 1}
    return target("node", f"{address}:9100", own | (series or {}), up)


def processes(metric, labels="", **groups):
    own = {
        f'namedprocess_namegroup_{metric}{{groupname="{k}"{labels}}}': v for k, v in groups.items()
    }
    return target("process", "10.0.0.5:9256", {"namedprocess_scrape_errors": 0, **own})


def flask(job, instance, failing=0):
    series = {
        'flask_http_request_total{status="200"}': (10, 10 - failing),
        'flask_http_request_total{status="500"}': (0, failing),
        'flask_http_request_exceptions_total{status="500"}': (0, failing),
    }
    return target(job, instance, series)


def haproxy(**failing):
    series = {"haproxy_process_current_connections": 2}
    for server, rate in failing.items():
        proxy = f'proxy="{server[:-1]}"'
        series[f'haproxy_server_current_sessions{{{proxy},server="{server}"}}'] = 1
        for code, value in (("2xx", 10), ("5xx", rate)):
            labels = f'{proxy},server="{server}",code="{code}"'
            series[f"haproxy_server_http_responses_total{{{labels}}}"] = value
            series[f"haproxy_backend_http_responses_total{{{labels}}}"] = value
    return target("haproxy", "10.0.0.2:8404", series)


def rabbitmq(**series):
    return target("rabbitmq", "10.0.0.3:15692", {"rabbitmq_identity_info": 1, **series})


def cpu(busy):
    idle = tuple(1 - one / 2 for one in busy)
    modes = {
        'node_cpu_seconds_total{mode="user"}': busy,
        'node_cpu_seconds_total{mode="idle"}': idle,
    }
    return host("10.0.0.5", "web-1", modes)


def timer(name, labels, level):
    total = {
        f"{name}_count{{{labels}}}": 10,
        f"{name}_sum{{{labels}}}": tuple(10 * v for v in level),
    }
    return total | {f'{name}_bucket{{{labels},le="+Inf"}}': 10}


_READY = {'rabbitmq_queue_messages_ready{queue="emails"}': (0, 900)}
_HANDLED = 'messages_handled_total{queue="emails",result="sent"}'
_PGBOUNCER = {"pgbouncer_up": 1, 'pgbouncer_pools_client_active_connections{user="shop"}': 3}
_POSTGRES = target("postgres", "10.0.0.4:9187", {"pg_up": 1})
_DISK = {
    'node_filesystem_avail_bytes{mountpoint="/var"}': (900 * MI, 30 * MI),
    'node_filesystem_size_bytes{mountpoint="/var"}': 1000 * MI,
}
ESTATES = {
    "cpu-hog": cpu((0.6, 1.9)) | processes("cpu_seconds_total", shop=0.5, thumbs=(None, 1.3)),
    "busy-all-round": cpu((0.6, 1.9))
    | processes("cpu_seconds_total", a=(0.2, 0.6), b=(0.2, 0.6), c=(0.2, 0.7)),
    "hog-beside-a-service": cpu((0.6, 1.9))
    | processes("cpu_seconds_total", shop=0.5, thumbs=(None, 1.3))
    | target("shop", "10.0.0.5:80"),
    "no-processes": cpu((0.6, 1.9)),
    "memory-hog": host(
        "10.0.0.5",
        "web-1",
        {
            "node_memory_MemAvailable_bytes": (400 * MI, 20 * MI),
            "node_memory_MemTotal_bytes": 1000 * MI,
        },
    )
    | processes("memory_bytes", ',memtype="resident"', java=550 * MI, importer=(9 * MI, 389 * MI)),
    "disk": host("10.0.0.5", "web-1", _DISK)
    | processes("write_bytes_total", postgres=9 * MI, indexer=(0, 3 * MI)),
    "backend": haproxy(shop1=0, shop2=(0, 10), search1=5),
    "instance": flask("shop", "a:80") | flask("shop", "b:80", failing=8),
    "consumer": rabbitmq(**_READY, **{'rabbitmq_queue_consumers{queue="emails"}': (1, 0)})
    | target("mailer", "10.0.0.6:80", {_HANDLED: (2, None)}, up=(1, 0)),
    "alarm": rabbitmq(rabbitmq_alarms_memory_used_watermark=(0, 1)),
    "exporter": target("bouncer", "10.0.0.4:9127", {"pgbouncer_up": (1, None)}, up=(1, 0)),
    "host-gone": host("10.0.0.5", "web-1", up=(1, 0)) | target("shop", "10.0.0.5:80", up=(1, 0)),
    "behind-a-pool": haproxy(shop1=(0, 10))
    | flask("shop", "a:80", failing=5)
    | target("pgbouncer", "10.0.0.4:9127", _PGBOUNCER)
    | target("postgres", "10.0.0.4:9187", {"pg_up": (1, 0)}),
    "unmeasured-pool": flask("shop", "a:80", failing=5)
    | target("pgbouncer", "10.0.0.4:9127", _PGBOUNCER)
    | _POSTGRES,
    "unknown-software": flask("shop", "a:80", failing=5)
    | target(
        "varnish", "10.0.0.8:9131", {"varnish_up": (1, 0)} | {f"varnish_{n}": 1 for n in "abcdefg"}
    ),
    "otel": target(
        "collector", "c:8889", {'traces_service_graph_request_total{client="shop",server="pay"}': 5}
    )
    | target(
        "shop", "a:80", timer("rpc_server_duration_milliseconds", 'rpc_method="Buy"', (90, 990))
    )
    | target(
        "pay", "p:80", timer("rpc_server_call_duration_seconds", 'rpc_method="Pay"', (0.02, 0.92))
    ),
    "unseen": target("shop", "a:80") | flask("search", "s:80"),
}
CHECKS = {
    f"{software.name}-{number}": row
    for software in built_in().software
    for number, row in enumerate(software.metrics)
}


def _lines():
    samples = {
        name: target("sample", "sample:1", {s: float(v) for s, v in map(str.split, _plain(row))})
        for name, row in CHECKS.items()
    }
    for env, every in (ESTATES | samples).items():
        for series, levels in every.items():
            is_counter, value = _COUNTER.match(series) and not series.startswith(_GAUGES), 0
            named = series.replace("{", f'{{env="{env}",', 1).replace(",}", "}")
            for at in TIMES:
                level = levels[at > AT - 300] if isinstance(levels, tuple) else levels
                if level is not None:
                    value = value + 30 * level if is_counter else level
                    yield f"{named} {value} {at}"


def _plain(row):
    return [re.sub(r" (?=.* )", "_", line) for line in row.sample]


RULES = {
    "Backend5xx": "rate(haproxy_backend_http_responses_total"
    '{env="behind-a-pool",code="5xx"}[5m]) > 1',
    "QueueGrows": 'sum by (queue) (rabbitmq_queue_messages_ready{env="consumer"}) > 100',
    "Misspelt": "rabbitmq_queue_messages_redy > 100",
    "Watchdog": "vector(1)",
}  # fmt: skip


@pytest.fixture(scope="package")
def url(prometheus, tmp_path_factory):
    folder = tmp_path_factory.mktemp("estates")
    rules = [{"alert": name, "expr": expression} for name, expression in RULES.items()]
    (folder / "rules.json").write_text(json.dumps({"groups": [{"name": "all", "rules": rules}]}))
    config = {"rule_files": [str(folder / "rules.json")]}
    with prometheus(config, storage=blocks_of(_lines(), folder)) as server:
        yield server.url

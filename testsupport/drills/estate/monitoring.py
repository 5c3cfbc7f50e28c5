"""The estate's Prometheus and Alertmanager, with rules in the community's style.

Windows and `for` are seconds where the community's are minutes.
"""

from contextlib import contextmanager

import yaml

from cli.local.prometheus import local_prometheus
from testsupport.alertmanager import alertmanager, sending_to

_FLASK, _RESPONSES = "flask_http_request", "haproxy_backend_http_responses_total"


def _share(by, metric, matcher):
    return f"sum by ({by}) (rate({metric}{{{matcher}}}[5s])) / sum by ({by}) (rate({metric}[5s]))"


def _p90(by, matcher):
    buckets = f"rate({_FLASK}_duration_seconds_bucket{{{matcher}}}[5s])"
    return f"histogram_quantile(0.9, sum by (le, {by}) ({buckets}))"


_ALERTS = {
    "PrometheusTargetMissing": ("up == 0", "Target {{ $labels.instance }} cannot be scraped"),
    "HaproxyHighHttp5xxErrorRateBackend": (
        _share("proxy", _RESPONSES, 'code="5xx"') + " * 100 > 5",
        "Over 5% of the answers of backend {{ $labels.proxy }} are 5xx",
    ),
    "HaproxyPendingRequests": (
        "sum by (proxy) (haproxy_backend_current_queue) > 0",
        "Requests are queued for backend {{ $labels.proxy }}",
    ),
    "HaproxyNoActiveServers": (
        "haproxy_backend_active_servers + haproxy_backend_backup_servers == 0",
        "Backend {{ $labels.proxy }} has no server",
    ),
    "HighErrorRate": (
        _share("job", f"{_FLASK}_total", 'status=~"5.."') + " > 0.05",
        "{{ $labels.job }} fails {{ $value | humanizePercentage }} of its requests",
    ),
    "HighLatency": (
        _p90("job, path", 'path!="/export"') + " > 0.25",
        "{{ $labels.path }} of {{ $labels.job }} is slow",
    ),
    "RabbitmqTooManyReadyMessages": (
        "sum by (queue) (rabbitmq_queue_messages_ready) > 12",
        "Messages pile up in {{ $labels.queue }}",
    ),
    "RabbitmqMemoryAlarm": ("rabbitmq_alarms_memory_used_watermark > 0", "RabbitMQ lacks memory"),
    "PgbouncerClientsWaiting": (
        "pgbouncer_pools_client_waiting_connections > 2",
        "Clients wait for a connection to {{ $labels.database }}",
    ),
    "PostgresqlDown": ("pg_up == 0", "PostgreSQL does not answer"),
    "RedisDown": ("redis_up == 0", "Redis does not answer"),
    "NginxDown": ("nginx_up == 0", "nginx does not answer"),
    "BlackboxProbeFailed": ("probe_success == 0", "The probe of {{ $labels.instance }} fails"),
    "BlackboxSslCertificateWillExpireSoon": (
        "(probe_ssl_earliest_cert_expiry - time()) / 86400 < 20",
        "The certificate of {{ $labels.instance }} expires within 20 days",
    ),
    "HostHighCpuLoad": (
        '1 - avg without (cpu, mode) (rate(node_cpu_seconds_total{mode="idle"}[5s])) > 0.8',
        "The CPU of {{ $labels.instance }} is over 80% busy",
    ),
    "HostOutOfMemory": (
        "node_memory_MemAvailable_bytes / node_memory_MemTotal_bytes < 0.1",
        "{{ $labels.instance }} has under 10% of its memory left",
    ),
    "HostOutOfDiskSpace": (
        "node_filesystem_avail_bytes / node_filesystem_size_bytes < 0.1"
        " and on (instance, device, mountpoint) node_filesystem_readonly == 0",
        "{{ $labels.mountpoint }} has under 10% left",
    ),
}
# Their thresholds are wrong for this shop, so they fire while all is well.
_TOO_TIGHT = {
    "LowTraffic": (
        f'sum by (job) (rate({_FLASK}_total{{job="payments"}}[10s])) < 50',
        "{{ $labels.job }} gets few requests",
    ),
    "SlowExport": (_p90("job, path", 'path="/export"') + " > 0.5", "Exports take over 0.5 s"),
    "RedisNotEnoughConnections": ("redis_connected_clients < 50", "Redis has few clients"),
    "HaproxyHighHttp4xxErrorRateBackend": (
        _share("proxy", _RESPONSES, 'code="4xx"') + " * 100 > 1",
        "Over 1% of the answers of backend {{ $labels.proxy }} are 4xx",
    ),
}


def _rules(calm):
    rules = [
        {
            "alert": name,
            "expr": expression,
            "for": f"{seconds}s",
            "labels": {"severity": "warning"},
            "annotations": {"summary": summary},
        }
        for alerts, seconds in ((_ALERTS, 4), (_TOO_TIGHT, calm))
        for name, (expression, summary) in alerts.items()
    ]
    return {"groups": [{"name": "estate", "rules": rules}]}


def _scrapes(at):
    jobs = {name: [at[name]] for name in ("haproxy", "payments", "search", "mailer")}
    jobs |= {"shop": [at["shop1"], at["shop2"]], "rabbitmq": [at["rabbitmq-metrics"]]}
    for kind in ("node", "process", "postgres", "pgbouncer", "redis", "nginx"):
        jobs[kind] = [at[f"{kind}-exporter"]]
    scrapes = [{"job_name": job, "static_configs": [{"targets": jobs[job]}]} for job in jobs]
    through_the_exporter = [
        {"source_labels": ["__address__"], "target_label": "__param_target"},
        {"source_labels": ["__param_target"], "target_label": "instance"},
        {"target_label": "__address__", "replacement": at["blackbox-exporter"]},
    ]
    # Neither Debian nor conda-forge has memcached's exporter, so its port is probed.
    probes = (
        ("blackbox", "http_2xx", f"https://{at['https']}"),
        ("memcached", "tcp_connect", at["memcached"]),
    )
    return scrapes + [
        {
            "job_name": job,
            "metrics_path": "/probe",
            "params": {"module": [module]},
            "static_configs": [{"targets": [target]}],
            "relabel_configs": through_the_exporter,
        }
        for job, module, target in probes
    ]


@contextmanager
def monitoring(addresses, folder, receiver, calm):
    """Yields the URL of a Prometheus with no history, whose alerts go to `receiver`, one each."""
    (folder / "rules.yml").write_text(yaml.safe_dump(_rules(calm)))
    with alertmanager(sending_to(receiver), folder, group_by=["..."]) as address:
        config = {
            "global": {"scrape_interval": "1s", "evaluation_interval": "1s"},
            "rule_files": [str(folder / "rules.yml")],
            "alerting": {"alertmanagers": [{"static_configs": [{"targets": [address]}]}]},
            "scrape_configs": _scrapes(addresses),
        }
        with local_prometheus(config) as prometheus:
            yield prometheus.url

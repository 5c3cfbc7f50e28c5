"""Alert rules as the community writes them, with their windows shortened."""


def _share(window, **labels):
    own = ",".join(f'{name}="{value}"' for name, value in labels.items())
    failed = f'rate(http_requests_total{{{own},code=~"5.."}}[{window}])'
    return f"sum by (job) ({failed}) / sum by (job) (rate(http_requests_total{{{own}}}[{window}]))"


def rules(window):
    def p99(jobs):
        buckets = f'rate(http_request_duration_seconds_bucket{{job=~"{jobs}"}}[{window}])'
        return f"histogram_quantile(0.99, sum by (le, job) ({buckets}))"

    def rate(matchers):
        return f"sum by (job) (rate(http_requests_total{{{matchers}}}[{window}]))"

    failed, served = rate('job!="search",code=~"5.."'), rate('job!="search"')
    alerts = {
        "TargetDown": 'up{job="billing"} == 0',
        "RedisDown": "redis_up == 0",
        "HighErrorRate": f"{failed} / {served} > 0.05",
        "HighLatency": f"{p99('orders|checkout')} > 1",
        "ErrorBudgetBurn": "job:slo_errors_per_request:ratio > (14.4 * 0.001)",
        "HostDiskWillFill": f"predict_linear(node_filesystem_avail_bytes[{window}], 14400) < 0",
        "CertificateExpiresSoon": "probe_ssl_earliest_cert_expiry - time() < 86400 * 7",
        "QueueIsLong": 'jobs_queued{job="archiver"} > 100',
        "TrafficIsLow": f"""{rate('job="docs"')} < 500 and on () (redis_up == 0)""",
        "LatencyObjectiveMissed": f"{p99('profile')} > 0.001 and on () (redis_up == 0)",
    }
    recorded = {"record": "job:slo_errors_per_request:ratio", "expr": _share(window, job="search")}
    alerting = [
        {"alert": name, "expr": expression, "for": window, "labels": {"severity": "warning"}}
        for name, expression in alerts.items()
    ]
    return {"groups": [{"name": "shop", "rules": [recorded, *alerting]}]}

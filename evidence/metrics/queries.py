"""The default queries, for what common exporters and instrumentation libraries publish."""

from collections.abc import Iterable

from domain.labels import POD_SUFFIX
from evidence.discovery.estate import Estate, Family
from evidence.discovery.requests import failed
from infra.settings.services import QuerySettings

_HTTP_FAILED = ('code=~"5.."', 'status=~"5.."', 'status_code=~"5.."')
_GRPC = "grpc_server_handled_total"
_GRPC_FAILED = 'grpc_code=~"Unknown|Internal|Unavailable|DeadlineExceeded|DataLoss"'
# Request counters, each with the ways in which it marks a failure.
_HTTP_REQUESTS = {
    "http_requests_total": _HTTP_FAILED,
    "http_request_duration_seconds_count": _HTTP_FAILED,
    "http_server_request_duration_seconds_count": ('http_response_status_code=~"5.."',),
    "http_server_requests_seconds_count": ('status=~"5.."',),
}
HISTOGRAMS = (
    "http_request_duration_seconds",
    "http_server_request_duration_seconds",
    "http_server_requests_seconds",
    "grpc_server_handling_seconds",
)
_MOST_DISCOVERED = 6
# Metrics that are made from spans count the calls that a service makes, too.
_SERVED = 'span_kind!~"SPAN_KIND_(CLIENT|PRODUCER|INTERNAL)"'
_ISTIO = 'reporter="destination"'
_CONTAINERS = 'container!="",container!="POD"'


def _rate(metric: str, *matchers: str) -> str:
    return f"rate({metric}{{{','.join(('$scope', *matchers))}}}[$window])"


def _sum(rates: Iterable[str], by: str = "$by") -> str:
    return f"sum by ({by}) ({' or '.join(rates)})"


def _share(part: str, whole: str) -> str:
    """A service that has never failed has no series of failures, which must read as none."""
    return f"({part} or 0 * {whole}) / {whole}"


def _by_workload(operator: str, series: str) -> str:
    named = f'label_replace({series}, "workload", "$1", "pod", "(.+?){POD_SUFFIX}")'
    return f"{operator} by (workload) ({named})"


def percentile(histograms: Iterable[str], unit: str = "s", *matchers: str) -> QuerySettings:
    buckets = _sum((_rate(f"{name}_bucket", *matchers) for name in histograms), "le, $by")
    return QuerySettings(query=f"histogram_quantile(0.99, {buckets})", signal="latency", unit=unit)


def mean(histograms: Iterable[str], unit: str = "s", *matchers: str) -> QuerySettings:
    total, count = (
        _sum(_rate(name + part, *matchers) for name in histograms) for part in ("_sum", "_count")
    )
    return QuerySettings(query=f"{total} / {count}", signal="latency", unit=unit)


def _of_workloads(query: str, unit: str = "") -> QuerySettings:
    return QuerySettings(query=query, signal="saturation", unit=unit, service_label="workload")


def _of_mesh(query: str, unit: str) -> QuerySettings:
    return QuerySettings(query=query, unit=unit, service_label="destination_workload")


def _mesh_sum(metric: str, *matchers: str, by: str = "destination_workload") -> str:
    return _sum([_rate(metric, _ISTIO, *matchers)], by)


def _requests(http: Iterable[Iterable[str]], grpc: str) -> str:
    """A library may count each request in two metrics, so only a service's first is read."""
    return _sum([*map(_sum, http), grpc])


_ALL_REQUESTS = _requests(([_rate(name)] for name in _HTTP_REQUESTS), _rate(_GRPC))
_FAILED_REQUESTS = _requests(
    ([_rate(name, way) for way in ways] for name, ways in _HTTP_REQUESTS.items()),
    _rate(_GRPC, _GRPC_FAILED),
)
_MESH_BUCKETS = _mesh_sum(
    "istio_request_duration_milliseconds_bucket", by="le, destination_workload"
)

# Of an exporter's target, these describe the exporter.
OF_THE_TARGET = ("targets up", "process CPU", "process memory")
DEFAULT_QUERIES = {
    "p99": percentile(HISTOGRAMS),
    "mean latency": mean(HISTOGRAMS),
    "error ratio": QuerySettings(query=_share(_FAILED_REQUESTS, _ALL_REQUESTS), unit="ratio"),
    "requests": QuerySettings(query=_ALL_REQUESTS, unit="/s"),
    "targets up": QuerySettings(query="avg by ($by) (up{$scope})", unit="ratio"),
    "process CPU": QuerySettings(query=_sum([_rate("process_cpu_seconds_total")]), unit="cores"),
    "process memory": QuerySettings(
        query="max by ($by) (process_resident_memory_bytes{$scope})", unit="B"
    ),
    "mesh p99": _of_mesh(f"histogram_quantile(0.99, {_MESH_BUCKETS})", "ms"),
    "mesh error ratio": _of_mesh(
        _share(
            _mesh_sum("istio_requests_total", 'response_code=~"5.."'),
            _mesh_sum("istio_requests_total"),
        ),
        "ratio",
    ),
    "CPU": _of_workloads(
        _by_workload("sum", _rate("container_cpu_usage_seconds_total", _CONTAINERS)), "cores"
    ),
    "CPU throttling": _of_workloads(
        " / ".join(
            _by_workload("sum", _rate(f"container_cpu_cfs_{periods}_total", _CONTAINERS))
            for periods in ("throttled_periods", "periods")
        ),
        "ratio",
    ),
    "memory": _of_workloads(
        _by_workload("max", f"container_memory_working_set_bytes{{$scope,{_CONTAINERS}}}"), "B"
    ),
    "restarts": _of_workloads(
        _by_workload("sum", "increase(kube_pod_container_status_restarts_total{$scope}[10m])")
    ),
}


def with_discovered(estate: Estate, service: str | None) -> dict[str, QuerySettings]:
    """The default queries, with the request series that discovery found."""
    usual = {(_GRPC, "grpc_code")}
    usual |= {
        (name, way.partition("=")[0]) for name, ways in _HTTP_REQUESTS.items() for way in ways
    }
    counters = _chosen([c for c in estate.counters if (c.metric, c.outcome) not in usual], service)
    timers = _chosen([one for one in estate.histograms if one.metric not in HISTOGRAMS], service)
    # A count of HTTP answers says more than the defaults may, and a count of jobs less.
    first, last = ([one for one in counters if one.is_http == wanted] for wanted in (True, False))
    timed = [(one.metric, "" if one.metric.endswith("_seconds") else " / 1000") for one in timers]

    def rates(some: list[Family]) -> list[str]:
        return [_sum([_rate(one.metric, _SERVED)]) for one in some]

    def shares(some: list[Family]) -> list[str]:
        parts = (_sum([_rate(one.metric, _SERVED, failed(one.outcome))]) for one in some)
        return list(map(_share, parts, rates(some)))

    around = {
        "requests": (rates(first), rates(last)),
        "error ratio": (shares(first), shares(last)),
        "p99": ([], [percentile([name], "s", _SERVED).query + scale for name, scale in timed]),
        "mean latency": ([], [mean([name], "s", _SERVED).query + scale for name, scale in timed]),
    }
    queries = dict(DEFAULT_QUERIES)
    for name, (before, after) in around.items():
        query = " or ".join([*before, queries[name].query, *after])
        queries[name] = queries[name].model_copy(update={"query": query})
    return queries


def error_ratio_of(estate: Estate, service: str | None) -> str | None:
    """The template for that service alone."""
    if (own := next((one for one in estate.counters if service in one.services), None)) is None:
        return None
    part, whole = (_sum([_rate(own.metric, *more)]) for more in ([failed(own.outcome)], []))
    return _share(part, whole)


def _chosen(found: list[Family], service: str | None) -> list[Family]:
    """The alerted service's, and those that most services have."""
    ranked = sorted(found, key=lambda one: (service not in one.services, -len(one.services)))
    return sorted(ranked[:_MOST_DISCOVERED], key=lambda one: one.metric)

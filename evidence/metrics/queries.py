"""The default queries, for what common exporters and instrumentation libraries publish."""

from collections.abc import Iterable

from domain.labels import POD_SUFFIX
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


def percentile(histograms: Iterable[str], unit: str = "s") -> QuerySettings:
    buckets = _sum((_rate(f"{name}_bucket") for name in histograms), "le, $by")
    return QuerySettings(query=f"histogram_quantile(0.99, {buckets})", signal="latency", unit=unit)


def mean(histograms: Iterable[str], unit: str = "s") -> QuerySettings:
    total, count = (_sum(_rate(name + part) for name in histograms) for part in ("_sum", "_count"))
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

"""Finds the series that count and time each service's requests, by their type and labels."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping

from evidence.discovery.estate import Family
from evidence.prometheus.signals import is_outbound

_STATUS_LABELS = (
    *("code", "status", "status_code", "http_response_status_code", "http_status_code"),
    *("http_status", "response_code", "status_class"),
)
_WORDED_LABELS = (
    *("grpc_code", "grpc_status", "rpc_response_status_code", "rpc_grpc_status_code"),
    *("status_code", "status", "result", "outcome"),
)
_ROUTE_LABELS = ("method", "handler", "path", "route", "http_route", "grpc_method", "rpc_method")
_FAILED = (
    "(?i)5(..)|(.*_)?(errors?|fail(ed|ure)?)|timeout"
    "|unknown|internal|unavailable|deadline_?exceeded|data_?loss"
)
# The same five of gRPC's codes, as numbers.
_FAILED_BY_LABEL = {"rpc_grpc_status_code": "2|4|13|14|15"}
# Without an HTTP status, only its name tells a count of work from one of cache hits.
_WORK = ".*(request|rpc|call|handl|messag|job|task|consum).*"
_COUNTER = ".+_(total|count)"
_TIMER = ".+_(seconds|milliseconds|ms)_count"
# They count the scrapes and queries of monitoring itself, or report on others.
_NOT_SERVED = ("promhttp_", "prometheus_", "kube_", "istio_", "traces_service_graph_")
_OF_CALLS_MADE = re.compile(r"(^|_)(db|sql|cache|redis|external|downstream|send|publish\w*)_")


def failed(label: str) -> str:
    """A matcher for the failures, by the label that tells the outcome."""
    return f'{label}=~"{_FAILED_BY_LABEL.get(label, _FAILED)}"'


def selectors(others: Iterable[str]) -> Iterator[tuple[str, str]]:
    """A tag and the matchers for each shape. `others` begin the metrics of known software.

    A counter must have counted a success: some count only exceptions, by their status.
    """
    own = f'__name__!~"({"|".join(map(re.escape, (*_NOT_SERVED, *others)))}).*"'
    for label in _STATUS_LABELS:
        yield f"http {label}", f'__name__=~"{_COUNTER}",{own},{label}=~"[23]([0-9][0-9]|xx|XX)"'
    for label in _WORDED_LABELS:
        succeeded = f'{label}!="",{failed(label).replace("=~", "!~")}'
        yield f"worded {label}", f'__name__=~"{_WORK}_(total|count)",{own},{succeeded}'
    for label in _ROUTE_LABELS:
        yield f"route {label}", f'__name__=~"{_TIMER}",{own},{label}!=""'


def families(
    found: Mapping[str, Collection[tuple[str, str]]], metrics: Collection[str]
) -> tuple[list[Family], list[Family]]:
    """The counters and the histograms that each serve some service best.

    `found` has, for each service, its tags with their metrics.
    """
    counters: defaultdict[tuple[str, str], list[str]] = defaultdict(list)
    timers: defaultdict[str, list[str]] = defaultdict(list)
    for service, every in sorted(found.items()):
        served = sorted((one for one in every if _is_served(one[1])), key=_preference)
        if counter := next((one for one in served if not one[0].startswith("route")), None):
            counters[counter].append(service)
        names = (name.removesuffix("_count") for _, name in served if re.fullmatch(_TIMER, name))
        if timer := min(names, key=lambda name: f"{name}_bucket" not in metrics, default=None):
            timers[timer].append(service)
    return (
        [
            Family(metric=name, services=tuple(own), outcome=tag.split()[1], is_http="http " in tag)
            for (tag, name), own in counters.items()
        ],
        [Family(metric=name, services=tuple(own)) for name, own in timers.items()],
    )


def _is_served(metric: str) -> bool:
    return not (is_outbound(metric) or _OF_CALLS_MADE.search(metric))


def _preference(one: tuple[str, str]) -> tuple[object, ...]:
    tag, metric = one
    is_of_requests = re.search("request|server", metric)
    return not tag.startswith("http"), not is_of_requests, "size" in metric, len(metric), one

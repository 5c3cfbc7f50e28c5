"""Metrics, logs and the call graph of running services."""

import re
from typing import Annotated, Literal

from pydantic import AfterValidator, Field, SecretStr

from infra.settings.section import LocalPath, Seconds, Section, WebUrl

Signal = Literal["latency", "errors", "availability", "saturation", "traffic", "other"]


def _label_name(name: str) -> str:
    if not re.fullmatch(r"[A-Za-z_][A-Za-z0-9_]*", name):
        raise ValueError("a label's name has only letters, digits and underscores")
    return name


LabelName = Annotated[str, AfterValidator(_label_name)]
Period = Annotated[Seconds, Field(gt=0)]
Count = Annotated[int, Field(ge=1)]


class ServerSettings(Section):
    """A server that is queried over HTTP, and the limits that protect it and us."""

    url: WebUrl
    headers: dict[str, SecretStr] = Field(default_factory=dict)
    # For all of one incident's queries together, waiting in line included.
    timeout: Period = 10
    # Per process, over all incidents.
    max_parallel: Count = 4
    max_response_bytes: Count = 8_000_000


class QuerySettings(Section):
    """A PromQL template whose result has one series for each service."""

    query: str
    # Default: read from the query's name.
    signal: Signal | None = None
    unit: str = ""


class PrometheusSettings(ServerSettings):
    step: Annotated[Seconds, Field(ge=1)] = 30
    # What `$window` stands for. It must span at least two scrapes.
    rate_window: Annotated[Seconds, Field(ge=1)] = 120
    max_series: Count = 1000
    # An alert that has one of these labels is compared only with series that share its value.
    scope_labels: list[LabelName] = Field(default_factory=lambda: ["cluster", "namespace"])
    default_queries: bool = True
    queries: dict[str, QuerySettings] = Field(default_factory=dict)
    kubernetes: bool = True


class LokiSettings(ServerSettings):
    # Default: the service, under each label that commonly names one.
    selector: str | None = None
    pod_selector: str = '{namespace="$namespace", pod="$pod"}'
    max_lines: Count = 5000


class LogSettings(Section):
    # Service name to a file or a glob.
    files: dict[str, LocalPath] = Field(default_factory=dict)
    timeout: Period = 10
    max_parallel: Count = 2
    # Of each file, counted from its end.
    max_bytes: Count = 64_000_000


class ServiceSettings(Section):
    # The labels that name a service, in an alert or a series. The first one present wins.
    labels: Annotated[list[LabelName], Field(min_length=1)] = Field(
        default_factory=lambda: [
            "service",
            "service_name",
            "app",
            "deployment",
            "statefulset",
            "daemonset",
            "container",
            "job",
        ]
    )
    # Caller to callees.
    calls: dict[str, list[str]] = Field(default_factory=dict)
    # A Jaeger that traces these services, for its call graph.
    jaeger: ServerSettings | None = None
    baseline: Period = 3600
    change_window: Period = 1800
    keep_changes: Period = 7 * 86400

"""Metrics and the call graph of running services."""

import re
from typing import Annotated, Literal
from urllib.parse import urlsplit

from pydantic import AfterValidator, Field

from domain.labels import SERVICE_LABELS
from domain.places import LEVELS
from domain.query_templates import check
from infra.settings.connection import ConnectionSettings
from infra.settings.section import (
    Headers,
    OneOrMany,
    Period,
    Seconds,
    SecretUrl,
    Section,
    WebUrl,
)

Signal = Literal["latency", "errors", "availability", "saturation", "traffic", "other"]


def _label_name(name: str) -> str:
    if not re.fullmatch(r"[A-Za-z_][A-Za-z0-9_]*", name):
        raise ValueError("a label's name has only letters, digits and underscores")
    return name


def _promql(template: str) -> str:
    return check(template, fragments=("scope", "by", "window"))


LabelName = Annotated[str, AfterValidator(_label_name)]
WholePeriod = Annotated[Seconds, Field(ge=1)]
Count = Annotated[int, Field(ge=1)]


class ServerSettings(ConnectionSettings):
    """A server that is queried over HTTP, and the limits that protect it and us."""

    url: SecretUrl
    headers: Headers = Field(default_factory=dict)
    # For one query, and for how long the server may be silent while others wait in line.
    timeout: Period = 10
    # Per process, over all incidents.
    max_parallel: Count = 4
    max_response_bytes: Count = 8_000_000


class QuerySettings(Section):
    """A PromQL template whose result has a series for each service."""

    query: Annotated[str, AfterValidator(_promql)]
    # Default: read from the query's name.
    signal: Signal | None = None
    unit: str = ""
    # The result's label that names the service. Default: the first of `services.labels`.
    service_label: LabelName | None = None


class PrometheusSettings(ServerSettings):
    # Both by default follow from the server's scrape interval.
    step: WholePeriod | None = None
    rate_window: WholePeriod | None = None
    max_series: Count = 1000
    # An alert that has one of these labels is compared only with series that share its value.
    scope_labels: Annotated[tuple[LabelName, ...], OneOrMany] = LEVELS
    default_queries: bool = True
    queries: dict[str, QuerySettings] = Field(default_factory=dict)
    kubernetes: bool = True


class TraceSettings(ServerSettings):
    api: Literal["jaeger", "tempo"] = "jaeger"
    # For one incident, over all the searches.
    max_traces: Annotated[int, Field(ge=20)] = 400
    # Where people open a trace, with `$trace` for its id. Default for Jaeger: its own page.
    trace_url: WebUrl | None = None

    def link(self, trace: str) -> str | None:
        if self.trace_url or self.api != "jaeger":
            return self.trace_url and self.trace_url.replace("$trace", trace)
        url = urlsplit(self.url.get_secret_value())
        return f"{url.scheme}://{url.netloc.rpartition('@')[2]}{url.path.rstrip('/')}/trace/{trace}"


class ServiceSettings(Section):
    # The labels that name a service, in an alert or a series. The first one present wins.
    labels: Annotated[tuple[LabelName, ...], OneOrMany, Field(min_length=1)] = SERVICE_LABELS
    # Caller to callees.
    calls: dict[str, Annotated[list[str], OneOrMany]] = Field(default_factory=dict)
    # A Jaeger that traces these services, for its call graph.
    jaeger: ServerSettings | None = None
    baseline: WholePeriod = 3600
    change_window: WholePeriod = 1800
    keep_changes: WholePeriod = 7 * 86400

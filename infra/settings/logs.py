"""Where logs are read, and what their lines are known to mean."""

import re
from typing import Annotated, Literal

from pydantic import AfterValidator, Field

from domain.diagnosis import FaultKind
from domain.places import LEVELS
from domain.query_templates import check
from infra.settings.section import LocalPath, OneOrMany, Period, Section, Zone
from infra.settings.services import Count, LabelName, ServerSettings


def _logql(template: str) -> str:
    return check(template)


def _regular_expression(pattern: str) -> str:
    try:
        re.compile(pattern)
    except re.error as error:
        raise ValueError(f"is no regular expression: {error}") from None
    return pattern


LogSelector = Annotated[str, AfterValidator(_logql)]


class LokiSettings(ServerSettings):
    # Default: the first of the labels that commonly name a service to have any lines.
    selector: LogSelector | None = None
    # Default: by namespace, pod and container, in Kubernetes' spelling or in OpenTelemetry's.
    pod_selector: LogSelector | None = None
    # An alert that has one of these labels is not shown streams with another value of it.
    scope_labels: Annotated[tuple[LabelName, ...], OneOrMany] = LEVELS
    max_lines: Count = 5000


_Fields = Annotated[tuple[str, ...], OneOrMany, Field(min_length=1)]


class ElasticsearchSettings(ServerSettings):
    """Also OpenSearch. The default fields are those of ECS, OpenTelemetry and Fluent Bit."""

    index: Annotated[str, Field(pattern=r"^[^/?#\s]+$")] = "logs-*,filebeat-*,logstash-*"
    time_field: str = "@timestamp"
    # Of each list, the first that a document has counts.
    message_fields: _Fields = ("message", "body.text", "body", "log")
    level_fields: _Fields = ("log.level", "severity_text", "severityText", "level")
    service_fields: _Fields = (
        *("service.name", "resource.attributes.service.name", "kubernetes.labels.app"),
        *("kubernetes.container.name", "kubernetes.container_name"),
    )
    pod_fields: _Fields = (
        *("kubernetes.pod.name", "kubernetes.pod_name", "resource.attributes.k8s.pod.name"),
    )
    # By an alert's label. A document with another value in one of these fields is not shown.
    scope_fields: dict[str, _Fields] = {  # noqa: RUF012
        "env": (
            *("service.environment", "labels.env", "env", "environment"),
            "resource.attributes.deployment.environment",
            "resource.attributes.deployment.environment.name",
        ),
        "region": ("cloud.region", "resource.attributes.cloud.region"),
        "cluster": ("orchestrator.cluster.name", "resource.attributes.k8s.cluster.name"),
        "namespace": (
            *("kubernetes.namespace", "kubernetes.namespace_name"),
            "resource.attributes.k8s.namespace.name",
        ),
    }
    # 10,000 is the most that an index gives by default.
    max_lines: Annotated[int, Field(ge=1, le=10_000)] = 5000


class ComplaintSettings(Section):
    """What an error means when it matches the pattern, in any case."""

    pattern: Annotated[str, Field(min_length=1), AfterValidator(_regular_expression)]
    kind: FaultKind
    blames: Literal["dependency", "service"] = "dependency"
    # The dependency. Default: the pattern's group named `host`, or what the line names.
    component: str | None = None


class LogSettings(Section):
    # Service name to a file or a glob.
    files: dict[str, LocalPath] = Field(default_factory=dict)
    # Of times with no zone: in all files, and by service. Default: this machine's.
    timezone: Zone | None = None
    timezones: dict[str, Zone] = Field(default_factory=dict)
    timeout: Period = 15
    max_parallel: Count = 2
    # Of one service's files together, counted from their ends.
    max_bytes: Count = 64_000_000
    complaints: list[ComplaintSettings] = Field(default_factory=list)

"""What a recording keeps of a span. Any other attribute may hold a user's data or a secret."""

from collections.abc import Mapping
from dataclasses import replace

from domain.places import SPELLINGS
from domain.sql_text import without_values
from evidence.traces.spans import Span

# OpenTelemetry's stable names stand beside those that they replace.
_ANALYSED = frozenset({
    *(name for names in SPELLINGS.values() for name in names),
    # The process.
    "service.name", "service.namespace", "service.version", "service.instance.id", "host.name",
    "container.image.tag", "k8s.pod.name", "k8s.node.name", "k8s.container.name",
    "k8s.deployment.name", "k8s.statefulset.name", "k8s.daemonset.name", "cloud.availability_zone",
    "component", "istio.namespace",
    # The other end.
    "peer.service", "service.peer.name", "server.address", "server.port", "net.peer.name",
    "net.peer.port", "network.peer.address", "network.peer.port", "net.peer.ip", "upstream_cluster",
    "server.service.name",
    # The call.
    "http.route", "http.request.method", "http.method", "rpc.system.name", "rpc.system",
    "rpc.service", "rpc.method", "db.system.name", "db.system", "db.namespace", "db.name",
    "db.operation.name", "db.operation", "db.collection.name", "db.sql.table", "messaging.system",
    "messaging.operation.type", "messaging.operation.name", "messaging.operation",
    "messaging.destination.name", "messaging.destination", "messaging.consumer.group.name",
    "messaging.kafka.consumer.group", "tenant", "tenant.id", "tenant_id",
    # How it ended.
    "http.response.status_code", "http.status_code", "rpc.response.status_code",
    "rpc.grpc.status_code", "db.response.status_code", "error.type", "rpc.status_code",
    "rpc.connect_rpc.error_code",
})  # fmt: skip


def as_recorded(span: Span) -> Span:
    # Some drivers name a span by its whole statement.
    is_query = span.attributes.keys() & {"db.system", "db.system.name"}
    return replace(
        span,
        name=without_values(span.name) if is_query else span.name,
        attributes=_analysed(span.attributes),
        resource=_analysed(span.resource),
    )


def _analysed(attributes: Mapping[str, str]) -> dict[str, str]:
    return {name: value for name, value in attributes.items() if name in _ANALYSED}

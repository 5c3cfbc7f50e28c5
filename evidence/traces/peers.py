"""What a client's span tells of the other end: its name, and how the call ended."""

import re

from evidence.knowledge import words
from evidence.traces.spans import Span, http_status

_CALLING = ("client", "producer")
# These look a key up, so no command of theirs can have a bad plan or lack an index.
_KEY_VALUE_STORES = ("redis", "valkey", "memcached")
# gRPC's counterparts of HTTP's 4xx, and the codes that only a server's handler gives.
_GRPC_REFUSALS = ("3", "5", "6", "7", "8", "9", "11", "16")
_GRPC_FAILURES = ("2", "13", "15")
_GRPC_NUMBERS = {
    name: str(number)
    for number, name in enumerate((
        "OK", "CANCELLED", "UNKNOWN", "INVALID_ARGUMENT", "DEADLINE_EXCEEDED", "NOT_FOUND",
        "ALREADY_EXISTS", "PERMISSION_DENIED", "RESOURCE_EXHAUSTED", "FAILED_PRECONDITION",
        "ABORTED", "OUT_OF_RANGE", "UNIMPLEMENTED", "INTERNAL", "UNAVAILABLE", "DATA_LOSS",
        "UNAUTHENTICATED",
    ))
} | {"CANCELED": "1"}  # fmt: skip
# OpenTelemetry's present name first, then those that it replaces.
_PEER_NAMES = ("server.service.name", "service.peer.name", "peer.service")
_STATUS_NAMES = (
    *("rpc.status_code", "rpc.response.status_code"),
    *("rpc.grpc.status_code", "rpc.connect_rpc.error_code"),
)
_NO_REASON = re.compile(r"(?:HTTP 5\d\d)?")
_CANCELLED = re.compile(r"cancell?ed", re.IGNORECASE)


def peer_of(span: Span) -> str | None:
    """The name that a client's span gives to what it called."""
    known = span.attributes
    if not known or (span.kind and span.kind not in _CALLING):
        return None
    peer = next(filter(None, map(known.get, _PEER_NAMES)), None)
    if not peer and span.kind:
        host = known.get("server.address") or known.get("net.peer.name")
        host = host or known.get("upstream_cluster", "").partition("||")[2]
        # Inside a cluster, the label before the namespace is the service. An address names nothing.
        inner, in_cluster, _ = f"{host}.".partition(".svc.")
        peer = inner.split(".")[-2:][0] if in_cluster else host
        peer = peer if peer[:1].isalpha() and ":" not in peer and peer != "localhost" else None
    return peer if peer != span.service else None


def is_query(span: Span) -> bool:
    system = span.attributes.get("db.system.name") or span.attributes.get("db.system")
    return bool(system) and system not in _KEY_VALUE_STORES


def is_poll(span: Span) -> bool:
    """It waits for a message, so it is longest when there is least to do."""
    known = span.attributes
    return (known.get("messaging.operation.type") or known.get("messaging.operation")) == "receive"


def was_served(span: Span) -> bool:
    """Whether a status code says so. A span with none may have failed unmarked."""
    return span.error is None and (http_status(span.attributes)[:1] == "2" or _grpc(span) == "0")


def was_refused(span: Span) -> bool:
    return http_status(span.attributes)[:1] == "4" or _grpc(span) in _GRPC_REFUSALS


def got_server_error(span: Span) -> bool:
    return http_status(span.attributes)[:1] == "5" or _grpc(span) in _GRPC_FAILURES


def got_no_answer(span: Span) -> bool:
    said = span.error or ""
    if words("own_pool").search(said):
        return False
    # The database itself may have cut a query short.
    is_late = timed_out(span) and not is_query(span)
    return is_late or _grpc(span) == "14" or bool(words("no_answer").search(said))


def timed_out(span: Span) -> bool:
    return _grpc(span) == "4" or bool(words("timeout").search(span.error or ""))


def gives_no_reason(span: Span) -> bool:
    return bool(_NO_REASON.fullmatch(span.error or ""))


def was_cancelled(span: Span) -> bool:
    said = span.error or ""
    return _grpc(span) == "1" or bool(_CANCELLED.search(said) and not words("timeout").search(said))


def _grpc(span: Span) -> str:
    """The status code's number, which the stable conventions give by its name."""
    code = next(filter(None, map(span.attributes.get, _STATUS_NAMES)), "")
    return _GRPC_NUMBERS.get(code.upper(), code)

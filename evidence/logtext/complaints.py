"""Recognises what a log line says of a dependency, and which one it speaks of."""

import ipaddress
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from itertools import chain

from domain.diagnosis import FaultKind
from evidence.logtext.events import Event
from infra.settings.logs import ComplaintSettings


def _row(kind: FaultKind, of_dependency: bool, *patterns: str) -> ComplaintSettings:
    blames = "dependency" if of_dependency else "service"
    return ComplaintSettings.model_validate(
        {"pattern": "|".join(patterns), "kind": kind, "blames": blames}
    )


# The first that matches counts, so a cause stands above the symptoms that are printed with it.
_COMPLAINTS = (
    _row("disk_full", True, r"could not (?:extend|write to) file.{0,200}no space left"),
    _row("disk_full", False, "no space left on device|ENOSPC|disk (?:is full|quota exceeded)"),
    _row("memory", True, "OOM command not allowed|used memory > 'maxmemory'"),
    _row("oom", False, "OutOfMemory(?:Error|Exception)|heap out of memory|runtime: out of memory"),
    _row("port_conflict", False, r"address already in use|EADDRINUSE|port \d+ was already in use"),
    _row(
        "connections",
        True,
        "too many (?:clients|connections)|remaining connection slots|max_user_connections",
        "max number of clients reached",
    ),
    _row("read_only", False, "read-only file system"),
    _row(
        "read_only",
        True,
        "in a read-only transaction|read.only (?:option|replica|slave|mode)|NotWritablePrimary",
    ),
    _row(
        "lock",
        True,
        r"\block (?:wait )?timeout|deadlock (?:detected|found)|could not obtain lock",
        r"still waiting for \w+Lock",
    ),
    _row(
        "credentials",
        False,
        r"authentication failed|access denied for user|login failed for user|WRONGPASS|\bNOAUTH\b",
        "invalid username-password pair|ACCESS_REFUSED",
    ),
    _row(
        "certificate",
        True,
        "certificate (?:has expired|verify failed|is not valid|signed by unknown)|x509: ",
        "CERT_HAS_EXPIRED|PKIX path|CertificateExpired",
    ),
    _row(
        "dns",
        False,
        r"no such host|UnknownHost|\bENOTFOUND\b|EAI_AGAIN|name or service not known",
        "failure in name resolution|could not (?:translate|resolve) host|name does not resolve",
        "host not found|DNS resolution failed|produced zero addresses",
    ),
    _row("permission", False, r"permission denied|\bEACCES\b|operation not permitted"),
    _row(
        "down",
        True,
        r"connection (?:to \S{1,300} )?refused|ECONNREFUSED|actively refused|no route to host",
        "EHOSTUNREACH|no healthy upstream|no live upstreams|database system is shutting down",
        "can't connect to (?:mysql )?server|communications link failure|UnableToConnect",
        r"connection to node \S+ \(\S+\) could not be established",
    ),
    # The service's own pool, which a server that is down empties too.
    _row(
        "connections",
        False,
        "connection is not available, request timed out|QueuePool limit of|pool (?:has been|is) "
        "exhausted|connection pool (?:timeout|exhausted)|timeout acquiring a connection",
        r"(?:obtain|fetch)(?:ing)? a (?:new )?connection from the (?:connection )?pool",
    ),
    _row("slow", True, r"(?:timed ?out|timeout|\btime out)(?![=_'])|deadline.?exceeded"),
    _row("errors", True, r"(?:HTTP|status|code|returned|answered)\W{1,3}5\d\d\b|\bunavailable\b"),
)

_NAME = r"(?P<host>[A-Za-z0-9][\w.-]{0,252})"
_PORT = r"(?P<port>\d{2,5})\b"
# A time of day and a line of source look like a host and its port.
_NO_HOST = r"(?:[\d-]{10}T)?\d\d?:|[\w.-]{1,80}\.(?:go|py|[cm]?js|ts|java|kt|cs|rb|rs|php):"
_ADDRESSES = [
    re.compile(pattern)
    for pattern in (
        rf"lookup {_NAME}(?= on \S+:|: (?:no such host|i/o timeout|[Tt]emporary|server misb))",
        rf"(?:ENOTFOUND|EAI_AGAIN|UnknownHostException:|resolution failed for) {_NAME}",
        rf"""(?:host name|resolve host:?|in upstream) ["']?{_NAME}""",
        # A bare host= is a log's own field, and names the writer or the site that was asked for.
        rf"""(?:(?<=[(`])host=|host=(?=\S+ port=)|server (?:at|on) )["']?{_NAME}"""
        rf"""(?:.{{0,60}}?port[= ]["']?{_PORT})?""",
        rf"\w://(?!unix:)(?:[^/@\s]{{0,300}}@)?{_NAME}(?::{_PORT})?",
        # Go names the caller first, as in 10.0.0.1:51234->10.0.0.2:5432. Java writes name/address.
        rf"(?:(?:->|ipv4:|refused:|upstream:) ?"
        rf"|(?:refused|refused it\.|timed out|known|node -?\d+) \("
        rf"|\b(?:tcp[46]?|[Tt]o|at|on|upstream|ECONNREFUSED|ETIMEDOUT) )(?!{_NO_HOST}){_NAME}"
        rf"(?:/[\d.]{{7,15}}|/<unresolved>)?:{_PORT}(?!->)",
    )
]
# Neither a driver's pointer to its documentation nor a referrer is an address that was called.
_ADVICE = re.compile(
    r"(?i)\b(?:(?:please|see|visit|refer to|more info\w*)\b[^\"]{0,160}?|referr?er\W{1,4})"
    r"https?://\S+"
)
_ANSWERED = re.compile(
    r"code = (?:Internal|Unknown|FailedPrecondition)\b|\[500\]|\b500 Internal|\b500 ?: "
)
ENGINES = {
    "postgres": re.compile(
        r"(?i)postgres|psycopg|\bpgx?\b|\bpq:|psql|npgsql|too many clients|connection slots"
        r"|read-only transaction|due to lock timeout|\b5432\b"
    ),
    "mysql": re.compile(
        r"(?i)mysql|mariadb|lock wait timeout|access denied for user|communications link|\b3306\b"
    ),
    "redis": re.compile(
        r"(?i)redis(?!trib|cov|patch|play)|valkey|jedis|WRONGPASS|OOM command|number of clients"
        r"|\b6379\b"
    ),
    "mongo": re.compile(r"(?i)mongo|\b27017\b"),
}


@dataclass(frozen=True)
class Complaint:
    kind: FaultKind
    # False where it is the writer of the line that must be mended, as with a wrong password.
    blames_dependency: bool
    host: str | None
    port: int | None
    # A key of ENGINES, where a driver, a port or a server's wording gives it away.
    engine: str | None
    # It came in another service's answer, so the call that failed was not the writer's own.
    is_relayed: bool = False

    @property
    def host_name(self) -> str | None:
        """The host, unless it is a mere address. A cluster's Service goes by its bare name."""
        if not self.host or self.host == "localhost" or _is_address(self.host):
            return None
        inner, in_cluster, _ = f"{self.host}.".partition(".svc.")
        return inner.split(".")[-2:][0] if in_cluster else self.host


def complaint_in(text: str, added: Iterable[ComplaintSettings] = ()) -> Complaint | None:
    """`text` is an error's gist. Rows from the settings come before the built-in ones."""
    text = _ADVICE.sub("", text[:2000])
    for row in (*added, *_COMPLAINTS):
        if said := re.search(row.pattern, text, re.IGNORECASE):
            found = (match.groupdict() for form in _ADDRESSES if (match := form.search(text)))
            address = said.groupdict() if said.groupdict().get("host") else next(found, {})
            return Complaint(
                row.kind,
                row.blames == "dependency",
                row.component or (address.get("host") or "").rstrip(".") or None,
                int(address["port"]) if (address.get("port") or "").isdecimal() else None,
                engine_in(text),
                bool(_ANSWERED.search(text, 0, said.start())),
            )
    return None


def complaint_of(event: Event, added: Sequence[ComplaintSettings] = ()) -> Complaint | None:
    """The record above a stack trace may name whom the call was for, and its frames the driver."""
    lines = event.unfolded
    own, of_record = complaint_in(event.gist, added), complaint_in(lines[0], added)
    if not (complaint := own or of_record):
        return None
    # A driver may name the host in the middle of a chain whose root is a bare socket error.
    causes = (complaint_in(line, added) for line in lines if line.startswith("Caused by"))
    if named := next((one for one in chain([own, of_record], causes) if one and one.host), None):
        engine = complaint.engine or named.engine
        complaint = replace(complaint, host=named.host, port=named.port, engine=engine)
    return replace(complaint, engine=complaint.engine or engine_in(" ".join(lines[:6])))


def engine_in(text: str) -> str | None:
    return next((name for name, signs in ENGINES.items() if signs.search(text)), None)


def _is_address(host: str) -> bool:
    try:
        ipaddress.ip_address(host)
    except ValueError:
        return False
    return True

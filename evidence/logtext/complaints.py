"""Recognises what a log line says of a dependency, and which one it speaks of."""

import ipaddress
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from itertools import chain

from domain.diagnosis import FaultKind
from evidence.knowledge import built_in
from evidence.knowledge.format import ClientError
from evidence.logtext.events import Event
from infra.settings.logs import ComplaintSettings

_NAME = r"(?P<host>[A-Za-z0-9][\w.-]{0,252})"
_PORT = r"(?P<port>\d{2,5})\b"
# A time of day and a line of source look like a host and its port.
_NO_HOST = r"(?:[\d-]{10}T)?\d\d?:|[\w.-]{1,80}\.(?:go|py|[cm]?js|ts|java|kt|cs|rb|rs|php):"
_ADDRESSES = [
    re.compile(pattern)
    for pattern in (
        rf"lookup {_NAME}(?= on \S+:|: (?:no such host|i/o timeout|[Tt]emporary|server misb))",
        rf"(?:ENOTFOUND|EAI_AGAIN|UnknownHostException:|resolution failed for) {_NAME}",
        rf"""(?:host name|resolve host:?|in upstream|bad address) ["']?{_NAME}""",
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
_ENGINES = ("postgres", "mysql", "redis", "mongo")


@dataclass(frozen=True)
class Complaint:
    kind: FaultKind
    # False where it is the writer of the line that must be mended, as with a wrong password.
    blames_dependency: bool
    host: str | None
    port: int | None
    # The kind of database, where a driver, a port or a server's wording gives it away.
    engine: str | None
    # It came in another service's answer, so the call that failed was not the writer's own.
    is_relayed: bool = False
    # The knowledge file that holds this wording.
    software: str | None = None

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
    for row in (*added, *built_in().errors):
        if said := re.search(row.pattern, text, re.IGNORECASE):
            address = said.groupdict() if said.groupdict().get("host") else _address_in(text)
            return Complaint(
                row.kind,
                row.blames == "dependency",
                row.component or (address.get("host") or "").rstrip(".") or None,
                int(address["port"]) if (address.get("port") or "").isdecimal() else None,
                engine_in(text),
                bool(_ANSWERED.search(text, 0, said.start())),
                row.software if isinstance(row, ClientError) else None,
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


def host_in(text: str) -> str | None:
    """The name or address that an error says was called, whatever went wrong."""
    return _address_in(_ADVICE.sub("", text[:2000])).get("host")


def called_by(event: Event) -> tuple[str | None, str | None]:
    """The host and the port, as they are written. Much quicker than the whole complaint."""
    found = _address_in(event.gist[:2000]) or _address_in(event.lines[0][:2000])
    return found.get("host"), found.get("port")


def _address_in(text: str) -> dict[str, str]:
    return next((match.groupdict() for form in _ADDRESSES if (match := form.search(text))), {})


def engine_in(text: str) -> str | None:
    known = filter(None, map(built_in().named, _ENGINES))
    return next((one.name for one in known if one.recognise.signs.search(text)), None)


def _is_address(host: str) -> bool:
    try:
        ipaddress.ip_address(host)
    except ValueError:
        return False
    return True

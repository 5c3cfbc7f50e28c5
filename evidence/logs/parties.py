"""Finds the component that a complaint is about, by the name that alerts and settings use."""

import re
from collections.abc import Callable
from urllib.parse import urlsplit

from domain.names import is_named_for, key_of, spelt_as
from evidence.knowledge import knowledge_of
from evidence.logs.reach import WORKS_WITH_ONE, below, known_names, role_of, software_of
from evidence.logtext.complaints import Complaint, engine_in, host_in
from evidence.logtext.events import Event
from infra.settings import Settings

_DATABASE = re.compile(r"(?i)(?<![a-z])(?:db|database)(?![a-z])")
# As in cinderclient.exceptions, InventoryClient.java and ledger_client.py.
_CLIENT = re.compile(r"(?i)(?<![a-z])([a-z]{3,40}?)[-_]?(?:service)?(?:api|feign)?client")
# api.stripe.com is not the service `api`.
_PUBLIC = re.compile(r"[\w-]+\.[\w-]+\.(?:com|net|org|io)")
_ANY_CLIENT = {"http", "web", "rest", "api", "rpc", "grpc", "base", "async", "service"}
_SERVERS = ("pool", "database", "cache", "broker")
# The lines at each end of a stack trace, one of which is where it was thrown.
_INNERMOST = 6


def is_database(name: str) -> bool:
    return bool(_DATABASE.search(name) or engine_in(name)) and not WORKS_WITH_ONE.search(name)


def party_of(complaint: Complaint, text: str, service: str, settings: Settings) -> str | None:
    """None if the line does not say. A database's own log is about the database."""
    needed = settings.services.calls.get(service, [])
    known = [name for name in known_names(settings) if name != service]
    if host := complaint.host_name:
        first = host.partition(".")[0]
        if _PUBLIC.fullmatch(host) and not (is_database(first) or software_of(first, settings)):
            first = host
        return spelt_as(first, [*known, service]) or _database_at(complaint, settings) or host
    if is_database(service):
        return service
    if found := _database_at(complaint, settings):
        return found
    if software := _software_called(complaint, text, service, settings):
        own = [name for name in known if software_of(name, settings) == software]
        plain = [
            name
            for name in known
            if _DATABASE.search(name) and name not in settings.databases
            if role_of(software, settings) == "database"
        ]
        others = [n for n in known if not is_database(n) and not software_of(n, settings)]
        ties: tuple[Callable[[str], bool], ...] = (
            lambda name: name in needed,
            lambda name: is_named_for(name, service),
            lambda name: not any(is_named_for(name, other) for other in others),
        )
        tied = (list(filter(is_tied, names)) for is_tied in ties for names in (own, plain))
        return _only(next(filter(None, tied), [software]))
    # Not in a path: /orders says what was asked of this service, not whom it called.
    named = [name for name in known if re.search(rf"(?i)(?<![\w/-]){re.escape(name)}\b(?!-)", text)]
    return _only([name for name in named if name in needed] or named)


def mentioned_in(event: Event, service: str, settings: Settings) -> list[str]:
    """The known components that an error names by an address, or by their client library."""
    names, lines = known_names(settings), event.unfolded
    inner = " ".join(line[:300] for line in (*lines[1:_INNERMOST], *lines[1:][-_INNERMOST:]))
    text = f"{event.gist[:1000]} {inner}"
    found = [spelt_as((host_in(event.gist) or "").partition(".")[0], names)]
    # One library may serve several programs, as with cinder-api and cinder-volume.
    libraries = {key_of(word) for word in _CLIENT.findall(text)} - _ANY_CLIENT
    found += [name for name in names if re.split(r"[\W_]", key_of(name))[0] in libraries]
    for software in knowledge_of(settings).software:
        if software.role in _SERVERS and software.recognise.signs.search(text):
            found.append(_only([n for n in names if software_of(n, settings) == software.name]))
    # What it says of its own callers would make the two depend on each other.
    named = dict.fromkeys(filter(None, found))
    return [name for name in named if service not in below([name], settings)]


def _software_called(
    complaint: Complaint, text: str, service: str, settings: Settings
) -> str | None:
    knowledge = knowledge_of(settings)
    worded = knowledge.named(complaint.software)
    if worded and worded.role in _SERVERS:
        return worded.name
    if complaint.engine == "postgres" and complaint.kind == "down":
        # What refuses the connection is the pooler, where the service connects through one.
        needed = settings.services.calls.get(service, [])
        is_other_port = complaint.port and complaint.port != 5432 and settings.databases
        for name in known_names(settings) if is_other_port else needed:
            if name != service and role_of(name, settings) == "pool":
                return software_of(name, settings)
    servers = (one for one in knowledge.software if one.role in _SERVERS)
    signs = (one.name for one in servers if one.recognise.signs.search(text[:1000]))
    return complaint.engine or next((n for n in signs if n != software_of(service, settings)), None)


def _database_at(complaint: Complaint, settings: Settings) -> str | None:
    def is_there(url: str) -> bool:
        host, _, port = urlsplit(url).netloc.rpartition("@")[2].lower().partition(":")
        is_at_port = port == str(complaint.port or "") or not (port or complaint.host_name is None)
        return host == key_of(complaint.host) and is_at_port

    databases = settings.databases.items()
    return _only([name for name, own in databases if is_there(own.url.get_secret_value())])


def _only(names: list[str]) -> str | None:
    return names[0] if len(names) == 1 else None

"""Words a database's snapshot as findings, and matches databases to an alert's labels."""

import re
from collections.abc import Iterable, Mapping
from urllib.parse import urlsplit

from pydantic import BaseModel

from domain.clock import stamp_of_seconds
from domain.diagnosis import Claim, Health
from domain.findings import Evidence, Finding
from domain.incidents import Subject
from domain.labels import host_of
from domain.names import is_named_for, key_of
from evidence.databases.faults import Fault, Topic, faults_of
from evidence.findings import dependency, finding, one_of_its_calls, unchecked
from evidence.knowledge import built_in
from evidence.prometheus.links import metric_names
from infra.databases.snapshot import Session, Snapshot
from infra.settings import Settings
from infra.settings.databases import DatabaseSettings, Engine
from infra.settings.section import matches

SOURCE = "databases"

# How the names of each engine's metrics and alert rules begin.
_PREFIXES: dict[Engine, str] = {
    "postgres": r"pg_|postgres|cnpg",
    "mysql": r"mysql|mariadb",
    "redis": r"redis|valkey",
}
_NAME_LABELS = ("database", "db", "service", "app", "job", "instance", "statefulset", "alias")
# Exporters put the address of what they watch in these.
_ADDRESS_LABELS = ("server", "addr", "target")
_TOPICS: dict[Topic, str] = {
    "down": r"down|_up\b",
    "lock": r"lock",
    "connections": r"connect|clients|backends|stat_activity_count",
    "transaction": r"transaction|_tx_|xact|long.?running|slow.?quer|dead.?tup|vacuum|wraparound",
    "statement": r"slow|latenc|duration|seq.?scan|statement",
    "replication": r"replica|slave|standby|_lag|link",
    "read_only": r"read.?only|recovery|master|primary|promot",
    "memory": r"memory|evict",
    "saving": r"rdb|aof|backup|save|persist",
}


class Seen(BaseModel):
    """A database's snapshot, with what the settings say of its part in an alert."""

    snapshot: Snapshot
    # The alert is about the database itself.
    is_alerted: bool = False
    # The components in trouble, and those of them that are known to call it.
    services: list[str] = []
    callers: list[str] = []


def words_of(subject: Subject) -> list[str]:
    return [subject["labels"].get("alertname") or subject["title"], *metric_names(subject)]


def alerted_databases(subject: Subject, databases: Mapping[str, DatabaseSettings]) -> list[str]:
    """By `match`, by name, by address, or as the only one of the engine that the alert reads."""
    labels, words = subject["labels"], words_of(subject)
    named = {key_of(labels.get(label)) for label in _NAME_LABELS}
    named |= {re.sub(r"[-_]?(exporter|metrics)$", "", name) for name in named}
    found = [
        name
        for name, own in databases.items()
        if (matches(own.match, labels, subject["severity"]) if own.match else key_of(name) in named)
    ]
    if found:
        return found
    of_engine = {
        name: own
        for name, own in databases.items()
        if not own.match and any(re.match(_PREFIXES[own.engine], w.lower()) for w in words)
    }
    watched = [labels[label] for label in _ADDRESS_LABELS if label in labels]
    addresses = [*watched, labels.get("instance", "")]
    found = [name for name, own in of_engine.items() if any(_is_at(own, a) for a in addresses)]
    # An exporter beside its server knows it as localhost, which rules nothing out.
    is_elsewhere = any(map(host_of, watched))
    return found or (list(of_engine) if len(of_engine) == 1 and not is_elsewhere else [])


def _is_at(own: DatabaseSettings, address: str) -> bool:
    place = urlsplit(own.url.get_secret_value()).netloc.rpartition("@")[2].lower()
    host = host_of(place)
    return address.rpartition("//")[2] == place or bool(host and host == host_of(address))


def with_callees(services: Iterable[str], settings: Settings) -> set[str]:
    calls = {key_of(name): callees for name, callees in settings.services.calls.items()}
    for name in (found := list(dict.fromkeys(map(key_of, services)))):
        found += {*map(key_of, calls.get(name, ()))} - {*found}
    return set(found)


def _belongs(session: Session, services: Iterable[str]) -> bool:
    """A database is often shared, so its name counts only for a session that has no other."""
    names = (session.application or session.database, session.user)
    return any(is_named_for(name, service) for name in names for service in services)


def evidence_of(name: str, seen: Seen, subject: Subject) -> Evidence:
    """Nothing is told of a database that no component in trouble uses."""
    snapshot, services = seen.snapshot, set(seen.services) - {key_of(name)}
    clients = {(s.application, s.user, s.database): s for s in snapshot.sessions}.values()
    users = set(seen.callers) | {
        service
        for service in services
        if seen.is_alerted
        or is_named_for(name, service)
        or any(_belongs(s, [service]) or is_named_for(s.database, service) for s in clients)
    }
    pooler = _pooler_among(seen)
    # Where other services are in trouble and none uses it, it may be another pooler's server.
    if pooler and (users or services == {pooler}):
        users.add(pooler)
    evidence = Evidence(findings=[], unchecked=[])
    if not (users or seen.is_alerted or key_of(name) in seen.services):
        return evidence
    evidence["dependencies"] = [
        dependency(user, name, "watches") if seen.is_alerted else one_of_its_calls(user, name)
        for user in sorted(users)
    ]
    hidden = {"other": [snapshot.error], "full": ["who holds its connections"]}
    if gaps := hidden.get(snapshot.failure or "", snapshot.hidden):
        evidence["unchecked"].append(unchecked(SOURCE, name, f"{name}: {'; '.join(gaps)}"))
    if snapshot.failure == "other":
        return evidence

    words = " ".join(words_of(subject)).lower() if seen.is_alerted else ""
    topics = {topic for topic, pattern in _TOPICS.items() if re.search(pattern, words)}
    by_topic: dict[Topic, list[tuple[Fault, float | None]]] = {}
    for fault in faults_of(name, snapshot, pooler):
        if not fault.is_usual or fault.topic in topics:
            by_topic.setdefault(fault.topic, []).append((fault, _share(fault, seen, topics, users)))
    # Another client's graver fault must not hide the one that holds up the service.
    felt = (max(own, key=lambda one: (0, None, 1).index(one[1])) for own in by_topic.values())
    evidence["findings"] = [_finding(name, seen, fault, share, pooler) for fault, share in felt]
    if not evidence["findings"]:
        others = [one for one in clients if not _belongs(one, users)]
        well = [Health(component=name, respect="serving" if others else "running")]
        summary, data = _in_order(name, snapshot), {"service": name}
        evidence["findings"].append(finding(SOURCE, name, "clean", summary, data, healthy=well))
    return evidence


def _pooler_among(seen: Seen) -> str | None:
    """The pooler in front of a PostgreSQL server, if one is among the components in trouble."""
    known = ((name, built_in().recognised_in(name)) for name in (*seen.callers, *seen.services))
    poolers = (name for name, one in known if one and one.role == "pool" and "exporter" not in name)
    return next(poolers, None) if seen.snapshot.engine == "postgres" else None


def _share(fault: Fault, seen: Seen, topics: set[Topic], users: set[str]) -> float | None:
    """1 if the fault is what the alert measures or holds up its service, 0 if not, else None."""
    sessions = seen.snapshot.sessions
    if topics:
        shows_in = {fault.topic}
        if fault.topic == "lock" and len(fault.victims or ()) > len(sessions) / 2:
            shows_in |= {"connections", "transaction"}
        # An exporter that is turned away says that its server is down.
        if fault.topic == "connections" and fault.harm == "fails":
            shows_in.add("down")
        return float(not topics.isdisjoint(shows_in))
    if fault.harm == "none":
        return 0
    if fault.victims is None or seen.is_alerted:
        return None
    if any(_belongs(session, users) for session in fault.victims):
        return 1
    # Their sessions can be told apart, and it is others that wait.
    return 0 if any(_belongs(session, users) for session in sessions) else None


def _finding(
    name: str, seen: Seen, fault: Fault, share: float | None, pooler: str | None
) -> Finding:
    snapshot = seen.snapshot
    since = stamp_of_seconds(snapshot.at - fault.age) if fault.age else None
    is_read = share is not None and fault.topic != "down"
    is_read &= not (fault.is_usual or fault.is_inferred)
    claim = Claim(
        component=pooler if fault.topic == "pool" else name,
        kind=fault.kind,
        strength="proved" if is_read else "likely",
        since=since,
    )
    # Who holds the connections is worth telling, but far below the limit nothing is wrong.
    if fault.is_usual and fault.topic == "connections":
        claim["strength"] = "weak"
    if share is not None:
        claim["share"] = share
    # A call of under a second fails no request.
    if fault.topic == "statement" and snapshot.statements[0].now < 1:
        claim["signals"] = ["latency", "other"]
    if share or seen.is_alerted:
        claim["link"] = "traced"
    return finding(
        SOURCE,
        f"{name}-{fault.topic}",
        "context" if share == 0 else "fault",
        fault.statement,
        {"database": name, "engine": snapshot.engine},
        [fault.step] if fault.step and share != 0 else None,
        claim=claim,
        exhibits=fault.exhibits,
    )


def _in_order(name: str, snapshot: Snapshot) -> str:
    checked = "memory to spare, and no failed save" if snapshot.memory else "no blocked session"
    if any(session.waits_for for session in snapshot.sessions):
        checked = "no session blocked for long"
    is_blind = any("sessions" in one or "locks" in one for one in snapshot.hidden)
    checked = "no lock that Tocsin can see" if is_blind else checked
    used = "".join(f"{one.used:,} of {one.most:,} connections, " for one in snapshot.limits[:1])
    return f"{name} answers, with {used}{checked}."

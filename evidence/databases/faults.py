"""What is wrong in one snapshot."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Literal

from domain.diagnosis import FaultKind
from domain.exhibits import Exhibit, TableExhibit
from domain.wording import amount, counted, listed, span
from infra.databases.snapshot import ConnectionLimit, Session, Snapshot

Topic = Literal[
    "down", "lock", "connections", "pool", "statement", "transaction", "replication", "read_only",
    "memory", "saving",
]  # fmt: skip

# Busy servers always have short waits. All in seconds.
_LONG_LOCK = 3
_LONG_TRANSACTION = 60
_LONG_LAG = 30
# Clients come and go, so a server that turns them away is seldom seen quite full.
_FULL, _CROWDED = 0.95, 0.75
_MOST_ROWS = 8


@dataclass(frozen=True)
class Fault:
    topic: Topic
    kind: FaultKind
    statement: str
    # What it does to the server's clients. fails: it was seen to stop them. may: it would, if they
    # do what most do. none: it matters only to an alert about this very thing.
    harm: Literal["fails", "may", "none"]
    # How long it has been so, in seconds.
    age: float | None = None
    step: str | None = None
    exhibits: list[Exhibit] = field(default_factory=list)
    # The only sessions that it holds up. None if it concerns every client.
    victims: Sequence[Session] | None = None
    # It is within the usual, and worth telling only to an alert about it.
    is_usual: bool = False
    # It was inferred from what was read, and so proves nothing.
    is_inferred: bool = False


def faults_of(name: str, snapshot: Snapshot, pooler: str | None = None) -> list[Fault]:
    """A fault comes before those that it can cause. One of the topic `pool` is the pooler's.

    Of several with one topic, the gravest is first.
    """
    if snapshot.failure == "refused":
        return [Fault("down", "down", f"{name} takes no connections: {snapshot.error}.", "may")]
    if snapshot.failure == "full":
        told = f"{name} has run out of connections, and refused Tocsin's too: “{snapshot.error}”."
        return [Fault("connections", "connections", told, "fails")]
    checks = (_locks, _limits, _memory, _saving, _read_only, _replication, _transaction)
    faults = [fault for check in checks for fault in check(name, snapshot)]
    return [
        *faults,
        *(_pool(pooler, name, snapshot) if pooler else ()),
        *_statement(name, snapshot),
    ]


def client_of(session: Session) -> str:
    return session.application or session.user or session.host or "an unnamed client"


def _age(session: Session) -> float:
    return session.transaction_age or session.state_age or 0


def _described(session: Session) -> str:
    state = f", {session.state} for {span(_age(session))}" if session.state else ""
    verb = "running" if session.state == "active" else "after"
    query = f" {verb} “{session.query}”" if session.query else ""
    return f"{client_of(session)} (session {session.id}){state}{query}"


def _how_to_end(session: Session, snapshot: Snapshot) -> str:
    is_mysql = snapshot.engine == "mysql"
    command = f"KILL {session.id}" if is_mysql else f"SELECT pg_terminate_backend({session.id})"
    return f"Have {client_of(session)} finish its transaction, or roll it back with {command}."


def _locks(name: str, snapshot: Snapshot) -> Iterator[Fault]:
    by_id = {session.id: session for session in snapshot.sessions}
    waiting = [session for session in snapshot.sessions if session.waits_for]
    behind: defaultdict[int, list[Session]] = defaultdict(list)
    for session in waiting:
        for holder in session.blocked_by:
            behind[holder].append(session)

    def held_up_by(holder: Session) -> list[Session]:
        found = {holder.id: holder}
        for one in (queue := [holder]):
            new = {waiter.id: waiter for waiter in behind[one.id] if waiter.id not in found}
            found |= new
            queue += new.values()
        return queue[1:]

    roots = [by_id[id_] for id_ in list(behind) if id_ in by_id and not by_id[id_].waits_for]
    # Without the right to see a session's age, a queue behind it must do.
    roots = [r for r in roots if _age(r) >= _LONG_LOCK or (not r.state and len(behind[r.id]) > 1)]
    queues = [(root, held_up_by(root)) for root in roots]
    queues.sort(key=lambda queue: (len(queue[1]), _age(queue[0])), reverse=True)
    long_waits = [one for one in waiting if (one.state_age or 0) >= _LONG_LOCK]
    for root, victims in queues[:_MOST_ROWS]:
        is_brief = len(victims) == 1 and (victims[0].state_age or _LONG_LOCK) < _LONG_LOCK
        if not is_brief or _age(root) >= _LONG_TRANSACTION:
            yield _lock(name, snapshot, root, victims)
    if long_waits and not roots:
        yield _lock(name, snapshot, None, long_waits)


def _lock(name: str, snapshot: Snapshot, root: Session | None, victims: list[Session]) -> Fault:
    what = Counter(one.waits_for for one in victims).most_common(1)[0][0]
    what = what if " " in what else f"a lock on {what}"
    clients = listed([client for client, _ in Counter(map(client_of, victims)).most_common()])
    wait = "waits" if len(victims) == 1 else "wait"
    told = f"In {name}, {counted(len(victims), 'session')} of {clients} {wait} for {what}"
    first = max(victims, key=lambda one: one.state_age or 0)
    if root:
        told += f", held by {_described(root)}."
    else:
        older = [one for one in snapshot.sessions if _age(one) >= _age(first) and not one.waits_for]
        oldest = max((one for one in older if one.transaction_age), key=_age, default=None)
        told += f"; the oldest transaction is that of {_described(oldest)}." if oldest else "."
    # A schema change that waits makes readers queue, which the holder alone would have let by.
    if first.query and len(victims) > 1 and [v.query for v in victims].count(first.query) == 1:
        told += f" First in line is {_described(first)}."
    return Fault(
        "lock",
        "lock",
        told,
        "fails",
        # A transaction may be hours older than the first wait for it, but waiters time out.
        age=_age(root) if root and _age(root) < 3600 else first.state_age,
        step=_how_to_end(root, snapshot) if root else None,
        exhibits=[_sessions_table("Who blocks whom", [*filter(None, [root]), *victims])],
        victims=victims,
    )


def _limits(name: str, snapshot: Snapshot) -> Iterator[Fault]:
    fullest = sorted(snapshot.limits, key=lambda one: -one.used / max(one.most, 1))
    return (_connections(name, snapshot, limit) for limit in fullest[:_MOST_ROWS])


def _connections(name: str, snapshot: Snapshot, limit: ConnectionLimit) -> Fault:
    sessions = [one for one in snapshot.sessions if _counts_towards(limit, one)]
    groups = Counter((client_of(one), one.state) for one in sessions).most_common(_MOST_ROWS)
    is_full = limit.used >= min(_FULL * limit.most, max(limit.most - 1, 1))
    told = f"{name} has {limit.used:,} of {limit.most:,} connections in use ({limit.setting})"
    step = None
    if groups:
        (client, state), count = groups[0]
        told += f"; {client} holds {count:,}{state and f' {state}'}"
        step = f"Find why {client} holds {counted(count, 'connection')}; a restart frees them."
        own = [one for one in sessions if (client_of(one), one.state) == (client, state)]
        if state and (oldest := _age(max(own, key=_age))) >= 1:
            told += f", for up to {span(oldest)}"
    table = TableExhibit(
        type="table",
        title="Who holds the connections",
        columns=["client", "state", "connections"],
        rows=[[client, state, count] for (client, state), count in groups],
    )
    return Fault(
        "connections",
        "connections",
        f"{told}.",
        "fails" if is_full else "none",
        step=step,
        exhibits=[table],
        victims=sessions if limit.user or limit.database else None,
        is_usual=limit.used < _CROWDED * limit.most,
    )


def _pool(pooler: str, name: str, snapshot: Snapshot) -> Iterator[Fault]:
    """A pool is one user's connections to one database. With room, it would have an idle one."""
    pools: defaultdict[tuple[str, str], list[Session]] = defaultdict(list)
    for session in snapshot.sessions:
        pools[session.user, session.database].append(session)
    for (user, _), sessions in sorted(pools.items(), key=lambda pool: -len(pool[1])):
        held = [s for s in sessions if (s.transaction_age or 0) >= _LONG_LOCK and not s.waits_for]
        if len(held) < max(2, _CROWDED * len(sessions)):
            continue
        client, count = Counter(map(client_of, held)).most_common(1)[0]
        oldest = max((one for one in held if client_of(one) == client), key=_age)
        told = (
            f"{client} holds {count:,} of the {len(sessions):,} connections that {pooler} has to "
        )
        told += f"{name} for the user {user}. The oldest is {_described(oldest)}."
        yield Fault(
            "pool",
            "connections",
            told,
            "may",
            age=_age(oldest),
            step=_how_to_end(oldest, snapshot),
            exhibits=[_sessions_table("Who holds the pool", held)],
            victims=held,
            is_inferred=True,
        )
        return


def _statement(name: str, snapshot: Snapshot) -> Iterator[Fault]:
    for one in snapshot.statements[:1]:
        told = f"In {name}, “{one.query}” now takes {amount(one.now, 's')}"
        told += " or more" * (one.blocks is None)
        told += f", where it once took {max(one.fastest * 1000, 0.1):,.1f} ms."
        if one.blocks:
            told += f" Each call reads {one.blocks:,} blocks for {counted(one.rows or 0, 'row')},"
            told += " as it would with no index."
        step = "EXPLAIN that statement. Look for a dropped or invalid index, or stale statistics."
        client = Session(id=0, user=one.user, database=one.database)
        yield Fault("statement", "slow", told, "may", step=step, victims=[client], is_inferred=True)


def _counts_towards(limit: ConnectionLimit, session: Session) -> bool:
    return limit.user in (None, session.user) and limit.database in (None, session.database)


def _memory(name: str, snapshot: Snapshot) -> Iterator[Fault]:
    if not (memory := snapshot.memory) or not memory.most:
        return
    is_full = memory.used >= _FULL * memory.most
    told = f"{name} uses {amount(memory.used, 'B')} of its maxmemory of {amount(memory.most, 'B')}"
    told += f" ({memory.policy})"
    effects = [f"refused {counted(memory.refused, 'write')}"] if memory.refused else []
    effects += [f"evicted {counted(memory.evicted, 'key')}"] if memory.evicted else []
    told += f"; since it started it has {listed(effects)}." if effects else "."
    # A cache that evicts is meant to be full.
    is_refusing = is_full and memory.refused and not memory.policy.startswith("allkeys")
    step = f"Raise maxmemory on {name}, or find the keys that grew (redis-cli --bigkeys)."
    harm: Literal["fails", "none"] = "fails" if is_refusing else "none"
    yield Fault("memory", "memory", told, harm, step=step, is_usual=not is_full)


def _saving(name: str, snapshot: Snapshot) -> Iterator[Fault]:
    step = f"Check the space and the permissions of {name}'s data folder."
    if snapshot.stops_writes:
        told = f"{name} refuses writes (MISCONF), because {snapshot.unsaved}."
        yield Fault("saving", "read_only", told, "fails", step=step)
    elif snapshot.unsaved:
        told = f"{name} cannot save its data: {snapshot.unsaved}."
        yield Fault("saving", "other", told, "none", step=step)


def _read_only(name: str, snapshot: Snapshot) -> Iterator[Fault]:
    if snapshot.read_only:
        told = f"{name} is read-only: {snapshot.read_only}."
        yield Fault("read_only", "read_only", told, "none" if snapshot.is_replica else "may")


def _replication(name: str, snapshot: Snapshot) -> Iterator[Fault]:
    behind = [one for one in snapshot.replication if one.stopped or (one.lag or 0) >= _LONG_LAG]
    if worst := max(behind, key=lambda one: one.lag or 0, default=None):
        who = f"{name}'s replica ({worst.replica})" if worst.replica else name
        lag = f"is {span(worst.lag)} behind" if worst.lag else "does not replicate"
        told = f"{who} {lag}{worst.stopped and f': {worst.stopped}'}."
        yield Fault("replication", "stale", told, "none")


def _transaction(name: str, snapshot: Snapshot) -> Iterator[Fault]:
    long = [s for s in snapshot.sessions if (s.transaction_age or 0) >= _LONG_TRANSACTION]
    if long := sorted(long, key=_age, reverse=True):
        told = f"{name} has {counted(len(long), 'long transaction')}; the oldest is that of "
        yield Fault(
            "transaction",
            "other",
            f"{told}{_described(long[0])}.",
            "none",
            age=_age(long[0]),
            step=_how_to_end(long[0], snapshot),
            exhibits=[_sessions_table("Long transactions", long)],
        )


def _sessions_table(title: str, sessions: Sequence[Session]) -> TableExhibit:
    return TableExhibit(
        type="table",
        title=title,
        columns=["session", "client", "state", "for", "blocked by", "statement"],
        rows=[
            [
                *(str(one.id), client_of(one), one.state, span(_age(one))),
                *(listed([str(holder) for holder in one.blocked_by]), one.query),
            ]
            for one in sessions[:_MOST_ROWS]
        ],
    )

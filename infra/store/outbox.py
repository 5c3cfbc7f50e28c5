"""Notifications that are owed. A run adds them under its fence, and any worker delivers them.

outbox:due:<destination>     zset   incident id -> when it is next tried, or its lease runs out
outbox:claims:<destination>  hash   incident id -> the fence of the claim that holds it
outbox:pace:<destination>    hash   messages `sent` in the window that `ends`; `paused` until
outbox:fence                 string the last fence given out
thread:<channel>:<ts>        string the incident that a Slack thread is about; expires

A claim holds all that one incident owes one destination, and the incidents of an outage are claimed
one at a time. So news arrives in order, and two workers never start two threads. The receipt of the
first message is kept in the leader's hash, as `thread:<destination>`.
"""

import time
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from hashlib import blake2s
from typing import Any

import orjson

from domain.clock import millis, stamp
from domain.incidents import Delivery, NoticeKind
from infra.settings import Settings
from infra.store.database import Database
from infra.store.run import Run

# Incidents that one claim looks at, and so the most in one digest.
_MOST_PER_CLAIM = 1000


@dataclass
class Entry:
    """A delivery as it is stored."""

    delivery: Delivery
    # The announcing run's fence, then its clock: clocks of different machines do not compare.
    order: list[int]
    # What the destination called the message, for replying to it and editing it.
    receipt: dict[str, str] = field(default_factory=dict)


@dataclass(frozen=True)
class Claim:
    fence: int
    # By incident id: its entries for this destination, oldest first, finished ones too.
    entries: dict[str, list[Entry]]
    # By incident id: the receipt of the first message about it or its outage.
    threads: dict[str, dict[str, str]]
    # The incidents that are graver than all that this destination has heard of their outage.
    graver: frozenset[str]


@dataclass
class Settlement:
    """What a claim did about one incident."""

    id: str
    changed: list[Entry] = field(default_factory=list)
    # Deliveries that turned out not to be owed. They may be announced anew.
    dropped: list[str] = field(default_factory=list)
    events: list[dict[str, Any]] = field(default_factory=list)
    # Seconds until what is still pending is tried.
    delay: float = 0
    # The receipt of a message that was sent, in case it is the first.
    thread: dict[str, str] | None = None


def announce(run: Run, settings: Settings, kind: NoticeKind, key: object) -> None:
    """Stage a notification for each destination. The same kind and key is told only once.

    It is held back until the incident waits or ends, when what it is about has been published.
    """
    for name, destination in settings.notifications.destinations.items():
        if kind not in destination.events:
            continue
        identity = f"{run.incident_id}|{name}|{kind}|{key}".encode()
        delivery = Delivery(
            id=f"msg_{blake2s(identity, digest_size=12).hexdigest()}",
            destination=name,
            kind=kind,
            key=str(key),
            status="pending",
            attempts=0,
            error=None,
            created_at=stamp(),
            ended_at=None,
        )
        entry = Entry(delivery, [run.fence, time.time_ns() // 1000])
        run.stage(
            ("HSETNX", run.key("deliveries"), delivery["id"], orjson.dumps(entry)),
            ("ZADD", run.database.keys("outbox", "due", name), "NX", 0, run.incident_id),
        )


async def resend(database: Database, settings: Settings, incident_id: str, by: str) -> int:
    """Owe again what was given up, to the destinations that are still set. Returns how many."""
    failed = []
    for stored in await database.execute(
        "HVALS", database.keys.incident(incident_id, "deliveries")
    ):
        [entry] = read_entries([stored])
        delivery = entry.delivery
        destination = delivery["destination"]
        if delivery["status"] == "failed" and destination in settings.notifications.destinations:
            delivery.update({"status": "pending", "attempts": 0, "error": None, "ended_at": None})
            texts = {"stored": stored.decode(), "anew": orjson.dumps(entry).decode()}
            failed.append({"id": delivery["id"], "destination": destination, **texts})
    await database.call("outbox_again", id=incident_id, failed=failed, by=by)
    return len(failed)


async def incident_of_thread(database: Database, channel: str, thread: str) -> str | None:
    stored = await database.execute("GET", database.keys("thread", channel, thread))
    return stored.decode() if stored else None


def asked_in_thread(destination: str, channel: str, thread: str) -> dict[str, str]:
    """The fields of a new incident whose news goes to the thread in which someone asked."""
    return {f"thread:{destination}": orjson.dumps({"ts": thread, "asked_in": channel}).decode()}


def read_entries(stored: Iterable[bytes]) -> list[Entry]:
    entries = [
        Entry(fields["delivery"], fields["order"], fields["receipt"])
        for fields in map(orjson.loads, stored)
    ]
    return sorted(entries, key=lambda entry: entry.order)


class Outbox:
    """What is owed to one destination."""

    def __init__(self, database: Database, settings: Settings, destination: str) -> None:
        self._database = database
        self._name = destination
        self._destination = settings.notifications.destinations[destination]
        self._lease = millis(settings.workers.lease)
        self._kept_for = max(1, millis(settings.retention.incidents))

    async def claim(self) -> Claim | None:
        """One incident that is due or, when a storm's window has ended, all of them."""
        claimed = await self._call(
            "outbox_claim",
            burst=self._destination.digest_after or None,
            window=millis(self._destination.digest_window),
            most=_MOST_PER_CLAIM,
        )
        if not claimed:
            return None
        fence, incidents = claimed
        entries = {name.decode(): read_entries(stored) for name, stored, *_ in incidents}
        threads = {name.decode(): orjson.loads(first) for name, _, first, _ in incidents if first}
        graver = frozenset(name.decode() for name, *_, is_graver in incidents if is_graver)
        return Claim(fence, entries, threads, graver)

    async def renew(self, claim: Claim) -> bool:
        """False if another worker has taken any of it over."""
        return bool(await self._call("outbox_renew", fence=claim.fence, ids=list(claim.entries)))

    async def settle(
        self, claim: Claim, settlements: Sequence[Settlement], *, sent: bool, pause: float = 0
    ) -> None:
        """Store the outcome and let go. `pause` holds back the whole destination."""
        outcomes = [
            {
                "id": settlement.id,
                "changed": {
                    entry.delivery["id"]: orjson.dumps(entry).decode()
                    for entry in settlement.changed
                },
                "dropped": settlement.dropped,
                "events": settlement.events,
                "delay": millis(settlement.delay),
                "thread": settlement.thread is not None
                and orjson.dumps(settlement.thread).decode(),
            }
            for settlement in settlements
        ]
        await self._call(
            "outbox_settle",
            fence=claim.fence,
            outcomes=outcomes,
            sent=sent,
            pause=millis(pause),
            expire_after=self._kept_for,
        )

    async def _call(self, script: str, **named: Any) -> Any:
        return await self._database.call(script, destination=self._name, lease=self._lease, **named)

"""Reads incidents: by id, by search terms, and their timelines."""

import re
from collections.abc import Sequence
from typing import Any

import orjson

from domain.clock import stamp_of_millis
from domain.errors import NotFound
from domain.incidents import Incident, Status
from infra.store.database import Database
from infra.store.outbox import read_entries
from infra.store.records import Record, read_reviews
from infra.store.terms import spellings

# Index entries that one search looks at, since Redis serves nobody else meanwhile.
_SEARCH_EFFORT = 20_000
_EVENTS_PER_READ = 500


def checked_id(incident_id: str) -> str:
    """An id becomes part of a key, so one with a colon would name another key."""
    if not re.fullmatch(r"[0-9A-Za-z]{1,40}", incident_id):
        raise no_such_incident(incident_id)
    return incident_id


def no_such_incident(incident_id: str) -> NotFound:
    return NotFound(f"there is no incident {incident_id[:40]!r}; it may have expired")


class IncidentReader:
    def __init__(self, database: Database) -> None:
        self._database = database

    async def get(self, incident_id: str) -> Incident:
        for incident in await self.get_many([checked_id(incident_id)]):
            return incident
        raise no_such_incident(incident_id)

    async def get_many(self, ids: Sequence[str]) -> list[Incident]:
        """Those that exist, in the order given."""
        incidents = []
        stored = await self._database.call("read", ids=ids)
        for incident_id, parts in zip(ids, stored, strict=True):
            if parts:
                fields, alerts, reviews, links, members, outbox, turns = parts
                linked = sorted(link.decode() for link in links)
                record = Record(incident_id, fields, alerts)
                deliveries = [entry.delivery for entry in read_entries(outbox)]
                others = [member.decode() for member in members]
                incidents.append(
                    record.incident(read_reviews(reviews), linked, others, deliveries, turns)
                )
        return incidents

    async def record(self, incident_id: str) -> Record:
        [parts] = await self._database.call("read", ids=[checked_id(incident_id)])
        if not parts:
            raise no_such_incident(incident_id)
        return Record(incident_id, parts[0], parts[1])

    async def search(
        self, terms: Sequence[str], limit: int, before: str | None = None
    ) -> tuple[list[str], str | None]:
        """Ids with all the terms, newest first, and the cursor from which to go on.

        A page may be short, or empty, and still have a cursor.
        """
        for spelt in spellings(terms):
            ids, *cursor = await self._database.call(
                "search", terms=spelt, limit=limit, before=before, effort=_SEARCH_EFFORT
            )
            if ids or cursor:
                break
        return [found.decode() for found in ids], cursor[0].decode() if cursor else None

    async def count(self, term: str) -> int:
        index = self._database.keys("index")
        return int(await self._database.execute("ZLEXCOUNT", index, f"[{term}\0", f"({term}\1"))

    async def all_events(self, incident_id: str) -> list[dict[str, Any]]:
        events: list[dict[str, Any]] = []
        while more := (await self.events(incident_id, len(events)))[1]:
            events += more
        return events

    async def events(self, incident_id: str, after: int = 0) -> tuple[Status, list[dict[str, Any]]]:
        """The status, and the next of the events up to it."""
        keys = self._database.keys
        timeline = keys.incident(checked_id(incident_id), "events")
        # The status is read first: once it says the incident is over, its last event is there.
        status, stored = await self._database.pipeline(
            [
                ("HGET", keys.incident(incident_id), "status"),
                ("LRANGE", timeline, after, after + _EVENTS_PER_READ - 1),
            ]
        )
        if status is None:
            raise no_such_incident(incident_id)
        events = [
            {**event, "id": position, "at": stamp_of_millis(event["at"])}
            for position, event in enumerate(map(orjson.loads, stored), start=after + 1)
        ]
        return status.decode(), events

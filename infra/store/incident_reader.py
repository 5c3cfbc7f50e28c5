"""Reads incidents: by id, by search terms, and their timelines."""

from collections.abc import Iterable, Sequence
from typing import Any

import orjson

from domain.clock import stamp_of_millis
from domain.incidents import Incident, Status
from domain.limits import Limit
from domain.places import LEVELS
from infra.store.database import Database
from infra.store.ids import checked_id, no_such_incident
from infra.store.migrations import is_outdated, migrate
from infra.store.outbox import read_entries
from infra.store.records import Record, read_reviews
from infra.store.terms import label_term, spellings

# Index entries that one search looks at, since Redis serves nobody else meanwhile.
_SEARCH_EFFORT = 20_000
_EVENTS_PER_READ = 500
# Incidents that one search under a limit reads for their labels, and how many at a time.
_MOST_TRIED, _TRIED_AT_ONCE = 2000, 100
# The fields by which an event names another incident.
_KIN = {"leader", "member"}


class IncidentReader:
    """Under a `limit`, an incident outside it does not exist."""

    def __init__(self, database: Database, limit: Limit | None = None) -> None:
        self._database = database
        self.limit = limit

    async def get(self, incident_id: str) -> Incident:
        for incident in await self.get_many([checked_id(incident_id)]):
            return incident
        raise no_such_incident(incident_id)

    async def get_many(self, ids: Sequence[str]) -> list[Incident]:
        """Those that exist, in the order given."""
        incidents = []
        stored = await self._read(ids)
        for incident_id, parts in zip(ids, stored, strict=True):
            if parts:
                fields, alerts, reviews, links, members, outbox, turns = parts
                linked = sorted(link.decode() for link in links)
                record = Record(incident_id, fields, alerts)
                if not record.is_within(self.limit):
                    continue
                deliveries = [entry.delivery for entry in read_entries(outbox)]
                others = [member.decode() for member in members]
                incidents.append(
                    record.incident(read_reviews(reviews), linked, others, deliveries, turns)
                )
        return incidents if self.limit is None else await self._without_hidden_kin(incidents)

    async def _read(self, ids: Sequence[str]) -> list[Any]:
        stored: list[Any] = await self._database.call("read", ids=ids)
        found = zip(ids, stored, strict=True)
        if outdated := [name for name, parts in found if parts and is_outdated(parts[0])]:
            await migrate(self._database, outdated)
            return await self._read(ids)
        return stored

    async def _without_hidden_kin(self, incidents: list[Incident]) -> list[Incident]:
        kin = {n for one in incidents for n in (one["part_of"], *one["members"], *one["linked"])}
        naming = [
            finding["data"]
            for one in incidents
            for finding in one["findings"]
            if finding["source"] == "incidents" and "ids" in finding["data"]
        ]
        seen = await self._visible(kin.union(*(data["ids"] for data in naming)))
        for data in naming:
            data["ids"] = [name for name in data["ids"] if name in seen]
        for one in incidents:
            one["part_of"] = one["part_of"] if one["part_of"] in seen else None
            one["members"] = [name for name in one["members"] if name in seen]
            one["linked"] = [name for name in one["linked"] if name in seen]
        return incidents

    async def _visible(self, ids: Iterable[str | None]) -> set[str]:
        return {record.id for record in await self.records(list(filter(None, ids)))}

    async def record(self, incident_id: str) -> Record:
        for record in await self.records([checked_id(incident_id)]):
            return record
        raise no_such_incident(incident_id)

    async def records(self, ids: Sequence[str]) -> list[Record]:
        """Those that exist, in the order given."""
        found: list[Record] = []
        for start in range(0, len(ids), _TRIED_AT_ONCE):
            batch = ids[start : start + _TRIED_AT_ONCE]
            stored = zip(batch, await self._read(batch), strict=True)
            found += (Record(name, parts[0], parts[1]) for name, parts in stored if parts)
        return [record for record in found if record.is_within(self.limit)]

    async def search(
        self, terms: Sequence[str], limit: int, before: str | None = None
    ) -> tuple[list[str], str | None]:
        """Ids with all the terms, newest first, and the cursor from which to go on.

        A page may be short, or empty, and still have a cursor.
        """
        if self.limit is None:
            return await self._search(terms, limit, before)
        # A place has many spellings, so only other labels are found through the index.
        exact = [
            label_term(name, test)
            for name, test in (self.limit[0].items() if len(self.limit) == 1 else ())
            if test and not test.startswith("~") and name not in LEVELS
        ]
        found: list[str] = []
        for _ in range(_MOST_TRIED // _TRIED_AT_ONCE):
            ids, before = await self._search([*exact, *terms], _TRIED_AT_ONCE, before)
            found += (record.id for record in await self.records(ids))
            if len(found) > limit:
                return found[:limit], found[limit - 1]
            if before is None or len(found) == limit:
                break
        return found, before

    async def _search(
        self, terms: Sequence[str], limit: int, before: str | None
    ) -> tuple[list[str], str | None]:
        found, cursors = set[str](), []
        for spelt in spellings(terms):
            ids, *cursor = await self._database.call(
                "search", terms=spelt, limit=limit, before=before, effort=_SEARCH_EFFORT
            )
            found.update(one.decode() for one in ids)
            cursors += [one.decode() for one in cursor]
        # Beyond the place that one spelling has reached, the others may have gaps.
        reached = max(cursors, default="")
        whole = sorted((one for one in found if one >= reached), reverse=True)
        return whole[:limit], whole[limit - 1] if len(whole) > limit else reached or None

    async def count(self, term: str) -> int:
        """Under a limit, of as many as one search reads."""
        if self.limit is not None:
            return len((await self.search([term], _MOST_TRIED))[0])
        index = self._database.keys("index")
        return int(await self._database.execute("ZLEXCOUNT", index, f"[{term}\0", f"({term}\1"))

    async def all_events(self, incident_id: str) -> list[dict[str, Any]]:
        events: list[dict[str, Any]] = []
        while more := (await self.events(incident_id, len(events)))[1]:
            events += more
        return events

    async def events(self, incident_id: str, after: int = 0) -> tuple[Status, list[dict[str, Any]]]:
        """The status, and the next of the events up to it."""
        if self.limit is not None:
            await self.record(incident_id)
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
        if self.limit is not None:
            seen = await self._visible({event.get(name) for event in events for name in _KIN})
            for event in events:
                event |= {name: None for name in _KIN & event.keys() if event[name] not in seen}
        return status.decode(), events

"""The rows of a list of incidents, in which an outage is one row."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import cast

from domain.alerts import SEVERITIES, Severity
from infra.store.database import Database
from infra.store.incident_reader import IncidentReader
from infra.store.terms import spellings

# Matches that one page looks at, and how many at a time once outages have swallowed some.
_MOST_ROUNDS, _AT_ONCE = 12, 250


@dataclass(frozen=True)
class Part:
    """What a list needs to know of an incident in an outage."""

    id: str
    severity: Severity
    firing: int
    alert_count: int
    is_match: bool

    @property
    def weight(self) -> tuple[bool, bool, int]:
        return self.is_match, bool(self.firing), SEVERITIES.index(self.severity)


@dataclass(frozen=True)
class Row:
    # An incident in no outage; else the leader, or where that does not match, the newest that does.
    id: str
    # Empty for one in no outage. With the row's own, and weightiest first.
    parts: list[Part]


class ListRows:
    def __init__(self, database: Database, reader: IncidentReader) -> None:
        self._database, self._reader = database, reader

    async def page(
        self, terms: Sequence[str], limit: int, before: str | None = None
    ) -> tuple[list[Row], str | None]:
        """Newest first, with each outage where its newest match stands, and the next cursor."""
        rows: list[Row] = []
        seen, cursor = set[str](), before
        for turn in range(_MOST_ROUNDS):
            ids, following = await self._reader.search(terms, _AT_ONCE if turn else limit, cursor)
            for found, leader in zip(ids, await self._leaders(ids), strict=True):
                if not leader or leader not in seen:
                    if len(rows) == limit:
                        return rows, cursor
                    parts = await self.parts(leader, terms) if leader else []
                    matching = {part.id for part in parts if part.is_match}
                    if not (before and max(matching, default=found) >= before):
                        head = leader if leader and leader in matching else found
                        rows.append(Row(head, parts))
                    seen.add(leader or found)
                cursor = found
            cursor = following
            if cursor is None or len(rows) == limit or not ids:
                break
        return rows, cursor

    async def parts(self, leader: str, terms: Sequence[str] = ()) -> list[Part]:
        """The leader and its members, weightiest first."""
        keys = self._database.keys
        members = await self._database.execute("ZRANGE", keys.incident(leader, "members"), 0, -1)
        ids = [leader, *(one.decode() for one in members)]
        if self._reader.limit is not None:
            ids = [record.id for record in await self._reader.records(ids)]
        stored = await self._database.pipeline(
            [("HMGET", keys.incident(one), "severity", "firing", "alert_count") for one in ids]
        )
        matching = await self._matching(ids, terms)
        parts = [
            Part(
                name,
                cast(Severity, severity.decode()),
                int(firing or 0),
                int(count or 0),
                name in matching,
            )
            for name, (severity, firing, count) in zip(ids, stored, strict=True)
            if severity
        ]
        return sorted(parts, key=lambda part: part.weight, reverse=True)

    async def _leaders(self, ids: list[str]) -> list[str | None]:
        """Of the outage that each is in or leads."""
        if not ids:
            return []
        keys = self._database.keys
        stored = await self._database.pipeline(
            [
                *(("HGET", keys.incident(one), "part_of") for one in ids),
                *(("EXISTS", keys.incident(one, "members")) for one in ids),
            ]
        )
        return [
            leader.decode() if leader else own if leads else None
            for own, leader, leads in zip(ids, stored, stored[len(ids) :], strict=False)
        ]

    async def _matching(self, ids: list[str], terms: Sequence[str]) -> set[str]:
        if not (ids and terms):
            return set(ids)
        index, found = self._database.keys("index"), set[str]()
        for spelt in spellings(terms):
            scores = await self._database.pipeline(
                [("ZMSCORE", index, *(f"{term}\0{one}" for one in ids)) for term in spelt]
            )
            found.update(one for one, *own in zip(ids, *scores, strict=True) if None not in own)
        return found

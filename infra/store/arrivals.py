"""Stores what arrives: alerts, and the incidents that they or a fork open (G1)."""

import time
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import orjson

from domain.alerts import Alert, Severity
from domain.clock import millis, millis_of_stamp
from domain.errors import StoreUnavailable
from domain.incidents import RiskLevel
from infra.settings import Settings
from infra.store.database import Database
from infra.store.keys import FORMAT
from infra.store.lifetimes import lifetimes

# Redis serves nobody else while a script runs.
_BATCH = 200
_MEMORY_CHECK_PERIOD = 0.25


@dataclass(frozen=True)
class Opening:
    """The incident to open, if no open one takes the alert."""

    id: str
    severity: Severity
    lane: RiskLevel
    traceparent: str
    terms: list[str]
    fields: dict[str, str] = field(default_factory=dict)


@dataclass(frozen=True)
class Arrival:
    alert: Alert
    # Hex digests.
    identity: str
    group: str | None
    # None for a resolve, which opens nothing.
    opening: Opening | None


class Arrivals:
    def __init__(self, database: Database, settings: Settings) -> None:
        self._database = database
        self._settings = settings
        self._memory_checked = 0.0
        self._memory_share = 0.0

    async def store(self, arrivals: Sequence[Arrival]) -> list[str | None]:
        """Each alert's incident. A sender's retry after a partial failure only repeats alerts."""
        await self.check_room()
        ids: list[bytes] = []
        for start in range(0, len(arrivals), _BATCH):
            ids += await self._store_durably(
                "intake",
                alerts=[_for_script(arrival) for arrival in arrivals[start : start + _BATCH]],
                second_look_after=millis(self._settings.incidents.second_look_after),
                max_second_looks=self._settings.incidents.max_second_looks,
                **lifetimes(self._settings),
            )
        return [incident_id.decode() or None for incident_id in ids]

    async def store_fork(self, opening: Opening, alerts: Sequence[Alert]) -> None:
        await self.check_room()
        samples = [_sample("0", alert) for alert in alerts]
        await self._store_durably("fork", id=opening.id, opening=opening, samples=samples)

    async def check_room(self) -> None:
        """Refuse new work while the last of Redis's memory is needed to finish the old."""
        if time.monotonic() - self._memory_checked > _MEMORY_CHECK_PERIOD:
            self._memory_checked = time.monotonic()
            memory = await self._database.if_allowed("INFO", "memory")
            limit = memory.get("maxmemory")
            self._memory_share = memory["used_memory"] / limit if limit else 0.0
        if self._memory_share > self._settings.store.refuse_above:
            raise StoreUnavailable(
                f"Redis is nearly full ({self._memory_share:.0%} of maxmemory): raise maxmemory "
                "or shorten [retention]"
            )

    async def _store_durably(self, script: str, **named: Any) -> Any:
        if replicas := self._settings.store.wait_for_replicas:
            patience = self._settings.store.timeout / 2
            return await self._database.call_replicated(
                replicas, patience, script, format=FORMAT, **named
            )
        return await self._database.call(script, format=FORMAT, **named)


def _for_script(arrival: Arrival) -> dict[str, Any]:
    alert = arrival.alert
    times = {
        "started": alert.get("starts_at"),
        "ended": alert.get("ends_at"),
        "lapses": alert.get("lapses_at"),
    }
    given: dict[str, Any] = {name: millis_of_stamp(at) for name, at in times.items() if at}
    given["identity"] = arrival.identity
    if arrival.group:
        given["group"] = arrival.group
    if opening := arrival.opening:
        given |= {"id": opening.id, "opening": opening, "sample": _sample(arrival.identity, alert)}
    return given


def _sample(identity: str, alert: Alert) -> str:
    return orjson.dumps([identity, alert]).decode()

"""Stores what arrives: alerts, and the incidents that they or a fork open (G1)."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import orjson

from domain.alerts import Alert, Severity
from domain.clock import millis_of_stamp
from domain.incidents import RiskLevel
from infra.settings import Settings
from infra.store.database import Database
from infra.store.keys import FORMAT
from infra.store.lifetimes import lifetimes
from infra.store.room import Room

# Redis serves nobody else while a script runs.
_BATCH = 200
# More of a group's workloads than this, failing within this time, are a storm.
_MOST_APART = 10
STORM_MILLIS = 5 * 60_000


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
class Group:
    # Hex digests: of the group, and of its part for one workload. A storm shares the former.
    key: str
    own: str | None = None
    # How many of its workloads began to fail together, as far as this request shows.
    together: int = 0
    place: dict[str, str] = field(default_factory=dict)


@dataclass(frozen=True)
class Arrival:
    alert: Alert
    # A hex digest.
    identity: str
    group: Group | None
    # None for a resolve, which opens nothing.
    opening: Opening | None
    # The same for alerts that every rule, destination and action treats alike.
    profile: str = ""
    # Whether an action's `match` fits it.
    proposes: bool = False
    # The workload, machine or the like that it is about.
    thing: str | None = None


class Arrivals:
    def __init__(self, database: Database, settings: Settings) -> None:
        self._database = database
        self._settings = settings
        self.room = Room(database, settings)

    async def store(self, arrivals: Sequence[Arrival]) -> list[str | None]:
        """Each alert's incident. A sender's retry after a partial failure only repeats alerts.

        A full Redis still takes the resolves, which need no room and keep actions from running.
        """
        if not await self.room.refusal():
            return await self._store(arrivals, has_room=True)
        ids = await self._store([one for one in arrivals if not one.opening], has_room=False)
        if len(ids) < len(arrivals):
            await self.room.require()
            return await self._store(arrivals, has_room=True)
        return ids

    async def _store(self, arrivals: Sequence[Arrival], *, has_room: bool) -> list[str | None]:
        ids: list[bytes] = []
        for start in range(0, len(arrivals), _BATCH):
            ids += await self._store_durably(
                "intake",
                alerts=[_for_script(arrival) for arrival in arrivals[start : start + _BATCH]],
                has_room=has_room,
                most_apart=_MOST_APART,
                storm_lasts=STORM_MILLIS,
                **lifetimes(self._settings),
            )
        return [incident_id.decode() or None for incident_id in ids]

    async def store_fork(self, opening: Opening, alerts: Sequence[Alert]) -> None:
        await self.room.require()
        samples = [orjson.dumps(["0", alert, "", opening.lane]).decode() for alert in alerts]
        await self._store_durably("fork", id=opening.id, opening=opening, samples=samples)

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
        given["group"] = {k: v for k, v in vars(arrival.group).items() if v is not None}
    if opening := arrival.opening:
        sample = orjson.dumps([arrival.identity, alert, arrival.profile, opening.lane]).decode()
        given |= {"id": opening.id, "opening": opening, "sample": sample}
        given |= {"profile": arrival.profile, "proposes": arrival.proposes}
        given |= {"thing": arrival.thing} if arrival.thing else {}
    return given

"""The resolved incidents that are due a look at their blamed fault, and what came of it."""

from collections.abc import Iterable

from domain.clock import millis
from domain.incidents import Outcome
from infra.store.database import Database
from infra.store.records import Record, blame_digest


class Outcomes:
    def __init__(self, database: Database, lease: float) -> None:
        self._database, self._lease = database, millis(lease)

    async def claim(self, most: int) -> tuple[float, list[str]]:
        """The server's time in Unix seconds, and ids that are due again unless they are renewed."""
        now, ids = await self._database.call("outcome_claim", most=most, lease=self._lease)
        return now / 1000, [one.decode() for one in ids]

    async def renew(self, ids: Iterable[str]) -> None:
        await self._database.call("outcome_renew", ids=list(ids), lease=self._lease)

    async def firing_in_outage(self, incident_id: str) -> set[str]:
        """What the other incidents of its outage still alert about, whichever of them leads."""
        return {one.decode() for one in await self._database.call("outcome_outage", id=incident_id)}

    async def settle(self, record: Record, outcome: Outcome | None, wait: float) -> None:
        """With no outcome, the incident is due again after `wait`."""
        await self._database.call(
            "outcome_settle",
            id=record.id,
            resolved_at=record.count("resolved_at"),
            outcome=outcome and {**outcome, "blamed": blame_digest(record.json("report"))},
            wait=millis(wait),
        )

"""Which worker runs a schedule's firing, and how past firings came out.

schedule:<name>            hash  `done`, the last firing finished; `holder` and `held_until`
schedule:<name>:outcomes   list  the last firings' outcomes as JSON, newest first
"""

from typing import Any

import orjson

from domain.clock import millis
from infra.store.database import Database

_OUTCOMES_KEPT = 90


class Schedules:
    """A firing is named by its time, in milliseconds."""

    def __init__(self, database: Database) -> None:
        self._database = database

    async def now(self) -> float:
        """Redis's clock, so that all workers agree on which firing is the latest."""
        seconds, microseconds = await self._database.execute("TIME")
        return float(seconds + microseconds / 1e6)

    async def hold(self, name: str, firing: int, holder: str, lease: float) -> bool:
        """Take an unfinished firing that nobody else holds, or renew the hold on it."""
        held = await self._database.call(
            "schedule_claim", name=name, firing=firing, holder=holder, lease=millis(lease)
        )
        return bool(held)

    async def finish(self, name: str, firing: int, holder: str, outcome: dict[str, Any]) -> None:
        named = {"name": name, "firing": firing, "holder": holder, "kept": _OUTCOMES_KEPT}
        await self._database.call("schedule_finish", orjson.dumps(outcome), **named)

    async def outcomes(self, name: str, limit: int = _OUTCOMES_KEPT) -> list[dict[str, Any]]:
        key = self._database.keys("schedule", name, "outcomes")
        found = await self._database.execute("LRANGE", key, 0, limit - 1)
        return [orjson.loads(outcome) for outcome in found]

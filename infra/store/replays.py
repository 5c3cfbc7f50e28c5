"""The replay under way, with its spending cap, and the results of the last few.

replay        hash  the latest one's `id`, `cap_nano`, `held_nano` and `held_until`
  :judge      hash  its judge's totals, as an incident has them
    :ledger   hash  call id -> one call of the judge
replays       list  results, newest first

The hash stays when its replay ends, so trials that a killed command left behind are still capped.
"""

from collections.abc import Mapping
from secrets import token_hex
from typing import Any

import orjson

from domain.clock import millis
from domain.errors import Conflict
from domain.usage import NANO
from infra.store.database import Database

HOLD_SECONDS = 15
_RESULTS_KEPT = 20


class ReplayHold:
    """One replay runs at a time, so that all replayed calls count against the same cap."""

    def __init__(self, database: Database, cap_usd: float) -> None:
        self.id = token_hex(4)
        self._database = database
        self._cap = round(cap_usd * NANO)

    async def take(self) -> None:
        """Must be repeated within `HOLD_SECONDS`."""
        if not await self._hold(HOLD_SECONDS):
            raise Conflict(
                "another replay is running: wait for it to end, "
                f"or for {HOLD_SECONDS} s if it was killed"
            )

    async def release(self) -> None:
        await self._hold(0)

    async def _hold(self, seconds: float) -> bool:
        named = {"replay": self.id, "cap": self._cap, "millis": millis(seconds)}
        return bool(await self._database.call("replay_hold", **named))


async def save_result(database: Database, result: Mapping[str, Any]) -> None:
    key = database.keys("replays")
    commands = [("LPUSH", key, orjson.dumps(result)), ("LTRIM", key, 0, _RESULTS_KEPT - 1)]
    await database.pipeline(commands, atomic=True)


async def read_results(database: Database) -> list[Any]:
    stored = await database.execute("LRANGE", database.keys("replays"), 0, -1)
    return [orjson.loads(result) for result in stored]

"""Whether Redis has room for new work. The last of its memory is needed to finish the old."""

import asyncio
import time

from domain.errors import StoreFull
from infra.settings import Settings
from infra.store.database import Database
from infra.store.retention import shed_oldest

_CHECK_PERIOD = 0.25
_MOST_ROUNDS = 10


class Room:
    def __init__(self, database: Database, settings: Settings) -> None:
        self._database = database
        self._most = settings.store.refuse_above
        self._checked = 0.0
        self._refusal: str | None = None
        self._checking = asyncio.Lock()

    async def refusal(self) -> str | None:
        """Why new work is refused, if it is. Old checkpoints are given up first."""
        async with self._checking:
            if time.monotonic() - self._checked > _CHECK_PERIOD:
                for _ in range(_MOST_ROUNDS):
                    self._refusal = await self._shortage()
                    if not (self._refusal and await shed_oldest(self._database)):
                        break
                self._checked = time.monotonic()
        return self._refusal

    async def require(self) -> None:
        if refusal := await self.refusal():
            await self._database.call("note_refusal")
            raise StoreFull(refusal)

    async def _shortage(self) -> str | None:
        memory = await self._database.if_allowed("INFO", "memory")
        share = memory["used_memory"] / limit if (limit := memory.get("maxmemory")) else 0.0
        try:
            if not memory:
                await self._database.call("has_room")
        except StoreFull:
            share = 1.0
        if share <= self._most:
            return None
        return (
            f"Redis is nearly full ({share:.0%} of maxmemory): raise maxmemory, or run "
            "`tocsin incidents purge --older-than AGE` and shorten [retention]"
        )

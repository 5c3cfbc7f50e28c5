"""A worker's sign of life: a subscription, which Redis drops the moment it is killed (G3)."""

import asyncio
import logging
import time
from contextlib import suppress

from redis.exceptions import RedisError

from domain.errors import StoreUnavailable
from infra.store.database import Database, Forbidden

log = logging.getLogger(__name__)


class Presence:
    def __init__(self, database: Database, worker: str) -> None:
        self._database = database
        self._worker = worker
        self._since = 0.0
        self.subscribed = asyncio.Event()

    def unbroken_for(self, seconds: float) -> bool:
        return self.subscribed.is_set() and time.monotonic() - self._since >= seconds

    async def keep(self) -> None:
        """Raises `Forbidden`: a new user of Redis has no channel, and waiting gives it none."""
        while True:
            try:
                with self._database.translating():
                    await self._hold()
            except Forbidden:
                raise
            except (StoreUnavailable, RedisError) as error:
                if not self.subscribed.is_set():
                    await asyncio.sleep(0.1)
                    continue
                self.subscribed.clear()
                log.warning("lost Redis, and will wait: %s", error)

    async def _hold(self) -> None:
        keys, connection = self._database.keys, self._database.bare_connection()
        try:
            await connection.connect()
            await connection.send_command("SUBSCRIBE", keys("worker", self._worker))
            await connection.read_response()
            with suppress(RedisError):  # a full Redis; a claim registers the worker too
                await self._database.redis.sadd(keys("workers"), self._worker)
            self._since = time.monotonic()
            self.subscribed.set()
            while True:
                # Nothing is published, so this read ends early only when the connection does.
                await connection.read_response(timeout=1.0)
                await connection.send_command("PING")
                await connection.read_response()
        finally:
            await connection.disconnect(nowait=True)


async def roll_call(database: Database) -> dict[str, bool]:
    """Every known worker, and whether it is subscribed."""
    workers = [
        name.decode() for name in await database.execute("SMEMBERS", database.keys("workers"))
    ]
    channels = [database.keys("worker", name) for name in workers]
    counts = await database.execute("PUBSUB NUMSUB", *channels) if channels else []
    return {name: count > 0 for name, (_, count) in zip(workers, counts, strict=True)}

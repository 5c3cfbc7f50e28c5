"""Commands given in the same turn of the event loop share one trip to Redis, and one fsync."""

import asyncio
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from redis.asyncio import Redis

_Waiting = list[tuple[Sequence[Any], asyncio.Future[Any]]]


class Batcher:
    """Each batch has a connection to itself, so a slow one holds up no other."""

    def __init__(self, redis: "Redis") -> None:
        self._redis = redis
        self._waiting: _Waiting = []
        self._trips: set[asyncio.Task[None]] = set()

    def send(self, command: Sequence[Any]) -> asyncio.Future[Any]:
        """The command's own reply or error, or the fault of its batch's connection."""
        if not self._waiting:
            self._trips.add(trip := asyncio.create_task(self._travel()))
            trip.add_done_callback(self._trips.discard)
        reply = asyncio.get_running_loop().create_future()
        self._waiting.append((command, reply))
        return reply

    async def _travel(self) -> None:
        batch, self._waiting = self._waiting, []
        try:
            for (_, reply), result in zip(batch, await self._results(batch), strict=True):
                if reply.cancelled():
                    continue
                if isinstance(result, Exception):
                    reply.set_exception(result)
                else:
                    reply.set_result(result)
        finally:
            for _, reply in batch:
                reply.cancel()  # only those that were left without a result

    async def _results(self, batch: _Waiting) -> list[Any]:
        try:
            async with self._redis.pipeline(transaction=False) as pipe:
                for command, _ in batch:
                    pipe.execute_command(*command)
                return await pipe.execute(raise_on_error=False)
        except Exception as fault:  # noqa: BLE001
            return [fault] * len(batch)

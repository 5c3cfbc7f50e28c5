"""Tells a process's readers when a timeline has grown, over one subscription."""

import asyncio
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from redis.exceptions import RedisError

from domain.errors import StoreUnavailable
from infra.store.database import Database

_PING_AFTER = 5.0


class Timelines:
    def __init__(self, database: Database) -> None:
        self._database = database
        self._watchers: defaultdict[bytes, set[asyncio.Event]] = defaultdict(set)
        self._listening: asyncio.Task[None] | None = None

    @contextmanager
    def watch(self, incident_id: str) -> Iterator[asyncio.Event]:
        """The event is set whenever there may be something new. Clear it before reading."""
        self._listening = self._listening or asyncio.create_task(self._keep_listening())
        self._watchers[name := incident_id.encode()].add(news := asyncio.Event())
        try:
            yield news
        finally:
            self._watchers[name].discard(news)
            if not self._watchers[name]:
                del self._watchers[name]

    def wake_all(self) -> None:
        for watchers in self._watchers.values():
            for news in watchers:
                news.set()

    def close(self) -> None:
        if self._listening:
            self._listening.cancel()

    async def _keep_listening(self) -> None:
        while True:
            with suppress(StoreUnavailable, RedisError), self._database.translating():
                await self._listen()
            self.wake_all()
            await asyncio.sleep(0.5)

    async def _listen(self) -> None:
        connection = self._database.bare_connection()
        try:
            await connection.send_command("SUBSCRIBE", self._database.keys("events"))
            await connection.read_response()
            self.wake_all()  # for what happened before the subscription
            is_pinged = False
            while True:
                message = await connection.read_response(timeout=_PING_AFTER)
                if message is None and is_pinged:
                    return
                if is_pinged := message is None:
                    await connection.send_command("PING")
                elif message[0] == b"message" and message[2] == b"*":  # a session has ended
                    self.wake_all()
                elif message[0] == b"message":
                    for news in self._watchers.get(message[2], ()):
                        news.set()
        finally:
            await connection.disconnect(nowait=True)

"""The line in which a process's requests wait for one server."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from typing import TypeVar

from infra.priority import PriorityLimit, Ticket

Result = TypeVar("Result")


class ServerQueue:
    """Time spent behind other incidents is not held against a server that keeps answering."""

    def __init__(self, slots: int, timeout: float) -> None:
        self._limit = PriorityLimit(slots)
        self._timeout = timeout
        self._answered_at = -float("inf")

    @asynccontextmanager
    async def turn(self, ticket: Ticket | None = None) -> AsyncIterator[None]:
        """For one request. Raises TimeoutError if that alone takes too long."""
        async with self._limit.slot(ticket), asyncio.timeout(self._timeout):
            yield
        self._answered_at = asyncio.get_running_loop().time()

    async def until_silent(self, work: Callable[[], Awaitable[Result]], deadline: float) -> Result:
        """Past the deadline, raises TimeoutError once the server has been silent for a timeout."""
        loop = asyncio.get_running_loop()

        timer: asyncio.TimerHandle

        def check() -> None:
            nonlocal timer
            if (later := self._answered_at + self._timeout) > loop.time():
                timer = loop.call_at(later, check)
            else:
                limit.reschedule(loop.time())

        async with asyncio.timeout(None) as limit:
            timer = loop.call_at(deadline, check)
            try:
                return await work()
            finally:
                timer.cancel()

"""Lets incidents that ask the same thing at about the same time share one answer."""

import asyncio
from collections.abc import Awaitable, Callable, Hashable
from contextvars import ContextVar
from typing import Any, TypeVar, cast

from cachetools import TTLCache

from infra.priority import Ticket

Result = TypeVar("Result")

# Within shared work, its place in any line.
shared_ticket: ContextVar[Ticket | None] = ContextVar("shared_ticket", default=None)

_MOST_KEPT = 2000


class SharedAnswers:
    """Failures are kept too, so that an absent server is waited for once and not at every step."""

    def __init__(self, seconds: float) -> None:
        self._seconds = seconds
        self._asking: dict[Hashable, asyncio.Future[Any]] = {}
        self._tickets: dict[Hashable, Ticket] = {}
        self._answered = TTLCache[Hashable, asyncio.Future[Any]](_MOST_KEPT, seconds)

    async def get(self, question: Hashable, ask: Callable[[], Awaitable[Result]]) -> Result:
        def settle(task: asyncio.Future[Result]) -> None:
            del self._asking[question], self._tickets[question]
            if not task.cancelled():
                task.exception()  # marks it as seen, should every asker have gone
                self._answered[question] = task
                # The cache frees memory only when it is next used, which may be days away.
                task.get_loop().call_later(self._seconds + 1, self._answered.expire)

        async def work(ticket: Ticket) -> Result:
            shared_ticket.set(shared_ticket.get() or ticket)
            return await ask()

        task = self._answered.get(question) or self._asking.get(question)
        if task is None:
            ticket = self._tickets[question] = Ticket()
            task = self._asking[question] = asyncio.ensure_future(work(ticket))
            task.add_done_callback(settle)
        elif question in self._tickets:
            self._tickets[question].share()
        return cast(Result, await asyncio.shield(task))

    async def aclose(self) -> None:
        for task in (tasks := list(self._asking.values())):
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)

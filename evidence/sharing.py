"""Lets incidents that ask the same thing at about the same time share one answer."""

import asyncio
from collections.abc import Awaitable, Callable, Hashable
from contextlib import suppress
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any, TypeVar, cast

from cachetools import TTLCache

from infra.priority import Ticket

Result = TypeVar("Result")

# Within shared work, its place in any line.
shared_ticket: ContextVar[Ticket | None] = ContextVar("shared_ticket", default=None)

_SHARED_SECONDS = 5


@dataclass
class _Request:
    task: asyncio.Future[Any]
    ticket: Ticket
    askers: int = 0


class SharedAnswers:
    """With `keeps_failures`, an absent server is waited for once and not at every step."""

    def __init__(
        self,
        room: int = 2000,
        size_of: Callable[[Any], int] = lambda _: 1,
        *,
        keeps_failures: bool = True,
    ) -> None:
        self._keeps_failures = keeps_failures
        self._asking: dict[Hashable, _Request] = {}
        self._answered = TTLCache[Hashable, asyncio.Future[Any]](
            room, _SHARED_SECONDS, getsizeof=lambda t: 1 if t.exception() else size_of(t.result())
        )

    async def get(self, question: Hashable, ask: Callable[[], Awaitable[Result]]) -> Result:
        """The last to give up takes the request out of the line."""

        async def work(ticket: Ticket) -> Result:
            shared_ticket.set(shared_ticket.get() or ticket)
            return await ask()

        if answered := self._answered.get(question):
            return cast(Result, answered.result())
        if (request := self._asking.get(question)) is None:
            ticket = Ticket()
            request = self._asking[question] = _Request(asyncio.ensure_future(work(ticket)), ticket)
        request.ticket.share()
        request.askers += 1
        try:
            return cast(Result, await asyncio.shield(request.task))
        finally:
            request.askers -= 1
            if not request.askers:
                del self._asking[question]
                if not request.task.cancel():
                    self._keep(question, request.task)

    def _keep(self, question: Hashable, task: asyncio.Future[Any]) -> None:
        if not task.cancelled() and (not task.exception() or self._keeps_failures):
            with suppress(ValueError):  # larger than the whole room
                self._answered[question] = task
            # The cache frees memory only when it is next used, which may be days away.
            task.get_loop().call_later(_SHARED_SECONDS + 1, self._answered.expire)

    async def aclose(self) -> None:
        for task in (tasks := [request.task for request in self._asking.values()]):
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)

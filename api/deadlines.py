"""Closes connections whose request does not arrive. uvicorn has no such limit of its own."""

import asyncio
import resource
from typing import Any

from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

_LATE = (
    b"HTTP/1.1 408 Request Timeout\r\nConnection: close\r\nContent-Type: text/plain\r\n\r\n"
    b"The request did not arrive within intake.read_timeout.\n"
)


def with_deadlines(seconds: float) -> type[HttpToolsProtocol]:
    # Oldest first. When descriptors run short, those that have taken longest make room.
    unfinished: dict[Any, asyncio.TimerHandle] = {}
    most = resource.getrlimit(resource.RLIMIT_NOFILE)[0] // 2

    class Protocol(HttpToolsProtocol):
        def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
            super().connection_made(transport)
            self._expect()

        def on_message_begin(self) -> None:
            super().on_message_begin()
            self._expect()

        def on_message_complete(self) -> None:
            self._rest()
            super().on_message_complete()

        def connection_lost(self, exc: Exception | None) -> None:
            self._rest()
            super().connection_lost(exc)

        def _expect(self) -> None:
            self._rest()
            if len(unfinished) >= most:
                next(iter(unfinished))._give_up()
            unfinished[self] = self.loop.call_later(seconds, self._give_up)

        def _rest(self) -> None:
            if timer := unfinished.pop(self, None):
                timer.cancel()

        def _give_up(self) -> None:
            self._rest()
            if not (self.cycle and self.cycle.response_started):
                self.transport.write(_LATE)
            self.transport.close()

    return Protocol

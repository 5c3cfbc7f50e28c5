"""Slows wrong guesses at a token. A right one is never held up, so no sender is locked out."""

import asyncio

from cachetools import TTLCache
from fastapi import Request

_FREE_GUESSES = 5
_LONGEST_DELAY = 3.0
_REMEMBERED_SECONDS = 300
# Each holds a connection, and those must not run out.
_MOST_WAITING = 200


class WrongGuesses:
    def __init__(self) -> None:
        self._counts = TTLCache[str, int](10_000, _REMEMBERED_SECONDS)
        self._waiting = 0

    async def slow_down(self, request: Request) -> None:
        address = request.client.host if request.client else ""
        count = self._counts[address] = self._counts.get(address, 0) + 1
        if count > _FREE_GUESSES and self._waiting < _MOST_WAITING:
            self._waiting += 1
            try:
                await asyncio.sleep(min(0.02 * (count - _FREE_GUESSES), _LONGEST_DELAY))
            finally:
                self._waiting -= 1

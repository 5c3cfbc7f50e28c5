"""A limit on work in progress that serves the riskiest incident first."""

import asyncio
import itertools
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field

from domain.incidents import RISK_LEVELS, RiskLevel

# Of the incident that the running task works for.
current_risk: ContextVar[RiskLevel] = ContextVar("current_risk", default="medium")

# One turn in this many goes to whoever has waited longest, so that none starves.
_FAIRNESS = 10


def _urgency() -> int:
    return RISK_LEVELS.index(current_risk.get())


@dataclass
class Ticket:
    """A place in line. Work that several incidents share is as urgent as the riskiest of them."""

    urgency: int = field(default_factory=_urgency)

    def share(self) -> None:
        self.urgency = max(self.urgency, _urgency())


class PriorityLimit:
    def __init__(self, slots: int) -> None:
        self._free = slots
        self._waiting: dict[asyncio.Future[None], Ticket] = {}
        self._turns = itertools.count(1)

    @asynccontextmanager
    async def slot(self, ticket: Ticket | None = None) -> AsyncIterator[None]:
        if self._free:
            self._free -= 1
        else:
            await self._wait(ticket or Ticket())
        try:
            yield
        finally:
            self._pass_on()

    async def _wait(self, ticket: Ticket) -> None:
        self._waiting[turn := asyncio.get_running_loop().create_future()] = ticket
        try:
            await turn
        except asyncio.CancelledError:
            self._waiting.pop(turn, None)
            if not turn.cancelled():  # its turn came just as it gave up
                self._pass_on()
            raise

    def _pass_on(self) -> None:
        if not (waiting := [turn for turn in self._waiting if not turn.done()]):
            self._free += 1
            return
        is_oldests = next(self._turns) % _FAIRNESS == 0
        turn = waiting[0] if is_oldests else max(waiting, key=lambda t: self._waiting[t].urgency)
        del self._waiting[turn]
        turn.set_result(None)

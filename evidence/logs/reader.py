"""Reads a service's log events, from its files or from a store."""

import asyncio
import heapq
import time
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import replace
from itertools import pairwise
from pathlib import Path
from typing import TypeVar

from domain.clock import stamp_of_seconds
from domain.errors import SourceUnavailable
from domain.findings import Evidence
from domain.wording import clipped, clock
from evidence.findings import not_checked, unchecked
from evidence.knowledge import knowledge_of
from evidence.logs.files import Tail
from evidence.logs.findings import LogReading
from evidence.logs.mining import Miner
from evidence.logs.reach import name_among
from evidence.logs.store import LogQuery, LogStore, Page
from evidence.logtext.events import Event, events_of
from evidence.logtext.listing import distinct_lines
from evidence.scope import AlertScope
from evidence.server_queue import ServerQueue
from infra.settings import Settings

Result = TypeVar("Result")

_LAST_EVENTS = 20
# Enough for a stack trace of Java's.
_LAST_LINES = 300


class Logs:
    def __init__(
        self, settings: Settings, store: LogStore | None, *, recorded: bool = False
    ) -> None:
        self._recorded = recorded
        self._settings = settings
        self._store = store
        self._readers = ServerQueue(settings.logs.max_parallel, settings.logs.timeout)

    def listed_as(self, service: str, labels: Mapping[str, str]) -> str | None:
        """Its name in `logs.files`, if it has one."""
        return name_among(service, self._settings.logs.files, labels)

    async def read(self, scope: AlertScope, service: str) -> Evidence:
        miner = Miner(scope.start, scope.at, scope.end, knowledge_of(self._settings))
        try:
            await self._feed(scope, service, miner, miner.add)
        except SourceUnavailable as error:
            return not_checked("logs", service, self._shown(f"logs of {service}: {error}", 400))
        if not sum(miner.lines):
            reason = f"no log lines of {service} were found since {clock(scope.start)}"
            if service in self._settings.logs.files:
                reason += "; if it has some with no zone, set logs.timezone"
            return not_checked("logs", service, reason)
        evidence = await asyncio.to_thread(
            lambda: LogReading(service, miner, self._settings, scope.labels).evidence()
        )
        if miner.overflowed:
            reason = f"logs of {service} are too varied to keep every template; rare ones were lost"
            evidence["unchecked"].append(unchecked("logs", service, reason))
        return evidence

    async def of_container(self, scope: AlertScope, workload: str, pod: str, container: str) -> str:
        """Its last lines, dated and not masked. Raises SourceUnavailable."""
        query = LogQuery(scope.labels, workload, pod, container, required=scope.required_levels)
        events = await self._last(query, scope.start, scope.end, _LAST_EVENTS)
        dated = (f"{stamp_of_seconds(one.at)} {line}" for one in events for line in one.lines)
        return "\n".join(dated)

    async def search(self, scope: AlertScope, service: str, text: str, most: int) -> list[str]:
        """The last sorts of event that hold the text, in any case. Raises SourceUnavailable."""
        query = LogQuery(scope.labels, service, containing=text, required=scope.required_levels)
        events = await self._last(query, scope.start, scope.now + 1, _LAST_LINES)
        lines = await asyncio.to_thread(distinct_lines, events, text, most, self._settings.mask)
        return [f"{clock(at)} {line}" for at, line in lines]

    async def events(
        self, scope: AlertScope, service: str, text: str, start: float, end: float, most: int
    ) -> list[Event]:
        """The last that hold the text, not masked. Raises SourceUnavailable."""
        query = LogQuery(scope.labels, service, containing=text, required=scope.required_levels)
        return await self._last(query, start, end, most)

    async def copy(self, scope: AlertScope, service: str, path: Path) -> None:
        """Write the lines of the scope's window, masked and dated. Raises SourceUnavailable."""
        events: list[Event] = []
        await self._feed(scope, service, Miner(scope.start, scope.at, scope.end), events.append)

        def write() -> None:
            path.parent.mkdir(exist_ok=True)
            kept = (event for event in events if scope.start <= event.at <= scope.end)
            with path.open("w", encoding="utf-8", errors="replace") as file:
                for event in sorted(kept, key=lambda event: event.at):
                    lines = self._settings.mask("\n".join(event.lines)).split("\n")
                    file.writelines(f"{stamp_of_seconds(event.at)} {line}\n" for line in lines)

        await asyncio.to_thread(write)

    async def _feed(
        self, scope: AlertScope, service: str, miner: Miner, add: Callable[[Event], None]
    ) -> None:
        """Pass each event to `add`, and tell the miner which stretches a limit left out."""

        def from_tail(tail: Tail) -> None:
            for event in tail:
                add(event)
            miner.writers = list(tail.names)
            for period in range(3):
                miner.cut_off(tail.covered_from, period)

        def from_pages(pages: list[Page]) -> None:
            for period, page in enumerate(pages):
                for event in sorted(_events(page), key=lambda event: event.at):
                    add(event)
                if page.is_cut:
                    miner.cut_off(min(stream[0].at for stream in page.streams), period)

        if listed := self.listed_as(service, scope.labels):
            await self._from_files(listed, scope.start, scope.now, from_tail)
        else:
            # One query would spend its whole limit on the latest lines, and leave no baseline.
            periods = list(pairwise((*miner.bounds[:3], scope.end + 1)))
            query = LogQuery(scope.labels, service, required=scope.required_levels)
            pages = await self._pages(query, periods)
            await asyncio.to_thread(from_pages, pages)

    async def _last(self, query: LogQuery, start: float, end: float, most: int) -> list[Event]:
        def last(events: Iterable[Event]) -> list[Event]:
            wanted = query.containing.lower()
            found = (
                (event.at, number, event)
                for number, event in enumerate(events)
                if start <= event.at < end and any(wanted in one.lower() for one in event.lines)
            )
            return [event for *_, event in heapq.nlargest(most, found)[::-1]]

        if listed := self.listed_as(query.service, query.labels):
            return await self._from_files(listed, start, end, last)
        [page] = await self._pages(replace(query, most=query.most or _LAST_LINES), [(start, end)])
        return last(_events(page))

    async def _pages(self, query: LogQuery, periods: list[tuple[float, float]]) -> list[Page]:
        if self._store is None:
            raise SourceUnavailable(f"logs.files has no entry for {query.service}")
        return await self._store.pages(query, periods)

    async def _from_files(
        self, service: str, start: float, now: float, use: Callable[[Tail], Result]
    ) -> Result:
        limits = self._settings.logs
        # A bundle's files were not written when their lines were.
        start = 0 if self._recorded else start

        async def read() -> Result:
            # The reader watches the deadline too, but cannot while a network mount hangs.
            async with self._readers.turn():
                tail = Tail(limits.files[service], start, limits, time.monotonic() + limits.timeout)
                tail.zone = limits.timezones.get(service, limits.timezone)
                tail.recorded_at = now if self._recorded else None
                return await asyncio.to_thread(use, tail)

        try:
            deadline = asyncio.get_running_loop().time() + limits.timeout
            return await self._readers.until_silent(read, deadline)
        except TimeoutError:
            raise SourceUnavailable(
                f"not read within {limits.timeout:g} s (logs.timeout)"
            ) from None

    def _shown(self, text: str, most: int) -> str:
        """Masked before it is cut, since half a secret is no longer recognised."""
        return clipped(self._settings.mask(text), most)


def _events(page: Page) -> Iterator[Event]:
    for writer, stream in enumerate(page.streams):
        yield from events_of(stream, writer)

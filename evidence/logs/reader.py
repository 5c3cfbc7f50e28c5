"""Reads a service's logs, from its files or from Loki, and reduces them to what is new."""

import asyncio
import heapq
import re
import time
from collections.abc import Callable, Iterable
from itertools import pairwise
from pathlib import Path
from typing import Any, TypeVar

from domain.clock import stamp_of_seconds
from domain.diagnosis import Claim
from domain.errors import SourceUnavailable
from domain.findings import Evidence, Finding
from domain.query_templates import fill, literal, quoted
from domain.wording import clipped, clock, counted
from evidence.findings import finding, not_checked, unchecked
from evidence.logs.files import Tail
from evidence.logs.loki import Loki
from evidence.logs.mining import SINCE, Miner, Standout
from evidence.scope import AlertScope
from infra.settings import Settings

Result = TypeVar("Result")

_SERVICE_LABELS = ("service_name", "service", "app", "container", "job")
_MOST_TOLD = 2
_MOST_KEPT = 8
_LAST_LINES = 5
_COLOURS = re.compile(r"\x1b\[[\d;]*m")


class _Lines(Miner):
    def __init__(self, start: float, at: float, end: float) -> None:
        super().__init__(start, at, end)
        self.kept: list[tuple[float, bytes]] = []

    def add(self, time: float, line: bytes) -> None:
        if self.bounds[0] <= time <= self.bounds[3]:
            self.kept.append((time, line))


class Logs:
    def __init__(self, settings: Settings, loki: Loki | None, *, recorded: bool = False) -> None:
        self._recorded = recorded
        self._settings = settings
        self._loki = loki
        self._readers = asyncio.Semaphore(settings.logs.max_parallel)

    async def read(self, scope: AlertScope, service: str) -> Evidence:
        miner = Miner(scope.start, scope.at, scope.end)
        try:
            if service in self._settings.logs.files:
                await self._from_files(service, scope.start, lambda tail: _mine_tail(tail, miner))
            else:
                await self._mine_loki(scope, service, miner)
        except SourceUnavailable as error:
            return not_checked("logs", service, self._shown(f"logs of {service}: {error}", 400))
        if not sum(miner.lines):
            reason = f"no log lines of {service} were found since {clock(scope.start)}"
            return not_checked("logs", service, reason)
        evidence = Evidence(findings=[self._finding(service, miner)], unchecked=[])
        if miner.overflowed:
            reason = f"logs of {service} are too varied to keep every template; rare ones were lost"
            evidence["unchecked"].append(unchecked("logs", service, reason))
        return evidence

    async def before_exit(
        self, scope: AlertScope, workload: str, pod: str, container: str, exited_at: float
    ) -> Evidence:
        # Times of exit are whole seconds.
        end, name = exited_at + 1, f"exit-{workload}"
        try:
            if self._settings.loki and workload not in self._settings.logs.files:
                labels = {**scope.labels, "pod": pod, "container": container}
                selector = _filled(self._settings.loki.pod_selector, labels)
                lines = await self._last_in_loki([selector], "", scope.start, end, _LAST_LINES)
            else:
                lines = await self._last_in_files(workload, "", scope.start, end, _LAST_LINES)
            if not lines:
                raise SourceUnavailable("none were found")
        except SourceUnavailable as error:
            return not_checked("logs", name, self._shown(f"last lines of {pod}: {error}", 400))
        told = " ⏎ ".join(clipped(line, 140) for line in lines[-3:])
        summary = f"Last lines of {pod} before it exited: {told}"
        found = finding("logs", name, "context", summary, {"pod": pod, "lines": lines})
        return Evidence(findings=[found], unchecked=[])

    async def search(self, scope: AlertScope, service: str, text: str, most: int) -> list[str]:
        """The last lines that hold the text, in any case. Raises SourceUnavailable."""
        if service in self._settings.logs.files:
            return await self._last_in_files(service, text, scope.start, time.time(), most)
        selectors = self._selectors(scope, service)
        return await self._last_in_loki(selectors, text, scope.start, time.time() + 1, most)

    async def copy(self, scope: AlertScope, service: str, path: Path) -> None:
        """Write the lines of the scope's window, masked and dated. Raises SourceUnavailable."""
        lines = _Lines(scope.start, scope.at, scope.end)
        if service in self._settings.logs.files:
            await self._from_files(service, scope.start, lambda tail: _mine_tail(tail, lines))
        else:
            await self._mine_loki(scope, service, lines)

        def write() -> None:
            path.parent.mkdir(exist_ok=True)
            with path.open("w", encoding="utf-8") as file:
                for at, line in lines.kept:
                    text = self._settings.mask(line.decode(errors="replace"))
                    file.write(f"{stamp_of_seconds(at)} {text}\n")

        await asyncio.to_thread(write)

    async def _from_files(
        self, service: str, start: float, use: Callable[[Tail], Result]
    ) -> Result:
        limits = self._settings.logs
        # A bundle's files were not written when their lines were.
        start = 0 if self._recorded else start
        tail = Tail(limits.files[service], start, limits, time.monotonic() + limits.timeout)
        try:
            # The reader watches the deadline too, but cannot while a network mount hangs.
            async with asyncio.timeout(limits.timeout), self._readers:
                return await asyncio.to_thread(use, tail)
        except TimeoutError:
            raise SourceUnavailable(
                f"not read within {limits.timeout:g} s (logs.timeout)"
            ) from None

    async def _last_in_files(
        self, service: str, text: str, start: float, end: float, most: int
    ) -> list[str]:
        def last(tail: Tail) -> list[tuple[float, int, bytes]]:
            wanted = text.encode().lower()
            lines = (
                (at, number, line)
                for number, (at, line) in enumerate(tail)
                if start <= at < end and wanted in line.lower()
            )
            return heapq.nlargest(most, lines)[::-1]

        found = await self._from_files(service, start, last)
        return [self._shown(line.decode(errors="replace"), 300) for *_, line in found]

    def _selectors(self, scope: AlertScope, service: str) -> list[str]:
        if self._settings.loki is None:
            raise SourceUnavailable(f"logs.files has no entry for {service}")
        if template := self._settings.loki.selector:
            return [_filled(template, {**scope.labels, "service": service})]
        place = f",{scope.matchers(['namespace'])}" if scope.labels.get("namespace") else ""
        return [f"{{{label}={quoted(service)}{place}}}" for label in _SERVICE_LABELS]

    async def _last_in_loki(
        self, selectors: list[str], text: str, start: float, end: float, most: int
    ) -> list[str]:
        assert self._loki
        test = f" |~ {quoted('(?i)' + literal(text))}" if text else ""
        deadline = self._loki.deadline()
        for selector in selectors:
            if found := await self._loki.latest(selector + test, start, end, most, deadline):
                return [self._shown(line, 300) for _, line in found]
        return []

    async def _mine_loki(self, scope: AlertScope, service: str, miner: Miner) -> None:
        selectors = self._selectors(scope, service)
        loki, own = self._loki, self._settings.loki
        assert loki
        assert own
        deadline = loki.deadline()
        # One query would spend its whole limit on the latest lines, and leave no baseline.
        periods = list(pairwise((*miner.bounds[:3], scope.end + 1)))
        for selector in selectors:
            answers = await asyncio.gather(
                *(
                    loki.latest(selector, start, end, own.max_lines, deadline)
                    for start, end in periods
                    if int(start) < int(end)
                )
            )
            if any(answers):
                await asyncio.to_thread(_mine_answers, answers, own.max_lines, miner)
                return

    def _shown(self, line: str, most: int) -> str:
        """Masked before it is cut, since half a secret is no longer recognised."""
        return clipped(self._settings.mask(_COLOURS.sub("", line[:20_000])), most)

    def _finding(self, service: str, miner: Miner) -> Finding:
        standouts = miner.standouts()
        is_sample = miner.covered_from != list(miner.bounds[:3])
        read = counted(sum(miner.lines), "line") + (", a sample" if is_sample else "")
        data: dict[str, Any] = {"service": service, "lines": sum(miner.lines), "sampled": is_sample}
        if not standouts:
            if miner.baseline is None:
                summary = f"{service} logs ({read}): no errors, and no earlier lines to compare."
            elif miner.fell_silent:
                summary = f"{service} logs ({read}): none since {clock(miner.bounds[SINCE])}."
            else:
                return finding(
                    "logs", service, "clean", f"{service} logs ({read}): nothing new.", data
                )
            return finding("logs", service, "context", summary, data)
        templates = [self._described(standout) for standout in standouts[:_MOST_KEPT]]
        told = [
            f"{_trend(standout)}: “{clipped(described['example'], 160)}”"
            for standout, described in zip(standouts[:_MOST_TOLD], templates, strict=False)
        ]
        first = standouts[0]
        data |= {
            "templates": templates,
            "series": miner.series(first.template),
            "onset": miner.bounds[SINCE] if first.expected else first.template.first_at,
            "unit": "/min",
        }
        is_fault = first.template.is_error and first.expected is not None
        summary = f"{service} logs ({read}): {'; '.join(told)}."
        since = stamp_of_seconds(data["onset"])
        claim = Claim(component=service, kind="errors", strength="likely", since=since)
        if not is_fault:
            return finding("logs", service, "context", summary, data)
        return finding("logs", service, "fault", summary, data, claim=claim)

    def _described(self, standout: Standout) -> dict[str, Any]:
        template = standout.template
        example = self._shown(template.example.decode(errors="replace"), 500)
        # A secret that never varies is part of the template, in a form that no mask would know.
        words = [
            word if all(part in example for part in re.findall(r"\w+", word)) else "<*>"
            for word in template.cluster.log_template_tokens[1:]
        ]
        return {
            "template": clipped(" ".join(words), 300),
            "new": standout.expected == 0,
            "error": template.is_error,
            "count": standout.count,
            "expected": None if standout.expected is None else round(standout.expected, 1),
            "example": example,
        }


def _filled(template: str, labels: dict[str, str]) -> str:
    if (selector := fill(template, labels)) is None:
        raise SourceUnavailable(f"the alert lacks a label that {template} needs")
    return selector


def _trend(standout: Standout) -> str:
    count = f"{standout.count:,}×"
    if standout.expected is None:
        return f"{count}, with no earlier lines to compare"
    if standout.expected == 0:
        return f"new since {clock(standout.template.first_at)}, {count}"
    return f"surging, {count} against a usual {standout.expected:,.0f}"


def _mine_tail(tail: Tail, miner: Miner) -> None:
    for moment, line in tail:
        miner.add(moment, line)
    for period in range(3):
        miner.cut_off(tail.covered_from, period)


def _mine_answers(answers: Iterable[list[tuple[float, str]]], limit: int, miner: Miner) -> None:
    for entries in answers:
        for moment, line in entries:
            miner.add(moment, line.encode(errors="replace"))
        if len(entries) >= limit:
            miner.cut_off(entries[0][0], miner.period_of(entries[-1][0]))

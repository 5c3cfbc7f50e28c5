"""Loki as a store of logs."""

import asyncio
import re
from collections.abc import Sequence
from functools import partial
from typing import Any

from domain.errors import AnswerTooLarge, SourceUnavailable
from domain.places import are_apart, level_of, place_of
from domain.query_templates import fill, literal, place_patterns, quoted
from domain.wording import counted
from evidence.checks import CheckResult, server_check
from evidence.json_client import JsonClient
from evidence.logs.store import LogQuery, Page
from evidence.logtext.events import Line
from evidence.logtext.levels import level_named
from infra.settings.logs import LokiSettings

_SERVICE_LABELS = ("service_name", "service", "app", "container", "job")
_LEVEL_LABELS = ("severity_text", "level", "detected_level")
# What Loki calls them when they arrive by OTLP.
_OTLP_LABELS = {name: f"k8s_{name}_name" for name in ("pod", "container")}
_FEWEST_LINES = 20


class Loki(JsonClient):
    def __init__(self, settings: LokiSettings) -> None:
        super().__init__("Loki", "loki", settings)
        self._own = settings

    async def pages(self, query: LogQuery, periods: Sequence[tuple[float, float]]) -> list[Page]:
        test = f" |~ {quoted('(?i)' + literal(query.containing))}" if query.containing else ""
        deadline, most = self.deadline(), query.most or self._own.max_lines
        for selector in self._selectors(query):
            pages = await asyncio.gather(
                *(self._page(query, selector + test, *period, most, deadline) for period in periods)
            )
            if any(page.streams for page in pages):
                break
        return pages

    async def check(self) -> list[CheckResult]:
        async def list_labels() -> list[CheckResult]:
            labels = await self.ask("/loki/api/v1/labels", {}, self.deadline(), lambda data: data)
            detail = f"answers, with {counted(len(labels or ()), 'label')}"
            return [CheckResult("loki", "ok", detail)]

        return await server_check("loki", list_labels())

    def _selectors(self, query: LogQuery) -> list[str]:
        """To be tried in turn."""
        pod = {"pod": query.pod, "container": query.container or ""} if query.pod else {}
        template = self._own.pod_selector if pod else self._own.selector
        # A selector that names a level knows best what the streams call that place.
        used = re.findall(r"(\w+)\s*[=!]", template or "")
        settled = {level_of(name) or name for name in used}
        rest = [name for name in self._own.scope_labels if (level_of(name) or name) not in settled]
        place = [f"{k}=~{quoted(v)}" for k, v in place_patterns(query.labels, rest).items()]
        if template:
            here = {level: str(value) for level, value in place_of(query.labels).items()}
            values = {**query.labels, **here, "service": query.service, **pod}
            if (selector := fill(template, values)) is None:
                raise SourceUnavailable(f"the alert lacks a label that {template} needs")
            return [selector.replace("{", "{" + "".join(f"{one}," for one in place), 1)]
        choices = [{label: query.service} for label in _SERVICE_LABELS]
        if pod:
            choices = [pod, {_OTLP_LABELS[name]: value for name, value in pod.items()}]
        named = ([f"{name}={quoted(value)}" for name, value in one.items()] for one in choices)
        return ["{" + ",".join([*matchers, *place]) + "}" for matchers in named]

    async def _page(
        self, query: LogQuery, logql: str, start: float, end: float, most: int, deadline: float
    ) -> Page:
        if int(start) >= int(end):
            return Page([], is_cut=False)
        parameters = {
            "query": logql,
            "start": int(start) * 10**9,
            "end": int(end) * 10**9,
            "limit": most,
            "direction": "backward",
        }
        try:
            streams = await self.ask(
                "/loki/api/v1/query_range", parameters, deadline, partial(_streams, query)
            )
        except AnswerTooLarge:
            if most <= _FEWEST_LINES:
                raise
            return await self._page(query, logql, start, end, most // 4, deadline)
        return Page(streams, is_cut=sum(map(len, streams)) >= most)


def _streams(query: LogQuery, data: dict[str, Any]) -> list[list[Line]]:
    """Loki parts one writer's lines by their metadata, which would tear its stack traces."""
    writers: dict[tuple[str, ...], list[tuple[int, Line]]] = {}
    for stream in data["result"]:
        labels = stream["stream"]
        writer = tuple(
            f"{name}={labels[name]}"
            for name in sorted(labels)
            if name not in (*_LEVEL_LABELS, "severity_number", "observed_timestamp")
        )
        # They come newest first, and lines of one moment must get their order back too.
        for nanos, text, *more in stream["values"][::-1]:
            known = labels | (more[0].get("structuredMetadata", more[0]) if more else {})
            if query.required and not _is_placed(known, query):
                continue
            level = next(filter(None, (level_named(known.get(n)) for n in _LEVEL_LABELS)), None)
            at, lines = int(nanos), _with_exception(str(text), known).splitlines() or [""]
            writers.setdefault(writer, []).extend((at, Line(at / 1e9, one, level)) for one in lines)
    return [[line for _, line in sorted(own, key=lambda e: e[0])] for own in writers.values()]


def _with_exception(text: str, metadata: dict[str, str]) -> str:
    """By OTLP, a record's exception arrives beside its line."""
    thrown = metadata.get("exception_stacktrace") or ": ".join(
        filter(None, map(metadata.get, ("exception_type", "exception_message")))
    )
    thrown = thrown or metadata.get("error_message") or metadata.get("error") or ""
    return text if thrown in ("true", "false") or thrown in text else f"{text}\n{thrown}"


def _is_placed(labels: dict[str, str], query: LogQuery) -> bool:
    place = place_of(labels)
    return query.required <= place.keys() and not are_apart(place, place_of(query.labels))

"""Jaeger's query API, and the JSON that it answers with and lets people download."""

import json
from collections.abc import Iterable, Mapping
from typing import Any

from domain.clock import stamp_of_seconds
from domain.errors import NotServed
from evidence.jaeger import Jaeger
from evidence.traces.otlp import spans_of_otlp
from evidence.traces.spans import Span, as_text, error_of
from evidence.traces.store import SearchedStore
from infra.settings.services import TraceSettings


class JaegerStore(SearchedStore):
    def __init__(self, settings: TraceSettings) -> None:
        super().__init__(settings)
        self._server = Jaeger(settings, "traces")
        # Jaeger 1.x has a third API only in part or not at all, and today's has nothing else.
        self._has_only_v3 = False

    async def search(
        self,
        service: str,
        only: Mapping[str, str],
        start: int,
        end: int,
        limit: int,
        deadline: float,
    ) -> list[Span]:
        if self._has_only_v3:
            return await self._search_v3(service, only, start, end, limit, deadline)
        window = {"start": start * 1_000_000, "end": end * 1_000_000}
        parameters = {"service": service, **window, "limit": limit}
        parameters |= {"tags": json.dumps(only)} if only else {}
        return await self._server.ask("/api/traces", parameters, deadline, _spans)

    async def _search_v3(
        self,
        service: str,
        only: Mapping[str, str],
        start: int,
        end: int,
        limit: int,
        deadline: float,
    ) -> list[Span]:
        parameters = {
            "query.serviceName": service,
            "query.startTimeMin": stamp_of_seconds(start),
            "query.startTimeMax": stamp_of_seconds(end),
            "query.searchDepth": limit,
        }
        parameters |= {"query.attributes": json.dumps(only)} if only else {}
        try:
            return await self._server.ask("/api/v3/traces", parameters, deadline, spans_of_otlp)
        except NotServed as error:
            if "No traces found" not in str(error):
                raise
            return []

    async def services(self) -> list[str]:
        deadline = self._server.deadline()
        paths = {False: "/api/services", True: "/api/v3/services"}
        known = self._has_only_v3
        try:
            return await self._server.ask(paths[known], {}, deadline, _names)
        except NotServed:
            names = await self._server.ask(paths[not known], {}, deadline, _names)
            self._has_only_v3 = not known
            return names

    async def entry_services(self) -> list[str]:
        services = await self.services()
        try:
            calls = await self._server.calls()
        except NotServed:
            return services
        entries = {caller for caller, _ in calls} - {callee for c, callee in calls if c != callee}
        return sorted(entries) or services

    async def aclose(self) -> None:
        await self._server.aclose()


def _spans(answer: Any) -> list[Span]:
    return spans_of_jaeger(answer["data"])


def spans_of_jaeger(traces: Any) -> list[Span]:
    """Raises LookupError, TypeError, ValueError or AttributeError for anything else."""
    spans = []
    for trace in traces or ():
        processes = {
            key: (str(process["serviceName"]), _tags(process.get("tags")))
            for key, process in trace["processes"].items()
        }
        spans += [_span(span, *processes[span["processID"]]) for span in trace["spans"]]
    return spans


def _span(span: Any, service: str, resource: dict[str, str]) -> Span:
    tags = _tags(span.get("tags"))
    references = span.get("references") or ()
    own = [one for one in references if one["traceID"] == span["traceID"]]
    parent = next((one for one in own if one["refType"] == "CHILD_OF"), own[0] if own else None)
    kind = tags.pop("span.kind", "")
    lines = tuple(_line(_tags(log["fields"])) for log in span.get("logs") or ())
    thrown = next((line for line in lines if line.startswith(("exception", "error"))), "")
    # By way of Zipkin, `error` may hold the message in place of `true`.
    marked = tags.pop("error", "false")
    said = tags.pop("otel.status_description", "") or tags.pop("error.message", "")
    message = said or ("" if marked in ("true", "false") else marked) or thrown
    is_marked = tags.pop("otel.status_code", "") == "ERROR" or marked != "false"
    return Span(
        span["traceID"].zfill(32),
        span["spanID"].zfill(16),
        parent["spanID"].zfill(16) if parent else "",
        service,
        str(span["operationName"]),
        span["startTime"] / 1e6,
        (span["startTime"] + span["duration"]) / 1e6,
        "consumer" if parent and parent["refType"] == "FOLLOWS_FROM" else kind,
        error_of(is_marked, message, tags),
        tags,
        resource,
        lines,
    )


def _tags(tags: Iterable[Any] | None) -> dict[str, str]:
    return {str(tag["key"]): as_text(tag.get("value", "")) for tag in tags or ()}


def _line(fields: dict[str, str]) -> str:
    names = ("event", "message", "exception.type", "exception.message")
    return ": ".join(filter(None, map(fields.get, names)))


def _names(answer: Any) -> list[str]:
    data = answer["data"] if "data" in answer else answer.get("services")
    # Jaeger traces itself.
    return sorted(str(name) for name in data or () if not name.startswith("jaeger"))

"""Grafana Tempo's query API: a search gives ids, and each trace is then fetched."""

import asyncio
from collections.abc import Mapping
from typing import Any
from urllib.parse import quote

from domain.errors import SourceUnavailable
from domain.query_templates import quoted
from evidence.json_client import JsonClient
from evidence.traces.otlp import spans_of_otlp
from evidence.traces.spans import Span
from evidence.traces.store import SearchedStore
from infra.settings.services import TraceSettings


class TempoStore(SearchedStore):
    # Tempo 3 hides the last 30 s from a search, and refuses one that lies wholly within them.
    delay = 35

    def __init__(self, settings: TraceSettings) -> None:
        super().__init__(settings)
        self._server = JsonClient("Tempo", "traces", settings, envelope=None)

    async def search(
        self,
        service: str,
        only: Mapping[str, str],
        start: int,
        end: int,
        limit: int,
        deadline: float,
    ) -> list[Span]:
        tests = {"resource.service.name": service, **{f".{k}": v for k, v in only.items()}}
        query = f"{{ {' && '.join(f'{name} = {quoted(value)}' for name, value in tests.items())} }}"
        parameters = {"q": query, "start": start, "end": end, "limit": limit}
        ids = await self._server.ask("/api/search", parameters, deadline, _ids)
        spans: list[Span] = []
        errors: list[SourceUnavailable] = []

        async def fetch(trace: str) -> None:
            path = f"/api/traces/{quote(trace, safe='')}"
            try:
                spans.extend(await self._server.ask(path, {}, deadline, spans_of_otlp))
            except SourceUnavailable as error:
                errors.append(error)

        await asyncio.gather(*map(fetch, ids[:limit]))
        # Fewer traces are still a sample.
        if errors and not spans:
            raise errors[0]
        return spans

    async def services(self) -> list[str]:
        path = "/api/search/tag/service.name/values"
        return await self._server.ask(path, {}, self._server.deadline(), _names)

    async def aclose(self) -> None:
        await self._server.aclose()


def _ids(answer: Any) -> list[str]:
    return [str(trace["traceID"]) for trace in answer.get("traces") or ()]


def _names(answer: Any) -> list[str]:
    return sorted(map(str, answer.get("tagValues") or ()))

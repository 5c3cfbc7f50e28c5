"""Elasticsearch or OpenSearch as a store of logs."""

import asyncio
from collections.abc import Mapping, Sequence
from typing import Any

from domain.errors import AnswerTooLarge
from domain.places import values_here
from domain.wording import counted
from evidence.checks import CheckResult, server_check
from evidence.json_client import JsonClient
from evidence.logs.store import LogQuery, Page
from evidence.logtext.events import Line
from evidence.logtext.levels import level_named
from infra.settings.logs import ElasticsearchSettings

Clause = dict[str, Any]

# Without the second, a shard that is down would pass for a quiet service.
_OPTIONS = {"ignore_unavailable": "true", "allow_partial_search_results": "false"}
_STACK_TRACES = (
    "error.stack_trace",
    "attributes.exception.stacktrace",
    "error.message",
    "attributes.exception.message",
)
_FEWEST_LINES = 20


class Elasticsearch(JsonClient):
    def __init__(self, settings: ElasticsearchSettings) -> None:
        super().__init__("Elasticsearch", "elasticsearch", settings, envelope=None)
        self._own = settings
        self._path = f"/{settings.index}/_search"

    async def pages(self, query: LogQuery, periods: Sequence[tuple[float, float]]) -> list[Page]:
        deadline, most = self.deadline(), query.most or self._own.max_lines
        return await asyncio.gather(*(self._page(query, *one, most, deadline) for one in periods))

    async def check(self) -> list[CheckResult]:
        async def search() -> list[CheckResult]:
            shards = await self.ask(
                self._path, _OPTIONS, self.deadline(), lambda a: a["_shards"]["total"], {"size": 0}
            )
            if shards:
                return [CheckResult("elasticsearch", "ok", f"searches {counted(shards, 'shard')}")]
            mend = "Set elasticsearch.index to the pattern of your logs' indices."
            return [CheckResult("elasticsearch", "warn", f"has no {self._own.index}", mend)]

        return await server_check("elasticsearch", search())

    async def _page(
        self, query: LogQuery, start: float, end: float, most: int, deadline: float
    ) -> Page:
        if int(start) >= int(end):
            return Page([], is_cut=False)
        own = self._own
        period = {"gte": int(start), "lt": int(end), "format": "epoch_second"}
        # A nanosecond field would otherwise sort in nanoseconds.
        order = {"order": "desc", "unmapped_type": "date", "numeric_type": "date"}
        search = {
            "size": most,
            "track_total_hits": False,
            "_source": [*own.message_fields, *own.level_fields, *own.pod_fields, *_STACK_TRACES],
            "sort": [{own.time_field: order}],
            "query": {
                "bool": {"filter": [{"range": {own.time_field: period}}, *self._only(query)]}
            },
        }
        try:
            streams, count = await self.ask(self._path, _OPTIONS, deadline, self._streams, search)
        except AnswerTooLarge:
            if most <= _FEWEST_LINES:
                raise
            return await self._page(query, start, end, most // 4, deadline)
        return Page(streams, is_cut=bool(streams) and count >= most)

    def _only(self, query: LogQuery) -> list[Clause]:
        own = self._own
        fields, name = (
            (own.pod_fields, query.pod) if query.pod else (own.service_fields, query.service)
        )
        clauses = [_any(_equal(fields, name))]
        for label, fields in own.scope_fields.items():
            if values := values_here(query.labels, label):
                lacking = {"bool": {"must_not": [{"exists": {"field": one}} for one in fields]}}
                terms = ({"value": value, "case_insensitive": True} for value in values)
                equal = [clause for term in terms for clause in _equal(fields, term)]
                clauses.append(_any(equal if label in query.required else [*equal, lacking]))
        if text := query.containing:
            phrase = {"query": text, "type": "phrase", "lenient": True}
            clauses.append({"multi_match": {**phrase, "fields": list(own.message_fields)}})
        return clauses

    def _streams(self, answer: dict[str, Any]) -> tuple[list[list[Line]], int]:
        own, hits = self._own, answer["hits"]["hits"]
        writers: dict[str, list[Line]] = {}
        for hit in reversed(hits):
            source = _flat(hit.get("_source", {}))
            text = "\n".join([_first(source, own.message_fields), _first(source, _STACK_TRACES)])
            level, at = level_named(_first(source, own.level_fields)), hit["sort"][0] / 1000
            if lines := text.strip("\n").splitlines():
                writer = writers.setdefault(_first(source, own.pod_fields), [])
                writer += [Line(at, line, level) for line in lines]
        return list(writers.values()), len(hits)


def _equal(fields: Sequence[str], value: str | Clause) -> list[Clause]:
    """Dynamic mapping makes a field text, where "cart" would also find "cart-api"."""
    clauses: list[Clause] = []
    for field in fields:
        has_keyword = {"exists": {"field": f"{field}.keyword"}}
        clauses.append({"term": {f"{field}.keyword": value}})
        clauses.append({"bool": {"filter": [{"term": {field: value}}], "must_not": [has_keyword]}})
    return clauses


def _any(clauses: list[Clause]) -> Clause:
    return {"bool": {"should": clauses, "minimum_should_match": 1}}


def _flat(document: Mapping[str, Any], prefix: str = "") -> dict[str, Any]:
    """A shipper may nest a field, or put its dots in one name."""
    flat: dict[str, Any] = {}
    for name, value in document.items():
        flat |= (
            _flat(value, f"{prefix}{name}.") if isinstance(value, dict) else {prefix + name: value}
        )
    return flat


def _first(source: Mapping[str, Any], fields: Sequence[str]) -> str:
    return next((source[name] for name in fields if isinstance(source.get(name), str)), "")

"""A bundle's `spans.json`, with the lines of its logs that carry a span's id."""

import asyncio
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

import orjson

from domain.errors import BadInput
from evidence.bundle import Bundle
from evidence.scope import AlertScope
from evidence.traces.jaeger import spans_of_jaeger
from evidence.traces.kept import as_recorded
from evidence.traces.lines import with_lines
from evidence.traces.otlp import as_otlp, spans_of_otlp
from evidence.traces.spans import Span
from evidence.traces.store import Sample, TraceStore
from infra.archives import read_text

SPANS = "spans.json"


class RecordedTraces(TraceStore):
    def __init__(self, bundle: Bundle) -> None:
        self._bundle = bundle
        self._spans: list[Span] | None = None
        self._reading = asyncio.Lock()

    async def sample(
        self, scope: AlertScope, service: str | None, only: Mapping[str, str]
    ) -> Sample:
        spans = await self._all()
        wanted = {
            span.trace
            for span in spans
            if scope.start <= span.start <= scope.end and service in (None, span.service)
        }
        return Sample([span for span in spans if span.trace in wanted])

    async def services(self) -> list[str]:
        return sorted({span.service for span in await self._all()})

    async def _all(self) -> list[Span]:
        async with self._reading:
            if self._spans is None:
                self._spans = await asyncio.to_thread(self._read)
            return self._spans

    def _read(self) -> list[Span]:
        by_service = defaultdict(list)
        for span in read_spans(self._bundle.folder / SPANS):
            by_service[span.service].append(span)
        for log in self._bundle.folder.glob("logs/*.log"):
            if log.stem in by_service:
                # The spans are of use without a log that is too large.
                with suppress(BadInput):
                    lines = read_text(log).splitlines()
                    by_service[log.stem] = with_lines(by_service[log.stem], lines)
        return [span for own in by_service.values() for span in own]


def read_spans(path: Path) -> list[Span]:
    """OTLP JSON or Jaeger's download: one document, a list of them, or one on each line."""
    text = read_text(path)
    try:
        return [span for document in _documents(text) for span in _spans(document)]
    except orjson.JSONDecodeError as error:
        raise BadInput(f"{path.name} is not valid JSON: {error}") from None
    except (LookupError, TypeError, ValueError, AttributeError) as error:
        lacks = f": it lacks {error}" if isinstance(error, KeyError) else ""
        raise BadInput(f"{path.name} is neither OTLP JSON nor Jaeger's download{lacks}") from None


def write_spans(spans: Iterable[Span], folder: Path, mask: Callable[[str], str]) -> None:
    (folder / SPANS).write_bytes(orjson.dumps(as_otlp(map(as_recorded, spans), cache(mask))))


def _documents(text: str) -> list[Any]:
    try:
        document = orjson.loads(text)
    except orjson.JSONDecodeError:
        lines = [line.strip() for line in text.split("\n") if line.strip()]
        if len(lines) < 2 or not lines[0].endswith("}"):
            raise
        return list(map(orjson.loads, lines))
    return document if isinstance(document, list) else [document]


def _spans(document: Any) -> list[Span]:
    if "processes" in document:
        return spans_of_jaeger([document])
    return spans_of_jaeger(document["data"]) if "data" in document else spans_of_otlp(document)

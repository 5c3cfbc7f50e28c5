"""Traces, from Jaeger, Tempo or a bundle: where the alerted requests lose time or fail."""

import asyncio
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

from domain.clock import seconds_of_stamp
from domain.diagnosis import Claim
from domain.errors import BadInput, SourceUnavailable
from domain.findings import Evidence, Unchecked
from domain.incidents import Subject
from domain.places import place_in_words
from domain.wording import counted
from evidence.checks import CheckResult, server_check
from evidence.findings import merged, not_checked, unchecked
from evidence.mentions import Mention, services_in
from evidence.recheck import FaultState, Recheck, claims_about
from evidence.scope import AlertScope
from evidence.source import EvidenceSource
from evidence.tools import Tool, as_result, name_argument, text_parameters
from evidence.traces.places import attributes_of, traces_in
from infra.settings import Settings

if TYPE_CHECKING:
    from evidence.sources import Sources
    from evidence.traces.store import Sample, TraceStore


class TraceSource(EvidenceSource):
    name = "traces"

    def __init__(self, settings: Settings, store: "TraceStore") -> None:
        self._settings = settings
        self._store = store

    @classmethod
    def configured(cls, settings: Settings, sources: "Sources") -> Self | None:
        own = None if sources.bundle else settings.traces
        if not (own or (sources.bundle and sources.bundle.part("spans.json"))):
            return None
        import evidence.traces.findings  # noqa: F401 - slow, so not left for the event loop
        from evidence.traces.jaeger import JaegerStore
        from evidence.traces.recorded import RecordedTraces
        from evidence.traces.tempo import TempoStore

        if own:
            return cls(settings, (TempoStore if own.api == "tempo" else JaegerStore)(own))
        return cls(settings, RecordedTraces(sources.bundle)) if sources.bundle else None

    def keeps_to(self, labels: Mapping[str, str]) -> set[str]:
        return {"service"}

    async def applies(self, subject: Subject) -> bool:
        scope = AlertScope.of(subject, self._settings)
        return bool(scope.service or scope.names_symptom) and "table" not in scope.labels

    async def gather(self, subject: Subject) -> Evidence:
        scope = AlertScope.of(subject, self._settings)
        try:
            service, sample = await self._sample(scope, scope.service)
        except (SourceUnavailable, BadInput) as error:
            return not_checked(self.name, "sample", error)
        return await self._evidence(scope, service, sample)

    async def recheck(self, asked: Recheck) -> FaultState:
        """Compares the requests since the resolve with those before the fault."""
        from evidence.traces.findings import evidence_of

        first = AlertScope.of(asked.subject, self._settings)
        scope = AlertScope.of(asked.subject, self._settings, asked.resolved_at)
        service, then = await self._sample(first, first.service)
        _, lately = await self._sample(scope, scope.service)
        spans = [span for span in then.spans if span.end < min(asked.since, first.at)]
        spans += [span for span in lately.spans if span.start >= scope.at]
        link, mask = self._store.link, self._settings.mask
        scope = replace(scope, start=first.start)
        found = await asyncio.to_thread(evidence_of, spans, scope, service, link, mask)
        if any(one["strength"] != "weak" for one in claims_about(asked.claim, found["findings"])):
            return "remains"
        # It sees only the alerted requests, which are well again whatever the cause was.
        is_well = any(one["kind"] == "clean" for one in found["findings"])
        return "cleared" if is_well else "too_soon"

    async def calls(self, scope: AlertScope) -> list[tuple[str, str]]:
        """Caller and callee in the traces around the alert. `gather` reports what goes wrong."""
        from evidence.traces.requests import calls_in
        from evidence.traces.sidecars import without_sidecars

        try:
            _, sample = await self._sample(scope, scope.service)
        except (SourceUnavailable, BadInput):
            return []
        return sorted(await asyncio.to_thread(lambda: calls_in(without_sidecars(sample.spans))))

    async def recognise(self, question: str) -> list[Mention]:
        return services_in(question, await self._store.services())

    def tools(self, subject: Subject) -> list[Tool]:
        description = "A service's operations and the calls to it, before and since the alert."
        run = partial(self._tool, AlertScope.of(subject, self._settings))
        return [Tool("compare_traces", description, text_parameters("service"), run)]

    async def check(self) -> list[CheckResult]:
        async def has_services() -> list[CheckResult]:
            if names := await self._store.services():
                return [CheckResult(self.name, "ok", f"knows {counted(len(names), 'service')}")]
            mend = "Check that the services export their spans there, and traces.api."
            return [CheckResult(self.name, "warn", "answers, but knows of no service", mend)]

        return await server_check(self.name, has_services())

    async def record(self, subject: Subject, suspects: list[Claim], into: Path) -> list[Unchecked]:
        from evidence.traces.recorded import write_spans

        if not await self.applies(subject):
            return []
        scope = AlertScope.of(subject, self._settings)
        try:
            _, sample = await self._sample(scope, scope.service)
        except (SourceUnavailable, BadInput) as error:
            return [unchecked(self.name, "sample", error)]
        await asyncio.to_thread(write_spans, sample.spans, into, self._settings.mask)
        return [unchecked(self.name, "part", gap) for gap in sample.gaps[:1]]

    async def aclose(self) -> None:
        await self._store.aclose()

    async def _sample(self, scope: AlertScope, service: str | None) -> tuple[str | None, "Sample"]:
        """With the service as the spans spell it."""
        if service:
            service = _spelt(service, await self._store.services(), scope.namespace)
        place, sample = scope.place, await self._store.sample(scope, service, {})
        spans = await asyncio.to_thread(traces_in, place, sample.spans, service)
        if len(spans) < len(sample.spans):
            # Other places have used up part of the search's limit.
            only = await asyncio.to_thread(attributes_of, place, sample.spans, service)
            with suppress(SourceUnavailable):
                again = await self._store.sample(scope, service, only)
                more = await asyncio.to_thread(traces_in, place, again.spans, service)
                spans = max(spans, more, key=len)
        if not spans:
            where = f" in {place_in_words(place)}" if sample.spans else ""
            whose = f"{service or 'any service'}{where}"
            raise BadInput(f"there are no traces of {whose} around the alert")
        return service, replace(sample, spans=spans)

    async def _evidence(self, scope: AlertScope, service: str | None, sample: "Sample") -> Evidence:
        from evidence.traces.findings import evidence_of

        link, mask = self._store.link, self._settings.mask
        found = await asyncio.to_thread(evidence_of, sample.spans, scope, service, link, mask)
        return merged(found, *(not_checked(self.name, "part", gap) for gap in sample.gaps[:1]))

    async def _tool(self, scope: AlertScope, arguments: dict[str, Any]) -> str:
        from evidence.traces.listing import operation_lines

        service, sample = await self._sample(scope, name_argument(arguments, "service"))
        found = await self._evidence(scope, service, sample)
        onsets = (one["claim"]["since"] for one in found["findings"] if "claim" in one)
        onset = min([scope.at, *map(seconds_of_stamp, filter(None, onsets))])
        lines = await asyncio.to_thread(
            operation_lines, sample.spans, service or "", onset, self._settings.mask
        )
        for one in (one for one in found["findings"] if one["kind"] == "clean"):
            one["summary"] += " That leaves out the time on the way to it."
        return as_result(found, lines)


def _spelt(service: str, known: list[str], namespace: str | None) -> str:
    """Istio names a service `cart.shop`, after its namespace."""
    folded = {name.casefold(): name for name in known}
    forms = (service.casefold(), f"{service}.{namespace}".casefold())
    return service if service in known else next(filter(None, map(folded.get, forms)), service)

"""The services' metrics, from Prometheus or a bundle, reduced to suspects."""

import asyncio
from collections.abc import Mapping
from dataclasses import replace
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING, Self

from domain.diagnosis import Claim
from domain.errors import BadInput, SourceUnavailable
from domain.findings import Evidence, Unchecked
from domain.incidents import Subject
from evidence.checks import CheckResult
from evidence.discovery import shared_discovery
from evidence.findings import not_checked, unchecked
from evidence.mentions import Mention, services_in
from evidence.prometheus import shared_prometheus
from evidence.recheck import FaultState, Recheck
from evidence.scope import AlertScope
from evidence.source import EvidenceSource
from evidence.tools import Tool
from infra.settings import Settings

if TYPE_CHECKING:
    from evidence.metrics.reading import MetricReader, Reading
    from evidence.sources import Sources


class MetricSource(EvidenceSource):
    name = "metrics"

    def __init__(self, settings: Settings, reader: "MetricReader", sources: "Sources") -> None:
        self._sources = sources
        self._settings = settings
        self._reader = reader

    @classmethod
    def configured(cls, settings: Settings, sources: "Sources") -> Self | None:
        if sources.bundle:
            if not sources.bundle.part("metrics.csv"):
                return None
            from evidence.metrics.recorded import RecordedMetrics

            return cls(settings, RecordedMetrics(sources.bundle), sources)
        if not (own := settings.prometheus):
            return None
        from evidence.metrics.reader import LiveMetrics

        discovery = shared_discovery(settings, own, sources)
        reader = LiveMetrics(settings, own, shared_prometheus(own, sources), discovery)
        return cls(settings, reader, sources)

    def keeps_to(self, labels: Mapping[str, str]) -> set[str]:
        own = self._settings.prometheus
        is_scoped = own and all("$scope" in one.query for one in own.queries.values() if one.query)
        return {*own.scope_labels} - {"service"} if own and is_scoped else set()

    async def applies(self, subject: Subject) -> bool:
        """A late table or a question is no reason to rank services, unless it names one."""
        scope = AlertScope.of(subject, self._settings)
        from_rule = any("g0.expr=" in alert.get("url", "") for alert in subject["alerts"][:1])
        return bool(scope.service or from_rule or not (subject["asked"] or "table" in scope.labels))

    async def gather(self, subject: Subject) -> Evidence:
        from evidence.json_client import heeding_warnings

        return await heeding_warnings(self.name, self._ranked(subject))

    async def _ranked(self, subject: Subject) -> Evidence:
        from evidence.metrics.suspects import evidence_of

        scope = AlertScope.of(subject, self._settings)
        try:
            reading = await self._read(subject, scope)
        except (SourceUnavailable, BadInput) as error:
            return not_checked(self.name, "prometheus", error)
        return await asyncio.to_thread(evidence_of, reading, subject, scope, self._settings)

    async def recheck(self, asked: Recheck) -> FaultState:
        from evidence.metrics.recheck import state_in_table

        scope = AlertScope.of(asked.subject, self._settings, asked.now)
        reading = await self._reader.read(asked.subject, replace(scope, start=scope.at - 600))
        return state_in_table(reading.table, asked)

    async def recognise(self, question: str) -> list[Mention]:
        return services_in(question, await self._reader.services())

    def tools(self, subject: Subject) -> list[Tool]:
        return self._reader.tools(AlertScope.of(subject, self._settings))

    async def check(self) -> list[CheckResult]:
        return await self._reader.check()

    async def record(self, subject: Subject, suspects: list[Claim], into: Path) -> list[Unchecked]:
        from evidence.metrics.recorded import write_reading

        try:
            reading = await self._read(subject, AlertScope.of(subject, self._settings))
        except (SourceUnavailable, BadInput) as error:
            return [unchecked(self.name, "prometheus", error)]
        await asyncio.to_thread(write_reading, reading, into, self._settings.mask)
        return reading.evidence["unchecked"]

    async def aclose(self) -> None:
        await self._reader.aclose()

    async def _read(self, subject: Subject, scope: AlertScope) -> "Reading":
        """With the calls that other sources see added to its call graph."""
        from evidence.metrics.callgraph import CallGraph

        reading, calls = await asyncio.gather(
            self._reader.read(subject, scope),
            asyncio.gather(*(source.calls(scope) for source in self._sources.all)),
        )
        return replace(reading, calls=CallGraph(chain(reading.calls.pairs(), *calls)))

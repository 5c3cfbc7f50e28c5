"""The alert's own expression, evaluated on Prometheus or read from a bundle."""

import asyncio
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple, Self

from domain.clock import stamp_of_seconds
from domain.diagnosis import Claim
from domain.errors import BadInput, SourceUnavailable
from domain.findings import Evidence, Unchecked
from domain.incidents import Subject
from evidence.bundle import read_model
from evidence.checks import CheckResult
from evidence.discovery import shared_discovery
from evidence.findings import not_checked
from evidence.prometheus import shared_prometheus
from evidence.prometheus.links import linked_expression
from evidence.scope import AlertScope
from evidence.source import EvidenceSource
from infra.settings import Settings

if TYPE_CHECKING:
    from evidence.alert.coverage import RuleCoverage
    from evidence.discovery.estate import Estate
    from evidence.discovery.finder import Discovery
    from evidence.prometheus.client import Prometheus
    from evidence.sources import Sources

_FILE = "alert.json"


class _Live(NamedTuple):
    prometheus: "Prometheus"
    discovery: "Discovery"

    async def estate(self, scope: AlertScope) -> "Estate":
        return await self.discovery.estate(scope.labels, scope.start, scope.end)


class AlertSource(EvidenceSource):
    name = "alert"

    def __init__(self, settings: Settings, origin: "_Live | Path") -> None:
        from evidence.alert.analysis import explain

        self._settings = settings
        self._origin = origin
        self._explain = explain

    @classmethod
    def configured(cls, settings: Settings, sources: "Sources") -> Self | None:
        if sources.bundle:
            return cls(settings, file) if (file := sources.bundle.part(_FILE)) else None
        own = settings.prometheus
        if own is None:
            return None
        live = _Live(shared_prometheus(own, sources), shared_discovery(settings, own, sources))
        return cls(settings, live)

    async def applies(self, subject: Subject) -> bool:
        return bool(linked_expression(subject) or subject["labels"].get("alertname"))

    async def gather(self, subject: Subject) -> Evidence:
        from evidence.alert.server import LiveServer, RecordedServer, Recording
        from evidence.json_client import heeding_warnings

        settings = self._settings
        if not isinstance(self._origin, Path):
            scope = AlertScope.of(subject, settings)
            estate = await self._origin.estate(scope)
            live = LiveServer(self._origin.prometheus)
            explaining = self._explain(live, subject, scope, settings, estate)
            return await heeding_warnings(self.name, explaining)
        try:
            recording = await asyncio.to_thread(read_model, Recording, self._origin)
        except BadInput as error:
            return not_checked(self.name, "bundle", error)
        # Only the questions that were asked then have answers.
        scope = AlertScope.of(subject | {"recorded_at": stamp_of_seconds(recording.now)}, settings)
        scope = replace(scope, start=scope.at - recording.baseline)
        server = RecordedServer(recording, settings.mask)
        return await self._explain(server, subject, scope, settings, recording.estate)

    async def coverage(self) -> list["RuleCoverage"]:
        """For each alerting rule of a live Prometheus. Raises SourceUnavailable."""
        from evidence.alert.coverage import coverage

        if isinstance(self._origin, Path):
            return []
        return await coverage(self._settings, *self._origin)

    async def check(self) -> list[CheckResult]:
        from evidence.alert.coverage import summary

        try:
            return summary(await self.coverage())
        except SourceUnavailable:
            return []  # The metrics source says so if it is down, and some servers list no rules.

    async def record(self, subject: Subject, suspects: list[Claim], into: Path) -> list[Unchecked]:
        from evidence.alert.rule import bearing_on
        from evidence.alert.server import LiveServer, Recording

        if isinstance(self._origin, Path) or not await self.applies(subject):
            return []
        settings = self._settings
        now = int(AlertScope.of(subject, settings).now)
        scope = AlertScope.of(subject | {"recorded_at": stamp_of_seconds(now)}, settings)
        estate = await self._origin.estate(scope)
        kept = estate.model_copy(update={"links": [], "counters": [], "histograms": []})
        notes = Recording(now=now, baseline=scope.at - scope.start, estate=kept)
        server = LiveServer(self._origin.prometheus, notes)
        evidence = await self._explain(server, subject, scope, settings, estate)
        if evidence["findings"]:
            notes.rules = bearing_on(subject, notes.rules)
            await asyncio.to_thread(notes.write, into / _FILE, settings.mask)
        return evidence["unchecked"]

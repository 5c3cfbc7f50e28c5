"""Deploys, flag flips and the like, as reported to Tocsin."""

from collections.abc import Mapping
from functools import partial
from typing import TYPE_CHECKING, Any, Self

from domain.diagnosis import Claim
from domain.findings import Evidence
from domain.incidents import Subject
from evidence.findings import merged
from evidence.scope import AlertScope
from evidence.source import EvidenceSource
from evidence.tools import Tool, name_argument, text_parameters
from infra.settings import Settings

if TYPE_CHECKING:
    from evidence.sources import Sources
    from infra.store.database import Database

_MOST_LISTED = 8


class ChangeSource(EvidenceSource):
    name = "changes"

    def __init__(self, settings: Settings, database: "Database") -> None:
        self._settings = settings
        self._database = database

    @classmethod
    def configured(cls, settings: Settings, sources: "Sources") -> Self | None:
        return cls(settings, sources.database) if sources.database else None

    def keeps_to(self, labels: Mapping[str, str]) -> set[str]:
        return {"service"}

    async def applies(self, subject: Subject) -> bool:
        return AlertScope.of(subject, self._settings).service is not None

    async def gather(self, subject: Subject) -> Evidence:
        scope = AlertScope.of(subject, self._settings)
        return await self._before(scope, scope.service) if scope.service else merged()

    async def follow(self, subject: Subject, suspect: Claim) -> Evidence:
        """Also for the alerted service, whose trouble may be older than its alert."""
        scope = AlertScope.around(subject, self._settings, suspect)
        return await self._before(scope, name) if (name := suspect["component"]) else merged()

    async def _before(self, scope: AlertScope, service: str) -> Evidence:
        from evidence.changes.recent import changes_before

        onsets = {service: scope.at}
        return await changes_before(self._database, self._settings, onsets, scope.labels)

    def tools(self, subject: Subject) -> list[Tool]:
        settings, scope = self._settings, AlertScope.of(subject, self._settings)
        if not (scope.service or settings.prometheus or settings.loki or settings.logs.files):
            return []
        description = "A service's deploys and flag flips, last 24 h."
        run = partial(self._list, scope)
        return [Tool("list_changes", description, text_parameters("service"), run)]

    async def _list(self, scope: AlertScope, arguments: dict[str, Any]) -> str:
        from evidence.changes.recent import concerns, described
        from infra.store.changes import between

        service = name_argument(arguments, "service")
        stored = await between(self._database, [service], scope.at - 86400, scope.now)
        lines = [
            f"{change['at'][:16]}Z {change['kind']}: {described(change, self._settings)}"
            for change in stored
            if concerns(change, service, scope.labels)
        ]
        return "\n".join(lines[:_MOST_LISTED]) or f"No change to {service} was reported to Tocsin."

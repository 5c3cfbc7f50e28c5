"""The logs of the alerted service, of the suspects and of what they depend on."""

import asyncio
import time
from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

from domain.diagnosis import Claim
from domain.errors import BadInput, SourceUnavailable
from domain.findings import Evidence, Unchecked
from domain.incidents import Subject
from domain.labels import service_named
from domain.places import LEVELS
from domain.wording import clock
from evidence.checks import CheckResult, guarded, together
from evidence.findings import merged, unchecked
from evidence.logs.store import LogStore
from evidence.mentions import Mention, services_in
from evidence.recheck import FaultState, Recheck
from evidence.scope import AlertScope
from evidence.source import EvidenceSource
from evidence.tools import CLEAN, Tool, as_result, name_argument, text_parameters
from infra.settings import Settings

if TYPE_CHECKING:
    from evidence.sources import Sources

_MOST_LINES = 8
_SAMPLE_BYTES = 200_000


class LogSource(EvidenceSource):
    name = "logs"

    def __init__(self, settings: Settings, *, recorded: bool = False) -> None:
        from evidence.logs.elasticsearch import Elasticsearch
        from evidence.logs.loki import Loki
        from evidence.logs.reader import Logs

        self._settings = settings
        self._store: LogStore | None = Loki(settings.loki) if settings.loki else None
        if settings.elasticsearch:
            self._store = Elasticsearch(settings.elasticsearch)
        self.reader = Logs(settings, self._store, recorded=recorded)

    @classmethod
    def configured(cls, settings: Settings, sources: "Sources") -> Self | None:
        if sources.bundle is None:
            has_logs = settings.loki or settings.elasticsearch or settings.logs.files
            return cls(settings) if has_logs else None
        if (folder := sources.bundle.part("logs")) is None:
            return None
        files = {path.stem: path for path in sorted(folder.glob("*.log"))}
        zone = sources.bundle.timezone or settings.logs.timezone or "UTC"
        logs = settings.logs.model_copy(update={"files": files, "timezone": zone})
        only_files = {"logs": logs, "loki": None, "elasticsearch": None}
        return cls(settings.model_copy(update=only_files), recorded=True)

    def has(self, service: str | None) -> bool:
        return bool(service and (self._store or service in self._settings.logs.files))

    def keeps_to(self, labels: Mapping[str, str]) -> set[str]:
        if service_named(labels, self._settings.services.labels) in self._settings.logs.files:
            return {"service"}
        search = self._settings.elasticsearch
        return {"service", *(search.scope_fields if search else LEVELS)}

    async def applies(self, subject: Subject) -> bool:
        return self.has(AlertScope.of(subject, self._settings).service)

    async def gather(self, subject: Subject) -> Evidence:
        scope = AlertScope.of(subject, self._settings)
        return await self.reader.read(scope, scope.service) if scope.service else merged()

    async def follow(self, subject: Subject, suspect: Claim) -> Evidence:
        scope, name = AlertScope.around(subject, self._settings, suspect), suspect["component"]
        if not (name and self.has(name)) or name == scope.service:
            return merged()
        # A leak begins long before the error that ends it.
        end = max(scope.end, AlertScope.of(subject, self._settings).end)
        return await self.reader.read(replace(scope, end=end), name)

    async def recheck(self, asked: Recheck) -> FaultState:
        from evidence.logs.recheck import state_in_log

        scope = AlertScope.around(asked.subject, self._settings, asked.claim)
        service = asked.finding["data"].get("service", "")
        return await state_in_log(partial(self.reader.events, scope, service), asked)

    async def container_log(
        self, scope: AlertScope, workload: str, pod: str, container: str
    ) -> str | None:
        if not self.has(workload):
            return None
        return await self.reader.of_container(scope, workload, pod, container)

    async def recognise(self, question: str) -> list[Mention]:
        return services_in(question, self._settings.logs.files)

    def tools(self, subject: Subject) -> list[Tool]:
        description = "A service's new log patterns, or its last lines that contain a text."
        run = partial(self._answer_model, AlertScope.of(subject, self._settings))
        return [Tool("read_logs", description, text_parameters("service", "contains"), run)]

    async def _answer_model(self, scope: AlertScope, arguments: dict[str, Any]) -> str:
        service = name_argument(arguments, "service")
        if not self.has(service):
            raise BadInput(f"there are logs only of: {', '.join(self._settings.logs.files)[:300]}")
        if text := arguments.get("contains"):
            lines = await self.reader.search(scope, service, text[:200], _MOST_LINES)
            return "\n".join(lines) or f"{CLEAN}no line since {clock(scope.start)} contains that."
        return as_result(await self.reader.read(scope, service))

    async def record(self, subject: Subject, suspects: list[Claim], into: Path) -> list[Unchecked]:
        scope = AlertScope.of(subject, self._settings)
        named = [scope.service, *(suspect["component"] for suspect in suspects)]
        named += self._settings.services.calls.get(scope.service or "", ())
        gaps = []
        for service in dict.fromkeys(filter(None, named)):
            if not self.has(service):
                continue
            try:
                if Path(service).name != service:
                    raise SourceUnavailable("its name cannot be a file's")
                await self.reader.copy(scope, service, into / "logs" / f"{service}.log")
            except SourceUnavailable as error:
                gaps.append(unchecked(self.name, service, f"logs of {service}: {error}"))
        return gaps

    async def check(self) -> list[CheckResult]:
        mend = "Point logs.files.{} at a readable file or glob whose lines have times."
        files = (
            guarded(f"logs.files.{s}", asyncio.to_thread(self._check_files, s), mend.format(s))
            for s in self._settings.logs.files
        )
        stores = [self._store.check()] if self._store else []
        return await together(*stores, *files)

    def _check_files(self, service: str) -> list[CheckResult]:
        from evidence.logs.files import Tail

        limits, name = self._settings.logs, f"logs.files.{service}"
        pattern, sample = (
            limits.files[service],
            limits.model_copy(update={"max_bytes": _SAMPLE_BYTES}),
        )
        if next(iter(Tail(pattern, 0, sample, time.monotonic() + limits.timeout)), None):
            return [CheckResult(name, "ok", f"{pattern} is readable")]
        return [
            CheckResult(name, "warn", f"{pattern} is empty", "Check that the service logs there.")
        ]

    async def aclose(self) -> None:
        if self._store:
            await self._store.aclose()

"""The logs of the alerted service, of the suspects and of what they depend on."""

import asyncio
import time
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

from domain.diagnosis import Claim
from domain.errors import BadInput, SourceUnavailable
from domain.findings import Evidence, Unchecked, is_weak_lead
from domain.incidents import Subject
from domain.labels import service_named
from domain.places import LEVELS
from domain.wording import clock, listed
from evidence.call_files import read_calls
from evidence.checks import CheckResult, guarded, together
from evidence.findings import dependency, merged, unchecked
from evidence.knowledge import knowledge_of
from evidence.logs.reach import queues_of, reach_of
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
_MOST_FILES = 40
# Beyond those that the settings lead to, so many logs are read because an error names them.
_MOST_NAMED = 8
_SAMPLE_BYTES = 200_000


class LogSource(EvidenceSource):
    name = "logs"

    def __init__(self, settings: Settings, *, recorded: bool = False) -> None:
        from evidence.logs.elasticsearch import Elasticsearch
        from evidence.logs.loki import Loki
        from evidence.logs.reader import Logs

        knowledge_of(settings)  # A faulty file is told at the start, not in an incident.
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
        calls = {caller: [*callees] for caller, callees in settings.services.calls.items()}
        if topology := sources.bundle.part("topology.json"):
            with suppress(BadInput):  # The metrics source reports it.
                for caller, callee in read_calls(topology):
                    calls[caller] = list(dict.fromkeys([*calls.get(caller, ()), callee]))
        services = settings.services.model_copy(update={"calls": calls})
        only_files = {"logs": logs, "services": services, "loki": None, "elasticsearch": None}
        return cls(settings.model_copy(update=only_files), recorded=True)

    def has(self, service: str | None, labels: Mapping[str, str]) -> bool:
        return bool(service and (self._store or self.reader.listed_as(service, labels)))

    def keeps_to(self, labels: Mapping[str, str]) -> set[str]:
        service = service_named(labels, self._settings.services.labels)
        if name := service and self.reader.listed_as(service, labels):
            # A file of a like name may be another team's.
            return {"service"} if name == service else set()
        search = self._settings.elasticsearch
        return {"service", *(search.scope_fields if search else LEVELS)}

    async def applies(self, subject: Subject) -> bool:
        scope = AlertScope.of(subject, self._settings)
        reach = reach_of(scope, self._settings)
        return any(self.has(name, scope.labels) for name in (*reach.services, *reach.consumers))

    async def gather(self, subject: Subject) -> Evidence:
        scope = AlertScope.of(subject, self._settings)
        reach = reach_of(scope, self._settings)
        read = await self._read_all(scope, [*reach.services, *reach.consumers, *reach.proxies])
        consumers = _consumers_among({name: read[name] for name in reach.consumers if name in read})
        wanted = list(dict.fromkeys([*reach.services, *consumers]))
        most = len(wanted) + (0 if scope.limit else _MOST_NAMED)
        while True:
            edges = (
                e for name in wanted if name in read for e in read[name].get("dependencies", ())
            )
            named = dict.fromkeys(edge["needs"] for edge in edges if edge["needs"] not in wanted)
            if not (new := [*named][: most - len(wanted)]):
                break
            wanted += new
            read |= await self._read_all(scope, [name for name in new if name not in read])
        evidence = merged(*(read[name] for name in wanted if name in read))
        for proxy in (read[name] for name in reach.proxies if name in read and name not in wanted):
            said = (one for one in proxy["findings"] if "claim" in one)
            evidence["findings"] += [one for one in said if one["claim"]["component"] in wanted]
        queues = [self._settings.mask(queue) for queue in queues_of(scope.labels)[:1]]
        served = [dependency(queue, consumer) for queue in queues for consumer in consumers]
        return merged(
            evidence, Evidence(findings=[], unchecked=[], dependencies=reach.calls + served)
        )

    async def _read_all(self, scope: AlertScope, services: list[str]) -> dict[str, Evidence]:
        names = [name for name in dict.fromkeys(services) if self.has(name, scope.labels)]
        found = await asyncio.gather(*(self.reader.read(scope, name) for name in names))
        return dict(zip(names, found, strict=True))

    async def follow(self, subject: Subject, suspect: Claim) -> Evidence:
        scope, name = AlertScope.around(subject, self._settings, suspect), suspect["component"]
        first = AlertScope.of(subject, self._settings)
        reach = reach_of(first, self._settings)
        was_read = scope.namespace == first.namespace and name in reach.services
        if name in (*reach.consumers, *reach.proxies):
            # A silence or a flood is judged by the alert's time, as when it was gathered.
            scope = replace(scope, start=first.start, at=first.at)
        if not (name and self.has(name, scope.labels)) or name == scope.service or was_read:
            return merged()
        # A leak begins long before the error that ends it.
        end = max(scope.end, first.end)
        return await self.reader.read(replace(scope, end=end), name)

    async def recheck(self, asked: Recheck) -> FaultState:
        from evidence.logs.recheck import state_in_log

        scope = AlertScope.around(asked.subject, self._settings, asked.claim)
        service = asked.finding["data"].get("service", "")
        return await state_in_log(partial(self.reader.events, scope, service), asked)

    async def container_log(
        self, scope: AlertScope, workload: str, pod: str, container: str
    ) -> str | None:
        if not self.has(workload, scope.labels):
            return None
        return await self.reader.of_container(scope, workload, pod, container)

    async def recognise(self, question: str) -> list[Mention]:
        return services_in(question, self._settings.logs.files)

    def tools(self, subject: Subject) -> list[Tool]:
        description = (
            "A service's new log patterns (* for all), or its last lines that contain a text."
        )
        run = partial(self._answer_model, AlertScope.of(subject, self._settings))
        return [Tool("read_logs", description, text_parameters("service", "contains"), run)]

    async def _answer_model(self, scope: AlertScope, arguments: dict[str, Any]) -> str:
        service = name_argument(arguments, "service")
        files = list(self._settings.logs.files)
        if service == "*":
            if scope.limit or not files or arguments.get("contains"):
                raise BadInput("name one service")
            return await self._every_log(scope, files)
        if not self.has(service, scope.labels):
            raise BadInput(f"there are logs only of: {listed(files, 30)}")
        if text := arguments.get("contains"):
            lines = await self.reader.search(scope, service, text[:200], _MOST_LINES)
            return "\n".join(lines) or f"{CLEAN}no line since {clock(scope.start)} contains that."
        return as_result(await self.reader.read(scope, service))

    async def _every_log(self, scope: AlertScope, files: list[str]) -> str:
        read = merged(*(await self._read_all(scope, files[:_MOST_FILES])).values())
        read["findings"].sort(
            key=lambda one: (one["kind"] == "clean", "claim" not in one, is_weak_lead(one))
        )
        lines = as_result(read).splitlines()[:_MOST_LINES]
        heading = f"{len(files[:_MOST_FILES])} of {len(files)} listed logs read, the worst first"
        return "\n".join([heading, *lines])

    async def record(self, subject: Subject, suspects: list[Claim], into: Path) -> list[Unchecked]:
        scope = AlertScope.of(subject, self._settings)
        reach = reach_of(scope, self._settings)
        named = [*reach.services, *(suspect["component"] for suspect in suspects)]
        named += [*reach.consumers, *reach.proxies]
        gaps = []
        for service in dict.fromkeys(filter(None, named)):
            if not self.has(service, scope.labels):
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


def _consumers_among(read: dict[str, Evidence]) -> list[str]:
    """Those whose logs say that they consume the alert's queue, or else the only consumer."""
    said = {
        name: one["data"]["consumes"]
        for name, evidence in read.items()
        for one in evidence["findings"]
        if "consumes" in one["data"]
    }
    named = [name for name, how in said.items() if how == "named"]
    return named or ([*said] if len(said) == 1 else [])

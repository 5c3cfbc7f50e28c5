"""The sources of evidence about services. Each is imported and built on first use."""

from collections.abc import Mapping
from contextlib import AsyncExitStack
from functools import cached_property
from typing import TYPE_CHECKING

from domain.errors import SourceUnavailable
from domain.findings import Evidence
from domain.incidents import Subject
from evidence.findings import merged, not_checked
from evidence.scope import AlertScope
from evidence.services.tools import tools_for
from evidence.tools import Tool
from infra.settings import Settings

if TYPE_CHECKING:
    from evidence.logs.reader import Logs
    from evidence.metrics.prometheus import Prometheus
    from evidence.metrics.reader import Metrics, Reading
    from infra.store.database import Database


class Services:
    """A source that fails comes back as `unchecked`, never as an exception."""

    def __init__(self, settings: Settings, database: "Database | None" = None) -> None:
        self.settings = settings
        self.database = database
        self._open = AsyncExitStack()

    @cached_property
    def prometheus(self) -> "Prometheus":
        from evidence.metrics.prometheus import Prometheus

        assert self.settings.prometheus
        server = Prometheus(self.settings.prometheus)
        self._open.push_async_callback(server.aclose)
        return server

    @cached_property
    def logs(self) -> "Logs":
        from evidence.logs.loki import Loki
        from evidence.logs.reader import Logs

        loki = Loki(self.settings.loki) if self.settings.loki else None
        if loki:
            self._open.push_async_callback(loki.aclose)
        return Logs(self.settings, loki)

    @cached_property
    def _metrics(self) -> "Metrics":
        from evidence.metrics.jaeger import Jaeger
        from evidence.metrics.reader import Metrics

        assert self.settings.prometheus
        jaeger = Jaeger(own) if (own := self.settings.services.jaeger) else None
        if jaeger:
            self._open.push_async_callback(jaeger.aclose)
        return Metrics(self.settings, self.settings.prometheus, self.prometheus, jaeger)

    def has_logs(self, service: str | None) -> bool:
        return bool(service and (self.settings.loki or service in self.settings.logs.files))

    def has_pods(self, scope: AlertScope) -> bool:
        own = self.settings.prometheus
        return bool(own and own.kubernetes and scope.labels.get("namespace"))

    async def metrics(self, subject: Subject) -> "Reading":
        from evidence.metrics.rule import Rule

        return await self._metrics.read(AlertScope.of(subject, self.settings), Rule.of(subject))

    async def pods(self, scope: AlertScope, workload: str) -> Evidence:
        """How a workload in the scope's namespace is doing, with its last words if it failed."""
        from evidence.pods.containers import read_containers
        from evidence.pods.failures import failing, failures_of, healthy

        assert self.settings.prometheus
        is_alerted = workload == scope.workload
        pod = scope.pod if is_alerted else None
        try:
            containers = await read_containers(
                self.prometheus, scope, self.settings.prometheus.scope_labels, workload, pod
            )
        except SourceUnavailable as error:
            return not_checked("kubernetes", workload, f"pods of {workload}: {error}")
        if not any(container.exists for container in containers):
            reason = f"kube-state-metrics shows no pod of {workload} in {scope.labels['namespace']}"
            return not_checked("kubernetes", workload, reason)
        if not (failures := failures_of(containers, scope.at, pod)):
            return Evidence(findings=[healthy(workload, containers, scope.at)], unchecked=[])
        found = failing(workload, containers, failures, scope.at)
        # That another workload's trouble explains this alert is an inference.
        found["conclusive"] &= is_alerted
        evidence = Evidence(findings=[found], unchecked=[])
        first = failures[0]
        if not (first.container.exit_reason and self.has_logs(workload)):
            return evidence
        where = first.container.pod, first.container.name
        last_words = await self.logs.before_exit(
            scope, workload, *where, first.exited_at or scope.end
        )
        return merged(evidence, last_words)

    async def changes(self, onsets: Mapping[str, float], labels: Mapping[str, str]) -> Evidence:
        if self.database is None or not onsets:
            return merged()
        from evidence.changes.recent import changes_before

        return await changes_before(self.database, self.settings, onsets, labels)

    def tools(self, subject: Subject) -> list[Tool]:
        return tools_for(self, subject)

    async def aclose(self) -> None:
        await self._open.aclose()

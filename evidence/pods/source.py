"""Why a workload's pods fail, as far as kube-state-metrics and cAdvisor show it."""

from collections.abc import Mapping
from functools import partial
from typing import TYPE_CHECKING, Any, Self

from domain.diagnosis import Claim
from domain.errors import SourceUnavailable
from domain.findings import Evidence
from domain.incidents import Subject
from domain.labels import workload_of
from evidence.findings import merged, not_checked
from evidence.logs.source import LogSource
from evidence.prometheus import shared_prometheus
from evidence.scope import AlertScope
from evidence.source import EvidenceSource
from evidence.tools import Tool, as_result, name_argument, text_parameters
from infra.settings import Settings

if TYPE_CHECKING:
    from evidence.prometheus.client import Prometheus
    from evidence.sources import Sources


class PodSource(EvidenceSource):
    name = "pods"

    def __init__(self, settings: Settings, server: "Prometheus", logs: LogSource | None) -> None:
        self._settings = settings
        self._server = server
        self._logs = logs

    @classmethod
    def configured(cls, settings: Settings, sources: "Sources") -> Self | None:
        own = settings.prometheus
        if sources.bundle or not (own and own.kubernetes):
            return None
        return cls(settings, shared_prometheus(own, sources), sources.get(LogSource))

    def keeps_to(self, labels: Mapping[str, str]) -> set[str]:
        assert self._settings.prometheus
        return {"namespace", "service", *self._settings.prometheus.scope_labels}

    async def applies(self, subject: Subject) -> bool:
        scope = AlertScope.of(subject, self._settings)
        return scope.workload is not None and not self._has_cluster(scope)

    def _has_cluster(self, scope: AlertScope) -> bool:
        """The cluster itself says more than its metrics do."""
        own = self._settings.kubernetes
        return bool(own and own.cluster_of(scope.labels) is not None)

    async def gather(self, subject: Subject) -> Evidence:
        scope = AlertScope.of(subject, self._settings)
        return await self._read(scope, scope.workload) if scope.workload else merged()

    async def follow(self, subject: Subject, suspect: Claim) -> Evidence:
        scope, name = AlertScope.around(subject, self._settings, suspect), suspect["component"]
        if not (name and scope.namespace) or name == scope.workload:
            return merged()
        if self._has_cluster(scope) or name == scope.labels.get("persistentvolumeclaim"):
            return merged()
        return await self._read(scope, name)

    async def _read(self, scope: AlertScope, workload: str) -> Evidence:
        """How a workload in the scope's namespace is doing, with its last words if it failed."""
        from evidence.pods.containers import read_containers
        from evidence.pods.failures import failing, failures_of, healthy

        pod = scope.pod if workload == scope.workload else None
        try:
            containers = await read_containers(self._server, scope, workload, pod)
        except SourceUnavailable as error:
            return not_checked("pods", workload, f"pods of {workload}: {error}")
        if not any(container.exists for container in containers):
            reason = f"kube-state-metrics shows no pod of {workload} in {scope.namespace}"
            return not_checked("pods", workload, reason)
        if not (failures := failures_of(containers, scope.at, pod)):
            return Evidence(findings=[healthy(workload, containers, scope.at)], unchecked=[])
        # That another workload's trouble explains this alert is an inference.
        found = failing(workload, containers, failures, scope.at, workload == scope.workload)
        evidence, first = Evidence(findings=[found], unchecked=[]), failures[0]
        if not (first.container.exit_reason and self._logs and self._logs.has(workload)):
            return evidence
        where = first.container.pod, first.container.name
        last_words = await self._logs.reader.before_exit(
            scope, workload, *where, first.exited_at or scope.end
        )
        return merged(evidence, last_words)

    def tools(self, subject: Subject) -> list[Tool]:
        if self._has_cluster(scope := AlertScope.of(subject, self._settings)):
            return []
        run = partial(self._answer_model, scope)
        parameters = text_parameters("workload", "namespace")
        return [Tool("check_pods", "Why a workload's pods fail.", parameters, run)]

    async def _answer_model(self, scope: AlertScope, arguments: dict[str, Any]) -> str:
        given = {name: value for name, value in arguments.items() if value}
        namespace = name_argument({**scope.place, **given}, "namespace")
        scope = scope.in_namespace(namespace)
        return as_result(await self._read(scope, workload_of(name_argument(arguments, "workload"))))

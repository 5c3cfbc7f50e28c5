"""Pods as kube-state-metrics and cAdvisor show them, for a cluster that cannot be read."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any, Self

from domain.diagnosis import Claim
from domain.errors import SourceUnavailable
from domain.exhibits import SeriesExhibit
from domain.findings import Evidence
from domain.incidents import Subject
from domain.labels import service_named, workload_of
from evidence.findings import merged, not_checked, unproved
from evidence.kubernetes.source import ClusterSource
from evidence.prometheus import shared_prometheus
from evidence.scope import AlertScope
from evidence.source import EvidenceSource
from evidence.tools import Tool, as_result, name_argument, text_parameters
from infra.settings import Settings

if TYPE_CHECKING:
    from evidence.kubernetes.pod_series import ContainerSeries
    from evidence.prometheus.client import Prometheus
    from evidence.sources import Sources


class PodSource(EvidenceSource):
    name = "pods"
    reads_state = True

    def __init__(self, settings: Settings, server: "Prometheus", sources: "Sources") -> None:
        self._settings = settings
        self._server = server
        self._sources = sources

    @classmethod
    def configured(cls, settings: Settings, sources: "Sources") -> Self | None:
        own = settings.prometheus
        if sources.bundle or not (own and own.kubernetes):
            return None
        return cls(settings, shared_prometheus(own, sources), sources)

    def keeps_to(self, labels: Mapping[str, str]) -> set[str]:
        assert self._settings.prometheus
        return {"namespace", "service", *self._settings.prometheus.scope_labels}

    async def applies(self, subject: Subject) -> bool:
        """The cluster itself says more. Whether it is the alert's may take a request to tell."""
        scope = AlertScope.of(subject, self._settings)
        cluster = self._sources.get(ClusterSource)
        return scope.workload is not None and not (cluster and cluster.surely_covers(scope))

    async def _is_needed(self, scope: AlertScope) -> bool:
        cluster = self._sources.get(ClusterSource)
        return not (cluster and await cluster.covers(scope))

    async def gather(self, subject: Subject) -> Evidence:
        scope = AlertScope.of(subject, self._settings)
        if not (scope.workload and await self._is_needed(scope)):
            return merged()
        return await self._read(scope, scope.workload)

    async def follow(self, subject: Subject, suspect: Claim) -> Evidence:
        scope, name = AlertScope.around(subject, self._settings, suspect), suspect["component"]
        covered = scope.workload, scope.labels.get("persistentvolumeclaim")
        if not (name and scope.namespace) or name in covered or not await self._is_needed(scope):
            return merged()
        evidence = await self._read(scope, name)
        # That another workload's trouble explains this alert is an inference.
        for found in evidence["findings"]:
            if "claim" in found:
                found["claim"].pop("link", None)
        return unproved(evidence)

    async def _read(self, scope: AlertScope, workload: str) -> Evidence:
        """What the cluster's detectors make of a workload in the scope's namespace."""
        from evidence.kubernetes.exported import ExportedCluster
        from evidence.kubernetes.inspector import Inspector
        from evidence.kubernetes.pod_series import read_containers

        pod, namespace = scope.pod if workload == scope.workload else None, scope.namespace or ""
        try:
            containers = await read_containers(self._server, scope, workload, pod)
        except SourceUnavailable as error:
            return not_checked(self.name, workload, f"pods of {workload}: {error}")
        if not any(container.exists for container in containers):
            reason = f"kube-state-metrics shows no pod of {workload} in {namespace}"
            return not_checked(self.name, workload, reason)
        read_log = partial(self._log, scope, workload)
        cluster = ExportedCluster(namespace, workload, containers, pod, read_log)
        labels = {"namespace": namespace, "workload": workload}
        if service_named(scope.labels, ("service", "service_name", "app")):
            labels["service"] = workload  # about its requests, and not the state of its pods
        then = replace(scope, labels=labels, now=scope.end)
        evidence = await Inspector(cluster, self._settings).explain(then)
        # Of what else a cluster has, nothing was expected here.
        evidence["unchecked"] = [
            one for one in evidence["unchecked"] if one["id"].endswith(":logs")
        ]
        for one in (*evidence["findings"], *evidence["unchecked"]):
            one["source"], one["id"] = self.name, f"{self.name}:{one['id'].partition(':')[2]}"
        for found in evidence["findings"]:
            for exhibit in found.get("exhibits", ()):
                if exhibit["type"] == "diff":
                    exhibit["title"] = "Its earlier pods beside the new"
            if found.get("claim", {}).get("kind") == "oom":
                failing = (one for one in containers if one.pod in found["data"]["pods"][:1])
                found["exhibits"] = [*_charts(failing), *found.get("exhibits", ())]
        return evidence

    async def _log(
        self, scope: AlertScope, workload: str, pod: str, container: str, end: float
    ) -> str | None:
        for source in self._sources.all:
            if text := await source.container_log(
                replace(scope, end=end), workload, pod, container
            ):
                return text
        return None

    def tools(self, subject: Subject) -> list[Tool]:
        scope, own = AlertScope.of(subject, self._settings), self._settings.kubernetes
        if own and own.cluster_of(scope.labels) is not None:
            return []
        run = partial(self._answer_model, scope)
        parameters = text_parameters("workload", "namespace")
        return [Tool("check_pods", "Why a workload's pods fail.", parameters, run)]

    async def _answer_model(self, scope: AlertScope, arguments: dict[str, Any]) -> str:
        given = {name: value for name, value in arguments.items() if value}
        namespace = name_argument({**scope.place, **given}, "namespace")
        scope = scope.in_namespace(namespace)
        return as_result(await self._read(scope, workload_of(name_argument(arguments, "workload"))))


def _charts(containers: Iterable["ContainerSeries"]) -> Iterator[SeriesExhibit]:
    """The memory of those that were killed for it."""
    from evidence.prometheus.series import drawable

    for one in containers:
        reasons = (one.label(f"{last}terminated_reason", "reason") for last in ("", "last_"))
        if "OOMKilled" in reasons and (memory := one.latest("memory")):
            points, title = drawable(one.times, memory.values), f"memory of {one.pod}"
            chart = SeriesExhibit(type="series", title=title, points=points, unit="B", onset=None)
            if limit := one.value("resource_limits"):
                chart["reference"], chart["reference_label"] = limit, "limit"
            yield chart

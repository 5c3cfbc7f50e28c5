"""A Kubernetes cluster, live or recorded, followed from the alert to what is broken."""

import asyncio
from collections.abc import Awaitable, Callable, Mapping
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

from domain.diagnosis import Claim
from domain.errors import SourceUnavailable
from domain.findings import Evidence, Unchecked
from domain.incidents import Subject
from domain.labels import WHOLE_CLUSTER
from evidence.bundle import CLUSTER_DOUBT
from evidence.checks import CheckResult, guarded, together
from evidence.findings import merged, not_checked, unchecked, unproved
from evidence.mentions import Mention
from evidence.scope import AlertScope
from evidence.source import EvidenceSource
from evidence.tools import Tool
from infra.archives import read_text
from infra.settings import Settings
from infra.settings.kubernetes import KubernetesSettings

if TYPE_CHECKING:
    from evidence.kubernetes.inspector import Inspector
    from evidence.sources import Sources


class ClusterSource(EvidenceSource):
    name = "cluster"
    reads_state = True

    def __init__(
        self,
        settings: Settings,
        own: KubernetesSettings,
        inspectors: Mapping[str, "Inspector"],
        recorded_doubt: str | None = None,
    ) -> None:
        self._settings = settings
        self._own = own
        self._recorded_doubt = recorded_doubt
        self._inspectors = inspectors

    @classmethod
    def configured(cls, settings: Settings, sources: "Sources") -> Self | None:
        folder = sources.bundle.part("cluster") if sources.bundle else None
        if not (folder or (settings.kubernetes and not sources.bundle)):
            return None
        from evidence.kubernetes.inspector import Inspector
        from evidence.kubernetes.recorded import RecordedCluster

        own = settings.kubernetes or KubernetesSettings()
        if folder:
            recorded = Inspector(RecordedCluster(folder, own.log_lines), settings)
            noted = sources.bundle and sources.bundle.part(CLUSTER_DOUBT)
            doubt = read_text(noted)[:500].strip() if noted else None
            return cls(settings, own.model_copy(update={"clusters": {}}), {"": recorded}, doubt)
        from evidence.kubernetes.live import LiveCluster

        names = [*([""] if own.has_own_cluster else []), *own.clusters]
        return cls(settings, own, {n: Inspector(LiveCluster(own, n), settings) for n in names})

    def _inspector(self, labels: Mapping[str, str]) -> "Inspector | None":
        name = self._own.cluster_of(labels)
        return None if name is None else self._inspectors[name]

    def keeps_to(self, labels: Mapping[str, str]) -> set[str]:
        is_named = (
            labels.get("cluster") in self._own.clusters and self._own.cluster_label == "cluster"
        )
        return {"namespace", "service", *(["cluster"] if is_named else [])}

    async def applies(self, subject: Subject) -> bool:
        scope = AlertScope.of(subject, self._settings)
        is_placed = scope.service or scope.namespace or scope.labels.get("node")
        return bool(is_placed or scope.labels == WHOLE_CLUSTER or "recorded_at" in subject)

    def surely_covers(self, scope: AlertScope) -> bool:
        """Whether the settings name the alert's cluster, or the alert names none."""
        name, place = self._own.cluster_of(scope.labels), self._own.place_of(scope.labels)
        return bool(name) or (name is not None and place.keys() <= {"namespace"})

    async def covers(self, scope: AlertScope) -> bool:
        """False if the alert is from a cluster that cannot be looked into."""
        try:
            await self._doubt(scope)
        except SourceUnavailable:
            return False
        return self._inspector(scope.labels) is not None

    async def _doubt(self, scope: AlertScope) -> str | None:
        """Why the alert may be from another cluster. Raises SourceUnavailable if it is."""
        from evidence.kubernetes.recorded import RecordedCluster

        inspector = None if self.surely_covers(scope) else self._inspector(scope.labels)
        if not inspector or isinstance(cluster := inspector.cluster, RecordedCluster):
            return self._recorded_doubt
        from evidence.kubernetes.identity import Identity, doubt_about
        from evidence.kubernetes.live import LiveCluster

        assert isinstance(cluster, LiveCluster)
        place = self._own.place_of(scope.labels)
        return await doubt_about(cluster, await Identity.read(cluster), place, scope.labels)

    async def _if_it_fits(
        self, scope: AlertScope, look: Callable[[], Awaitable[Evidence]]
    ) -> Evidence:
        try:
            doubt = await self._doubt(scope)
        except SourceUnavailable as error:
            return not_checked(self.name, "unknown", error)
        evidence = await look()
        if doubt and evidence["findings"]:
            evidence["unchecked"].insert(0, unchecked(self.name, "unknown", doubt))
        return unproved(evidence) if doubt else evidence

    async def gather(self, subject: Subject) -> Evidence:
        scope = AlertScope.of(subject, self._settings)
        if inspector := self._inspector(scope.labels):
            return await self._if_it_fits(scope, partial(inspector.explain, scope))
        if not scope.namespace:
            return merged()
        label, name = self._own.cluster_label, self._own.place_of(scope.labels).get("cluster", "")
        reason = f"kubernetes.clusters has no entry for {label}={name[:80]}"
        return not_checked(self.name, "unknown", reason)

    async def follow(self, subject: Subject, suspect: Claim) -> Evidence:
        scope, name = AlertScope.of(subject, self._settings), suspect["component"]
        if not (name and (inspector := self._inspector(scope.labels))):
            return merged()
        return await self._if_it_fits(scope, partial(inspector.follow, scope, name))

    async def recognise(self, question: str) -> list[Mention]:
        from evidence.kubernetes.naming import objects_in

        found = []
        for cluster, inspector in self._inspectors.items():
            place = {self._own.cluster_label: cluster} if cluster else {}
            found += await objects_in(question, inspector.cluster, place)
        return found

    def tools(self, subject: Subject) -> list[Tool]:
        from evidence.kubernetes.tools import cluster_tools

        scope = AlertScope.of(subject, self._settings)
        inspector = self._inspector(scope.labels)
        tools = cluster_tools(inspector, scope, self._settings.mask) if inspector else []

        async def run(tool: Tool, arguments: dict[str, Any]) -> str:
            doubt = await self._doubt(scope)
            return await tool.run(arguments) + (f"\nNote: {doubt}" if doubt else "")

        return [replace(tool, run=partial(run, tool)) for tool in tools]

    async def check(self) -> list[CheckResult]:
        from evidence.kubernetes.rights import check_rights

        mend = "Check kubernetes.kubeconfig and kubernetes.context, and that the API server runs."
        titled = {f"kubernetes.{name}".rstrip("."): one for name, one in self._inspectors.items()}
        checks = (guarded(n, check_rights(n, one.cluster), mend) for n, one in titled.items())
        return await together(*checks)

    async def record(self, subject: Subject, suspects: list[Claim], into: Path) -> list[Unchecked]:
        from evidence.kubernetes.recorded import write_related, write_survey

        scope = AlertScope.of(subject, self._settings)
        if not (inspector := self._inspector(scope.labels)):
            return []
        try:
            doubt = await self._doubt(scope)
            surveys = await inspector.surveys(scope)
        except SourceUnavailable as error:
            return [unchecked(self.name, "api", error)]
        if doubt and surveys:
            (into / CLUSTER_DOUBT).write_text(self._settings.mask(doubt), encoding="utf-8")
        write = partial(write_survey, into / "cluster", mask=self._settings.mask)
        for survey in surveys:
            await asyncio.to_thread(write, survey.namespaces.values(), survey.logs.texts)
            lists = survey.related.lists
            await asyncio.to_thread(write_related, into / "cluster", lists, self._settings.mask)
        gaps = (gap for survey in surveys for gap in survey.home.gaps.items())
        return [unchecked(self.name, kind, error) for kind, error in gaps]

    async def aclose(self) -> None:
        await asyncio.gather(*(one.cluster.aclose() for one in self._inspectors.values()))

"""Reads what an alert leads to: its workloads, all that they call, and the logs that matter."""

import asyncio
from collections.abc import Awaitable, Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import islice
from typing import Self

from domain.errors import SourceUnavailable
from domain.labels import CALLEE_LABEL
from evidence.knowledge import added_errors
from evidence.kubernetes.addresses import service_named_by
from evidence.kubernetes.calls import Call, add_failures, add_stated_call, configured_calls
from evidence.kubernetes.causes.pods import troubled_pods
from evidence.kubernetes.faults import RECENT
from evidence.kubernetes.logs import LogName, Logs
from evidence.kubernetes.namespace import Namespace
from evidence.kubernetes.related import Related
from evidence.kubernetes.targets import Target
from evidence.kubernetes.workloads import Workload
from infra.settings import Settings
from infra.settings.kubernetes import KubernetesSettings

SYSTEM = "kube-system"
_MOST_NAMESPACES = 4
_MOST_PODS_READ = 3
# A log may name a dependency whose own log names another.
_ROUNDS = 3

NamespaceReader = Callable[[str], Awaitable[Namespace]]


@dataclass
class Survey:
    home: Namespace
    target: Target
    namespaces: dict[str, Namespace]
    logs: Logs
    related: Related
    # Every workload that the alert leads to, nearest first, with its calls.
    calls: dict[Workload, list[Call]] = field(default_factory=dict)
    # The caller by which each was reached.
    reached_by: dict[Workload, Workload] = field(default_factory=dict)
    # Those of workloads that the alert does not lead to, to a server that another cannot reach.
    other_calls: list[Call] = field(default_factory=list)
    # How many logs were wanted beyond `kubernetes.max_logs`.
    unread: int = 0
    _tried: set[str] = field(default_factory=set)

    @classmethod
    async def take(
        cls,
        related: Related,
        read: NamespaceReader,
        home: Namespace,
        target: Target,
        settings: Settings,
    ) -> Self:
        survey = cls(home, target, {home.name: home}, Logs(home.now), related)
        room = (settings.kubernetes or KubernetesSettings()).max_logs
        await survey._reach(target.workloads, read)
        examined: set[Workload] = set()
        for _ in range(_ROUNDS):
            if not (new := [one for one in survey.calls if one not in examined]):
                break
            examined |= {*new}
            wanted = await asyncio.to_thread(survey._logs_wanted, new)
            await survey.logs.read(related.cluster, wanted[:room])
            survey.unread += len(wanted[room:])
            room = max(0, room - len(wanted))
            await asyncio.to_thread(survey._trace, new, settings)
            # An address that is kept in a Secret shows only in the log.
            if await survey._add_namespaces_called_by(new, read):
                await asyncio.to_thread(survey._trace, new, settings)
            await survey._reach(survey._callees_of(new), read)
        if any(one.is_of_connecting for call in survey.all_calls for one in call.failures):
            await survey._add_namespace(SYSTEM, read)
            await survey._ask_other_callers(room, settings)
        return survey

    async def _ask_other_callers(self, room: int, settings: Settings) -> None:
        failed = [c for c in self.all_calls if any(one.is_of_connecting for one in c.failures)]
        servers = {server for call in failed for server in call.callees if server.ready}

        def callers() -> dict[Workload, list[Call]]:
            others = (one for one in self.home.workloads if one.ready and one not in self.calls)
            known = ((one, configured_calls(self.namespaces, one)) for one in others if servers)
            using = (pair for pair in known if any(servers & {*c.callees} for c in pair[1]))
            return dict(islice(using, min(room, _MOST_PODS_READ)))

        found = await asyncio.to_thread(callers)
        wanted = [name for one in found for name in islice(_sample_logs(one), 1)]
        await self.logs.read(self.related.cluster, wanted)
        for one, calls in found.items():
            added = added_errors(settings)
            await asyncio.to_thread(add_failures, self.namespaces, one, calls, self.logs, added)
            self.other_calls += [call for call in calls if servers & {*call.callees}]

    @property
    def all_calls(self) -> list[Call]:
        return [call for calls in self.calls.values() for call in calls]

    def path_to(self, workload: Workload) -> list[Workload]:
        path = [workload]
        while caller := self.reached_by.get(path[0]):
            path.insert(0, caller)
        return path

    def below(self, workload: Workload) -> set[Workload]:
        """All that it depends on."""
        found, waiting = set[Workload](), [workload]
        while waiting:
            new = {
                one for call in self.calls.get(waiting.pop(), ()) for one in call.callees
            } - found
            found |= new
            waiting += new
        return found

    async def _reach(self, workloads: list[Workload], read: NamespaceReader) -> None:
        while workloads := [one for one in dict.fromkeys(workloads) if one not in self.calls]:
            await asyncio.to_thread(self._trace, workloads)
            if await self._add_namespaces_called_by(workloads, read):
                await asyncio.to_thread(self._trace, workloads)
            workloads = self._callees_of(workloads)

    def _callees_of(self, callers: list[Workload]) -> list[Workload]:
        found = []
        for caller in callers:
            for callee in (one for call in self.calls[caller] for one in call.callees):
                if callee not in self.calls:
                    self.reached_by.setdefault(callee, caller)
                    found.append(callee)
        return found

    async def _add_namespaces_called_by(
        self, callers: list[Workload], read: NamespaceReader
    ) -> bool:
        """Whether there was any."""
        named = (
            service_named_by(call.address.host, caller.namespace)
            for caller in callers
            for call in self.calls[caller]
            if call.address and not call.there
        )
        names, before = {one[1]: None for one in named if one}, len(self.namespaces)
        for name in [one for one in names if one not in self._tried][: 2 * _MOST_NAMESPACES]:
            self._tried.add(name)
            await self._add_namespace(name, read)
        return len(self.namespaces) > before

    async def _add_namespace(self, name: str, read: NamespaceReader) -> None:
        if name in self.namespaces or (len(self.namespaces) >= _MOST_NAMESPACES and name != SYSTEM):
            return
        # RBAC may grant some namespaces only, and example.com looks like a Service in `com`.
        with suppress(SourceUnavailable):
            if (namespace := await read(name)).workloads:
                self.namespaces[name] = namespace

    def _logs_wanted(self, workloads: list[Workload]) -> list[LogName]:
        """Those of failing containers first, then those of new pods and of callers."""
        failing = [name for one in workloads for name in self.failing_logs(one)]
        lately = self.home.now - RECENT
        ordered = sorted(
            workloads, key=lambda one: ((one.started_at or 0) < lately, not self.calls[one])
        )
        samples = [list(islice(_sample_logs(one), _MOST_PODS_READ)) for one in ordered]
        in_turn = (own[at] for at in range(_MOST_PODS_READ) for own in samples if own[at:])
        return list(dict.fromkeys([*failing, *in_turn]))

    def failing_logs(self, workload: Workload) -> Iterator[LogName]:
        for pod, *_ in troubled_pods(self.namespaces[workload.namespace], workload):
            for container in pod.containers:
                has_run = container.is_running or container.last_exit
                is_done = container.is_init and container.last_exit.get("exitCode") == 0
                if has_run and not is_done and (container.restarts or not container.is_ready):
                    yield LogName.of(pod, container)
                    if container.restarts:
                        yield LogName.of(pod, container, previous=True)

    def _trace(self, workloads: list[Workload], settings: Settings | None = None) -> None:
        """Work out their calls afresh. With `settings`, from their logs too."""
        for one in workloads:
            calls = configured_calls(self.namespaces, one)
            if (callee := self.target.labels.get(CALLEE_LABEL)) and one in self.target.workloads:
                add_stated_call(self.namespaces, one, calls, callee)
            if settings:
                add_failures(self.namespaces, one, calls, self.logs, added_errors(settings))
            self.calls[one] = [call for call in calls if not call.is_dispensable]


def _sample_logs(workload: Workload) -> Iterator[LogName]:
    """One pod of each node, so that a node's own trouble can be told from the workload's."""
    for pod in {pod.node: pod for pod in reversed(workload.ready)}.values():
        if container := pod.main:
            yield LogName.of(pod, container)

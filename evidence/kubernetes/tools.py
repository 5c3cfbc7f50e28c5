"""The investigator's questions to a cluster, with answers that are reduced in code."""

import asyncio
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

from domain.errors import BadInput, Forbidden, SourceUnavailable
from domain.wording import clipped, counted, listed
from evidence.kubernetes.cluster import BUILT_IN, Resource, resource_named
from evidence.kubernetes.describing import described, event_time, row
from evidence.kubernetes.inspector import Inspector
from evidence.kubernetes.logs import LogName, Logs, events_in_log
from evidence.kubernetes.namespace import Namespace
from evidence.kubernetes.objects import Object, name_of
from evidence.kubernetes.workloads import Pod, Workload
from evidence.logtext.listing import distinct_lines, newest_sorts
from evidence.scope import AlertScope
from evidence.tools import CLEAN, Tool, as_result, name_argument, text_parameters

_MOST_LISTED = 25
_MOST_LINES = 10
_MOST_LOGS = 40
_LAST_LINES = 3
_LONGEST_LINE = 1200
_ALL = "*"
# A live cluster tells these itself, and a recorded one cannot.
_SHORT_NAMES = dict(
    pair.split("=")
    for pair in """po=pod ev=event svc=service cm=configmap sa=serviceaccount quota=resourcequota
    pvc=persistentvolumeclaim pv=persistentvolume deploy=deployment rs=replicaset sts=statefulset
    ds=daemonset cj=cronjob hpa=horizontalpodautoscaler ing=ingress netpol=networkpolicy no=node
    sc=storageclass pdb=poddisruptionbudget ep=endpointslice
    endpoints=endpointslice""".split()  # noqa: SIM905
)


def cluster_tools(
    inspector: Inspector, scope: AlertScope, mask: Callable[[str], str]
) -> list[Tool]:
    asking = _Asking(inspector, scope, mask)
    of_logs = text_parameters("name", "contains", "container", "namespace")
    of_logs["properties"] |= {"previous": {"type": "boolean"}, "tail": {"type": "integer"}}
    return [
        Tool(
            "kube_get",
            "kubectl get, the unhealthy first. Namespace * is all.",
            text_parameters("kind", "contains", "namespace"),
            asking.get,
        ),
        Tool(
            "kube_describe",
            "kubectl describe. With no kind, a workload and its faults.",
            text_parameters("name", "kind", "contains", "namespace"),
            asking.describe,
        ),
        Tool(
            "kube_logs",
            "A pod's or workload's errors and last lines. Name * is all.",
            of_logs,
            asking.logs,
        ),
    ]


@dataclass(frozen=True)
class _Asking:
    inspector: Inspector
    scope: AlertScope
    mask: Callable[[str], str]

    async def get(self, arguments: dict[str, Any]) -> str:
        resource = await self._resource(arguments["kind"])
        is_everywhere = arguments.get("namespace") == _ALL or not resource.is_namespaced
        namespace = None if is_everywhere else self._namespace_name(arguments)
        items = await self._items(resource, namespace)
        if resource.kind == "Event":
            items = sorted(items, key=event_time, reverse=True)
            items = items if arguments.get("contains") else _without_routine(items)
        rows = []
        for item in items:
            is_well, text = row(item, self.scope.now)
            place = item["metadata"].get("namespace") if is_everywhere else None
            rows.append((is_well, f"{place}/{text}" if place else text))
        rows.sort(key=lambda one: one[0])
        lines = self._containing([text for _, text in rows], arguments)
        heading = counted(len(lines), resource.kind) + (f" in {namespace}" if namespace else "")
        if resource.kind == "Event" and not arguments.get("contains"):
            heading += ": the warnings, and the newest of each other reason"
        if len(lines) > _MOST_LISTED:
            heading += f"; the first {_MOST_LISTED} follow, so narrow it with `contains`"
        return "\n".join([heading, *(clipped(line, 300) for line in lines[:_MOST_LISTED])])

    async def describe(self, arguments: dict[str, Any]) -> str:
        kind, _, name = name_argument(arguments, "name").rpartition("/")
        faults = []
        if kind := arguments.get("kind") or kind:
            item, events_in = await self._object(await self._resource(kind), name, arguments)
        else:
            events_in = await self._namespace(arguments)
            workload = _workload(events_in, name)
            item = events_in.get("Pod", name) or workload.item or workload.pods[0].item
            labels = {"namespace": events_in.name, "workload": name}
            faults = [as_result(await self.inspector.explain(replace(self.scope, labels=labels)))]
        heading, *lines = described(item, events_in.events(item), self.scope.now)
        lines = [clipped(line, _LONGEST_LINE) for line in self._containing(lines, arguments)]
        return "\n".join([self.mask(heading), *faults, *lines])

    async def logs(self, arguments: dict[str, Any]) -> str:
        namespace = await self._namespace(arguments)
        name, containing = name_argument(arguments, "name"), arguments.get("contains") or ""
        if name == _ALL:
            return await self._every_log(namespace, containing)
        workload = _workload(namespace, name := name.split("/")[-1])
        if not workload.pods:
            raise BadInput(f"{workload.name} has no pods")
        pod, log = _telling_log(workload, name, arguments.get("container"))
        log = log._replace(previous=arguments.get("previous", log.previous))
        events = events_in_log(await self.inspector.cluster.log(*log))
        if not (containing or arguments.get("tail")) and any(one.is_error for one in events):
            earlier, last = events[:-_LAST_LINES], events[-_LAST_LINES:]
            events = [*(one for one in earlier if one.is_error), *last]
        most = min(max(arguments.get("tail") or _MOST_LINES, 1), _MOST_LISTED)
        lines = await asyncio.to_thread(distinct_lines, events, containing, most, self.mask)
        others = listed([one.name for one in pod.containers if one.name != log.container])
        notes = ", previous run" * log.previous + (f" (beside {others})" if others else "")
        shown = [line for _, line in lines] or [f"{CLEAN}no lines"]
        return "\n".join([f"{pod.name}/{log.container}{notes}:", *shown])

    async def _every_log(self, namespace: Namespace, containing: str) -> str:
        """Each sort of error once, with who logs it. What began last comes first."""
        if self.scope.limit:
            raise Forbidden("a limited asker may read one workload's log at a time")
        workloads = [one for one in namespace.workloads if one.pods]
        names = {one.name: _telling_log(one)[1] for one in workloads[:_MOST_LOGS]}
        await (logs := Logs(self.scope.now)).read(self.inspector.cluster, names.values())
        if not logs.texts:
            raise SourceUnavailable(next(iter(logs.gaps), f"no log of {namespace.name} is at hand"))

        def sorts() -> list[str]:
            events = {
                name: [e for e in events_in_log(logs.texts[log]) if containing or e.is_error]
                for name, log in names.items()
                if log in logs.texts
            }
            return newest_sorts(events, containing, self.mask)

        lines = await asyncio.to_thread(sorts)
        heading = f"{len(logs.texts)} of {len(workloads)} logs read, {counted(len(lines), 'sort')}"
        return "\n".join([f"{heading} of line, the newest first", *lines[:_MOST_LINES]])

    def _containing(self, lines: list[str], arguments: dict[str, Any]) -> list[str]:
        """Masked first, or a search could spell out a secret."""
        wanted = str(arguments.get("contains") or "").lower()
        return [line for line in map(self.mask, lines) if wanted in line.lower()]

    async def _resource(self, text: str) -> Resource:
        name = _SHORT_NAMES.get(text := text.strip().lower(), text)
        if found := resource_named(name, BUILT_IN.values()):
            return found
        resources = await self.inspector.cluster.resources()
        if found := resource_named(name, resources):
            return found
        others = sorted(one.plural for one in resources if one.key not in BUILT_IN)
        known = listed(["the usual ones but Secrets", *others], 40)
        raise BadInput(f"the kinds are: {known}")

    async def _items(self, resource: Resource, namespace: str | None) -> list[Object]:
        is_common = resource.key in ("Node", "PersistentVolume", "StorageClass")
        if self.scope.limit and not (namespace or is_common):
            raise Forbidden("a limited asker may look into one namespace at a time")
        return await self.inspector.cluster.items(resource, namespace)

    async def _object(
        self, resource: Resource, name: str, arguments: dict[str, Any]
    ) -> tuple[Object, Namespace]:
        """With the namespace that holds its events."""
        if resource.is_namespaced:
            namespace = await self._namespace(arguments)
        else:
            namespace = await self._events_about(name)
        items = {name_of(one): one for one in await self._items(resource, namespace.name or None)}
        if name not in items:
            known = listed(sorted(items, key=lambda one: name not in one), 10)
            raise BadInput(
                f"there is no {resource.kind} of that name; there are: {known or 'none'}"
            )
        return items[name], namespace

    async def _events_about(self, name: str) -> Namespace:
        """Those about what no namespace holds may be kept in any."""
        found = Namespace("", self.scope.now)
        with suppress(SourceUnavailable):
            events = await self.inspector.cluster.items(
                "Event", None, f"involvedObject.name={name}"
            )
            found.objects["Event"] = {name_of(one): one for one in events}
        return found

    def _namespace_name(self, arguments: dict[str, Any]) -> str:
        given = {name: value for name, value in arguments.items() if value}
        return name_argument({**self.scope.place, **given}, "namespace")

    async def _namespace(self, arguments: dict[str, Any]) -> Namespace:
        return await self.inspector.namespace(self._namespace_name(arguments), self.scope.now)


def _without_routine(events: list[Object]) -> list[Object]:
    """Every warning, and of the others the first with each reason. Each pod's start writes four."""
    first = {one.get("reason"): one for one in reversed(events) if one.get("type") != "Warning"}
    return [
        one for one in events if one.get("type") == "Warning" or one is first[one.get("reason")]
    ]


def _workload(namespace: Namespace, name: str) -> Workload:
    if not (workload := namespace.workload(name)):
        known = listed([one.name for one in namespace.workloads], 20)
        raise BadInput(f"there is no such pod or workload; there are: {known or 'none'}")
    return workload


def _telling_log(
    workload: Workload, pod_name: str = "", container_name: str | None = None
) -> tuple[Pod, LogName]:
    """Unless they are named: of a pod that is not ready, and of the run that failed."""
    pod = min(workload.pods, key=lambda pod: (pod.name != pod_name, not pod.node, pod.is_ready))
    failing = (one for one in pod.containers if one.restarts and not one.is_ready)
    usual = next(failing, None) or pod.main or pod.containers[0]
    by_name = {one.name: one for one in pod.containers}
    if not (container := by_name.get(container_name or usual.name)):
        raise BadInput(f"the containers of {pod.name} are: {', '.join(by_name)}")
    previous = container.is_running and bool(container.restarts) and not container.is_ready
    return pod, LogName.of(pod, container, previous)

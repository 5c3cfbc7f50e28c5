"""The investigator's questions to a cluster, with answers that are reduced in code."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import yaml

from domain.errors import BadInput
from domain.wording import clipped, counted, cut, listed
from evidence.kubernetes.cluster import RESOURCES
from evidence.kubernetes.inspector import Inspector
from evidence.kubernetes.logs import events_in_log
from evidence.kubernetes.namespace import Namespace
from evidence.kubernetes.objects import Object, each, name_of
from evidence.kubernetes.workloads import Pod
from evidence.scope import AlertScope
from evidence.tools import Tool, as_result, name_argument, text_parameters

_MOST_LISTED = 30
_MOST_LINES = 12
_LONGEST_SPEC = 2500


def cluster_tools(
    inspector: Inspector, scope: AlertScope, mask: Callable[[str], str]
) -> list[Tool]:
    asking = _Asking(inspector, scope, mask)
    return [
        Tool(
            "kube_get",
            "List a kind of Kubernetes object, the unhealthy first.",
            text_parameters("kind", "namespace"),
            asking.get,
        ),
        Tool(
            "kube_describe",
            "A workload's faults, or with `kind` any object's spec and warnings.",
            text_parameters("name", "kind", "namespace"),
            asking.describe,
        ),
        Tool(
            "kube_logs",
            "A pod's or workload's last errors, or its lines that contain a text.",
            text_parameters("name", "contains", "namespace"),
            asking.logs,
        ),
    ]


@dataclass(frozen=True)
class _Asking:
    inspector: Inspector
    scope: AlertScope
    mask: Callable[[str], str]

    async def get(self, arguments: dict[str, Any]) -> str:
        namespace, kind = await self._namespace(arguments), _kind(arguments["kind"])
        if kind in namespace.gaps:
            raise namespace.gaps[kind]
        items = namespace.all(kind) or await self.inspector.cluster.items(kind, namespace.name)
        rows = sorted(((_state(item), name_of(item)) for item in items), key=lambda r: not r[0])
        lines = [f"{name} {state}".strip() for state, name in rows[:_MOST_LISTED]]
        return self.mask("\n".join([f"{counted(len(rows), kind)} in {namespace.name}", *lines]))

    async def describe(self, arguments: dict[str, Any]) -> str:
        namespace, name = await self._namespace(arguments), name_argument(arguments, "name")
        if not arguments.get("kind"):
            self._pod(namespace, name, must_run=False)
            labels = {"namespace": namespace.name, "workload": name}
            return as_result(await self.inspector.explain(replace(self.scope, labels=labels)))
        if not (item := namespace.get(kind := _kind(arguments["kind"]), name)):
            known = listed(list(namespace.objects.get(kind, ())), 10)
            raise BadInput(f"there is no {kind} of that name; there are: {known or 'none'}")
        shown = {part: item[part] for part in ("spec", "data") if part in item}
        spec = yaml.safe_dump(shown, default_flow_style=True, width=10**6)
        warnings = [f"{e.reason} ×{e.times}: {e.message}" for e in namespace.events(item)[:5]]
        lines = (clipped(self.mask(line), 300) for line in filter(None, [_state(item), *warnings]))
        return "\n".join([*lines, cut(self.mask(spec), _LONGEST_SPEC)])

    async def logs(self, arguments: dict[str, Any]) -> str:
        namespace, name = await self._namespace(arguments), name_argument(arguments, "name")
        pod = self._pod(namespace, name, must_run=True)
        assert pod
        failing = (one for one in pod.containers if one.restarts and not one.is_ready)
        container = next(failing, None) or pod.main or pod.containers[0]
        previous = container.is_running and bool(container.restarts) and not container.is_ready
        text = await self.inspector.cluster.log(namespace.name, pod.name, container.name, previous)
        events, wanted = events_in_log(text), str(arguments.get("contains") or "").lower()
        if wanted:
            events = [one for one in events if any(wanted in line.lower() for line in one.lines)]
        else:
            events = [one for one in events if one.is_error] or events
        gists = list(dict.fromkeys(clipped(self.mask(one.gist), 300) for one in events))
        return "\n".join([f"{pod.name}/{container.name}:", *(gists[-_MOST_LINES:] or ["no lines"])])

    async def _namespace(self, arguments: dict[str, Any]) -> Namespace:
        given = {name: value for name, value in arguments.items() if value}
        name = name_argument({**self.scope.place, **given}, "namespace")
        return await self.inspector.namespace(name, self.scope.now)

    def _pod(self, namespace: Namespace, name: str, *, must_run: bool) -> Pod | None:
        if not (workload := namespace.workload(name)):
            known = listed([one.name for one in namespace.workloads], 20)
            raise BadInput(f"there is no such pod or workload; there are: {known or 'none'}")
        pods = sorted(workload.pods, key=lambda pod: (pod.name != name, not pod.node, pod.is_ready))
        if must_run and not pods:
            raise BadInput(f"{workload.name} has no pods")
        return next(iter(pods), None)


def _kind(text: str) -> str:
    for kind, resource in RESOURCES.items():
        if text.strip().lower() in (kind.lower(), resource.plural):
            return kind
    raise BadInput(f"the kinds are: {', '.join(RESOURCES)}")


def _state(item: Object) -> str:
    """Empty for an object that is well."""
    if item["kind"] == "Event":
        return clipped(str(item.get("message")), 2000)
    if item["kind"] == "Pod":
        pod = Pod(item)
        reasons = (one.waiting.get("reason") for one in pod.containers)
        return "" if pod.is_ready else next(filter(None, reasons), f"{pod.phase}, not ready")
    unmet = (
        f"{one['type']}={one['status']}"
        for one in each(item, "status", "conditions")
        if one["type"] in ("Ready", "Available") and one["status"] != "True"
    )
    return " ".join(unmet)

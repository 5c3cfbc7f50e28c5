"""One workload's objects, rebuilt from what kube-state-metrics and cAdvisor export of its pods."""

from collections.abc import Awaitable, Callable
from itertools import groupby

import numpy as np

from domain.clock import stamp_of_seconds
from evidence.kubernetes.cluster import NotRecorded, Resource
from evidence.kubernetes.objects import Object, name_of
from evidence.kubernetes.pod_series import ContainerSeries

# The longest back-off of a crash loop, which shows only between its attempts.
_BACK_OFF = 300
_HASH = "controller-revision-hash"
_UNITS = (("Gi", 2**30), ("Mi", 2**20), ("M", 10**6), ("", 1))

# Of a pod's container, up to a moment.
LogReader = Callable[[str, str, float], Awaitable[str | None]]


class ExportedCluster:
    """It has pods and their revisions, and lacks every other kind, as a sparse dump does."""

    def __init__(
        self,
        namespace: str,
        workload: str,
        containers: list[ContainerSeries],
        alerted_pod: str | None,
        read_log: LogReader,
    ) -> None:
        self._namespace, self._workload, self._alerted_pod = namespace, workload, alerted_pod
        self._read_log = read_log
        self._containers = {(one.pod, one.name): one for one in containers}
        pods = [list(own) for _, own in groupby(containers, lambda one: one.pod)]
        pods.sort(key=lambda own: own[0].created_at)
        made_by = pods[-1][0].label("pod_info", "created_by_kind")
        self._kind = {"ReplicaSet": "Deployment", "": "Deployment"}.get(made_by, made_by)
        self._items: dict[str, list[Object]] = {"Pod": [], "ControllerRevision": [], "Job": []}
        for own in pods:
            self._add(own)
        if self._kind == "Job" and (last := self._items["Pod"][-1:]):
            failed = [{"type": "Failed", "status": "True", "reason": "its last pod failed"}]
            status = {"conditions": failed if last[0]["status"]["phase"] == "Failed" else []}
            metadata = {"name": workload, "namespace": namespace}
            self._items["Job"].append({"kind": "Job", "metadata": metadata, "status": status})

    async def resources(self) -> list[Resource]:
        return []

    async def items(
        self, kind: str | Resource, namespace: str | None = None, where: str = ""
    ) -> list[Object]:
        kind = kind if isinstance(kind, str) else kind.key
        if kind not in self._items or namespace != self._namespace:
            raise NotRecorded("kube-state-metrics does not show them")
        return self._items[kind]

    async def log(self, namespace: str, pod: str, container: str, previous: bool) -> str:
        """Only that of a run that has ended: the logs source reads the others."""
        own = self._containers[pod, container]
        is_last_run = previous or own.now("terminated_reason")
        # Times of exit are whole seconds.
        end = (own.exited_at or float(own.times[-1])) + 1
        if not (is_last_run and (text := await self._read_log(pod, container, end))):
            raise NotRecorded("no log store has it")
        return text

    async def aclose(self) -> None:
        return None

    def _add(self, own: list[ContainerSeries]) -> None:
        """Pods that are gone still show what the revision before was."""
        first, revisions = own[0], self._items["ControllerRevision"]
        named = [one for one in own if one.name]
        spec = {
            field: [_spec(one) for one in named if one.is_init == is_init]
            for field, is_init in (("initContainers", True), ("containers", False))
        }
        metadata = {
            "namespace": self._namespace,
            "creationTimestamp": stamp_of_seconds(first.created_at),
            "ownerReferences": [{"kind": self._kind, "name": self._workload}],
        }
        data = {"spec": {"template": {"spec": spec}}}
        # In a stuck rollout, a pod of the old revision may be made after those of the new.
        live = {pod["metadata"]["labels"][_HASH] for pod in self._items["Pod"]}
        is_stuck = any(name_of(one) in live for one in revisions[-1:])
        alike = [one for one in revisions[-2 if is_stuck else -1 :] if one["data"] == data]
        if named and not alike:
            name = {"name": f"revision-{len(revisions)}"}
            revisions.append(
                {"kind": "ControllerRevision", "metadata": metadata | name, "data": data}
            )
        if any(one.exists for one in own):
            labels = {_HASH: next(map(name_of, alike or revisions[-1:]), "none")}
            self._items["Pod"].append(
                {
                    "kind": "Pod",
                    "metadata": metadata | {"name": first.pod, "labels": labels},
                    "spec": spec | {"nodeName": first.node},
                    "status": self._pod_status(first, named),
                }
            )

    def _pod_status(self, pod: ContainerSeries, named: list[ContainerSeries]) -> Object:
        states = [(one.is_init, self._status(one)) for one in named]
        phase = pod.label("phase", "phase") or ("Running" if named else "Pending")
        is_ready = phase == "Running" and all(state["ready"] for _, state in states)
        signs = map(pod.began, ("ready", "reason", "waiting_reason"))
        since = min(filter(None, signs), default=None)
        ready = {"type": "Ready", "status": str(is_ready)}
        conditions = [ready | ({"lastTransitionTime": stamp_of_seconds(since)} if since else {})]
        # An allow-list may drop the series of a refusal, so its lack says nothing of the scheduler.
        if pod.now("unschedulable") or not pod.node:
            conditions.append({"type": "PodScheduled", "status": "False"})
        reason = pod.label("reason", "reason")
        return {
            "phase": "Failed" if reason == "Evicted" else phase,
            "reason": reason,
            "conditions": conditions,
            "initContainerStatuses": [state for is_init, state in states if is_init],
            "containerStatuses": [state for is_init, state in states if not is_init],
        }

    def _status(self, own: ContainerSeries) -> Object:
        waiting, ended = own.now("waiting_reason"), own.now("terminated_reason")
        if (lately := own.latest("waiting_reason")) and not ended:
            is_looping = lately.labels.get("reason") == "CrashLoopBackOff"
            if is_looping and own.seen(lately)[-1] > own.times[-1] - _BACK_OFF / 2:
                waiting = lately
        restarts, at = int(own.value("restarts_total") or 0), own.exited_at
        reason = own.label("terminated_reason", "reason") or own.label(
            "last_terminated_reason", "reason", ever=True
        )
        code = 0 if reason == "Completed" else own.value("last_terminated_exitcode")
        last: Object = {"reason": reason, "exitCode": None if code is None else int(code)}
        counter = own.latest("restarts_total")
        if not at and counter and own.pod == self._alerted_pod:
            # The last exit stays on show for ever. Undated, it came before the first sample.
            at = float(own.seen(counter)[0])
        last |= {"finishedAt": stamp_of_seconds(at)} if at else {}
        state: Object = {"running": {"startedAt": stamp_of_seconds(at or own.created_at)}}
        if waiting or ended:
            state = (
                {"waiting": {"reason": waiting.labels.get("reason", "")}}
                if waiting
                else {"terminated": last}
            )
        has_exited = (reason or restarts) and (at or "running" not in state)
        memory = own.latest("memory")
        return {
            "name": own.name,
            "ready": code == 0
            if ended and own.is_init
            else "running" in state and not own.now("ready"),
            "restartCount": restarts,
            "state": state,
            "lastState": {"terminated": last} if has_exited else {},
            # Not the API's. Without events, it tells a kill at the limit from one by the node.
            "memoryPeak": float(np.nanmax(memory.values)) if memory else 0,
        }


def _spec(own: ContainerSeries) -> Object:
    image = own.label("info", "image_spec", ever=True) or own.label("info", "image", ever=True)
    spec: Object = {"name": own.name, "image": image}
    if limit := int(own.value("resource_limits") or 0):
        unit, size = next(one for one in _UNITS if limit % one[1] == 0)
        spec["resources"] = {"limits": {"memory": f"{limit // size}{unit}"}}
    return spec

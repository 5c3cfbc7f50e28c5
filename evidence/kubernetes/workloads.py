"""Workloads, their pods and their containers."""

from dataclasses import dataclass, field
from functools import cached_property

from evidence.kubernetes.objects import (
    Labels,
    Object,
    annotation,
    condition,
    created_at,
    dig,
    each,
    labels_of,
    moment,
    name_of,
    owner_of,
)

_PROXIES = ("istio-proxy", "linkerd-proxy", "envoy", "kuma-sidecar", "consul-dataplane")


@dataclass(frozen=True)
class Container:
    spec: Object
    status: Object
    # True of one that must finish before the others start, and so not of a native sidecar.
    is_init: bool

    @property
    def name(self) -> str:
        return str(self.spec["name"])

    @property
    def is_ready(self) -> bool:
        return bool(self.status.get("ready"))

    @property
    def is_proxy(self) -> bool:
        return self.name in _PROXIES

    @property
    def restarts(self) -> int:
        return int(self.status.get("restartCount") or 0)

    @property
    def waiting(self) -> Object:
        return dig(self.status, "state", "waiting") or {}

    @property
    def running_since(self) -> float | None:
        return moment(self.status, "state", "running", "startedAt")

    @property
    def is_running(self) -> bool:
        return dig(self.status, "state", "running") is not None

    @property
    def last_exit(self) -> Object:
        states = (dig(self.status, state, "terminated") for state in ("state", "lastState"))
        return next(filter(None, states), {})

    @property
    def last_run(self) -> float | None:
        """How many seconds it lived, the last time."""
        start, end = moment(self.last_exit, "startedAt"), moment(self.last_exit, "finishedAt")
        return end - start if start and end else None


@dataclass(frozen=True, eq=False)
class Pod:
    item: Object

    @property
    def name(self) -> str:
        return name_of(self.item)

    @property
    def spec(self) -> Object:
        return self.item.get("spec") or {}

    @property
    def labels(self) -> Labels:
        return labels_of(self.item)

    @property
    def revision(self) -> object:
        """The same for pods that were made from one template."""
        return owner_of(self.item), self.labels.get("controller-revision-hash")

    @property
    def node(self) -> str | None:
        return self.spec.get("nodeName") or None

    @property
    def phase(self) -> str:
        return dig(self.item, "status", "phase") or "Pending"

    @property
    def created_at(self) -> float | None:
        return created_at(self.item)

    @property
    def is_leaving(self) -> bool:
        return bool(self.item["metadata"].get("deletionTimestamp"))

    @property
    def is_active(self) -> bool:
        return self.phase not in ("Succeeded", "Failed") and not self.is_leaving

    @cached_property
    def is_ready(self) -> bool:
        if ready := condition(self.item, "Ready"):
            return self.is_active and ready["status"] == "True"
        states = each(self.item, "status", "containerStatuses")
        return self.is_active and bool(states) and all(one.get("ready") for one in states)

    @property
    def has_restarted(self) -> bool:
        lists = ("containerStatuses", "initContainerStatuses")
        return any(one.get("restartCount") for at in lists for one in each(self.item, "status", at))

    @property
    def ready_changed_at(self) -> float | None:
        """When it became ready, or ceased to be."""
        return moment(condition(self.item, "Ready"), "lastTransitionTime")

    @cached_property
    def containers(self) -> list[Container]:
        """Init containers first, and a mesh's proxy last."""
        found = []
        for specs, states in (
            ("initContainers", "initContainerStatuses"),
            ("containers", "containerStatuses"),
        ):
            status = {one["name"]: one for one in each(self.item, "status", states)}
            for spec in each(self.spec, specs):
                is_init = specs == "initContainers" and spec.get("restartPolicy") != "Always"
                state = status.get(spec["name"], {})
                # The spec of a pod that is being resized holds what is only wished for.
                in_force = {"resources": state["resources"]} if state.get("resources") else {}
                found.append(Container(spec | in_force if in_force else spec, state, is_init))
        return sorted(found, key=lambda container: container.is_proxy)

    @property
    def main(self) -> Container | None:
        """The application, as against its sidecars."""
        named = annotation(self.item, "kubectl.kubernetes.io/default-container")
        names = [one["name"] for one in each(self.spec, "containers")]
        own = [one for one in self.containers if one.name in names]
        own.sort(key=lambda one: (one.name != named, one.is_proxy, one.name not in self.name))
        return own[0] if own else None


@dataclass(eq=False)
class Workload:
    """The topmost owner of some pods. `item` is empty where its kind is not read."""

    kind: str
    name: str
    namespace: str
    item: Object = field(default_factory=dict)
    pods: list[Pod] = field(default_factory=list)
    # Its ReplicaSets, ControllerRevisions or Jobs.
    children: list[Object] = field(default_factory=list)

    @property
    def reference(self) -> str:
        return f"{self.kind.lower()}/{self.name}"

    @property
    def kubectl(self) -> str:
        return f"kubectl -n {self.namespace}"

    @property
    def is_batch(self) -> bool:
        return self.kind in ("Job", "CronJob")

    @property
    def template(self) -> Object:
        """What its pods are made from, or else one of them."""
        spec = dig(self.item, "spec", "jobTemplate", "spec") or self.item.get("spec")
        return dig(spec, "template") or (self.pods[0].item if self.pods else {})

    @property
    def containers(self) -> list[Object]:
        return pod_containers(self.template)

    @cached_property
    def active(self) -> list[Pod]:
        return [pod for pod in self.pods if pod.is_active]

    @cached_property
    def ready(self) -> list[Pod]:
        return [pod for pod in self.pods if pod.is_ready]

    @cached_property
    def label_sets(self) -> list[Labels]:
        """Those of its pods, or of the pods that it would have."""
        distinct = {tuple(pod.labels.items()): pod.labels for pod in self.active}
        return list(distinct.values()) or [labels_of(self.template)]

    @property
    def wanted(self) -> int | None:
        if self.kind == "DaemonSet":
            return dig(self.item, "status", "desiredNumberScheduled")  # type: ignore[no-any-return]
        if self.item and self.kind in ("Deployment", "StatefulSet", "ReplicaSet"):
            return int(self.item.get("spec", {}).get("replicas", 1))
        return None

    @property
    def started_at(self) -> float | None:
        """When its newest pod was made, which is when its present settings took hold."""
        times = filter(None, (pod.created_at for pod in self.active))
        return max(times, default=None) or created_at(self.item)

    def subject(self, container: Container) -> str:
        """How a sentence names one of its containers."""
        if container.is_init:
            return f"{self.name}'s init container {container.name}"
        is_alone = len(each(self.template, "spec", "containers")) == 1 and not container.is_proxy
        is_main = is_alone and dig(self.template, "spec", "containers")[0]["name"] == container.name
        if is_main or container.name == self.name:
            return self.name
        return f"{self.name}'s container {container.name}"


def pod_containers(pod: Object) -> list[Object]:
    """Of a pod or a template."""
    return [*each(pod, "spec", "containers"), *each(pod, "spec", "initContainers")]

"""What in a namespace an alert is about."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

from domain.labels import PLACE_LABELS, is_exporter, workload_of
from evidence.kubernetes.causes.services import behind, ingress_backends
from evidence.kubernetes.causes.volumes import claims_of
from evidence.kubernetes.namespace import Namespace
from evidence.kubernetes.objects import Object, dig, name_of
from evidence.kubernetes.workloads import Workload

_WORKLOAD_LABELS = (
    *("deployment", "statefulset", "daemonset", "cronjob", "job_name"),
    *("replicaset", "workload", "pod"),
)
_NAMES_SOMETHING = (*_WORKLOAD_LABELS, "ingress", "persistentvolumeclaim", "table", "device")


@dataclass
class Target:
    workloads: list[Workload] = field(default_factory=list)
    ingresses: list[Object] = field(default_factory=list)
    autoscaler: Object | None = None
    node: Object | None = None
    # It names nothing narrower than the namespace.
    is_whole: bool = False
    # The alert's, without those that only name the exporter.
    labels: Mapping[str, str] = field(default_factory=dict)

    @property
    def pod(self) -> str | None:
        pod = self.labels.get("pod", "")
        is_own = not self.is_whole and any(pod.startswith(one.name) for one in self.workloads)
        return pod if is_own else None

    def names(self, item: Object) -> bool:
        """Whether the alert is about this very object. A namesake of its service is not."""
        kind = item["kind"].lower()
        return name_of(item) in map(self.labels.get, {"name", kind} - {"service", "cluster"})


def target_of(
    namespace: Namespace, labels: Mapping[str, str], service_labels: Sequence[str]
) -> Target:
    # On kube-state-metrics' series, `pod` and `service` may be the exporter's own.
    labels = {name: value for name, value in labels.items() if value and not is_exporter(value)}
    return replace(_target(namespace, labels, service_labels), labels=labels)


def _target(
    namespace: Namespace, labels: Mapping[str, str], service_labels: Sequence[str]
) -> Target:
    if autoscaler := namespace.get(
        "HorizontalPodAutoscaler", labels.get("horizontalpodautoscaler")
    ):
        scaled = namespace.workload(dig(autoscaler, "spec", "scaleTargetRef", "name"))
        return Target(list(filter(None, [scaled])), autoscaler=autoscaler)
    if ingress := namespace.get("Ingress", labels.get("ingress")):
        names = [backend["name"] for backend in ingress_backends(ingress)]
        return Target([one for name in names for one in _behind(namespace, name)], [ingress])
    if claim := labels.get("persistentvolumeclaim"):
        users = (
            w for w in namespace.workloads if any(claim in claims_of(p.item) for p in w.active)
        )
        return Target(list(users))
    for name in filter(None, map(labels.get, _WORKLOAD_LABELS)):
        if workload := namespace.workload(name) or namespace.workload(workload_of(name)):
            return Target([workload])
    for name in filter(None, map(labels.get, service_labels)):
        if workloads := _behind(namespace, name.rpartition("/")[2]):
            return Target(workloads)
    if node := namespace.get(
        "Node", labels.get("node") or labels.get("instance", "").partition(":")[0]
    ):
        return Target(node=node)
    if any(map(labels.get, (*_NAMES_SOMETHING, *service_labels, *PLACE_LABELS))):
        return Target()
    return Target(namespace.workloads, namespace.all("Ingress"), is_whole=True)


def _behind(namespace: Namespace, name: str) -> list[Workload]:
    if workload := namespace.workload(name):
        return [workload]
    service = namespace.get("Service", name)
    return behind(namespace, service) if service else []

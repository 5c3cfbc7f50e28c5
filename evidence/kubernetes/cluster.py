"""The kinds of object that are read, and what the analysis asks of a live or recorded cluster."""

from typing import NamedTuple, Protocol

from domain.errors import SourceUnavailable
from evidence.kubernetes.objects import Object


class Resource(NamedTuple):
    plural: str
    version: str = "v1"
    is_namespaced: bool = True

    @property
    def group(self) -> str:
        return self.version.rpartition("/")[0]


# The chart's rbac-rules.yaml grants `list` on exactly these.
RESOURCES = {
    "Pod": Resource("pods"),
    "Event": Resource("events"),
    "Service": Resource("services"),
    "ConfigMap": Resource("configmaps"),
    "ServiceAccount": Resource("serviceaccounts"),
    "ResourceQuota": Resource("resourcequotas"),
    "PersistentVolumeClaim": Resource("persistentvolumeclaims"),
    "Deployment": Resource("deployments", "apps/v1"),
    "ReplicaSet": Resource("replicasets", "apps/v1"),
    "StatefulSet": Resource("statefulsets", "apps/v1"),
    "DaemonSet": Resource("daemonsets", "apps/v1"),
    "ControllerRevision": Resource("controllerrevisions", "apps/v1"),
    "Job": Resource("jobs", "batch/v1"),
    "CronJob": Resource("cronjobs", "batch/v1"),
    "HorizontalPodAutoscaler": Resource("horizontalpodautoscalers", "autoscaling/v2"),
    "EndpointSlice": Resource("endpointslices", "discovery.k8s.io/v1"),
    "Ingress": Resource("ingresses", "networking.k8s.io/v1"),
    "NetworkPolicy": Resource("networkpolicies", "networking.k8s.io/v1"),
    "Node": Resource("nodes", is_namespaced=False),
    "PersistentVolume": Resource("persistentvolumes", is_namespaced=False),
    "StorageClass": Resource("storageclasses", "storage.k8s.io/v1", is_namespaced=False),
}


class NotRecorded(SourceUnavailable):
    """A bundle lacks this, so it is unknown, not absent."""


class Cluster(Protocol):
    """Answers are shared between incidents: do not change them. Both raise SourceUnavailable."""

    async def items(self, kind: str, namespace: str | None = None, where: str = "") -> list[Object]:
        """As `reduced` leaves them. `where` is one field=value; no namespace means all."""

    async def log(self, namespace: str, pod: str, container: str, previous: bool) -> str:
        """Its last lines, not masked."""

    async def aclose(self) -> None: ...

"""The kinds of object that are read, and what the analysis asks of a live or recorded cluster."""

from collections.abc import Iterable
from typing import NamedTuple, Protocol

from domain.errors import SourceUnavailable
from evidence.kubernetes.objects import Object


class Resource(NamedTuple):
    kind: str
    plural: str
    version: str = "v1"
    is_namespaced: bool = True
    short_names: tuple[str, ...] = ()
    # False of reports and plain settings, which no controller gives conditions.
    has_status: bool = True

    @property
    def group(self) -> str:
        return self.version.rpartition("/")[0]

    @property
    def key(self) -> str:
        return key_of(self.kind, self.version)


def _by_kind(*resources: Resource) -> dict[str, Resource]:
    return {one.kind: one for one in resources}


_RBAC = "rbac.authorization.k8s.io/v1"
# Read for every namespace that is looked into.
RESOURCES = _by_kind(
    Resource("Pod", "pods"),
    Resource("Event", "events"),
    Resource("Service", "services"),
    Resource("ConfigMap", "configmaps"),
    Resource("ServiceAccount", "serviceaccounts"),
    Resource("ResourceQuota", "resourcequotas"),
    Resource("PersistentVolumeClaim", "persistentvolumeclaims"),
    Resource("Deployment", "deployments", "apps/v1"),
    Resource("ReplicaSet", "replicasets", "apps/v1"),
    Resource("StatefulSet", "statefulsets", "apps/v1"),
    Resource("DaemonSet", "daemonsets", "apps/v1"),
    Resource("ControllerRevision", "controllerrevisions", "apps/v1"),
    Resource("Job", "jobs", "batch/v1"),
    Resource("CronJob", "cronjobs", "batch/v1"),
    Resource("HorizontalPodAutoscaler", "horizontalpodautoscalers", "autoscaling/v2"),
    Resource("EndpointSlice", "endpointslices", "discovery.k8s.io/v1"),
    Resource("Ingress", "ingresses", "networking.k8s.io/v1"),
    Resource("NetworkPolicy", "networkpolicies", "networking.k8s.io/v1"),
    Resource("Node", "nodes", is_namespaced=False),
    Resource("PersistentVolume", "persistentvolumes", is_namespaced=False),
    Resource("StorageClass", "storageclasses", "storage.k8s.io/v1", is_namespaced=False),
)
# With those that are read only when something leads to them. The chart's rbac-rules.yaml grants
# `list` on these, on Gateway API's routes, and on the usual makers of Secrets.
BUILT_IN = RESOURCES | _by_kind(
    Resource("PodDisruptionBudget", "poddisruptionbudgets", "policy/v1"),
    Resource("Role", "roles", _RBAC),
    Resource("RoleBinding", "rolebindings", _RBAC),
    Resource("ClusterRole", "clusterroles", _RBAC, is_namespaced=False),
    Resource("ClusterRoleBinding", "clusterrolebindings", _RBAC, is_namespaced=False),
)


def key_of(kind: str, version: str | None) -> str:
    """The bare kind if it is built in, and else `Kind.group`: Knative has a Service too."""
    group = (version or "").rpartition("/")[0]
    is_own = kind in BUILT_IN and ("." not in group or group.endswith(".k8s.io"))
    return kind if is_own or not group else f"{kind}.{group}"


def resource_named(name: str, resources: Iterable[Resource]) -> Resource | None:
    """As kubectl takes it: a kind, a plural or a short name, with or without `.group`."""
    word, _, group = name.lower().partition(".")
    found = [
        one
        for one in resources
        if word in (one.kind.lower(), one.plural, *one.short_names) and group in ("", one.group)
    ]
    return min(found, key=lambda one: one.key not in BUILT_IN, default=None)


class NotRecorded(SourceUnavailable):
    """A bundle lacks this, so it is unknown, not absent."""


class Cluster(Protocol):
    """Answers are shared between incidents: do not change them. All raise SourceUnavailable."""

    async def resources(self) -> list[Resource]:
        """Every kind that can be listed, custom ones too. Secrets are never among them."""

    async def items(
        self, kind: str | Resource, namespace: str | None = None, where: str = ""
    ) -> list[Object]:
        """As `Reducer` leaves them. `kind` is a key of `BUILT_IN`, or one of `resources`.

        `where` is one field=value; no namespace means all.
        """

    async def log(self, namespace: str, pod: str, container: str, previous: bool) -> str:
        """Its last lines, not masked."""

    async def aclose(self) -> None: ...

"""Where to look when a person gives only a name, or nothing at all."""

import asyncio
from collections import Counter

from domain.errors import BadInput, SourceUnavailable
from domain.wording import listed
from evidence.kubernetes.cluster import BUILT_IN, Cluster, resource_named
from evidence.kubernetes.objects import Object, condition, each
from evidence.kubernetes.workloads import Pod

# The label by which an alert would name each kind, in the order in which a bare name is tried.
_LABELS = {
    **dict.fromkeys(("Deployment", "StatefulSet", "DaemonSet", "Service", "CronJob"), "service"),
    "Job": "job_name",
    "Pod": "pod",
    "Ingress": "ingress",
    "PersistentVolumeClaim": "persistentvolumeclaim",
    "HorizontalPodAutoscaler": "horizontalpodautoscaler",
    "PodDisruptionBudget": "poddisruptionbudget",
    "Node": "node",
}


async def labels_for(
    cluster: Cluster, name: str, namespace: str | None, usual: str
) -> dict[str, str] | None:
    """Those of an alert about NAME or KIND/NAME, or None if there is no such built-in object.

    With no `namespace`, one in the `usual` namespace goes before its namesakes.
    """
    word, _, name = name.rpartition("/")
    kinds = list(_LABELS)
    if word:
        if not (resource := resource_named(word, await cluster.resources())):
            raise BadInput(f"the cluster has no kind {word} that may be read")
        kinds = [one for one in kinds if one == resource.key]

    async def find(at: str | None) -> list[Object]:
        lists = (_items(cluster, kind, at, f"metadata.name={name}") for kind in kinds)
        return next(filter(None, await asyncio.gather(*lists)), [])

    if not (found := await find(namespace or usual) or (not namespace and await find(None))):
        return None
    places = sorted({one["metadata"].get("namespace", "") for one in found})
    if len(places) > 1:
        raise BadInput(f"{name} is in {listed(places, 8)}; choose one with -n")
    kind = found[0]["kind"]
    return {_LABELS[kind]: name} | (
        {"namespace": places[0]} if BUILT_IN[kind].is_namespaced else {}
    )


async def troubled_namespaces(cluster: Cluster) -> list[str]:
    """The most troubled first. Raises SourceUnavailable if the pods cannot be listed."""
    pods, warnings, deployments, slices = await asyncio.gather(
        cluster.items("Pod"),
        _items(cluster, "Event", None, "type=Warning"),
        _items(cluster, "Deployment"),
        _items(cluster, "EndpointSlice"),
    )
    signs = [one for one in pods if not (Pod(one).is_ready or Pod(one).phase == "Succeeded")]
    signs += (one for one in deployments if condition(one, "ReplicaFailure", "True"))
    signs += (one for one in slices if not each(one, "endpoints"))
    counts = Counter(one["metadata"]["namespace"] for one in signs)
    warned = sorted({one["metadata"]["namespace"] for one in warnings})
    return list(dict.fromkeys([*(name for name, _ in counts.most_common()), *warned]))


async def _items(
    cluster: Cluster, kind: str, namespace: str | None = None, where: str = ""
) -> list[Object]:
    try:
        return await cluster.items(kind, namespace, where)
    except SourceUnavailable:
        return []

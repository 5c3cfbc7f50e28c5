"""The scheduler's filters, worked out from a pod's spec and the nodes."""

from collections.abc import Iterable

from evidence.kubernetes.objects import (
    Labels,
    Object,
    dig,
    each,
    labels_of,
    meets,
    name_of,
    quantity,
    selects,
)
from evidence.kubernetes.workloads import Pod

REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"
# Kubernetes sets these itself, for a cordon or a condition, and those are judged in their own
# right.
_OWN_TAINTS = "node.kubernetes.io/"
_CONTROL_PLANE = ("control-plane", "master")


def is_control_plane(node: Object) -> bool:
    labels = node_labels(node)
    has_role = any(f"node-role.kubernetes.io/{role}" in labels for role in _CONTROL_PLANE)
    return has_role or labels.get("kubernetes.io/role") in _CONTROL_PLANE


def is_cordoned(node: Object, pod: Pod) -> bool:
    taint = {"key": f"{_OWN_TAINTS}unschedulable", "effect": "NoSchedule"}
    return bool(dig(node, "spec", "unschedulable")) and not _tolerates(pod, taint)


def barring_taints(node: Object, pod: Pod) -> list[Object]:
    return [
        taint
        for taint in each(node, "spec", "taints")
        if taint.get("effect") != "PreferNoSchedule"
        and not taint["key"].startswith(_OWN_TAINTS)
        and not _tolerates(pod, taint)
    ]


def _tolerates(pod: Pod, taint: Object) -> bool:
    return any(
        (one.get("effect") or taint.get("effect")) == taint.get("effect")
        and (one.get("key") or taint["key"]) == taint["key"]
        and (one.get("operator") == "Exists" or one.get("value", "") == taint.get("value", ""))
        for one in each(pod.spec, "tolerations")
    )


def node_terms(pod: Pod) -> list[Object]:
    return each(pod.spec, "affinity", "nodeAffinity", REQUIRED, "nodeSelectorTerms")


def meets_terms(terms: list[Object], node: Object) -> bool:
    """Any one term will do."""
    return not terms or any(
        all(meets(one, node_labels(node)) for one in each(term, "matchExpressions"))
        and all(meets(one, {"metadata.name": name_of(node)}) for one in each(term, "matchFields"))
        for term in terms
    )


def requested(pod: Pod, resource: str) -> float:
    """Init containers run one at a time, before the others. The pod's own figure overrides."""
    if whole := dig(pod.spec, "resources", "requests", resource):
        return quantity(whole)
    asked = [
        (one.is_init, quantity(dig(one.spec, "resources", "requests", resource)))
        for one in pod.containers
    ]
    together = sum(amount for is_init, amount in asked if not is_init)
    return max([together, *(amount for is_init, amount in asked if is_init)])


def allocatable(node: Object, resource: str) -> float:
    return quantity(dig(node, "status", "allocatable", resource))


def too_large(pod: Pod, nodes: list[Object]) -> dict[str, float]:
    """What it asks more of than any node has, with the most that one has. Devices come first."""
    asked = {key for one in pod.containers for key in dig(one.spec, "resources", "requests") or ()}
    # A device that no node lists is one that none has, if they list anything.
    listing = [node for node in nodes if allocatable(node, "cpu") or allocatable(node, "memory")]
    found = {}
    for name in sorted(asked | {"cpu", "memory"}, key=lambda one: ("/" not in one, one)):
        most = max((allocatable(node, name) for node in listing), default=None)
        if most is not None and requested(pod, name) > most and (most or "/" in name):
            found[name] = most
    return found


def host_ports(pod: Pod) -> list[int]:
    ports = (port for one in each(pod.spec, "containers") for port in each(one, "ports"))
    return [port["hostPort"] for port in ports if port.get("hostPort")]


def matched_by(term: Object, pods: Iterable[Pod]) -> list[Pod]:
    """The placed pods that a term of pod affinity speaks of."""
    selector = term.get("labelSelector")
    return [pod for pod in pods if pod.node and pod.is_active and selects(selector, pod.labels)]


def node_labels(node: Object) -> Labels:
    """Every kubelet sets the hostname label, even where a recording has lost it."""
    return {"kubernetes.io/hostname": name_of(node), **labels_of(node)}

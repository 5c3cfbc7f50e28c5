"""The faults of one workload's pods. Of pods that fail alike, one is examined for all."""

from collections import defaultdict

from domain.diagnosis import STRENGTHS
from evidence.kubernetes.causes import controllers
from evidence.kubernetes.causes.nodes import eviction_fault, is_in_passing, node_fault
from evidence.kubernetes.causes.running import has_failed_lately, running_fault
from evidence.kubernetes.causes.scheduling import scheduling_fault
from evidence.kubernetes.causes.starting import starting_fault
from evidence.kubernetes.faults import Fault
from evidence.kubernetes.logs import Logs
from evidence.kubernetes.namespace import Namespace
from evidence.kubernetes.objects import dig, name_of, owner_of
from evidence.kubernetes.workloads import Pod, Workload

_MOST_GROUPS = 6
_LONGEST_BACK_OFF = 300


def troubled_pods(namespace: Namespace, workload: Workload) -> list[list[Pod]]:
    """In groups that look alike, the largest first. The first of each has failed most."""
    job = controllers.failed_job(workload)
    groups: defaultdict[object, list[Pod]] = defaultdict(list)
    for pod in workload.pods:
        node = namespace.get("Node", pod.node)
        if node and pod.phase in ("Pending", "Running", "Unknown") and node_fault(node, None):
            groups[pod.node].append(pod)
        elif pod.phase == "Failed":
            reason = dig(pod.item, "status", "reason")
            is_last_try = workload.kind == "Pod" or (
                job and owner_of(pod.item) == ("Job", name_of(job))
            )
            if reason == "Evicted" or is_last_try:
                groups[reason, reason and pod.node].append(pod)
        elif pod.is_active and (not pod.is_ready or _has_restarted_lately(namespace, pod)):
            states = [
                (one.waiting.get("reason"), one.last_exit.get("reason")) for one in pod.containers
            ]
            groups[owner_of(pod.item), bool(pod.node), pod.is_ready, *states].append(pod)
    for pods in groups.values():
        pods.sort(
            key=lambda pod: (-sum(one.restarts for one in pod.containers), -(pod.created_at or 0))
        )
    return sorted(groups.values(), key=len, reverse=True)[:_MOST_GROUPS]


def workload_faults(namespace: Namespace, workload: Workload, logs: Logs) -> list[Fault]:
    found = []
    for pods in troubled_pods(namespace, workload):
        if fault := _pod_fault(namespace, workload, pods[0], logs):
            fault.pods, nodes = pods, {pod.node for pod in pods}
            is_confined = len(pods) > 1 == len(nodes) and pods[0].node and not fault.culprit
            if is_confined and any(pod.node not in nodes for pod in workload.ready):
                fault.statement += f" Its {len(pods)} failing pods are all on {pods[0].node}."
            onsets = (_failing_since(pod, namespace.now) for pod in pods)
            fault.since = fault.since or min(filter(None, onsets), default=None)
            # Pods on a dead node stay listed, long after others have taken their place.
            if all(pod.is_leaving for pod in pods) and len(workload.ready) >= (
                workload.wanted or 1
            ):
                fault.has_passed = True
            found.append(fault)
    if fault := controllers.creation_fault(namespace, workload):
        found.append(fault)
    if not found and (
        fault := controllers.zero_fault(namespace, workload) or controllers.job_fault(workload)
    ):
        found.append(fault)

    found.sort(key=lambda one: (one.has_passed, one.is_vague, -STRENGTHS.index(one.strength)))
    distinct: dict[object, Fault] = {}
    for fault in found:
        if (first := distinct.setdefault((fault.component, fault.kind), fault)) is not fault:
            first.pods += fault.pods
    return list(distinct.values())


def _pod_fault(namespace: Namespace, workload: Workload, pod: Pod, logs: Logs) -> Fault | None:
    if fault := eviction_fault(namespace, workload, pod):
        return fault
    if not pod.node:
        return scheduling_fault(namespace, workload, pod)
    if (node := namespace.get("Node", pod.node)) and (fault := node_fault(node, workload)):
        # For the first 40 s or so, its pods still look ready.
        fault.blocks_traffic = all(one.node == pod.node for one in workload.ready)
        if workload.kind == "DaemonSet" and is_in_passing(node, namespace.now):
            fault.strength = "weak"
        return fault
    return starting_fault(namespace, workload, pod) or running_fault(namespace, workload, pod, logs)


def _has_restarted_lately(namespace: Namespace, pod: Pod) -> bool:
    return pod.has_restarted and any(has_failed_lately(namespace, one) for one in pod.containers)


def _failing_since(pod: Pod, now: float) -> float | None:
    # With no readiness probe, a pod is ready for a moment at each turn of its crash loop.
    restarts = max((one.restarts for one in pod.containers), default=0)
    if (
        pod.created_at
        and restarts > 12
        and restarts * _LONGEST_BACK_OFF > (now - pod.created_at) / 2
    ):
        return pod.created_at
    return (not pod.is_ready and pod.ready_changed_at) or (None if pod.is_ready else pod.created_at)

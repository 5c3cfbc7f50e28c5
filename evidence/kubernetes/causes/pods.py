"""The faults of one workload's pods. Of pods that fail alike, one is examined for all."""

import re
from collections import defaultdict
from itertools import islice

from domain.diagnosis import STRENGTHS
from domain.wording import counted
from evidence.kubernetes.causes import controllers
from evidence.kubernetes.causes.nodes import eviction_fault, is_in_passing, node_fault
from evidence.kubernetes.causes.running import has_failed_lately, running_fault
from evidence.kubernetes.causes.scheduling import scheduling_fault
from evidence.kubernetes.causes.starting import starting_fault
from evidence.kubernetes.faults import Fault
from evidence.kubernetes.logs import Logs
from evidence.kubernetes.namespace import Namespace
from evidence.kubernetes.objects import dig, owner_of
from evidence.kubernetes.onsets import evicted_since, failing_since
from evidence.kubernetes.remedies import fit_to_stateful_set
from evidence.kubernetes.rollouts import template_of
from evidence.kubernetes.workloads import Pod, Workload

_MOST_GROUPS = 6
_MOST_COMPARED = 20
_KERNEL_LIMIT = re.compile(
    r"(?i)too many open files|inotify|file watchers"
    r"|(?P<pids>(?:fork|clone|pthread_create).{0,60}temporarily unavailable)"
)


def troubled_pods(namespace: Namespace, workload: Workload) -> list[list[Pod]]:
    """In groups that look alike, the largest first. The first of each has failed most."""
    groups: defaultdict[object, list[Pod]] = defaultdict(list)
    for pod in workload.pods:
        node = namespace.get("Node", pod.node)
        if node and pod.phase in ("Pending", "Running", "Unknown") and node_fault(node, None):
            groups[pod.node].append(pod)
        elif pod.phase == "Failed":
            reason = dig(pod.item, "status", "reason")
            if reason == "Evicted" or controllers.is_last_try(workload, pod):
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
            fault.pods = pods
            _tell_of_node(workload, fault)
            if fault.since and fault.kind == "disk_full" and pods[0].phase == "Failed":
                fault.since = evicted_since(workload, fault.since)
            onsets = (failing_since(namespace, pod) for pod in pods)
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
            if first.has_passed == fault.has_passed and not first.has_passed:
                first.since = min(filter(None, [first.since, fault.since]), default=None)
    for fault in distinct.values():
        fit_to_stateful_set(workload, fault)
    return list(distinct.values())


def _pod_fault(namespace: Namespace, workload: Workload, pod: Pod, logs: Logs) -> Fault | None:
    if fault := eviction_fault(namespace, workload, pod):
        return fault
    if not pod.node:
        return scheduling_fault(namespace, workload, pod)
    if (node := namespace.get("Node", pod.node)) and (fault := node_fault(node, workload)):
        # A pod on the host's network needs no plugin, and may be the plugin.
        if fault.kind == "node_network" and pod.spec.get("hostNetwork"):
            own = running_fault(namespace, workload, pod, logs)
            if own and not (own.is_vague or own.has_passed):
                return own
        # For the first 40 s or so, its pods still look ready.
        fault.blocks_traffic = all(one.node == pod.node for one in workload.ready)
        if workload.kind == "DaemonSet" and is_in_passing(node, namespace.now):
            fault.strength = "weak"
        return fault
    return starting_fault(namespace, workload, pod) or running_fault(namespace, workload, pod, logs)


def _has_restarted_lately(namespace: Namespace, pod: Pod) -> bool:
    return pod.has_restarted and any(has_failed_lately(namespace, one) for one in pod.containers)


def _tell_of_node(workload: Workload, fault: Fault) -> None:
    """Where the pods of one node fail, and those of others do not."""
    pod, nodes = fault.pods[0], {one.node for one in fault.pods}
    template = template_of(workload, pod)
    well = {one.node for one in workload.ready} - nodes
    if fault.culprit or not (well and pod.node) or len(nodes) > 1:
        return
    alike = (one for one in workload.ready if one.node in well)
    is_alike = any(template_of(workload, one) is template for one in islice(alike, _MOST_COMPARED))
    if is_alike and (limit := _KERNEL_LIMIT.search(" ".join(fault.quoted))):
        fault.statement += (
            f" It runs well on {counted(len(well), 'other node')}, so {pod.node} is at a limit "
            "of its kernel."
        )
        which = "fs.inotify.max_user_instances, max_user_watches and fs.file-max"
        which = "kernel.pid_max and the kubelet's podPidsLimit" if limit["pids"] else which
        fault.steps = [f"On {pod.node}, check {which} against their use, and raise them."]
        fault.kind, fault.strength, fault.is_vague = "other", "likely", False
        fault.culprit, fault.broken = pod.node, f"Node {pod.node}"
    elif len(fault.pods) > 1:
        fault.statement += f" Its {len(fault.pods)} failing pods are all on {pod.node}."
    elif is_alike and workload.kind == "DaemonSet":
        fault.statement += f" It fails only on {pod.node}."

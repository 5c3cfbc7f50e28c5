"""What looks like a fault and is a cluster's normal life, with the reason for a report to give."""

from collections.abc import Iterator

from domain.wording import span
from evidence.kubernetes.causes.controllers import why_idle
from evidence.kubernetes.causes.deletions import is_overdue
from evidence.kubernetes.causes.nodes import is_in_passing, why_in_passing
from evidence.kubernetes.faults import Fault
from evidence.kubernetes.namespace import NODE_ON_ITS_WAY, Namespace
from evidence.kubernetes.objects import Object, condition, dig, each, labels_of, name_of
from evidence.kubernetes.survey import Survey
from evidence.kubernetes.workloads import Pod, Workload

# An autoscaler answers a pending pod within the first, and its node is ready within the second.
_NOTICING, _PROVISIONING = 60, 600
_STARTING = 120
_CURED_BY_A_NODE = (
    *("insufficient_cpu", "insufficient_memory", "node_selector", "node_affinity", "pod_affinity"),
    *("taint", "cordon", "port_conflict", "other"),
)
_OF_STOPPING = ("node_down", "node_network", "node_runtime", "crash", "down", "other")
_MOST_TOLD = 3


def is_normal(survey: Survey, fault: Fault) -> bool:
    node, workload = survey.home.get("Node", fault.culprit), fault.workload
    if not workload:
        return bool(node and fault.kind in _OF_STOPPING and is_in_passing(node, survey.home.now))
    namespace = survey.namespaces.get(workload.namespace)
    return bool(namespace and fault.pods) and all(
        (fault.kind in _OF_STOPPING and _on_passing_node(namespace, workload, pod))
        or (fault.kind in _CURED_BY_A_NODE and _awaiting_node(namespace, pod))
        for pod in fault.pods
        if namespace
    )


def reasons_for_calm(survey: Survey) -> str:
    """Why what the alert saw is no fault. Empty if nothing of the kind is going on."""
    return " ".join(list(dict.fromkeys(_reasons(survey)))[:_MOST_TOLD])


def _reasons(survey: Survey) -> Iterator[str]:
    home, target = survey.home, survey.target
    if target.node and (why := why_in_passing(target.node, home.now)):
        yield f"Node {name_of(target.node)} {why}."
    if target.autoscaler:
        yield from filter(None, [_content(target.autoscaler)])
    for workload in (one for one in target.workloads if one in survey.calls):
        if not target.is_whole and (why := why_idle(home, workload)):
            yield f"{workload.name} is idle by design: {why}."
        if target.pod and home.lacks("Pod", target.pod) and workload.ready:
            yield f"The pod {target.pod} no longer exists."
        unready = (pod for pod in workload.pods if not pod.is_ready)
        pods = [pod for pod in unready if target.pod in (None, pod.name)]
        reasons = (
            _on_passing_node(home, workload, pod)
            or _awaiting_node(home, pod)
            or (not target.is_whole and _in_its_course(home, pod))
            for pod in pods
        )
        yield from [one for one in reasons if one][:1]


def _on_passing_node(namespace: Namespace, workload: Workload, pod: Pod) -> str | None:
    node = namespace.get("Node", pod.node)
    why = node and why_in_passing(node, namespace.now)
    if not why or not (workload.kind == "DaemonSet" or (pod.is_leaving and workload.ready)):
        return None
    ends = [one.last_exit for one in pod.containers if one.last_exit.get("exitCode") == 137]
    is_killed = ends and all(one.get("reason") != "OOMKilled" for one in ends)
    killed = " Its exit code 137 is from that shutdown, and not an OOM kill." if is_killed else ""
    return f"{pod.name} is not running because its node {pod.node} {why}.{killed}"


def _awaiting_node(namespace: Namespace, pod: Pod) -> str | None:
    waited = namespace.now - (pod.created_at or 0)
    if pod.node or not pod.is_active or waited > _PROVISIONING:
        return None
    told = namespace.events(pod.item, *NODE_ON_ITS_WAY, "FailedScaleUp")
    refusals = namespace.events(pod.item, "FailedScheduling")
    # Karpenter's own refusal, unlike the scheduler's, does not begin with a count of nodes.
    is_refused = any(one.message.startswith("Failed to schedule pod") for one in refusals)
    waits = f"{pod.name} has waited {span(waited)} for a node"
    if told and told[0].reason in NODE_ON_ITS_WAY:
        return f'{waits}, and one is on its way: "{told[0].message.rstrip(".")}".'
    labels = (label for node in namespace.all("Node") for label in labels_of(node))
    if waited < _NOTICING and not (told or is_refused) and "karpenter.sh/nodepool" in labels:
        return f"{waits}, and Karpenter adds nodes to this cluster."
    return None


def _in_its_course(namespace: Namespace, pod: Pod) -> str | None:
    age = namespace.now - (pod.created_at or 0)
    if pod.phase == "Succeeded":
        return f"{pod.name} is not ready because it has finished its work."
    if pod.is_leaving and not is_overdue(pod.item, namespace.now):
        return f"{pod.name} is being deleted."
    if pod.is_active and pod.node and age < _STARTING and not pod.has_restarted:
        return f"{pod.name} is only {span(age)} old."
    return None


def _content(autoscaler: Object) -> str | None:
    status = autoscaler.get("status") or {}
    limited = condition(autoscaler, "ScalingLimited") or {}
    if limited.get("status") != "False" or condition(autoscaler, "ScalingActive", "False"):
        return None
    told = f"The autoscaler {name_of(autoscaler)} is not limited: it has "
    told += f"{status.get('currentReplicas')} replicas and wants {status.get('desiredReplicas')}"
    metrics = zip(each(status, "currentMetrics"), each(autoscaler, "spec", "metrics"), strict=False)
    for seen, wanted in metrics:
        use = dig(seen, "resource", "current", "averageUtilization")
        if use is not None and (goal := dig(wanted, "resource", "target", "averageUtilization")):
            told += f", with {dig(wanted, 'resource', 'name')} at {use}% for a target of {goal}%"
    return f"{told}."

"""Objects whose deletion does not finish, and budgets that let no pod be evicted."""

from collections.abc import Iterator

from domain.wording import counted, listed, span
from evidence.kubernetes.causes.nodes import node_fault
from evidence.kubernetes.causes.volumes import claims_of
from evidence.kubernetes.conditions import title_of
from evidence.kubernetes.faults import Fault, proved_if
from evidence.kubernetes.namespace import Namespace
from evidence.kubernetes.objects import Object, condition, dig, each, moment, name_of, selects
from evidence.kubernetes.workloads import Workload

# Counted from the end of a pod's grace period, which is what its deletionTimestamp holds.
_PATIENCE = 300
# Once the kubelet is done with a pod, a controller that runs lets it go at once.
_SHORT_PATIENCE = 10
# Kubernetes removes these itself, once what they wait for has gone.
_OWN_FINALIZERS = ("foregroundDeletion", "orphan", "kubernetes.io/pvc-protection")


def is_overdue(item: Object, now: float) -> bool:
    is_done = item["kind"] == "Pod" and item["metadata"].get("deletionGracePeriodSeconds") == 0
    patience = _SHORT_PATIENCE if is_done and _finalizers(item) else _PATIENCE
    return (moment(item, "metadata", "deletionTimestamp") or now) < now - patience


def stuck_pod_fault(namespace: Namespace, workload: Workload) -> Fault | None:
    """A pod on a dead node stays too, and that is the node's fault."""
    stuck = [
        pod
        for pod in workload.pods
        if pod.is_leaving and is_overdue(pod.item, namespace.now)
        if not (pod.node and namespace.lacks("Node", pod.node) and not _finalizers(pod.item))
        if not ((node := namespace.get("Node", pod.node)) and node_fault(node, None))
    ]
    if not stuck:
        return None
    fault = stuck_fault(namespace, workload, stuck[0].item)
    fault.pods = stuck
    return fault


def stuck_fault(namespace: Namespace, workload: Workload, item: Object) -> Fault:
    since = moment(item, "metadata", "deletionTimestamp") or namespace.now
    reference, finalizers = f"{item['kind'].lower()}/{name_of(item)}", _finalizers(item)
    warning = next((one for one in namespace.events(item) if one.reason != "Killing"), None)
    holders = [pod.name for pod in namespace.pods if name_of(item) in claims_of(pod.item)]
    is_held = item["kind"] == "PersistentVolumeClaim" and holders
    if is_held:
        why = f"{listed(holders)} still uses it"
        steps = [f"If its data is to go, delete {listed(holders)}. If not, copy the data first."]
    elif finalizers:
        why = f"its finalizer {listed(finalizers)} has not been removed"
        patch = f"""patch {reference} --type=merge -p '{{"metadata":{{"finalizers":null}}}}'"""
        steps = [
            f"Check that the controller of {finalizers[0]} runs, and read its log.",
            f"If its clean-up can be done without: `{workload.kubectl} {patch}`.",
        ]
    elif item["kind"] == "Pod":
        node = dig(item, "spec", "nodeName")
        why = f"the kubelet of {node} has not stopped it"
        steps = [f"Run `journalctl -u kubelet` on {node}, and look for a mount that hangs."]
    else:
        why, steps = "what it owns has not gone", []
    statement = f"{title_of(item)} has been terminating for {span(namespace.now - since)}: {why}."
    sure = proved_if((finalizers or is_held) and since < namespace.now - _PATIENCE)
    fault = Fault(workload, "stuck_terminating", sure, statement, steps)
    if warning and warning.last_at >= since:
        fault.statement += f' Its last warning is "{warning.message.rstrip(".")}".'
    fault.since, fault.broken = since, title_of(item)
    return fault


def blocks_eviction(budget: Object) -> bool:
    status = budget.get("status") or {}
    return bool(status.get("expectedPods")) and not status.get("disruptionsAllowed")


def guarded_by(namespace: Namespace, budget: Object) -> list[Workload]:
    selector = dig(budget, "spec", "selector")
    return [w for w in namespace.workloads if any(selects(selector, one) for one in w.label_sets)]


def budget_faults(
    namespace: Namespace, budget: Object, is_named: bool, node: Object | None
) -> Iterator[Fault]:
    """One that allows no eviction does harm only to a drain. `node` is the alert's, if any."""
    name, status, spec = name_of(budget), budget.get("status") or {}, budget.get("spec") or {}
    for workload in guarded_by(namespace, budget)[:1] if blocks_eviction(budget) else ():
        nodes = (namespace.get("Node", pod.node) for pod in workload.active)
        drained = sorted({name_of(one) for one in nodes if one and is_cordoned(one)})
        is_alerted = is_named or bool(node and name_of(node) in drained)
        if not (is_alerted or (drained and not node)):
            continue
        rule = next(
            (f"{at} {spec[at]}" for at in ("minAvailable", "maxUnavailable") if at in spec), ""
        )
        pods = f"{status.get('currentHealthy', 0)} of {counted(status['expectedPods'], 'pod')}"
        statement = (
            f"PodDisruptionBudget {name} lets no pod of {workload.name} be evicted: it has "
            f"{rule}, with {pods} healthy"
        )
        statement += f", so {listed(drained)} cannot be drained." if drained else "."
        step = f"Add a replica, or relax the budget: `{workload.kubectl} edit pdb/{name}`."
        fault = Fault(workload, "disruption_budget", proved_if(is_alerted), statement, [step])
        fault.broken, fault.is_alerted = f"PodDisruptionBudget {name}", is_alerted
        fault.since = moment(condition(budget, "DisruptionAllowed"), "lastTransitionTime")
        if status.get("desiredHealthy", 0) < status["expectedPods"]:  # it would, were they well
            # Each eviction of a drain uses it up, until the pod's successor is ready.
            is_passing = (fault.since or 0) > namespace.now - _PATIENCE
            fault.strength, fault.is_vague = "weak" if is_passing else "likely", True
            fault.steps = [f"See why {workload.name} lacks ready pods: the budget waits for them."]
        yield fault


def is_cordoned(node: Object) -> bool:
    keys = (one["key"] for one in each(node, "spec", "taints"))
    return bool(dig(node, "spec", "unschedulable")) or any("/disrupt" in key for key in keys)


def _finalizers(item: Object) -> list[str]:
    return [one for one in each(item, "metadata", "finalizers") if one not in _OWN_FINALIZERS]

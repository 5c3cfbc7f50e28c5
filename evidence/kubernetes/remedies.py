"""Which commands mend a fault: whether a rollback does, and whether kubectl can make the edit."""

import re
from collections.abc import Sequence

from domain.diagnosis import FaultKind
from domain.exhibits import FieldChange
from evidence.kubernetes.faults import Fault
from evidence.kubernetes.objects import dig, owner_of
from evidence.kubernetes.rollouts import Rollout, changes_since
from evidence.kubernetes.workloads import Workload

_ANY = r"^(?!metadata)"
_PROGRAM = r"image$|env|\.args|\.command|olume"
_PLACE = r"nodeSelector|affinity|tolerations|topologySpread|schedul|nodeName|priority"
# The fields of a pod template through which a rollout can bring each kind of fault about. The
# kinds that are not here outlast a rollback, as a lock or a volume that is held does.
_CAUSED_BY: dict[FaultKind, str] = {
    **dict.fromkeys(("crash", "down", "errors", "slow", "other", "permission"), _ANY),
    **dict.fromkeys(("probe_port", "probe_protocol", "probe_timing", "port_conflict"), _ANY),
    **dict.fromkeys(("image_missing", "registry_denied", "registry_unreachable"), "image|Account"),
    **dict.fromkeys(("missing_config", "wrong_address", "credentials"), _PROGRAM),
    **dict.fromkeys(("oom", "file_descriptors"), f"{_PROGRAM}|memory"),
    **dict.fromkeys(("node_selector", "node_affinity", "pod_affinity", "taint"), _PLACE),
    "insufficient_cpu": rf"\.cpu|{_PLACE}",
    "insufficient_memory": rf"\.memory|{_PLACE}",
    "missing_service_account": "serviceAccount",
    "volume_unbound": "volumes",
    "disk_full": "sizeLimit|ephemeral-storage",
    "dns": f"dns|hostNetwork|{_PROGRAM}",
}
_NEEDED_BY_NAME = ("Secret", "ConfigMap", "Claim", "ServiceAccount")


def is_cured_by_undoing(rollout: Rollout, fault: Fault) -> bool:
    is_shared = any(pod not in rollout.new_pods for pod in fault.pods)
    return not is_shared and _follows_from(rollout.changes, fault)


def undo_step(rollout: Rollout, fault: Fault | None) -> str | None:
    """None where it would not last, or would bring back what was just rolled back."""
    if not (undo := rollout.undo) or (fault and not is_cured_by_undoing(rollout, fault)):
        return None
    doubt = " That revision lasted only minutes, and may not have worked." * rollout.is_second_try
    return f"Roll it back: `{undo}`.{_then_delete(rollout.workload, fault)}{doubt}"


def edit_step(advice: str, workload: Workload, verb: str, arguments: str) -> str:
    """With a `kubectl set` command where that works, and no operator would take it back."""
    is_plain = workload.kind in ("Deployment", "StatefulSet", "DaemonSet", "CronJob")
    if not is_plain or (workload.item and owner_of(workload.item)):
        return f"{advice}, in {workload.reference}."
    return f"{advice}: `{workload.kubectl} set {verb} {workload.reference} {arguments}`."


def fit_to_stateful_set(workload: Workload, fault: Fault) -> None:
    """It replaces no pod that is not ready, however its template changes."""
    if workload.kind != "StatefulSet" or fault.culprit or not _stuck(fault):
        return
    partition = dig(workload.item, "spec", "updateStrategy", "rollingUpdate", "partition")
    changes = changes_since(workload, fault.pods[0])
    if changes and not partition and _follows_from(changes, fault, is_undone=True):
        fault.statement += (
            f" The StatefulSet has changed since, but {fault.pods[0].name} is still of the old "
            "revision, and is not replaced while it is not ready."
        )
        fault.steps = [f"Delete the pod, which is then made anew: {_deletion(workload, fault)}."]
    elif fault.steps and f"{workload.kubectl} set " in fault.steps[0]:
        fault.steps[0] += _then_delete(workload, fault)


def _follows_from(changes: Sequence[FieldChange], fault: Fault, *, is_undone: bool = False) -> bool:
    fields = fault.fields or _CAUSED_BY.get(fault.kind)
    own = [one for one in changes if fields and re.search(fields, one["field"])]
    kind, _, name = (fault.broken or "").partition(" ")
    if kind in _NEEDED_BY_NAME:
        # Both revisions lack it, unless only the failing one asks for it.
        name = name.rpartition("/")[2]
        told = (f"{one['field']} {one['before' if is_undone else 'after']}" for one in own)
        is_of_key = any(one["field"].endswith(".key") for one in own)
        return is_of_key or any(name in text for text in told)
    return bool(own)


def _stuck(fault: Fault) -> list[str]:
    return [pod.name for pod in fault.pods if pod.is_active and not pod.is_ready]


def _deletion(workload: Workload, fault: Fault) -> str:
    return f"`{workload.kubectl} delete pod {_stuck(fault)[0]}`"


def _then_delete(workload: Workload, fault: Fault | None) -> str:
    is_parallel = dig(workload.item, "spec", "podManagementPolicy") == "Parallel"
    if workload.kind != "StatefulSet" or is_parallel or not (fault and _stuck(fault)):
        return ""
    return f" Then delete the pod that it waits for: {_deletion(workload, fault)}."

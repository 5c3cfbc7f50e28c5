"""Claims that keep a pod from being scheduled, or from starting."""

import re
from collections.abc import Iterator

from domain.wording import listed
from evidence.kubernetes.causes.quotas import claim_quota_fault, storage_quotas
from evidence.kubernetes.faults import Fault, nearest, proved_if
from evidence.kubernetes.namespace import Event, Namespace
from evidence.kubernetes.objects import (
    Object,
    created_at,
    dig,
    each,
    labels_of,
    name_of,
    owner_of,
    quantity,
    selects,
    spelt_selector,
)
from evidence.kubernetes.workloads import Pod, Workload

_CLAIM = "PersistentVolumeClaim"
_HELD = re.compile(r"Multi-Attach|already (?:used|in use|(?:exclusively )?attached)|VolumeInUse")
_UNMADE = "has made no volume for it"
# Seconds. A volume takes about this long to be made, or to move from a node that has let go of it.
_HANDOVER = 120
_RECREATE = """-p '{"spec":{"strategy":{"type":"Recreate","rollingUpdate":null}}}'"""


def claims_of(pod: Object) -> list[str]:
    """Of a pod or a template."""
    volumes = each(pod, "spec", "volumes")
    return list(filter(None, (dig(one, "persistentVolumeClaim", "claimName") for one in volumes)))


def claim_fault(namespace: Namespace, workload: Workload, pod: Pod) -> Fault | None:
    for name in claims_of(pod.item):
        claim, quotas = namespace.get(_CLAIM, name), []
        if namespace.lacks(_CLAIM, name):
            meant = nearest(name, namespace.objects[_CLAIM])
            if not meant and (fault := claim_quota_fault(namespace, workload, name)):
                return fault
            why = "which does not exist" + (f"; there is a {meant}" if meant else "")
            if not meant and (quotas := storage_quotas(namespace)):
                why += f"; the quota {listed(quotas)} may have refused it"
            room = " within the quota" * bool(quotas)
            step = f"Create the claim{room}, or correct claimName in {workload.reference}."
        elif claim and (reason := _why_unbound(namespace, claim)):
            why = f"which is not bound: {reason}"
            step = f"Correct the claim {name}, or offer it a volume that fits."
        else:
            continue
        statement = f"{workload.name} cannot be scheduled: it needs the claim {name}, {why}."
        sure = proved_if(not quotas)
        if claim and (created_at(claim) or 0) > namespace.now - _HANDOVER and _UNMADE in why:
            sure = "weak"
        return Fault(workload, "volume_unbound", sure, statement, [step], broken=f"Claim {name}")
    return None


def held_volume_fault(
    namespace: Namespace, workload: Workload, pod: Pod, events: list[Event]
) -> Fault | None:
    """Its claim can serve one node or one pod, and another has it. The event is given only once."""
    said = next((one.message for one in events if _HELD.search(one.message)), "")
    waited = namespace.now - (pod.created_at or namespace.now)
    if not (said or claims_of(pod.item)):
        return None
    name, mode, holder = next(_holders(namespace, pod), (None, None, None))
    # Some drivers do attach such a volume twice, so without the event only the wait shows it.
    is_certain = bool(said) or mode == "ReadWriteOncePod"
    if not (said or (holder and (is_certain or (waited > _HANDOVER and not events)))):
        return None
    statement = f'{workload.name} cannot attach a volume: "{said.rstrip(".")}".'
    step = "Find the node that has it, and see that it is up: `kubectl get volumeattachments`."
    if holder:
        is_own = holder in workload.pods
        is_old = is_own and owner_of(holder.item) != owner_of(pod.item)
        whose = "its old pod" if is_old else "the pod"
        statement = (
            f"{pod.name} cannot start: the claim {name} is {mode}, and {whose} {holder.name} "
            f"holds it on {holder.node}."
        )
        step = f"Give each pod a claim of its own, or make {name} ReadWriteMany."
        if holder.is_leaving:
            step = f"See why {holder.name} does not end, and whether {holder.node} is up."
        elif is_old and workload.kind == "Deployment" and workload.wanted == 1:
            statement += " A rolling update keeps that until the new pod is ready."
            patch = f"{workload.kubectl} patch {workload.reference} {_RECREATE}"
            step = f"Have the old pod stop first, at the cost of a short outage: `{patch}`."
    is_passing = waited < _HANDOVER and (not holder or holder.is_leaving)
    strength = "weak" if is_passing else proved_if(holder and is_certain)
    fault = Fault(workload, "volume_attach", strength, statement, [step])
    fault.broken, fault.quoted = name and f"Claim {name}", [said] if said else []
    return fault


def _holders(namespace: Namespace, pod: Pod) -> Iterator[tuple[str, str, Pod]]:
    """Each with the claim that it keeps from the pod, and that claim's access mode."""
    for name in claims_of(pod.item):
        modes = each(namespace.get(_CLAIM, name), "spec", "accessModes")
        if modes == ["ReadWriteOncePod"] or (modes == ["ReadWriteOnce"] and pod.node):
            for other in namespace.pods:
                is_apart = other is not pod and (other.node != pod.node or "Pod" in modes[0])
                if is_apart and other.phase == "Running" and name in claims_of(other.item):
                    yield name, modes[0], other


def volume_terms(namespace: Namespace, pod: Pod) -> Iterator[tuple[str, list[Object]]]:
    """Each claim whose volume only some nodes can reach, with the terms that they must meet."""
    for name in claims_of(pod.item):
        bound = dig(namespace.get(_CLAIM, name), "spec", "volumeName")
        volume = namespace.get("PersistentVolume", bound)
        if terms := each(volume, "spec", "nodeAffinity", "required", "nodeSelectorTerms"):
            yield name, terms


def _why_unbound(namespace: Namespace, claim: Object) -> str | None:
    phase, wanted = dig(claim, "status", "phase"), dig(claim, "spec", "storageClassName")
    if phase == "Bound":
        return None
    if phase == "Lost":
        return f"its volume {dig(claim, 'spec', 'volumeName')} is gone"
    volumes = namespace.all("PersistentVolume")
    alike = [
        one for one in volumes if (dig(one, "spec", "storageClassName") or "") == (wanted or "")
    ]
    if wanted and namespace.lacks("StorageClass", wanted) and not alike:
        known = listed(list(namespace.objects["StorageClass"])) or "none"
        return f"there is no StorageClass {wanted} (the cluster has {known})"
    if failed := namespace.events(claim, "ProvisioningFailed"):
        return f'"{failed[0].message}"'
    storage_class = namespace.get("StorageClass", wanted) or {}
    provisioner = storage_class.get("provisioner", "kubernetes.io/no-provisioner")
    is_static = provisioner == "kubernetes.io/no-provisioner"
    misfits = [_misfit(claim, volume) for volume in alike]
    # Such a claim waits for its pod, and not the other way round.
    waits = storage_class.get("volumeBindingMode") == "WaitForFirstConsumer"
    if (waits and not (is_static and all(misfits))) or (
        wanted and "StorageClass" in namespace.gaps
    ):
        return None
    if not is_static:
        return f"{provisioner} {_UNMADE}"
    if not alike and "PersistentVolume" in namespace.objects:
        return (
            f"no volume has the class {wanted}"
            if wanted
            else "it has no class, and no volume is free"
        )
    return listed(list(filter(None, misfits)), 2) or "no free volume fits it"


def _misfit(claim: Object, volume: Object) -> str | None:
    asked, offered, name = claim.get("spec") or {}, volume.get("spec") or {}, name_of(volume)
    holder = dig(offered, "claimRef", "name")
    if dig(volume, "status", "phase") == "Released":
        return f"volume {name} is still reserved for a deleted claim"
    if holder and holder != name_of(claim):
        return f"volume {name} is taken by the claim {holder}"
    size, room = dig(asked, "resources", "requests", "storage"), dig(offered, "capacity", "storage")
    if quantity(size) > quantity(room):
        return f"it asks for {size}, and volume {name} has {room}"
    if modes := set(each(asked, "accessModes")) - set(each(offered, "accessModes")):
        return f"it asks for {listed(sorted(modes))}, which volume {name} does not offer"
    if asked.get("selector") and not selects(asked["selector"], labels_of(volume)):
        return f"volume {name} lacks the labels {spelt_selector(asked['selector'])}"
    return None

"""Claims that keep a pod from being scheduled."""

from domain.wording import listed
from evidence.kubernetes.causes.quotas import claim_quota_fault, storage_quotas
from evidence.kubernetes.faults import Fault, nearest, proved_if
from evidence.kubernetes.namespace import Namespace
from evidence.kubernetes.objects import (
    Object,
    dig,
    each,
    labels_of,
    name_of,
    quantity,
    selects,
    spelt_selector,
)
from evidence.kubernetes.workloads import Pod, Workload

_CLAIM = "PersistentVolumeClaim"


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
            step = f"Create the claim, or correct claimName in {workload.reference}."
        elif claim and (reason := _why_unbound(namespace, claim)):
            why = f"which is not bound: {reason}"
            step = (
                f"Correct the claim or offer it a volume: `{workload.kubectl} describe pvc/{name}`."
            )
        else:
            continue
        statement = f"{workload.name} cannot be scheduled: it needs the claim {name}, {why}."
        sure = proved_if(not quotas)
        return Fault(workload, "volume_unbound", sure, statement, [step], broken=f"Claim {name}")
    return None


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
        return f"{provisioner} has made no volume for it"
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

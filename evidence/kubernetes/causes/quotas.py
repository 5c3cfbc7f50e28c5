"""Quotas that are used up, and so may be why something was never created."""

import re

from domain.diagnosis import Strength
from evidence.kubernetes.faults import Fault
from evidence.kubernetes.namespace import Namespace
from evidence.kubernetes.objects import Object, dig, name_of, quantity
from evidence.kubernetes.workloads import Workload

_OF_SERVICES = ("services", "services.loadbalancers", "services.nodeports")
# A claim that was refused has left no size behind. One for less than this is rare.
_SMALLEST_CLAIM = 2**30


def service_quota_fault(namespace: Namespace, workload: Workload, sure: Strength) -> Fault | None:
    """The API server tells only the client of a refused Service, so no event is left."""
    for quota, resource, used, hard in _limits(namespace):
        if resource in _OF_SERVICES and quantity(used) >= quantity(hard) > 0:
            lack = f"{workload.name} has no Service"
            return _full(workload, quota, f"{used} of {hard} {resource}", lack, sure)
    return None


def claim_quota_fault(namespace: Namespace, workload: Workload, claim: str) -> Fault | None:
    for quota, resource, used, hard in _limits(namespace):
        least = _SMALLEST_CLAIM if resource.endswith("requests.storage") else 1
        is_of_claims = resource.endswith(("requests.storage", "persistentvolumeclaims"))
        if is_of_claims and quantity(hard) - quantity(used) < least:
            lack = f"the claim {claim} that {workload.name} waits for does not exist"
            return _full(workload, quota, f"{used} of {hard} {resource}", lack, "likely")
    return None


def storage_quotas(namespace: Namespace) -> list[str]:
    """Any of them may have refused a claim that was too large."""
    limits = _limits(namespace)
    return sorted({name_of(one) for one, of, *_ in limits if of.endswith("requests.storage")})


def has_room_now(namespace: Namespace, quota: str, refusal: str) -> bool:
    """A refusal stays on show until the controller's next try, which may be minutes away."""
    asked = dict(re.findall(r"([\w./-]+)=([\w.]+)", refusal.partition("used:")[0]))
    status = dig(namespace.get("ResourceQuota", quota), "status", "used") or {}
    hard = dig(namespace.get("ResourceQuota", quota), "spec", "hard") or {}
    return bool(asked) and all(
        name in status and quantity(status[name]) + quantity(more) <= quantity(hard.get(name))
        for name, more in asked.items()
    )


def quota_fault(workload: Workload, quota: str, statement: str, strength: Strength) -> Fault:
    step = f"Raise the quota, or free some of it: `{workload.kubectl} edit resourcequota/{quota}`."
    broken = f"ResourceQuota {quota}"
    if "must specify" in statement:
        step = f"Give each container of {workload.reference} those requests and limits."
        return Fault(
            workload, "quota", strength, statement, [step], None, broken, fields="resources"
        )
    return Fault(workload, "quota", strength, statement, [step], workload.namespace, broken)


def _full(workload: Workload, quota: Object, use: str, lack: str, strength: Strength) -> Fault:
    name = name_of(quota)
    statement = f"Quota {name} of namespace {workload.namespace} has no room ({use}), and {lack}."
    return quota_fault(workload, name, statement, strength)


def _limits(namespace: Namespace) -> list[tuple[Object, str, str, str]]:
    return [
        (quota, name.removeprefix("count/"), dig(quota, "status", "used", name) or "0", hard)
        for quota in namespace.all("ResourceQuota")
        for name, hard in (dig(quota, "spec", "hard") or {}).items()
    ]

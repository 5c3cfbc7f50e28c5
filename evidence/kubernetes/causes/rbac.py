"""A workload that the API server forbids something."""

import re
from typing import NamedTuple

from evidence.kubernetes.faults import CURRENT, Fault, proved_if
from evidence.kubernetes.logs import LogName, Logs
from evidence.kubernetes.objects import Object, dig, each, name_of
from evidence.kubernetes.related import Related
from evidence.kubernetes.workloads import Pod, Workload

KINDS = ("Role", "RoleBinding", "ClusterRole", "ClusterRoleBinding")
_NAME = r"[a-z0-9][a-z0-9.-]*"
_REFUSAL = re.compile(
    rf'User "system:serviceaccount:(?P<home>{_NAME}):(?P<account>{_NAME})" cannot (?P<verb>[a-z]+)'
    rf' resource "(?P<resource>[a-z][a-z0-9/-]*)" in API group "(?P<group>[a-z0-9.-]*)"'
    rf'(?: in the namespace "(?P<namespace>{_NAME})")?'
)
_FOLLOWS = re.compile(r"(?i)forbidden|\b403\b|caches? to (?:be )?sync|leader ?election|informer")
_READING = ("get", "list", "watch")
# A program that stays ready may only have tried what it can do without.
_FEWEST = 3


class Refusal(NamedTuple):
    home: str
    account: str
    verb: str
    resource: str
    group: str
    # None for the whole cluster.
    namespace: str | None
    line: str
    pod: Pod


def refusal_of(workload: Workload, logs: Logs) -> Refusal | None:
    """The latest. It is often far from the last words, which tell only of a timeout."""
    for pod in sorted(filter(logs.has, workload.pods), key=lambda one: one.is_ready):
        for container in pod.containers:
            texts = (logs.texts.get(LogName.of(pod, container, old), "") for old in (False, True))
            if not any("system:serviceaccount:" in text for text in texts):
                continue
            events = logs.events(pod, container)
            if container.is_ready:
                events = [one for one in events if not 0 < one.at < logs.now - CURRENT]
            elif container.last_exit:
                events = [*logs.last_run(pod, container), *events]
            lines = [line.replace("\\", "") for one in events for line in one.unfolded]
            own = workload.namespace, pod.spec.get("serviceAccountName") or "default"
            found = [
                m for m in map(_REFUSAL.search, lines) if m and (m["home"], m["account"]) == own
            ]
            if len(found) >= (_FEWEST if container.is_ready else 1):
                return Refusal(**found[-1].groupdict(), line=found[-1].string, pod=pod)
    return None


def forbidden_fault(related: Related, workload: Workload, refusal: Refusal) -> Fault | None:
    """None if the right has since been granted, and the pod is ready."""
    notes = []
    bindings = [*(related.built_in("ClusterRoleBinding") or ())]
    bindings += related.built_in("RoleBinding", refusal.namespace or refusal.home) or ()
    for binding in bindings:
        subjects = [one for one in each(binding, "subjects") if one["name"] == refusal.account]
        if not subjects:
            continue
        at, named = dig(binding, "metadata", "namespace"), binding["roleRef"]
        roles = related.built_in(named["kind"], at if named["kind"] == "Role" else None)
        role = next((one for one in roles or () if name_of(one) == named["name"]), None)
        title, homes = (
            f"{binding['kind']} {name_of(binding)}",
            [s.get("namespace", at) for s in subjects],
        )
        is_granted = role and any(_grants(rule, refusal) for rule in each(role, "rules"))
        if refusal.home not in homes:
            notes += [f"{title} grants it to the account in {homes[0]}."] if is_granted else []
        elif is_granted and at in (None, refusal.namespace):
            return None if refusal.pod.is_ready else _since_granted(workload, refusal, title)
        elif is_granted:
            notes.insert(0, f"{title} grants it only in {at}.")
        elif roles is not None:
            lack = "lacks that rule" if role else "does not exist"
            notes.append(f"Its {named['kind']} {named['name']} {lack}.")

    plural, _, part = refusal.resource.partition("/")
    resource = ".".join(filter(None, [plural, refusal.group])) + (f"/{part}" if part else "")
    where = f"in {refusal.namespace}" if refusal.namespace else "across the cluster"
    statement = (
        f"{workload.name} is forbidden by RBAC: its ServiceAccount {refusal.account} cannot "
        f"{refusal.verb} {resource} {where}."
    )
    kubectl = f"kubectl -n {refusal.namespace}" if refusal.namespace else "kubectl"
    kind, name = "role" if refusal.namespace else "clusterrole", f"{refusal.account}-{plural}"
    verbs = "list,watch" if refusal.verb in _READING[1:] else refusal.verb
    step = (
        f"If it should have that right: `{kubectl} create {kind} {name} --verb={verbs} "
        f"--resource={resource} && {kubectl} create {kind}binding {name} --{kind}={name} "
        f"--serviceaccount={refusal.home}:{refusal.account}`."
    )
    fault = Fault(workload, "permission", "likely", " ".join([statement, *notes[:1]]), [step])
    fault.strength = proved_if(not refusal.pod.is_ready and bindings)
    fault.quoted, fault.pods = [refusal.line], [refusal.pod]
    fault.broken = f"ServiceAccount {refusal.account}"
    return fault


def _since_granted(workload: Workload, refusal: Refusal, binding: str) -> Fault:
    statement = (
        f"{workload.name} was forbidden to {refusal.verb} {refusal.resource}, which {binding} "
        "now grants."
    )
    step = f"Have it try again: `{workload.kubectl} delete pod {refusal.pod.name}`."
    steps = [] if workload.kind == "Pod" else [step]
    return Fault(workload, "permission", "likely", statement, steps, pods=[refusal.pod])


def is_of_something_else(fault: Fault) -> bool:
    """Whether the program's last words are a fault in themselves, and not of the API."""
    return not fault.is_vague and not _FOLLOWS.search(" ".join([fault.statement, *fault.quoted]))


def _grants(rule: Object, refusal: Refusal) -> bool:
    wanted = {"verbs": refusal.verb, "resources": refusal.resource, "apiGroups": refusal.group}
    is_covered = all({value, "*"} & {*each(rule, field)} for field, value in wanted.items())
    return is_covered and not rule.get("resourceNames")

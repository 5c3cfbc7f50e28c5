"""Network policies that block a call. Whether the cluster's network enforces them is not known."""

from domain.diagnosis import Strength
from evidence.kubernetes.calls import Call
from evidence.kubernetes.faults import RECENT, Fault
from evidence.kubernetes.logs import Logs
from evidence.kubernetes.namespace import Namespace
from evidence.kubernetes.objects import (
    Labels,
    Object,
    created_at,
    dig,
    each,
    edited_at,
    name_of,
    selects,
)
from evidence.kubernetes.workloads import Workload

_NAME_LABEL = "kubernetes.io/metadata.name"
_DNS_PORT = 53
# What only a server that was reached can say.
_ANSWERED = ("credentials", "read_only", "lock", "disk_full", "certificate")


def policy_fault(here: Namespace, call: Call, logs: Logs) -> Fault | None:
    """The network may not enforce it, or a plugin's own kind of policy may allow the call."""
    if call.failures and all(one.complaint.kind in _ANSWERED for one in call.failures):
        return None
    fault = _blocking(here, call)
    if fault and not call.failures and (fault.since or here.now) < here.now - RECENT:
        fault.strength = "weak" if any(map(logs.has, call.caller.ready)) else fault.strength
    return fault


def _blocking(here: Namespace, call: Call) -> Fault | None:
    caller, there = call.caller, call.there
    egress = _isolating(here, caller, "Egress")
    if egress and not any(_reaches_dns(rule, here) for rule in _rules(egress, "egress")):
        what = f"lets {caller.name} reach no DNS server (port {_DNS_PORT})"
        return _fault(caller, egress[0], what, call)
    if not (there and call.service and (callees := call.callees)):
        return None
    callee, ports = callees[0], _target_ports(call, callees[0])
    shown = f" on port {min(ports, key=str)}" if ports else ""
    if egress and not _allows(egress, "egress", "to", callee, ports):
        return _fault(caller, egress[0], f"keeps {caller.name} from {callee.name}{shown}", call)
    ingress = _isolating(there, callee, "Ingress")
    if ingress and not _allows(ingress, "ingress", "from", caller, ports):
        return _fault(callee, ingress[0], f"keeps {caller.name} from {callee.name}{shown}", call)
    return None


def closed_fault(namespace: Namespace, workload: Workload) -> Fault | None:
    """For a workload that is meant to be reached from outside the cluster."""
    policies = _isolating(namespace, workload, "Ingress")
    if not policies or _rules(policies, "ingress"):
        return None
    return _fault(workload, policies[0], f"lets no traffic in to {workload.name}", None)


def _isolating(namespace: Namespace, workload: Workload, way: str) -> list[Object]:
    """Newest first."""
    found = [
        policy
        for policy in namespace.all("NetworkPolicy")
        if selects(dig(policy, "spec", "podSelector") or {}, workload.label_sets[0])
        and way in (each(policy, "spec", "policyTypes") or ["Ingress"])
    ]
    return sorted(found, key=lambda one: -(edited_at(one) or created_at(one) or 0))


def _rules(policies: list[Object], field: str) -> list[Object]:
    return [rule or {} for policy in policies for rule in each(policy, "spec", field)]


def _allows(
    policies: list[Object], field: str, side: str, other: Workload, ports: set[int | str]
) -> bool:
    home = policies[0]["metadata"].get("namespace")
    return any(
        _opens(rule, ports)
        and (not rule.get(side) or any(_is_peer(peer, other, home) for peer in rule[side]))
        for rule in _rules(policies, field)
    )


def _opens(rule: Object, ports: set[int | str]) -> bool:
    def covers(entry: Object) -> bool:
        first, last = entry.get("port"), entry.get("endPort")
        if first and last:
            return any(isinstance(port, int) and first <= port <= last for port in ports)
        return first is None or first in ports

    return not (ports and rule.get("ports")) or any(map(covers, rule["ports"]))


def _reaches_dns(rule: Object, here: Namespace) -> bool:
    """A peer with only a podSelector is in the policy's own namespace."""
    peers = each(rule, "to")
    leaves = not peers or any(peer.keys() - {"podSelector"} for peer in peers)
    return _opens(rule, {_DNS_PORT}) and (leaves or here.name == "kube-system")


def _is_peer(peer: Object, other: Workload, home: str) -> bool:
    """What cannot be judged, such as a range of addresses, is taken to allow the call."""
    if "ipBlock" in peer:
        return True
    spaces = peer.get("namespaceSelector")
    if spaces is None:
        is_there = other.namespace == home
    else:
        named: Labels = {_NAME_LABEL: other.namespace}
        keys = {
            *(spaces.get("matchLabels") or ()),
            *(r["key"] for r in each(spaces, "matchExpressions")),
        }
        is_there = bool(keys - {_NAME_LABEL}) or selects(spaces, named)
    return is_there and selects(peer.get("podSelector") or {}, other.label_sets[0])


def _target_ports(call: Call, callee: Workload) -> set[int | str]:
    """A policy speaks of the pod's port, by its number or its name."""
    asked = call.address.port if call.address else None
    entries = [one for one in each(call.service, "spec", "ports") if asked in (None, one["port"])]
    ports: set[int | str] = {one.get("targetPort") or one["port"] for one in entries}
    for declared in (port for one in callee.containers for port in each(one, "ports")):
        names = {declared["containerPort"], declared.get("name") or declared["containerPort"]}
        ports |= names if names & ports else set()
    return ports


def _fault(selected: Workload, policy: Object, what: str, call: Call | None) -> Fault:
    name = name_of(policy)
    failures = [one for one in call.failures if one.is_of_connecting] if call else []
    strength: Strength = "proved" if failures else "likely"
    return Fault(
        selected,
        "network_policy",
        strength,
        f"NetworkPolicy {name} {what}.",
        [f"Allow the traffic: `{selected.kubectl} edit networkpolicy/{name}`."],
        broken=f"NetworkPolicy {name}",
        quoted=[one.gist for one in failures[:1]],
        since=None if failures else edited_at(policy) or created_at(policy),
        blocks_traffic=True,
        caller=call.caller if call else None,
    )

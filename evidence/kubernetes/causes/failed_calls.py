"""Whom to blame for calls that fail although their address, Service and policies are in order."""

import re
from collections.abc import Sequence

from domain.diagnosis import FaultKind
from domain.fault_names import FAULT_NAMES
from domain.wording import listed
from evidence.kubernetes.calls import Call, Failure
from evidence.kubernetes.causes.nodes import broken_network_agent
from evidence.kubernetes.causes.pods import workload_faults
from evidence.kubernetes.causes.probes import probed_ports
from evidence.kubernetes.faults import Fault, Strength, proved_if
from evidence.kubernetes.logs import Logs
from evidence.kubernetes.namespace import Namespace
from evidence.kubernetes.objects import dig, each
from evidence.kubernetes.rollouts import untried_rollout_of
from evidence.kubernetes.workloads import Workload

# What a server says of itself, in its answer.
_ANSWERS: tuple[FaultKind, ...] = (
    *("connections", "read_only", "lock"),
    *("disk_full", "memory", "certificate"),
)
_NAME_SERVERS = ("coredns", "kube-dns")
_OVER_HTTP = re.compile(r"https?://|\b401\b")


def answered_fault(call: Call) -> Fault | None:
    """The other side was reached, and said no."""
    caller = call.caller
    for failure in call.failures:
        kind, said = failure.complaint.kind, f'"{failure.gist.rstrip(".")}"'
        party = _party(call, failure)
        if kind == "credentials" and party:
            statement = f"{party} refuses the login of {caller.name}: {said}."
            step = f"Check the user and password that {caller.reference} is given."
            # Over HTTP, the login may be one that a visitor mistyped.
            is_passed_on = failure.pod.is_ready and _OVER_HTTP.search(failure.gist)
            fault = Fault(caller, kind, "weak" if is_passed_on else "proved", statement, [step])
        elif kind in _ANSWERS and failure.complaint.blames_dependency and party:
            statement = f"{party}: {FAULT_NAMES[kind]}. {caller.name} gets {said}."
            callee = next(iter(call.callees), None)
            fault = Fault(callee or caller, kind, "likely", statement, [f"Look at {party}."], party)
            fault.caller = caller
        else:
            continue
        return _shown_by(fault, failure)
    return None


def unreached_fault(
    call: Call, all_calls: Sequence[Call], here: Namespace, system: Namespace | None, logs: Logs
) -> Fault | None:
    """For a call whose callee has no fault of its own."""
    failure = next((one for one in call.failures if one.is_of_connecting), None)
    if failure is None:
        return None
    if failure.complaint.kind == "dns" and (
        fault := _resolver_fault(call, failure, here) or _name_server_fault(call, system, logs)
    ):
        return _shown_by(fault, failure)
    node = failure.pod.node
    if node and (fault := broken_network_agent(system, node, call.caller)):
        return _shown_by(fault, failure)
    return _shown_by(_path_fault(call, failure, all_calls, here), failure)


def stopped_name_server(system: Namespace | None) -> Workload | None:
    servers = (system.workload(name) for name in _NAME_SERVERS) if system else ()
    server = next(filter(None, servers), None)
    return server if server and not server.ready else None


def _name_server_fault(call: Call, system: Namespace | None, logs: Logs) -> Fault | None:
    if not (system and (server := stopped_name_server(system))):
        return None
    statement = f"{server.name} has no ready pod, so {call.caller.name} can look up no name."
    step = f"Look at it: `{server.kubectl} describe {server.reference}`."
    fault = Fault(server, "down", "proved", statement, [step], caller=call.caller)
    for own in workload_faults(system, server, logs)[:1]:
        fault.kind, fault.culprit, fault.steps = own.kind, own.culprit, own.steps or fault.steps
        fault.statement += f" {own.statement}"
    return fault


def _resolver_fault(call: Call, failure: Failure, here: Namespace) -> Fault | None:
    caller, spec = call.caller, failure.pod.spec
    policy = spec.get("dnsPolicy", "ClusterFirst")
    if call.service and policy == "ClusterFirst" and spec.get("hostNetwork"):
        why = "it has hostNetwork, and so the node's resolver"
    elif policy == "None" or (call.service and policy == "Default"):
        servers = listed(each(spec, "dnsConfig", "nameservers"))
        why = f"its dnsPolicy is {policy}" + (
            f", with the name server {servers}" if servers else ""
        )
    elif call.service and spec.get("dnsConfig") and _has_changed(call, here, "dnsConfig"):
        why = "its dnsConfig has changed"
    else:
        return None
    statement = f"{caller.name} cannot look up {call.address or 'names'}: {why}."
    step = f"Correct dnsPolicy and dnsConfig in {caller.reference}."
    return Fault(caller, "dns", proved_if(call.service), statement, [step])


def _path_fault(call: Call, failure: Failure, all_calls: Sequence[Call], here: Namespace) -> Fault:
    caller, kind = call.caller, failure.complaint.kind
    party, said = _party(call, failure) or "a dependency", f'"{failure.gist.rstrip(".")}"'
    statement = f"{caller.name} cannot reach {party}: {said}."
    others = [
        one
        for other in all_calls
        for one in other.failures
        if one.is_of_connecting and other.service and one.pod.node != failure.pod.node
    ]
    is_alone = not any(other.failures for other in all_calls if other.caller is not caller)
    # A callee that answers its probe is up, and a dead one would refuse rather than keep silent.
    is_up = kind == "dns" or any(
        callee.ready and (kind == "slow" or any(map(probed_ports, callee.containers)))
        for callee in call.callees
    )
    if _has_changed(call, here, *_holders_of_address(call)) and is_alone and kind != "dns":
        step = f"Check the address of {party} in the settings of {caller.reference}."
        return Fault(caller, "wrong_address", "likely", statement, [step])
    if call.service and is_up and not others and len(here.all("Node")) > 1:
        if not (call.setting or failure.complaint.host):
            step = f"{party} is up. Check the address that {caller.reference} is given for it."
            return Fault(
                caller, "wrong_address", "likely" if is_alone else "weak", statement, [step]
            )
        node = failure.pod.node
        statement = (
            f"{party} is ready and its Service is in order, but {caller.name} on node {node} "
            f"cannot reach it: {said}. No pod that was read on another node has such errors."
        )
        step = f"Check kube-proxy, the DNS cache and the network plugin on {node}."
        if "NetworkPolicy" in here.gaps:
            step += " A NetworkPolicy would look the same, and none could be read."
        return Fault(caller, "node_network", "likely", statement, [step], node, f"Node {node}")
    if kind == "dns":
        return Fault(caller, "dns", "likely", statement, [f"Check the name {party}."])
    # Nothing vouches for the other side, which is outside the cluster or has no probe.
    strength: Strength = "weak" if is_up or party == "a dependency" else "likely"
    callee = next(iter(call.callees), None)
    fault = Fault(callee or caller, "down", strength, statement, [f"Look at {party}."], party)
    fault.caller = caller
    return fault


def _holders_of_address(call: Call) -> tuple[str, ...]:
    if (setting := call.setting) and not setting.configmap and setting.name.isidentifier():
        return (f"env[{setting.name.removesuffix('HOST')}",)  # and its PORT
    return "env", "args", "command", "volumes"


def _has_changed(call: Call, here: Namespace, *fields: str) -> bool:
    rollout = untried_rollout_of(call.caller, here.now)
    return bool(rollout and any(map(rollout.changed, fields)))


def _party(call: Call, failure: Failure) -> str | None:
    if callees := call.callees:
        return callees[0].name
    outside = dig(call.service, "spec", "externalName") or (call.address and call.address.host)
    return outside or failure.complaint.engine


def _shown_by(fault: Fault, failure: Failure) -> Fault:
    fault.quoted, fault.pods = failure.events[-1].unfolded, [failure.pod]
    fault.blocks_traffic = True
    return fault

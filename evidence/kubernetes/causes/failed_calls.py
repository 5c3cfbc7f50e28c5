"""Whom to blame for calls that fail although their address, Service and policies are in order."""

import re
from collections.abc import Sequence

from domain.diagnosis import FaultKind, Strength
from domain.fault_names import FAULT_NAMES
from domain.names import spelt_as
from domain.wording import clock
from evidence.kubernetes.calls import Call
from evidence.kubernetes.causes.nodes import broken_network_agent
from evidence.kubernetes.causes.probes import probed_ports
from evidence.kubernetes.causes.sidecars import foreign_resolver
from evidence.kubernetes.failures import Failure, quotation
from evidence.kubernetes.faults import RECENT, Fault, proved_if
from evidence.kubernetes.logs import Logs
from evidence.kubernetes.namespace import Namespace
from evidence.kubernetes.objects import dig, name_of, owner_of, spelt
from evidence.kubernetes.rollouts import untried_rollout_of

# What a server says of itself, in its answer, and what to do about it.
_ANSWERS: dict[FaultKind, str] = {
    "connections": "See who holds the connections of {}, and whether its limit was lowered.",
    "read_only": "Check whether {} was set read-only or has failed over to another replica.",
    "lock": "Find the transaction that holds the lock in {}, and end it.",
    "disk_full": "Free space on the volume of {}, or enlarge it.",
    "memory": "Raise the memory that {} may use, or free some.",
    "certificate": "Check the certificate of {}: its dates, its names and who signed it.",
}
_OVER_HTTP = re.compile(r"https?://|\b401\b")


def answered_fault(call: Call, failing: Sequence[Call], here: Namespace) -> Fault | None:
    """The other side was reached, and said no."""
    caller = call.caller
    for failure in call.failures:
        kind, said = failure.complaint.kind, quotation(failure.events[-1])
        party = _party(call, failure)
        if kind == "credentials" and party:
            statement = f"{party} refuses the login of {caller.name}: {said}."
            step = f"Check the user and password that {caller.reference} is given."
            # Over HTTP, the login may be one that a visitor mistyped.
            is_passed_on = failure.pod.is_ready and _OVER_HTTP.search(failure.gist)
            strength = proved_if(failure.is_fatal or failure.events[1:])
            fault = Fault(caller, kind, "weak" if is_passed_on else strength, statement, [step])
            if not is_passed_on and _refuses_others(call, party, failing):
                fault.strength, fault.culprit = "likely", party
                fault.steps = [
                    f"Check the accounts of {party}, and any Secret that its callers share."
                ]
        elif (
            kind == "read_only"
            and failure.complaint.blames_dependency
            and call.setting
            and _has_changed(call, here, f"env[{call.setting.name}]")
        ):
            statement = f"{caller.name} now calls {call.address}, which is read-only: {said}."
            step = f"Point {call.setting} in {caller.reference} at the server that takes writes."
            fault = Fault(caller, "wrong_address", "likely", statement, [step])
        elif kind in _ANSWERS and failure.complaint.blames_dependency and party:
            statement = f"{party}: {FAULT_NAMES[kind]}. {caller.name} gets {said}."
            callee = next(iter(call.callees), None)
            steps = [_ANSWERS[kind].format(party)]
            fault = Fault(callee or caller, kind, "likely", statement, steps, party)
            fault.caller = caller
        else:
            continue
        return _shown_by(fault, failure)
    return None


def unreached_fault(
    call: Call,
    all_calls: Sequence[Call],
    failing: Sequence[Call],
    here: Namespace,
    system: Namespace | None,
    logs: Logs,
) -> Fault | None:
    """For a call whose callee has no fault of its own. `failing` have begun to fail lately."""
    failure = next((one for one in call.failures if one.is_of_connecting), None)
    if failure is None:
        return _slow_fault(call, failing)
    if failure.complaint.kind == "dns" and (fault := _resolver_fault(call, failure, here)):
        return _shown_by(fault, failure)
    node = failure.pod.node
    if node and (fault := broken_network_agent(system, node, call.caller)):
        return _shown_by(fault, failure)
    fault = _empty_service_fault(call) or _path_fault(call, failure, all_calls, failing, here, logs)
    return _shown_by(fault, failure)


def unregistered_fault(call: Call) -> Fault | None:
    """A service registry has no instance of it, and the namespace has no such workload either."""
    failure = next((one for one in call.failures if one.is_unlisted), None)
    if not (failure and call.address and call.there) or call.callees:
        return None
    name, caller = call.address.host, call.caller
    if spelt_as(name, [one.name for one in call.there.workloads]):
        return None
    statement = (
        f"{caller.name} calls {name}, which is not deployed in {call.there.name}: "
        f"{quotation(failure.events[-1])}."
    )
    step = f"Deploy {name}, or find why it has left the service registry."
    fault = Fault(caller, "down", "likely", statement, [step], name, caller=caller)
    return _shown_by(fault, failure)


def _resolver_fault(call: Call, failure: Failure, here: Namespace) -> Fault | None:
    caller, spec = call.caller, failure.pod.spec
    why = foreign_resolver(failure.pod) if call.service or spec.get("dnsPolicy") == "None" else None
    if call.service and spec.get("dnsConfig") and _has_changed(call, here, "dnsConfig"):
        why = why or "its dnsConfig has changed"
    if not why:
        return None
    statement = f"{caller.name} cannot look up {call.address or 'names'}: {why}."
    step = f"Correct dnsPolicy and dnsConfig in {caller.reference}."
    return Fault(caller, "dns", proved_if(call.service), statement, [step])


def _slow_fault(call: Call, failing: Sequence[Call]) -> Fault | None:
    """It takes the connection, and then keeps its caller waiting."""
    failure = next((one for one in call.failures if one.complaint.kind == "slow"), None)
    if not (failure and failure.pod.is_ready and (callee := next(iter(call.callees), None))):
        return None
    said = quotation(failure.events[-1])
    statement = f"{callee.name} is ready, but does not answer {call.caller.name} in time: {said}."
    step = f"See whether {callee.name} is short of CPU or memory, or waits for something."
    # A caller that is slow itself, or whose network is, times out on everything.
    is_shared = any(
        other.caller is not call.caller and one.complaint.kind == "slow"
        for other in failing
        if callee in other.callees
        for one in other.failures
    )
    strength: Strength = "likely" if is_shared else "weak"
    fault = Fault(callee, "slow", strength, statement, [step], callee.name, caller=call.caller)
    return _shown_by(fault, failure)


def add_scale_up(fault: Fault, calls: Sequence[Call], alerted_at: float) -> None:
    """For a server that is out of connections: each new pod of a caller brings its own pool."""
    for caller in (call.caller for call in calls if fault.workload in call.callees):
        dated = [pod for pod in caller.active if pod.created_at]
        old = [pod for pod in dated if (pod.created_at or 0) < alerted_at - RECENT]
        owners = {owner_of(pod.item) for pod in old}
        new = [pod for pod in dated if pod not in old and owner_of(pod.item) in owners]
        at = min((pod.created_at or 0 for pod in new), default=0)
        # One new pod may only have taken the place of another.
        if len(new) > 1 and not (fault.since and fault.since < at - 60):
            fault.statement += (
                f" {caller.name} has added {len(new)} pods to its {len(old)} since {clock(at)}."
            )
            fault.steps.insert(
                0,
                f"Shrink the pool of {caller.name}, so that all its {len(dated)} pods fit in the "
                f"connections of {fault.component}, or raise that limit.",
            )
            return


def _empty_service_fault(call: Call) -> Fault | None:
    """Its workload is gone, or is of a kind that was not read."""
    selector = dig(call.service, "spec", "selector")
    if not (call.service and call.there and selector) or call.callees:
        return None
    name, caller = name_of(call.service), call.caller
    statement = f"{caller.name} calls the Service {name}, and no pod has {spelt(selector)}."
    listing = f"kubectl -n {call.there.name} get deployments,statefulsets"
    step = f"See whether its workload was removed or scaled to zero: `{listing}`."
    owner = next((one for one in selector.values() if name.startswith(f"{one}-")), name)
    fault = Fault(caller, "down", "likely", statement, [step], owner, f"Service {name}")
    fault.caller = caller
    return fault


def _path_fault(
    call: Call,
    failure: Failure,
    all_calls: Sequence[Call],
    failing: Sequence[Call],
    here: Namespace,
    logs: Logs,
) -> Fault:
    caller, kind, node = call.caller, failure.complaint.kind, failure.pod.node
    party, said = _party(call, failure) or "a dependency", quotation(failure.events[-1])
    statement = f"{caller.name} cannot reach {party}: {said}."
    is_elsewhere_too = any(
        one.is_of_connecting and other.service and one.pod.node != node
        for other in all_calls
        for one in other.failures
    )
    # Calls to what has no ready pod fail for that reason.
    fellows = [
        other
        for other in failing
        if other.caller is not caller and all(callee.ready for callee in other.callees)
        if any(one.is_of_connecting for one in other.failures) and not other.is_stray
    ]
    # A callee that answers its probe is up, and a dead one would refuse rather than keep silent.
    is_up = kind == "dns" or any(
        callee.ready and (kind == "slow" or any(map(probed_ports, callee.containers)))
        for callee in call.callees
    )
    alone = f"{statement} {party} is ready, and no other log that was read has such errors."
    alone = alone if call.callees else statement
    if _has_changed(call, here, *_holders_of_address(call)) and not fellows and kind != "dns":
        step = f"Check the address of {party} in the settings of {caller.reference}."
        return Fault(caller, "wrong_address", "likely", alone, [step])
    if call.service and is_up and not (call.setting or failure.complaint.host or fellows):
        step = f"Check the address that {caller.reference} is given for {party}."
        return Fault(caller, "wrong_address", "likely", alone, [step])
    is_of_node = call.service and is_up and not is_elsewhere_too and len(here.all("Node")) > 1
    # A refusal that names no address may have come from any other.
    is_placed = failure.complaint.host or (call.setting and kind != "down")
    if is_of_node and is_placed and not _neighbour_gets_through(call, node, all_calls, logs):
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
    strength: Strength = "weak" if party == "a dependency" else "likely"
    callee = next(iter(call.callees), None)
    fault = Fault(callee or caller, "down", strength, statement, [f"Look at {party}."], party)
    fault.caller = caller
    return fault


def _refuses_others(call: Call, party: str, failing: Sequence[Call]) -> bool:
    return any(
        one.complaint.kind == "credentials" and _party(other, one) == party
        for other in failing
        if other.caller is not call.caller
        for one in other.failures
    )


def _neighbour_gets_through(
    call: Call, node: str | None, all_calls: Sequence[Call], logs: Logs
) -> bool:
    quiet = (one for one in all_calls if one.service is call.service and not one.failures)
    return any(pod.node == node and logs.has(pod) for one in quiet for pod in one.caller.ready)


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

"""Finds the faults in a survey, and puts first the one that explains the alert."""

from collections.abc import Iterator

from evidence.kubernetes.calls import Call
from evidence.kubernetes.causes.addresses import address_fault, unserved_fault
from evidence.kubernetes.causes.controllers import autoscaler_fault
from evidence.kubernetes.causes.failed_calls import answered_fault, unreached_fault
from evidence.kubernetes.causes.nodes import broken_network_agent, node_fault, pressure_fault
from evidence.kubernetes.causes.pods import workload_faults
from evidence.kubernetes.causes.policies import closed_fault, policy_fault
from evidence.kubernetes.causes.services import (
    behind,
    ingress_backends,
    ingress_fault,
    service_fault,
)
from evidence.kubernetes.faults import RECENT, STRENGTHS, Fault
from evidence.kubernetes.namespace import Namespace
from evidence.kubernetes.objects import dig, name_of
from evidence.kubernetes.survey import SYSTEM, Survey
from evidence.kubernetes.workloads import Workload


def explain(survey: Survey, alerted_at: float) -> list[Fault]:
    """Best first. All that does not explain the alert as well as the first is made weak."""
    faults = _distinct(list(_faults(survey)))
    for fault in faults:
        if not _can_explain(survey, fault, alerted_at):
            fault.strength = "weak"
    firm = [fault for fault in faults if fault.strength != "weak"]
    victims = [one for one in firm if any(_explains(survey, other, one) for other in firm)]

    def standing(fault: Fault) -> tuple[object, ...]:
        return (
            fault.strength != "weak",
            fault not in victims,
            not fault.has_passed,
            not fault.is_vague,
            survey.target.is_of_state and fault.workload in survey.target.workloads,
            STRENGTHS.index(fault.strength),
            fault.is_outage,
        )

    faults.sort(key=standing, reverse=True)
    best = standing(faults[0]) if faults else None
    for fault in [one for one in faults if standing(one) != best]:
        fault.strength = "weak"
    return faults


def _faults(survey: Survey) -> Iterator[Fault]:
    target, system = survey.target, survey.namespaces.get(SYSTEM)
    if node := target.node:
        own = node_fault(node, None) or pressure_fault(node, None)
        yield from filter(None, [own or broken_network_agent(system, name_of(node), None)])
    yield from filter(None, (ingress_fault(survey.home, one) for one in target.ingresses))

    found = [fault for workload in survey.calls for fault in _own_faults(survey, workload)]
    for namespace in survey.namespaces.values():
        for service in namespace.all("Service"):
            if any(one in survey.calls for one in behind(namespace, service)):
                found += filter(None, [service_fault(namespace, service, survey.logs)])
    yield from found

    ill = {fault.workload for fault in found if fault.is_outage and not fault.is_vague}
    calls = survey.all_calls
    yield from filter(None, (_call_fault(survey, call, calls, ill) for call in calls))
    scaled = target.workloads[:1] if target.autoscaler else []
    for fault in filter(None, (autoscaler_fault(one, target.autoscaler or {}) for one in scaled)):
        fault.strength = "weak" if found else "likely"
        yield fault


def _own_faults(survey: Survey, workload: Workload) -> list[Fault]:
    namespace = survey.namespaces[workload.namespace]
    faults = workload_faults(namespace, workload, survey.logs)
    is_exposed = workload.active and _is_exposed(namespace, workload)
    faults += filter(None, [closed_fault(namespace, workload)] if is_exposed else [])
    faults += filter(None, [unserved_fault(namespace, workload)])
    for fault in faults:
        if fault.kind == "scaled_to_zero" or (workload.wanted == 0 and fault.strength == "weak"):
            _judge_need(survey, namespace, workload, fault)
    return faults


def _judge_need(survey: Survey, namespace: Namespace, workload: Workload, fault: Fault) -> None:
    """Many workloads are scaled to zero on purpose."""
    calls = [call for call in survey.all_calls if workload in call.callees and call.caller.active]
    is_named = workload in survey.target.workloads and not survey.target.is_whole
    if is_named or any(call.failures for call in calls):
        fault.strength, fault.since = "proved", fault.since if is_named else None
    elif (
        calls
        or _is_exposed(namespace, workload)
        or (fault.since and namespace.services_of(workload))
    ):
        fault.strength = "likely"
    if calls:
        fault.statement = f"{fault.statement.rstrip('.')}, and {calls[0].caller.name} calls it."


def _is_exposed(namespace: Namespace, workload: Workload) -> bool:
    routed = {b["name"] for one in namespace.all("Ingress") for b in ingress_backends(one)}
    return any(
        name_of(service) in routed or dig(service, "spec", "type") in ("LoadBalancer", "NodePort")
        for service in namespace.services_of(workload)
    )


def _call_fault(
    survey: Survey, call: Call, calls: list[Call], ill: set[Workload | None]
) -> Fault | None:
    if not (call.caller.active or call.failures):
        return None
    here = survey.namespaces[call.caller.namespace]
    if fault := address_fault(call) or policy_fault(here, call) or answered_fault(call):
        return fault
    callees = call.callees
    if any(callee in ill or not callee.ready for callee in callees):
        return None
    return unreached_fault(call, calls, here, survey.namespaces.get(SYSTEM))


def _distinct(faults: list[Fault]) -> list[Fault]:
    """One node, quota or Service is one fault, however many suffer from it."""
    faults.sort(key=lambda one: (-STRENGTHS.index(one.strength), one.has_passed, not one.is_outage))
    distinct: dict[object, Fault] = {}
    for fault in faults:
        first = distinct.setdefault((fault.component, fault.kind), fault)
        first.sufferers |= set(filter(None, [fault.workload, fault.caller]))
    return list(distinct.values())


def _can_explain(survey: Survey, fault: Fault, alerted_at: float) -> bool:
    target = survey.target
    if fault.has_passed:
        # A restart that is over explains an alert about that workload, and no other.
        is_named = not target.is_whole and fault.workload in target.workloads
        return is_named or (target.is_whole and _is_recent(fault, alerted_at))
    if target.is_whole:
        return _is_recent(fault, alerted_at)
    if not fault.sufferers or not fault.sufferers.isdisjoint(target.workloads):
        # An address that nothing has failed on does not explain why a pod is not ready.
        is_guess = fault.blocks_traffic and fault.strength != "proved" and not fault.quoted
        return not is_guess or (not target.is_of_state and _is_recent(fault, alerted_at))
    is_felt = any(
        call.failures and not fault.sufferers.isdisjoint(call.callees) for call in survey.all_calls
    )
    if target.is_of_state and not is_felt:
        # Pods that wait or fail for no reason of their own may be doing so for a dependency.
        return fault.is_outage and any(len(one.ready) < len(one.active) for one in target.workloads)
    return is_felt or (fault.is_outage and _is_recent(fault, alerted_at))


def _is_recent(fault: Fault, alerted_at: float) -> bool:
    return fault.since is None or fault.since > alerted_at - RECENT


def _explains(survey: Survey, cause: Fault, effect: Fault) -> bool:
    if cause is effect or not effect.workload:
        return False
    if effect.is_vague:
        if effect.workload in cause.sufferers:
            return not cause.is_vague
        is_below = not cause.sufferers.isdisjoint(survey.below(effect.workload))
        is_mutual = cause.workload and effect.workload in survey.below(cause.workload)
        return is_below and cause.is_outage and not (cause.is_vague and is_mutual)
    # A node that is down makes the calls of and to its pods fail in every way.
    return cause.kind in ("node_down", "node_runtime") and effect.strength == "likely"

"""Finds the faults in a survey."""

from collections.abc import Iterator

from domain.diagnosis import STRENGTHS
from evidence.kubernetes.calls import Call
from evidence.kubernetes.causes.addresses import address_fault, unserved_fault
from evidence.kubernetes.causes.controllers import autoscaler_fault
from evidence.kubernetes.causes.failed_calls import answered_fault, unreached_fault
from evidence.kubernetes.causes.nodes import broken_network_agent, node_fault, pressure_fault
from evidence.kubernetes.causes.pods import workload_faults
from evidence.kubernetes.causes.policies import closed_fault, policy_fault
from evidence.kubernetes.causes.services import (
    behind,
    ingress_fault,
    is_routed,
    service_fault,
)
from evidence.kubernetes.claims import namespace_of
from evidence.kubernetes.faults import Fault
from evidence.kubernetes.namespace import Namespace
from evidence.kubernetes.objects import name_of
from evidence.kubernetes.survey import SYSTEM, Survey
from evidence.kubernetes.workloads import Workload


def faults_in(survey: Survey, alerted_at: float) -> list[Fault]:
    """The surest first."""
    return _distinct(list(_faults(survey, alerted_at)))


def _faults(survey: Survey, alerted_at: float) -> Iterator[Fault]:
    target, system = survey.target, survey.namespaces.get(SYSTEM)
    if node := target.node:
        own = node_fault(node, None) or pressure_fault(node, None)
        yield from filter(None, [own or broken_network_agent(system, name_of(node), None)])
    yield from filter(None, (ingress_fault(survey.home, one) for one in target.ingresses))

    calls = survey.all_calls
    failing = [call for call in calls if call.fails_anew(alerted_at) and not call.is_by_registry]
    found = [fault for workload in survey.calls for fault in _own_faults(survey, workload)]
    for namespace in survey.namespaces.values():
        for service in namespace.all("Service"):
            if any(one in survey.calls for one in behind(namespace, service)):
                is_failing = any(call.service is service for call in failing)
                found += filter(None, [service_fault(namespace, service, survey.logs, is_failing)])
    yield from found

    ill = {fault.workload for fault in found if fault.is_outage and not fault.is_vague}
    for call in calls:
        if of_call := _call_fault(survey, call, calls, failing, ill):
            if call.failures and (call.is_stray or not call.fails_anew(alerted_at)):
                of_call.strength = "weak"
            if call.has_long_failed(alerted_at):
                of_call.since = min(one.since or alerted_at for one in call.failures)
            of_call.until = call.ceased_at(survey.home.now)
            yield of_call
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
    return any(is_routed(namespace, service) for service in namespace.services_of(workload))


def _call_fault(
    survey: Survey, call: Call, calls: list[Call], failing: list[Call], ill: set[Workload | None]
) -> Fault | None:
    if not (call.caller.active or call.failures) or (call.failures and call.is_by_registry):
        return None
    here = survey.namespaces[call.caller.namespace]
    if (
        fault := address_fault(call)
        or policy_fault(here, call)
        or answered_fault(call, failing, here)
    ):
        return fault
    callees = call.callees
    if any(callee in ill or not callee.ready for callee in callees):
        return None
    system = survey.namespaces.get(SYSTEM)
    return unreached_fault(call, calls, failing, here, system, survey.logs)


def _distinct(faults: list[Fault]) -> list[Fault]:
    """One node, quota or Service is one fault, however many suffer from it."""
    faults.sort(key=lambda one: (-STRENGTHS.index(one.strength), one.has_passed, not one.is_outage))
    distinct: dict[object, Fault] = {}
    for fault in faults:
        first = distinct.setdefault((fault.component, fault.kind, namespace_of(fault)), fault)
        first.sufferers |= set(filter(None, [fault.workload, fault.caller]))
        first.callers |= set(filter(None, [fault.caller]))
    return list(distinct.values())

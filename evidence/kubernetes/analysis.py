"""Finds the faults in a survey."""

from collections.abc import Iterator

from domain.diagnosis import STRENGTHS
from evidence.kubernetes.calls import Call
from evidence.kubernetes.causes import custom, deletions, rbac, warnings
from evidence.kubernetes.causes.add_ons import AddOns
from evidence.kubernetes.causes.addresses import address_fault, unserved_fault
from evidence.kubernetes.causes.controllers import (
    autoscaler_fault,
    autoscalers_of,
    unavailable_fault,
)
from evidence.kubernetes.causes.failed_calls import (
    add_scale_up,
    answered_fault,
    unreached_fault,
    unregistered_fault,
)
from evidence.kubernetes.causes.logged import logged_faults
from evidence.kubernetes.causes.nodes import broken_network_agent, node_fault, pressure_fault
from evidence.kubernetes.causes.pods import workload_faults
from evidence.kubernetes.causes.policies import closed_fault, policy_fault
from evidence.kubernetes.causes.services import (
    behind,
    ingress_fault,
    ingresses_to,
    is_routed,
    service_fault,
)
from evidence.kubernetes.claims import namespace_of
from evidence.kubernetes.faults import Fault
from evidence.kubernetes.namespace import Namespace
from evidence.kubernetes.normal import is_normal
from evidence.kubernetes.objects import name_of
from evidence.kubernetes.survey import SYSTEM, Survey
from evidence.kubernetes.targets import Target
from evidence.kubernetes.workloads import Workload


def faults_in(survey: Survey, alerted_at: float) -> list[Fault]:
    """The surest first."""
    faults = [one for one in _faults(survey, alerted_at) if not is_normal(survey, one)]
    faults += list(_object_faults(survey, faults))
    add_ons = AddOns(survey.namespaces, survey.logs)
    faults = add_ons.traced(faults)
    ingresses = survey.target.ingresses or ingresses_to(survey.home, survey.target.workloads)
    faults += add_ons.ingress_faults(survey.home, ingresses[:5])
    return _distinct(faults)


def _object_faults(survey: Survey, faults: list[Fault]) -> Iterator[Fault]:
    """Of what is no workload. `faults` gain what their custom resources say of them."""
    related, target, home = survey.related, survey.target, survey.home
    for namespace in survey.namespaces.values():
        own = [one for one in faults if one.workload and one.workload.namespace == namespace.name]
        told = [t for one in own for t in custom.add_what_makes_it(related, namespace, one)]
        workloads = [one for one in survey.calls if one.namespace == namespace.name]
        here = target if namespace is home else Target()
        yield from custom.object_faults(related, namespace, here, workloads, own, told)

        lists = (related.built_in("PodDisruptionBudget", at) for at in (namespace.name, None))
        for budget in next(filter(None, lists), []):
            if budget["metadata"]["namespace"] == namespace.name:
                yield from deletions.budget_faults(
                    namespace, budget, here.names(budget), target.node
                )
    ill = {one.workload for one in faults if one.strength != "weak"}
    well = [one for one in target.workloads if one not in ill]
    yield from warnings.warning_faults(home, target, well)
    kinds = ("PersistentVolumeClaim", "Service", "Ingress", "Deployment", "StatefulSet", "Job")
    for item in (*(one for kind in kinds for one in home.all(kind)), *related.custom(home.name)):
        if (target.is_whole or target.names(item)) and deletions.is_overdue(item, home.now):
            subject = Workload(item["kind"], name_of(item), home.name)
            fault = deletions.stuck_fault(home, subject, item)
            fault.is_alerted = not target.is_whole
            yield fault


def _faults(survey: Survey, alerted_at: float) -> Iterator[Fault]:
    target, system = survey.target, survey.namespaces.get(SYSTEM)
    if node := target.node:
        own = (
            node_fault(node, None)
            or pressure_fault(node, None)
            or warnings.node_problem_fault(node)
        )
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
    for own in logged_faults(survey, alerted_at):
        if own.kind == "connections" and not own.is_vague:
            add_scale_up(own, calls, alerted_at)
        yield own

    ill = {fault.workload for fault in found if fault.is_outage and not fault.is_vague}
    for call in calls:
        if of_call := _call_fault(survey, call, calls, failing, ill):
            if call.failures and (call.is_stray or not call.fails_anew(alerted_at)):
                of_call.strength = "weak"
            if call.has_long_failed(alerted_at):
                of_call.since = min(one.since or alerted_at for one in call.failures)
            of_call.until = call.ceased_at(survey.home.now)
            if of_call.kind == "connections":
                add_scale_up(of_call, calls, alerted_at)
            yield of_call
    yield from _autoscaler_faults(survey, {fault.workload for fault in found})


def _autoscaler_faults(survey: Survey, ill: set[Workload | None]) -> Iterator[Fault]:
    """Pods that fail have no metrics, and many a service lives at its maximum."""
    target, home = survey.target, survey.home
    pairs = [(one, scaler) for one in target.workloads for scaler in autoscalers_of(home, one)]
    if target.autoscaler and not pairs:  # what it should scale is not there
        pairs = [(Workload("hpa", name_of(target.autoscaler), home.name), target.autoscaler)]
    for workload, scaler in pairs:
        if fault := autoscaler_fault(workload, scaler, home.now):
            fault.is_alerted = scaler is target.autoscaler
            if workload in ill or (fault.is_alerted and fault.strength == "likely" and ill):
                fault.strength = "weak"
            elif not fault.is_alerted:
                is_broken = target.is_whole and fault.strength == "proved"
                fault.strength = "likely" if is_broken else "weak"
            yield fault


def _own_faults(survey: Survey, workload: Workload) -> list[Fault]:
    namespace, target = survey.namespaces[workload.namespace], survey.target
    faults = workload_faults(namespace, workload, survey.logs)
    if "Pod" in namespace.gaps and not faults:
        faults += filter(None, [unavailable_fault(workload)])
    faults = faults or list(filter(None, [warnings.gate_fault(namespace, workload)]))
    refusal = rbac.refusal_of(workload, survey.logs)
    if refusal and (forbidden := rbac.forbidden_fault(survey.related, workload, refusal)):
        # It is why the program ends or is not ready, unless it ends of something else.
        effects = [
            one
            for one in faults
            if refusal.pod in one.pods and one.kind in ("crash", "down", "permission")
        ]
        if any(rbac.is_of_something_else(one) for one in effects):
            forbidden.strength, effects = "weak", []
        for effect in effects:
            forbidden.pods, forbidden.since = effect.pods, effect.since
            forbidden.has_passed = effect.has_passed
        faults = [forbidden, *(one for one in faults if one not in effects)]
    if stuck := deletions.stuck_pod_fault(namespace, workload):
        is_short = len(workload.active) < (workload.wanted or 1)
        is_named = any(pod.name == target.pod for pod in stuck.pods)
        stuck.strength = stuck.strength if is_short or is_named or target.is_whole else "weak"
        faults.append(stuck)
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
    if not (call.caller.active or call.failures):
        return None
    if call.failures and call.is_by_registry:
        return unregistered_fault(call)
    here = survey.namespaces[call.caller.namespace]
    fault = address_fault(call) or policy_fault(here, call, survey.logs)
    if fault := fault or answered_fault(call, failing, here):
        return fault
    callees = call.callees
    if any(callee in ill or not callee.ready for callee in callees):
        return None
    system = survey.namespaces.get(SYSTEM)
    fault = unreached_fault(call, calls, failing, here, system, survey.logs)
    if fault and fault.kind == "dns" and fault.strength == "proved":  # its own resolver
        return fault
    return AddOns(survey.namespaces, survey.logs).lookup_fault(call, failing) or fault


def _distinct(faults: list[Fault]) -> list[Fault]:
    """One node, quota or Service is one fault, however many suffer from it."""
    faults.sort(key=lambda one: (-STRENGTHS.index(one.strength), one.has_passed, not one.is_outage))
    distinct: dict[object, Fault] = {}
    for fault in faults:
        first = distinct.setdefault((fault.component, fault.kind, namespace_of(fault)), fault)
        first.sufferers |= set(filter(None, [fault.workload, fault.caller]))
        first.callers |= set(filter(None, [fault.caller]))
    return list(distinct.values())

"""What a survey shows of each fault's place, extent and way to the alert, and of what is well."""

from domain.clock import stamp_of_seconds
from domain.diagnosis import Claim, FailedCall, Health
from domain.places import Place
from evidence.kubernetes.calls import Call
from evidence.kubernetes.causes.probes import probed_ports
from evidence.kubernetes.faults import Fault
from evidence.kubernetes.survey import Survey
from evidence.kubernetes.workloads import Workload

# Whoever has logged within this many seconds is at work.
_BUSY = 60
_MOST_NAMED = 30


def namespace_of(fault: Fault) -> str | None:
    """None for what no namespace holds: a node, the scheduler or an outside host."""
    is_node = fault.kind.startswith("node_") or (fault.broken or "").startswith("Node ")
    if fault.culprit and (is_node or "." in fault.culprit):
        return None
    return fault.workload.namespace if fault.workload and fault.component else None


def claim_of(survey: Survey, fault: Fault, alerted_at: float, *, is_from_alert: bool) -> Claim:
    """`is_from_alert` is false of a closer look, which starts at a suspect."""
    namespace = namespace_of(fault)
    claim = Claim(
        component=fault.component,
        kind=fault.kind,
        strength=fault.strength,
        since=stamp_of_seconds(fault.since) if fault.since else None,
        place=Place(namespace=namespace) if namespace else Place(),
    )
    if until := min(fault.since or alerted_at, alerted_at - 1) if fault.has_passed else fault.until:
        claim["until"] = stamp_of_seconds(until)
    if fault.is_vague:
        claim["is_symptom"] = True
    if victims := sorted(one.name for one in fault.sufferers if one.name != fault.component):
        claim["victims"] = victims[:_MOST_NAMED]
    if peers := _failed_peers(survey, fault):
        claim["failed_call"] = FailedCall(kind="down", peers=peers)
    if is_hearsay := bool(fault.caller and fault.quoted and fault.strength != "proved"):
        claim["hearsay"] = True
        claim["witnesses"] = sorted(one.name for one in fault.callers)[:_MOST_NAMED]
    else:
        claim["extent"] = "all" if _is_outage(survey, fault) else "part"
    if _is_of_spare_pods(fault):
        claim["signals"] = ["state"]
    elif fault.kind == "errors":
        claim["signals"] = ["errors", "other"]
    if not is_from_alert:
        return claim

    target = survey.target
    is_own = not fault.sufferers or not fault.sufferers.isdisjoint(target.workloads)
    failing = (call for call in survey.all_calls if call.fails_anew(alerted_at))
    is_felt = any(not fault.sufferers.isdisjoint(call.callees) for call in failing)
    if fault.is_alerted or (is_own and not (target.is_whole or is_hearsay)):
        claim["link"] = "named"
        if fault.blocks_traffic and not (fault.pods or fault.caller):
            claim["signals"] = ["latency", "errors", "other"]
    elif is_felt and not is_hearsay:
        claim["link"] = "traced"
    else:
        claim["link"] = "contained" if target.is_whole else "reached"
    return claim


def health_of(survey: Survey, workloads: list[Workload]) -> list[Health]:
    """Of those that something calls, and that are seen to be up."""
    calls: dict[Workload, list[Call]] = {}
    for call in survey.all_calls:
        for callee in call.callees:
            calls.setdefault(callee, []).append(call)
    found = []
    for workload in (one for one in workloads if one.ready and one in calls):
        failing = {call.caller for call in calls[workload] if call.failures}
        quiet = (pod for c in calls[workload] if c.caller not in failing for pod in c.caller.ready)
        # A server that is dead refuses a connection, and does not let it time out.
        kinds = {one.complaint.kind for call in calls[workload] for one in call.failures}
        place = Place(namespace=workload.namespace)
        others = [call for call in survey.other_calls if workload in call.callees]
        is_vouched_for = any(map(survey.logs.has, quiet)) or any(
            _is_busy(survey, call.caller) for call in others
        )
        if failing and is_vouched_for and not any(call.failures for call in others):
            found.append(Health(component=workload.name, respect="serving", place=place))
        elif kinds == {"slow"} or any(map(probed_ports, workload.containers)):
            found.append(Health(component=workload.name, respect="running", place=place))
    return found[:_MOST_NAMED]


def _is_busy(survey: Survey, workload: Workload) -> bool:
    """An idle caller logs no failure either."""
    logs = (survey.logs.events(pod, pod.main) for pod in workload.ready if pod.main)
    return any(event.at > survey.home.now - _BUSY for events in logs for event in events)


def _is_outage(survey: Survey, fault: Fault) -> bool:
    """To a caller that asks for db-0 by name, the other replicas are of no use."""
    names = {pod.name for pod in fault.pods}
    hosts = (call.address.host for call in survey.all_calls if call.address)
    return fault.is_outage or any(host.partition(".")[0] in names for host in hosts)


def _is_of_spare_pods(fault: Fault) -> bool:
    """New pods that never ran fail no request while the old ones all serve."""
    workload = fault.workload
    if not (workload and workload.wanted) or fault.is_outage:
        return False
    has_run = any(pod.is_ready or pod.has_restarted for pod in fault.pods)
    return len(workload.ready) >= workload.wanted and not has_run


def _failed_peers(survey: Survey, fault: Fault) -> list[str]:
    """A framework may log a refused connection, and then die of something that follows."""
    if fault.kind != "crash" or fault.is_vague or not fault.workload:
        return []
    said = " ".join(line for line in fault.quoted if not line[:1].isspace()).lower()
    return sorted(
        {
            callee.name
            for call in survey.calls.get(fault.workload, ())
            for callee in call.callees
            if callee.name in said or any(one.pod in fault.pods for one in call.failures)
        }
    )

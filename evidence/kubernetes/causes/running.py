"""Why a container that does start keeps ending, or never becomes ready."""

import re

from domain.diagnosis import FaultKind, Strength
from domain.wording import amount, span
from evidence.kubernetes.causes.probes import Probe, failing_probes
from evidence.kubernetes.failures import ending_of, quotation
from evidence.kubernetes.faults import CURRENT, Fault, proved_if, times
from evidence.kubernetes.logs import Logs
from evidence.kubernetes.namespace import Namespace
from evidence.kubernetes.objects import dig, each, moment, quantity
from evidence.kubernetes.workloads import Container, Pod, Workload
from evidence.logtext.complaints import complaint_in, engine_in
from evidence.logtext.events import Event

_SIGNALS = {134: "SIGABRT", 137: "SIGKILL", 139: "SIGSEGV", 143: "SIGTERM"}
_KILLED = (137, 143)
# What last words can say that is the container's own to mend.
_OWN_TROUBLES: dict[FaultKind, str] = {
    "oom": "Raise its heap or its memory limit, or find what uses the memory.",
    "permission": "Check runAsUser and fsGroup against the owner of what it opens.",
    "port_conflict": "Give it a port that no other container of the pod, or of its host, uses.",
    "disk_full": "Free space on its volume, or enlarge the claim.",
}
_RBAC = re.compile(r'is forbidden: User \\?"system:serviceaccount:')
# A JVM may take this long to become ready.
_SLOW_START = 300
# Memory is sampled now and then, so its last sample before a kill is short of the limit.
_AT_LIMIT = 0.8


def has_failed_lately(namespace: Namespace, container: Container) -> bool:
    """The last exit stays on show for as long as the pod lives."""
    ended = container.last_exit
    if not ended or (ended.get("exitCode") == 0 and (container.is_init or not container.restarts)):
        return False
    if container.is_running and (at := moment(ended, "finishedAt") or container.running_since):
        return at > namespace.now - 2 * CURRENT
    return not container.is_ready


def running_fault(namespace: Namespace, workload: Workload, pod: Pod, logs: Logs) -> Fault | None:
    found = []
    for container in pod.containers:
        probes = failing_probes(namespace, workload, pod, container, logs)
        fault = None
        if has_failed_lately(namespace, container):
            fault = _ended(namespace, workload, pod, container, logs, probes)
            fault.has_passed = _has_settled(namespace, container)
            if fault.has_passed:
                fault.since = moment(container.last_exit, "finishedAt")
                uptime = span(namespace.now - (container.running_since or 0))
                fault.statement += f" It has run for {uptime} since."
        if container.is_running and not container.is_ready and (not fault or fault.has_passed):
            fault = _unready(namespace, workload, pod, container, probes) or fault
        if fault:
            found.append(fault)
    # A sidecar that cannot start makes the application fail in turn.
    return min(found, key=lambda one: (one.has_passed, one.is_vague), default=None)


def _has_settled(namespace: Namespace, container: Container) -> bool:
    """It has outlived its last run by a good margin, or it has failed only once."""
    if not (container.is_ready and container.running_since):
        return False
    uptime = namespace.now - container.running_since
    return container.restarts < 2 or uptime > 1.5 * (container.last_run or 0) + 30


def _ended(
    namespace: Namespace,
    workload: Workload,
    pod: Pod,
    container: Container,
    logs: Logs,
    probes: list[Probe],
) -> Fault:
    if container.last_exit.get("reason") == "OOMKilled":
        return _out_of_memory(namespace, workload, pod, container)
    words = ending_of(pod, container, logs)
    # What is killed from outside did not die of its last warning.
    is_killed = container.last_exit.get("exitCode") in _KILLED
    if is_killed and words and not (words.is_fatal or _own_trouble(words, container) == "oom"):
        words = None
    killers = [probe for probe in probes if probe.has_killed]
    if killers and not (words and (words.is_fatal or _own_trouble(words, container))):
        probe = killers[0]
        return (
            probe.misdirected() or probe.mistimed() or _unhealthy(workload, pod, container, probe)
        )

    who, code = workload.subject(container), container.last_exit.get("exitCode")
    signal = f" ({_SIGNALS[code]})" if code in _SIGNALS else ""
    exits = "exits" if code is None else f"exits with code {code}{signal}"
    restarted = f"; it has been restarted {times(container.restarts)}" if container.restarts else ""
    previous = " --previous" if container.restarts else ""
    steps = [f"Read its log: `{workload.kubectl} logs {pod.name} -c {container.name}{previous}`."]
    if words is None:
        events = logs.last_run(pod, container)
        last = f', after "{events[-1].gist}"' if events else ""
        statement = f"{who} {exits}{last}{restarted}."
        return Fault(workload, "crash", "likely", statement, steps, is_vague=True)

    kind = _own_trouble(words, container)
    is_of_another = not kind and complaint_in(words.gist) is not None
    return Fault(
        workload,
        kind or "crash",
        proved_if(kind or (words.is_fatal and not is_of_another)),
        f"{who} {exits}: {quotation(words)}{restarted}.",
        [_OWN_TROUBLES[kind], *steps] if kind else steps,
        quoted=words.unfolded,
        is_vague=is_of_another or not (kind or words.is_fatal or words.has_exception),
    )


def _own_trouble(words: Event, container: Container) -> FaultKind | None:
    if _RBAC.search(words.gist):
        return "permission"
    complaint = complaint_in(words.gist)
    # In a database's own log, its full disk is not a dependency's.
    is_server = _is_database(container) and not words.has_exception
    if not complaint or (
        complaint.blames_dependency and not (is_server and complaint.kind == "disk_full")
    ):
        return None
    kind: FaultKind = "permission" if complaint.kind == "read_only" else complaint.kind
    return kind if kind in _OWN_TROUBLES else None


def _out_of_memory(
    namespace: Namespace, workload: Workload, pod: Pod, container: Container
) -> Fault:
    who, limit = workload.subject(container), dig(container.spec, "resources", "limits", "memory")
    where = (
        f"at its memory limit of {limit}" if limit else f"with no limit of its own, on {pod.node}"
    )
    lived = f", {span(container.last_run)} after it starts" if container.last_run else ""
    settings = " ".join(one.value for one in namespace.settings(container.spec))
    heap = f" Its JVM is given {said[0]}." if (said := re.search(r"-Xmx\w+", settings)) else ""
    restarted = f"; it has been restarted {times(container.restarts)}" if container.restarts else ""
    raise_it = f"{workload.kubectl} set resources {workload.reference} -c {container.name}"
    step = f"Raise the limit, or find what uses the memory: `{raise_it} --limits=memory=SIZE`."
    statement = f"{who} is OOMKilled {where}{lived}{restarted}.{heap}"
    is_certain = bool(limit)
    if limit and "memoryPeak" in container.status:
        peak = container.status["memoryPeak"]
        is_certain = peak >= _AT_LIMIT * quantity(limit)
        if not is_certain:
            statement = statement.replace(" at its memory limit", " with a memory limit", 1)
        doubt = "" if is_certain else ": a spike between samples, or its node ran out"
        statement += f" Memory peaked at {amount(peak, 'B')}{doubt}." if peak else ""
    return Fault(workload, "oom", proved_if(is_certain), statement, [step])


def _unready(
    namespace: Namespace, workload: Workload, pod: Pod, container: Container, probes: list[Probe]
) -> Fault | None:
    uptime = namespace.now - (container.running_since or namespace.now)
    if container.is_init:
        if uptime < 60:
            return None
        statement = f"{workload.subject(container)} has not finished in {span(uptime)}."
        steps = [
            f"See what it waits for: `{workload.kubectl} logs {pod.name} -c {container.name}`."
        ]
        strength: Strength = "likely" if uptime > _SLOW_START else "weak"
        return Fault(workload, "down", strength, statement, steps, is_vague=True)
    for probe in probes:
        if fault := probe.misdirected():
            if uptime < _SLOW_START and fault.kind == "probe_port" and fault.strength != "proved":
                fault.is_vague = True
            return fault
    if not probes:
        if uptime < _SLOW_START:
            return None
        statement = (
            f"{workload.subject(container)} is running but not ready, and no event says why."
        )
        return Fault(workload, "down", "weak", statement, is_vague=True)
    fault = probes[-1].mistimed() or _unhealthy(workload, pod, container, probes[-1])
    was_ready = (pod.ready_changed_at or 0) > (container.running_since or namespace.now) + 1
    if fault.kind == "down" and uptime < _SLOW_START and not was_ready:
        fault.strength = "weak"
    return fault


def _unhealthy(workload: Workload, pod: Pod, container: Container, probe: Probe) -> Fault:
    said = probe.said.partition(": ")[2].strip() or "no reason is given"
    restarted = f"; it has been restarted {times(container.restarts)}" if probe.has_killed else ""
    statement = f'{workload.subject(container)} fails its {probe.role} probe ("{said}"){restarted}.'
    steps = [f"Read its log: `{workload.kubectl} logs {pod.name} -c {container.name}`."]
    fault = Fault(workload, "down", "likely", statement, steps, quoted=[probe.said], is_vague=True)
    # A database's probe runs a query, and passes on the answer.
    complaint = complaint_in(said) if _is_database(container) else None
    if complaint and complaint.kind in ("connections", "read_only", "lock", "disk_full"):
        fault.kind, fault.is_vague = complaint.kind, False
    return fault


def _is_database(container: Container) -> bool:
    ports = (str(one["containerPort"]) for one in each(container.spec, "ports"))
    return bool(engine_in(" ".join([container.spec.get("image", ""), *ports])))

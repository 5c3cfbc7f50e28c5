"""Why a container that does start keeps ending, or never becomes ready."""

import re

from domain.diagnosis import Strength
from domain.wording import amount, span
from evidence.kubernetes.causes.probes import Probe, failing_probes
from evidence.kubernetes.causes.sidecars import early_start_fault, lingering_fault, resolver_fault
from evidence.kubernetes.causes.troubles import is_server, trouble_in
from evidence.kubernetes.failures import ending_of, quotation
from evidence.kubernetes.faults import CURRENT, Fault, proved_if, times
from evidence.kubernetes.logs import Logs
from evidence.kubernetes.namespace import Namespace
from evidence.kubernetes.objects import condition, dig, moment, quantity
from evidence.kubernetes.remedies import edit_step
from evidence.kubernetes.rollouts import untried_rollout_of
from evidence.kubernetes.workloads import Container, Pod, Workload
from evidence.logtext.asides import is_aside
from evidence.logtext.complaints import complaint_in

_SIGNALS = {134: "SIGABRT", 137: "SIGKILL", 139: "SIGSEGV", 143: "SIGTERM"}
_KILLED = (137, 143)
# A JVM may take this long to become ready.
_SLOW_START = 300
_AT_START = 5
_OPENING = 30
_LAST_EVENTS = 8
_UNFINISHED = "It ends without an error: give {} a command that keeps running, or make it a Job."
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
                # The same pod starts now, so what it lacked has come, and nothing is to mend.
                if fault.kind == "crash" and _is_past_start(container):
                    fault.strength, fault.steps = "weak", []
        if container.is_running and not container.is_ready and (not fault or fault.has_passed):
            fault = _unready(namespace, workload, pod, container, logs, probes) or fault
        if fault and fault.is_vague and not fault.has_passed:
            fault = resolver_fault(namespace, workload, pod, container) or fault
        if fault:
            found.append(fault)
    found += filter(None, [lingering_fault(namespace, workload, pod)])
    # A sidecar that cannot start makes the application fail in turn.
    return min(found, key=lambda one: (one.has_passed, one.is_vague), default=None)


def _has_settled(namespace: Namespace, container: Container) -> bool:
    """It has outlived its last run by a good margin, or it has failed only once."""
    if not (container.is_ready and container.running_since):
        return False
    uptime = namespace.now - container.running_since
    margin = _AT_START if _is_past_start(container) else 30
    return container.restarts < 2 or uptime > 1.5 * (container.last_run or 0) + margin


def _is_past_start(container: Container) -> bool:
    """It used to end as it started, and now passes its readiness probe."""
    ended_at_start = container.last_run is not None and container.last_run < _AT_START
    return ended_at_start and container.is_ready and "readinessProbe" in container.spec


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
    if container.last_exit.get("reason") == "Unknown":
        statement = (
            f"{workload.subject(container)} ended unseen by its runtime, as in a restart of node "
            f"{pod.node}."
        )
        return Fault(workload, "other", "weak", statement, is_vague=True)
    words = ending_of(pod, container, logs)
    # What is killed from outside did not die of its last warning.
    is_killed = container.last_exit.get("exitCode") in _KILLED
    trouble = trouble_in(words, container) if words else None
    if is_killed and words and not (words.is_fatal or (trouble and trouble.kind == "oom")):
        words = trouble = None
    killers = [probe for probe in probes if probe.has_killed]
    if killers and not (words and (words.is_fatal or trouble)):
        probe = killers[0]
        return (
            probe.misdirected() or probe.mistimed() or _unhealthy(workload, pod, container, probe)
        )

    who, code = workload.subject(container), container.last_exit.get("exitCode")
    signal = f" ({_SIGNALS[code]})" if code in _SIGNALS else ""
    exits = "exits" if code is None else f"exits with code {code}{signal}"
    restarted = f"; it has been restarted {times(container.restarts)}" if container.restarts else ""
    if words is None:
        events = logs.last_run(pod, container)
        last = f', after "{events[-1].gist}"' if events else ""
        statement = f"{who} {exits}{last}{restarted}."
        previous = " --previous" if container.restarts and container.is_running else ""
        read = f"Read its log: `{workload.kubectl} logs {pod.name} -c {container.name}{previous}`."
        # The runtime may miss the kernel's OOM event, and then gives the reason as Error.
        if code == 137 and (cut := _memory_cut(namespace, workload, container)):
            statement += f" No probe killed it, and its memory limit was cut {cut}."
            step = f"Raise resources.limits.memory in {workload.reference}."
            return Fault(workload, "oom", "likely", statement, [step, read])
        step = _UNFINISHED.format(workload.reference) if code == 0 else read
        return Fault(workload, "crash", "likely", statement, [step], is_vague=True)
    if fault := early_start_fault(workload, pod, container, words):
        return fault

    statement = f"{who} {exits}: {quotation(words)}{restarted}."
    if trouble:
        sure = proved_if(trouble.is_certain)
        return Fault(workload, trouble.kind, sure, statement, [trouble.step], quoted=words.unfolded)
    is_of_another = complaint_in(words.gist) is not None
    where = "what it calls" if is_of_another else "the image"
    return Fault(
        workload,
        "crash",
        proved_if(words.is_fatal and not is_of_another),
        statement,
        [f"Mend what that error names, in the settings of {workload.reference} or in {where}."],
        quoted=words.unfolded,
        is_vague=is_of_another or not (words.is_fatal or words.has_exception),
    )


def _memory_cut(namespace: Namespace, workload: Workload, container: Container) -> str | None:
    """As "from 96Mi to 16Mi", if a rollout that has not yet worked lowered its limit."""
    rollout = untried_rollout_of(workload, namespace.now)
    before = rollout.container_before(container.name) if rollout else {}
    was, limit = (dig(one, "resources", "limits", "memory") for one in (before, container.spec))
    return f"from {was} to {limit}" if was and limit and quantity(limit) < quantity(was) else None


def _out_of_memory(
    namespace: Namespace, workload: Workload, pod: Pod, container: Container
) -> Fault:
    who, limit = workload.subject(container), dig(container.spec, "resources", "limits", "memory")
    shared = None if limit else dig(pod.spec, "resources", "limits", "memory")
    limit, whose = limit or shared, "its pod's" if shared else "its"
    where = f"at {whose} memory limit of {limit}"
    where = where if limit else f"with no limit of its own, on {pod.node}"
    lived = f", {span(container.last_run)} after it starts" if container.last_run else ""
    settings = " ".join(one.value for one in namespace.settings(container.spec))
    heap = f" Its JVM is given {said[0]}." if (said := re.search(r"-Xmx\w+", settings)) else ""
    restarted = f"; it has been restarted {times(container.restarts)}" if container.restarts else ""
    advice, size = "Raise the limit, or find what uses the memory", "--limits=memory=SIZE"
    step = edit_step(advice, workload, "resources", f"-c {container.name} {size}")
    statement = f"{who} is OOMKilled {where}{lived}{restarted}.{heap}"
    if shared:
        step = f"Raise the pod's spec.resources.limits.memory in {workload.reference}."
    if resize := condition(pod.item, "PodResizePending", "True"):
        statement += f' Its resize has not taken effect: "{resize.get("message", "")}".'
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
    namespace: Namespace,
    workload: Workload,
    pod: Pod,
    container: Container,
    logs: Logs,
    probes: list[Probe],
) -> Fault | None:
    uptime = namespace.now - (container.running_since or namespace.now)
    if container.is_init:
        if uptime < 60:
            return None
        statement = f"{workload.subject(container)} has not finished in {span(uptime)}."
        strength: Strength = "likely" if uptime > _SLOW_START else "weak"
        waiting = Fault(workload, "down", strength, statement, is_vague=True)
        _add_last_error(waiting, workload, pod, container, logs)
        return waiting
    for probe in probes:
        if fault := probe.misdirected():
            if uptime < _SLOW_START and fault.kind == "probe_port" and fault.strength != "proved":
                fault.is_vague = True
            # A program opens its ports and adds its paths one by one.
            if uptime < _OPENING and fault.strength != "proved" and not container.restarts:
                fault.strength, fault.steps = "weak", []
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
    # A command that fails for a reason that it gives is seldom waiting for a slow start.
    patience = 60 if probes[-1].program and '"no reason' not in fault.statement else _SLOW_START
    if fault.kind == "down" and uptime < patience and not was_ready:
        fault.strength = "weak"
    return fault


def _unhealthy(workload: Workload, pod: Pod, container: Container, probe: Probe) -> Fault:
    said = probe.said.partition(": ")[2].strip() or "no reason is given"
    restarted = f"; it has been restarted {times(container.restarts)}" if probe.has_killed else ""
    runs = f", which runs {probe.program}" if probe.program else ""
    statement = (
        f'{workload.subject(container)} fails its {probe.role} probe{runs} ("{said}"){restarted}.'
    )
    fault = Fault(workload, "down", "likely", statement, quoted=[probe.said], is_vague=True)
    # A database's probe runs a query, and passes on the answer.
    complaint = complaint_in(said) if is_server(container) else None
    if complaint and complaint.kind in ("connections", "read_only", "lock", "disk_full"):
        fault.kind, fault.is_vague = complaint.kind, False
    _add_last_error(fault, workload, pod, container, probe.logs)
    if probe.program and probe.said.partition(": ")[2].strip():
        fault.steps = [f"Mend what the probe checks, or its command in {workload.reference}."]
    return fault


def _add_last_error(
    fault: Fault, workload: Workload, pod: Pod, container: Container, logs: Logs
) -> None:
    """Of a container that runs and does not get ready."""
    last = logs.events(pod, container)[-_LAST_EVENTS:] if container.is_running else []
    errors = [one for one in last if one.is_error and not is_aside(one, workload.name)]
    if not (errors or (last and container.is_init)):
        fault.steps = [f"Read its log: `{workload.kubectl} logs {pod.name} -c {container.name}`."]
        return
    event = (errors or last)[-1]
    fault.statement += f" It logs {quotation(event)}."
    fault.quoted += event.unfolded
    fault.steps = [f"Mend what that line names, in {workload.reference} or in what it waits for."]
    if errors[1:] and fault.is_vague and (trouble := trouble_in(event, container)):
        fault.kind, fault.steps, fault.is_vague = trouble.kind, [trouble.step], False

"""Pods that run, and may well be ready, whose own log shows them to fail.

Nearly every service logs errors all day. So one counts only if it is new, and is felt: by the
alert, or by a caller that gets errors back.
"""

import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field

from domain.diagnosis import STRENGTHS, FaultKind, Strength
from domain.wording import span
from evidence.knowledge import built_in
from evidence.kubernetes.calls import Call
from evidence.kubernetes.causes.troubles import Trouble, is_server, trouble_in
from evidence.kubernetes.failures import is_of_a_dependency, quotation
from evidence.kubernetes.faults import CURRENT, RECENT, Fault, times
from evidence.kubernetes.rollouts import rollout_of
from evidence.kubernetes.survey import Survey
from evidence.kubernetes.workloads import Container, Pod, Workload
from evidence.logtext.asides import is_aside
from evidence.logtext.complaints import complaint_of
from evidence.logtext.events import Event
from evidence.logtext.levels import level_of

_FEWEST = 3
_MOST_EXAMINED = 60
# What a process runs out of. It fails whatever it is asked next.
_EXHAUSTION: tuple[FaultKind, ...] = (
    "oom",
    "disk_full",
    "file_descriptors",
    "connections",
    "memory",
)
_DEFECT = Trouble("errors", "Mend the code or the data that the error names.")
_OWN_POOL = Trouble(
    "connections", "Find what keeps the connections of its pool, or enlarge the pool."
)
# No request waits for a timer's work, and a request that is wrong is the client's mistake.
_HARMLESS = re.compile(
    r"\bschedul(?:ing|ed|er)|Quartz|(?:Not?Found|Validation|NotValid|Business|Biz|Unauthori[sz]ed"
    r"|Forbidden|AccessDenied|BadCredentials|Jwt|NotSupported)(?<!ClassNotFound)Exception"
)
# A call that failed in words that we do not know.
_OF_A_CALL = re.compile(r"(?i)https?://|socket|\bssl|connect|rpc error|\bIOException")
_UNCAUGHT = re.compile(r"(?i)threw exception|unhandled|uncaught|Exception (?:on /|in ASGI)|panic")


@dataclass
class _Series:
    """Errors of one sort in one pod's log."""

    pod: Pod
    trouble: Trouble
    # When the log begins, or the pod became ready if that was later.
    watched_since: float
    events: list[Event] = field(default_factory=list)

    @property
    def pause(self) -> float:
        """A silence this long is no chance."""
        gap = (self.events[-1].at - self.events[0].at) / max(1, len(self.events) - 1)
        return max(120, 5 * gap)

    @property
    def was_seen_to_begin(self) -> bool:
        return self.events[0].at - self.watched_since > self.pause


def logged_faults(survey: Survey, alerted_at: float) -> Iterator[Fault]:
    """At most one for each workload."""
    felt: defaultdict[Workload, list[Call]] = defaultdict(list)
    for call in survey.all_calls:
        for callee in call.callees if call.fails_anew(alerted_at) else ():
            felt[callee].append(call)
    for workload in survey.calls:
        faults = []
        for pod in filter(survey.logs.has, workload.active):
            if (main := pod.main) and main.is_running:
                events = survey.logs.events(pod, main)
                faults += _alarms(workload, pod, main, events)
                for series in _series_in(workload, pod, main, events):
                    faults += filter(None, [_judged(survey, workload, series, felt, alerted_at)])
        if faults:
            yield max(faults, key=lambda one: (STRENGTHS.index(one.strength), one.blocks_traffic))


def _alarms(workload: Workload, pod: Pod, main: Container, events: list[Event]) -> list[Fault]:
    """States that a server logs once as they begin, and once as they end."""
    software = built_in().recognised_in(main.spec.get("image", ""))
    found = []
    for line in software.lines if software else ():
        if not line.until or line.blames != "service":
            continue
        edges = (line.pattern, line.until)
        told = (one for one in events[::-1] if any(re.search(e, one.unfolded[0]) for e in edges))
        if (event := next(told, None)) and re.search(line.pattern, event.unfolded[0]):
            statement = f"{workload.name} {line.means}: {quotation(event)}."
            steps = [line.remedy.replace("{name}", workload.name)] if line.remedy else []
            fault = Fault(workload, line.kind, "likely", statement, steps, blocks_traffic=True)
            fault.quoted, fault.pods, fault.since = event.unfolded, [pod], event.at or None
            found.append(fault)
    return found


def _series_in(workload: Workload, pod: Pod, main: Container, events: list[Event]) -> list[_Series]:
    """The largest first."""
    dated = next((one.at for one in events if one.at), 0)
    ready_at = (pod.ready_changed_at or 0) if pod.is_ready else 0
    began = max(dated, ready_at, main.running_since or 0) if dated else 0
    # With no dates, only the end of a log shows what is still so.
    events = [one for one in events if one.at >= began] if dated else events[len(events) // 2 :]
    if is_server(main):
        errors = [one for one in events if one.is_error or level_of(one.unfolded[0]) != "info"]
    else:
        errors = [one for one in events if one.is_error or one.has_exception]
    if dated and errors[_MOST_EXAMINED:]:
        began = errors[-_MOST_EXAMINED].at
    found: dict[object, _Series] = {}
    for event in errors[-_MOST_EXAMINED:]:
        if trouble := _trouble_of(workload, main, event):
            sort = re.sub(r"\w*\d\w*", "", event.gist)[:60] if trouble is _DEFECT else trouble
            found.setdefault(sort, _Series(pod, trouble, began)).events.append(event)
    return sorted(found.values(), key=lambda one: -len(one.events))


def _trouble_of(workload: Workload, main: Container, event: Event) -> Trouble | None:
    if trouble := trouble_in(event, main):
        return trouble
    complaint = complaint_of(event)
    if complaint and complaint.kind == "connections" and not complaint.blames_dependency:
        return _OWN_POOL
    # A database logs the mistakes of its clients.
    if is_server(main) or is_of_a_dependency(event) or is_aside(event, workload.name):
        return None
    is_grave = event.has_exception or level_of(event.unfolded[0]) in ("error", "fatal")
    return (
        _DEFECT
        if is_grave and not _HARMLESS.search(f"{event.lines[0][:300]} {event.gist}")
        else None
    )


def _judged(
    survey: Survey,
    workload: Workload,
    series: _Series,
    felt: dict[Workload, list[Call]],
    alerted_at: float,
) -> Fault | None:
    trouble, first, last = series.trouble, series.events[0], series.events[-1]
    is_exhausted = trouble.kind in _EXHAUSTION and trouble is not _OWN_POOL
    callers = [
        call.caller
        for call in felt.get(workload, ())
        if is_exhausted or any(one.complaint.kind in ("errors", "slow") for one in call.failures)
    ]
    fewest = (1 if is_exhausted else 2) if callers else (2 if is_exhausted else _FEWEST)
    now = survey.home.now
    if len(series.events) < fewest or 0 < last.at < min(now - CURRENT, alerted_at):
        return None
    is_named = workload in survey.target.workloads and not survey.target.is_whole
    is_changed = _is_new(workload, series.pod, alerted_at)
    is_uncaught = bool(_UNCAUGHT.search(last.unfolded[0]))
    is_felt = bool(callers) or is_named
    if not (is_exhausted or is_felt or (is_changed and is_uncaught)):
        return None

    # The tail of a busy log does not reach back to the start, and only an alert's own path is
    # narrow enough to do without that.
    is_on_path = not survey.target.is_whole and (bool(callers) or is_uncaught)
    is_recent = is_on_path and (not first.at or first.at > alerted_at - CURRENT)
    is_new = (
        is_changed or is_recent or (series.was_seen_to_begin and first.at > alerted_at - RECENT)
    )
    # It may only be sent bad requests, or trip over the answer of what it calls.
    is_misused = not is_changed and any(
        _is_new(caller, pod, alerted_at) for caller in callers for pod in caller.ready[:1]
    )
    is_let_down = trouble is _DEFECT and (
        _OF_A_CALL.search(last.gist)
        or any(call.fails_anew(alerted_at) and call.callees for call in survey.calls[workload])
    )
    is_firm = is_exhausted or (is_new and not (is_let_down or (is_misused and trouble is _DEFECT)))

    within = f" in {span(last.at - first.at)}" if last.at > first.at else ""
    statement = (
        f"{workload.name} has logged {times(len(series.events))}{within}: {quotation(last)}."
    )
    if callers:
        statement += f" Calls to it from {callers[0].name} fail."
    strength: Strength = "likely" if is_firm else "weak"
    fault = Fault(workload, trouble.kind, strength, statement, [trouble.step], quoted=last.unfolded)
    is_dated = series.was_seen_to_begin or 0 < first.at < alerted_at - RECENT
    fault.pods, fault.since = [series.pod], first.at if is_dated else None
    fault.blocks_traffic, fault.is_vague = is_exhausted, trouble is _OWN_POOL
    # A JVM that has run out of memory may log nothing more.
    if last.at and now - last.at > 2 * series.pause and not (is_exhausted and callers):
        fault.until = last.at
    return fault


def _is_new(workload: Workload, pod: Pod, alerted_at: float) -> bool:
    rollout = rollout_of(workload)
    is_recent = rollout and rollout.at and rollout.at > alerted_at - RECENT
    return bool(rollout and is_recent and pod in rollout.new_pods)

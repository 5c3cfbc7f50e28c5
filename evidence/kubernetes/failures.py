"""The failed calls that a container's log shows, and whether it ended of one."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace

from domain.wording import cut
from evidence.kubernetes.faults import CURRENT
from evidence.kubernetes.logs import Logs
from evidence.kubernetes.servers import is_telemetry, product_called_in
from evidence.kubernetes.workloads import Container, Pod
from evidence.logtext.complaints import Complaint, complaint_in, complaint_of
from evidence.logtext.events import Event
from evidence.logtext.levels import level_of
from infra.settings.logs import ComplaintSettings

_FEWEST = 3
_MOST_EXAMINED = 60
# How far before its last words, in events and in seconds, a program may have met what ended it.
_LEAD_UP_EVENTS, _LEAD_UP_SECONDS = 12, 30
# A pool that has no connection to spare also speaks of connections and timeouts.
_CONNECTING = re.compile(
    r"(?i)\bdial|connect(?:ion)?\W{0,2}(?:e?timed? ?out)|connecting|(?:to|not|n't) connect"
    r"|connection (?:error|attempt|to \S+ timed)|waiting for connection|handshake"
)
_UNLISTED = re.compile(
    r"(?i)(?:no (?:instances?|servers) available for|not contain an instance for the"
    r"|not have available server for client:|unable to find instance for)"
    r"(?: service:?)? (?P<name>[a-z][\w-]{0,62})"
)
_OWN_BUG = re.compile(
    r"NoSuch(?:Method|Field|BeanDefinition)|NoClassDefFound|ClassNotFound|UnsupportedClassVersion"
    r"|not resolve placeholder|Cannot find module|\b(?:Syntax|Import|ModuleNotFound)Error\b"
)
_NULL = re.compile(r"nil pointer dereference|NullPointerException|properties of (?:null|undefined)")
_START = 60
_GIVES_UP = re.compile(r"(?i)(?:^|[\]:,.] )(?:aborting|exiting|giving up|shutting down)\W*$")


@dataclass
class Failure:
    """Errors of one kind that a pod goes on logging about one call."""

    pod: Pod
    complaint: Complaint
    events: list[Event]
    # Whether the container ended with it.
    is_fatal: bool
    # When the unbroken run of them began, if the log has dates.
    since: float | None = None

    @property
    def gist(self) -> str:
        return self.events[-1].gist

    @property
    def is_of_connecting(self) -> bool:
        """As against a request that got through, and was slow or refused."""
        kind = self.complaint.kind
        return kind in ("dns", "down") or (kind == "slow" and bool(_CONNECTING.search(self.gist)))

    @property
    def is_unlisted(self) -> bool:
        """A service registry knew of no pod to call, so no Service or address was tried."""
        return bool(_UNLISTED.search(self.gist))


def quotation(event: Event) -> str:
    """A framework's wrappers can be so long that the root cause would be cut off."""
    outer, _, root = event.gist.rstrip(".").partition("; caused by ")
    if root and outer.startswith(("at ", "... ")):  # the log was cut in the middle of the trace
        return f'"{root}"'
    return f'"{cut(outer, 120)}; caused by {root}"' if root else f'"{outer}"'


def ending_of(pod: Pod, container: Container, logs: Logs) -> Event | None:
    """Its last words, or the error just before them from which they follow."""
    words, run = logs.last_words(pod, container), logs.last_run(pod, container)
    at = next((n for n, event in enumerate(run) if event is words), 0)
    if not words or complaint_in(words.gist) or _OWN_BUG.search(words.gist):
        return words
    earlier = [
        event
        for event in reversed(run[max(0, at - _LEAD_UP_EVENTS) : at])
        if event.is_error and level_of(event.unfolded[0]) != "warn"
        if not (0 < event.at < words.at - _LEAD_UP_SECONDS or is_telemetry(event.gist))
    ]
    if _GIVES_UP.search(words.gist):
        return next((one for one in earlier if complaint_in(one.gist)), words)
    failed = (one for one in earlier if _is_of_a_call(_complaint(one, ())))
    # A client that could not be made is null to the code that goes on to use it.
    is_unset = _NULL.search(words.gist) and (container.last_run or 0) < _START
    return words if words.is_fatal and not is_unset else next(failed, words)


def failures_in(
    pod: Pod, container: Container, logs: Logs, added: Sequence[ComplaintSettings]
) -> list[Failure]:
    has_ended = bool(container.last_exit.get("exitCode")) and not container.is_ready
    words = ending_of(pod, container, logs) if has_ended else None
    if words and _OWN_BUG.search(words.gist):
        return []
    events = logs.events(pod, container)
    # With no dates, only the end of a log shows what is still so.
    recent = [one for one in events if one.at > logs.now - CURRENT]
    recent = recent if any(one.at for one in events) else events[len(events) // 2 :]
    # Some frameworks log a handler's exception as mere information.
    errors = [one for one in recent if one is not words and (one.is_error or one.has_exception)]
    errors = errors[-_MOST_EXAMINED:]
    found: dict[object, Failure] = {}
    for event in filter(None, [*errors, words]):
        if complaint := _complaint(event, added):
            failure = found.setdefault(_key(complaint), Failure(pod, complaint, [], is_fatal=False))
            failure.events.append(event)
            failure.is_fatal |= event is words
    failures = [one for one in found.values() if _matters(one, container, bool(words))]
    for failure in failures:
        failure.since = _onset(failure, events, added)
    return failures


def _matters(failure: Failure, container: Container, has_last_words: bool) -> bool:
    last = failure.events[-1]
    if container.is_ready:
        was_starting = 0 < last.at < (failure.pod.ready_changed_at or 0) and failure.pod.is_ready
        return len(failure.events) >= _FEWEST and not was_starting
    # One warning, and then death of something else: it went on without that.
    was_borne = has_last_words and level_of(last.unfolded[0]) == "warn"
    return failure.is_fatal or len(failure.events) > 1 or not was_borne


def _is_of_a_call(complaint: Complaint | None) -> bool:
    return bool(complaint and (complaint.host or complaint.engine))


def _complaint(event: Event, added: Sequence[ComplaintSettings]) -> Complaint | None:
    complaint = complaint_of(event, added)
    if complaint and complaint.is_relayed:
        return None
    if unlisted := _UNLISTED.search(event.gist):
        return Complaint("errors", True, unlisted["name"].lower(), None, None)
    if not complaint or complaint.host:
        return complaint
    return replace(complaint, engine=complaint.engine or product_called_in(event))


def _key(complaint: Complaint | None) -> object:
    return complaint and (complaint.kind, complaint.host or complaint.engine)


def _onset(
    failure: Failure, events: list[Event], added: Sequence[ComplaintSettings]
) -> float | None:
    since = failure.events[0].at
    for event in reversed(events):
        if event.at < since - CURRENT:
            break
        # One a minute is enough to follow them back.
        is_earlier = event.at < since - 60 and (event.is_error or event.has_exception)
        if is_earlier and _key(_complaint(event, added)) == _key(failure.complaint):
            since = event.at
    return since or None

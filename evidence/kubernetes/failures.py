"""The failed calls that a container's log shows, and whether it ended of one."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import pairwise

from domain.wording import cut
from evidence import knowledge
from evidence.kubernetes.causes.troubles import trouble_in
from evidence.kubernetes.faults import CURRENT
from evidence.kubernetes.logs import Logs
from evidence.kubernetes.requests import failed_request
from evidence.kubernetes.servers import is_telemetry, product_called_in
from evidence.kubernetes.workloads import Container, Pod
from evidence.logtext.asides import is_aside
from evidence.logtext.complaints import Complaint, complaint_in, complaint_of
from evidence.logtext.events import Event
from evidence.logtext.levels import level_of
from infra.settings.logs import ComplaintSettings

_FEWEST = 3
# A server does not give these answers by chance, and two long traces may fill a log's tail.
_REFUSALS = ("connections", "read_only", "credentials", "disk_full")
_MOST_EXAMINED = 60
# As a complaint's engine: a relational database, by a driver that does not say which.
ANY_SQL = "sql"
_SQL = re.compile(r"\bjava\.sql\.|\bJDBC|\bHikari|SQLSTATE|SQLException|sqlalchemy")
# How far before its last words, in events and in seconds, a program may have met what ended it.
_LEAD_UP_EVENTS, _LEAD_UP_SECONDS = 12, 30
# How many events a program may log as it tidies up, and how long it may wait before it gives up.
_TIDYING_EVENTS, _WAITING_SECONDS = 60, 150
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
        is_late = kind == "slow" and bool(knowledge.words("connecting").search(self.gist))
        return kind in ("dns", "down") or is_late

    @property
    def route(self) -> tuple[str, ...]:
        """The first words of the path that was asked for, where no host is named."""
        return _route(self.complaint, self.events[-1])

    @property
    def got_through(self) -> bool:
        """Whatever is wrong, the address is not."""
        is_awaited = self.complaint.kind == "slow" and "read timed out" in self.gist.lower()
        return is_awaited or bool(re.search(r"\b500\b", self.gist) and failed_request(self.gist))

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
    """Its last words, or the error before them from which they follow."""
    run = logs.last_run(pod, container)
    late = [one for one in run[-_TIDYING_EVENTS:] if one.at >= run[-1].at - _WAITING_SECONDS]
    words = _analysed(late) or logs.last_words(pod, container)
    if words is None or not (words.is_fatal or level_of(words.unfolded[0]) == "error"):
        # A line that only sounds like trouble, as many do at a shutdown, gives way to an error.
        tidied = [one for one in late if one.at >= run[-1].at - _LEAD_UP_SECONDS]
        graded = (one for one in tidied[::-1] if level_of(one.unfolded[0]) in ("error", "fatal"))
        is_telling = words and (words.has_exception or complaint_in(words.gist))
        words = words if is_telling else next(filter(_is_its_own, graded), words)
    if not words or trouble_in(words, container) or _OWN_BUG.search(words.gist):
        return words
    said = complaint_in(words.gist)
    if not (words.has_exception or _is_of_a_call(said)):
        # "Timed out" or "exiting" is said last, and the reason before.
        reasons = (one for one in late[::-1] if one.is_error and trouble_in(one, container))
        if reason := next((one for one in reasons if _is_heeded(one, words)), None):
            return reason
    if said:
        return words
    at = next((n for n, event in enumerate(run) if event is words), 0)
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


def _analysed(events: list[Event]) -> Event | None:
    """Spring Boot prints no exception for a failure that it knows, but a description."""
    pairs = pairwise(events)
    told = next((one for title, one in pairs if title.lines[0] == "Description:"), None)
    return told and Event(told.at, [f"FATAL {told.lines[0]}", *told.lines[1:]])


def _is_its_own(event: Event) -> bool:
    return not is_aside(event, "")


def _is_heeded(reason: Event, words: Event) -> bool:
    """A program goes on after a mere warning, unless it then waits in vain."""
    said = complaint_in(words.gist)
    if said:
        return said.kind == "slow"
    return level_of(reason.unfolded[0]) != "warn" and reason.at >= words.at - _LEAD_UP_SECONDS


def failures_in(
    pod: Pod, container: Container, logs: Logs, added: Sequence[ComplaintSettings]
) -> list[Failure]:
    has_ended = bool(container.last_exit.get("exitCode")) and not container.is_ready
    words = ending_of(pod, container, logs) if has_ended else None
    if words and (_OWN_BUG.search(words.gist) or trouble_in(words, container)):
        return []
    events = logs.events(pod, container)
    # With no dates, only the end of a log shows what is still so.
    recent = [one for one in events if one.at > logs.now - CURRENT]
    recent = recent if any(one.at for one in events) else events[len(events) // 2 :]
    # Some frameworks log a handler's exception as mere information.
    errors = [one for one in recent if one is not words and _is_failure(one)]
    errors = errors[-_MOST_EXAMINED:]
    found: dict[object, Failure] = {}
    for event in filter(None, [*errors, words]):
        if complaint := _complaint(event, added):
            new = Failure(pod, complaint, [], is_fatal=False)
            failure = found.setdefault(_key(complaint, event), new)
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
        fewest = 2 if failure.complaint.kind in _REFUSALS else _FEWEST
        return len(failure.events) >= fewest and not was_starting
    # One warning, and then death of something else: it went on without that.
    was_borne = has_last_words and level_of(last.unfolded[0]) == "warn"
    return failure.is_fatal or len(failure.events) > 1 or not was_borne


def _is_of_a_call(complaint: Complaint | None) -> bool:
    return bool(complaint and (complaint.host or complaint.engine))


def is_of_a_dependency(event: Event) -> bool:
    return bool(complaint_of(event) or _complaint(event, ()))


def _is_failure(event: Event) -> bool:
    return event.is_error or event.has_exception or bool(failed_request(event.unfolded[0]))


def _complaint(event: Event, added: Sequence[ComplaintSettings]) -> Complaint | None:
    complaint, gist = complaint_of(event, added), event.gist
    is_relayed = complaint and complaint.is_relayed
    if not is_relayed and (unlisted := _UNLISTED.search(gist)):
        return Complaint("errors", True, unlisted["name"].lower(), None, None)
    is_open = not complaint or is_relayed or (complaint.kind == "errors" and not complaint.host)
    if is_open and (asked := failed_request(gist) or failed_request(event.unfolded[0])):
        return Complaint("errors", True, asked.host, None, None)
    if not complaint or is_relayed:
        return None
    if complaint.host:
        return complaint
    engine = (
        complaint.engine or product_called_in(event) or (ANY_SQL if _SQL.search(gist) else None)
    )
    return replace(complaint, engine=engine)


def _route(complaint: Complaint, event: Event) -> tuple[str, ...]:
    if complaint.kind != "errors" or complaint.host or complaint.engine:
        return ()
    asked = failed_request(event.gist) or failed_request(event.unfolded[0])
    return asked.route if asked else ()


def _key(complaint: Complaint | None, event: Event) -> object:
    whom = complaint and (complaint.host or complaint.engine or _route(complaint, event))
    return complaint and (complaint.kind, whom)


def _onset(
    failure: Failure, events: list[Event], added: Sequence[ComplaintSettings]
) -> float | None:
    since, key = failure.events[0].at, _key(failure.complaint, failure.events[0])
    for event in reversed(events):
        if event.at < since - CURRENT:
            break
        # One a minute is enough to follow them back.
        is_earlier = event.at < since - 60 and _is_failure(event)
        if is_earlier and _key(_complaint(event, added), event) == key:
            since = event.at
    return since or None

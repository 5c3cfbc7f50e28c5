"""Puts spans together as requests, and works out the time that each span itself took."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field
from operator import itemgetter

from evidence.traces.peers import peer_of
from evidence.traces.spans import Span

_ASYNCHRONOUS = ("producer", "consumer")


@dataclass(slots=True, eq=False)
class Step:
    """A span in its place in a request."""

    span: Span
    visit: "Visit"
    # Seconds in which no child was running. For a call, it is the gap between the client's span
    # and the server's: the network, or a queue in front of the server.
    own: float
    # The part of it that the request waited for, from 0 to 1. Parallel spans count once.
    weight: float
    # The server's span, if this span is a call that was answered.
    answer: Span | None
    # It failed, and none of its children did.
    begins_error: bool
    has_children: bool
    # Whom it called, if that is known, whether or not there is an answer.
    target: str | None
    # The target has no spans of its own, as a database, a broker or a third party has none.
    is_outside: bool = False

    @property
    def callee(self) -> str | None:
        return self.answer.service if self.answer else None


@dataclass(slots=True, eq=False)
class Visit:
    """One service's part in a request: the span that came in, and its descendants there."""

    entry: Span
    # The span of the whole request, at the alerted service or at the edge of the system.
    request: Span
    caller: "Visit | None" = None
    steps: list[Step] = field(default_factory=list)
    calls: list["Visit"] = field(default_factory=list)

    @property
    def endpoint(self) -> tuple[str, str]:
        route = self.entry.attributes.get("http.route", "")
        name = self.entry.name
        return self.entry.service, name if route in name else f"{name} {route}"


def visits_of(spans: Iterable[Span], alerted: str | None = None) -> list[Visit]:
    """With `alerted`, only its requests are kept, each from the span where it entered."""
    traces: defaultdict[str, dict[str, Span]] = defaultdict(dict)
    for span in spans:
        traces[span.trace][span.id] = span
    visits: list[Visit] = []
    for trace in traces.values():
        roots, children = _tree(trace)
        while roots:
            root = roots.pop()
            if alerted in (None, root.service):
                _walk(root, children, visits)
            else:
                roots += children.get(root.id, ())
    _address([step for visit in visits for step in visit.steps if step.span.attributes], visits)
    return visits


def calls_in(spans: Iterable[Span]) -> set[tuple[str, str]]:
    """Caller and callee. A database or an outside service counts if the client's span names it."""
    by_id = {(span.trace, span.id): span for span in spans}
    calls, answered = set(), set()
    for span in by_id.values():
        parent = by_id.get((span.trace, span.parent))
        if parent and parent.service != span.service:
            calls.add((parent.service, span.service))
            answered.add(parent)
    peers = ((span, peer_of(span)) for span in by_id.values() if span not in answered)
    return calls | {(span.service, peer) for span, peer in peers if peer}


def _address(steps: list[Step], visits: list[Visit]) -> None:
    """Give a target to calls with no answer. Those with one show who is behind a host's name."""
    calls = [(step, peer) for step in steps if (peer := peer_of(step.span))]
    behind = defaultdict(set)
    for step, peer in calls:
        if step.callee:
            behind[peer].add(step.callee)
    traced = {visit.entry.service for visit in visits}
    for step, peer in calls:
        if step.answer or (step.has_children and step.span.kind != "producer"):
            continue
        if peer not in behind:
            step.target, step.is_outside = peer, peer not in traced
        elif len(behind[peer]) == 1:
            [step.target] = behind[peer]


def _tree(trace: dict[str, Span]) -> tuple[list[Span], dict[str, list[Span]]]:
    """A span whose parent was lost goes under the shortest span that was running around it."""
    children: defaultdict[str, list[Span]] = defaultdict(list)
    roots, orphans = [], set()
    for span in trace.values():
        if span.parent in trace and span.parent != span.id:
            children[span.parent].append(span)
        elif span.parent.strip("0"):
            orphans.add(span)
        else:
            roots.append(span)
    running: list[Span] = []
    for span in sorted(trace.values(), key=lambda s: (s.start, -s.end)) if orphans else ():
        while running and running[-1].end < span.end:
            running.pop()
        if span in orphans:
            (children[running[-1].id] if running else roots).append(span)
        running.append(span)
    return roots, children


def _walk(root: Span, children: dict[str, list[Span]], visits: list[Visit]) -> None:
    visits.append(Visit(root, root))
    waiting = [(root, visits[-1], 1.0)]
    while waiting:
        span, visit, weight = waiting.pop()
        below = children.get(span.id, [])
        own, answer = span.duration, None
        for child, waited in _waits(span, below) if below else ():
            own -= waited
            inner = visit
            if child.service != span.service:
                inner = Visit(child, visit.request, visit)
                visits.append(inner)
                visit.calls.append(inner)
            waiting.append((child, inner, weight * waited / max(child.duration, waited, 1e-9)))
        if below and _is_call(span, below, visit):
            answer = below[-1]
        begins = span.error is not None and all(child.error is None for child in below)
        target = answer.service if answer else None
        step = Step(span, visit, max(0.0, own), weight, answer, begins, bool(below), target)
        visit.steps.append(step)


def _is_call(span: Span, children: list[Span], visit: Visit) -> bool:
    """A client has several answers when a proxy or its own library tried again."""
    if span.kind != "client" and (span.kind or span is visit.entry or len(children) > 1):
        return False
    first = children[0]
    if first.service == span.service or first.parent != span.id:
        return False
    return len(children) == 1 or all(child.service == first.service for child in children)


def _waits(parent: Span, children: list[Span]) -> list[tuple[Span, float]]:
    """For how long the parent waited on each child. An overlap goes to the one that ended last."""
    placed = []
    for child in children:
        took = child.duration
        start, end = child.start, child.start + took
        if child.service != parent.service and child.kind not in _ASYNCHRONOUS:
            # A server works within its client's span, so what sticks out is clock skew.
            start = max(parent.start, min(start, parent.end - took))
            end = start + took
        placed.append((end, start, child))
    waits, cursor = [], parent.end
    for end, start, child in sorted(placed, key=itemgetter(0), reverse=True):
        start = max(start, parent.start)
        if child.kind == "consumer" and child.service != parent.service:
            waits.append((child, 0.0))
            continue
        waits.append((child, max(0.0, min(end, cursor) - start)))
        cursor = min(cursor, start)
    return waits

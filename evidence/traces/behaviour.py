"""Finds requests that take another way through the code, though no span is marked as failed.

A handler that throws or returns early skips the calls and log lines that used to follow, or logs
an error. One that loops makes the same call many times over.
"""

import operator
import re
from collections import Counter, defaultdict
from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache, partial
from itertools import starmap
from typing import Literal, NamedTuple

from domain.diagnosis import FaultKind
from domain.exhibits import BarPair
from domain.statistics import chance_of_rise
from domain.wording import amount, clipped
from evidence.traces.lines import statement_of
from evidence.traces.peers import was_served
from evidence.traces.requests import Visit
from evidence.traces.samples import CHANCE, FEWEST_REQUESTS, Culprit, Sides
from evidence.traces.wording import duration, possessive

# A mark has stopped, or multiplied, when its rate has changed by this factor.
_FACTOR = 2
# It is good news when these stop.
_TROUBLE = re.compile(r"error|exception|fail|retry", re.IGNORECASE)

_Sort = Literal["span", "call", "unanswered", "line", "error"]
_How = Literal["stopped", "logged", "multiplied", "spread"]


class _Mark(NamedTuple):
    """Something that a service did while handling a request."""

    sort: _Sort
    name: str


@dataclass(eq=False)
class _Change:
    how: _How
    mark: _Mark
    visits: Sides[Visit]
    # The visits, of either side, that behave in the new way.
    odd: Sides[Visit]
    chance: float
    # How many of the later visits it has changed.
    changed: float

    @property
    def service(self) -> str:
        return self.visits.after[0].entry.service


def changed_services(visits: Sides[Visit], mask: Callable[[str], str]) -> list[Culprit]:
    """The one where the change begins first."""
    endpoints = [own for own in visits.by(lambda visit: visit.endpoint).values() if all(own)]
    steps = (step for visit in visits.before for step in visit.steps)
    calling = {(step.span.service, step.span.name) for step in steps if step.answer}
    marks = {visit: _marks(visit, calling) for own in endpoints for side in own for visit in side}
    logged = _while_logged(visits).by(lambda visit: visit.endpoint).values()
    tried = [one for own in endpoints for one in _changes(own, marks, ("span", "call"))]
    tried += [one for own in logged if all(own) for one in _changes(own, marks, ("line", "error"))]
    found = sorted((one for one in tried if one.chance < CHANCE), key=lambda one: one.chance)
    origins = [one for one in found if not any(_explains(other, one) for other in found)]
    culprits: dict[str, Culprit] = {}
    for change in origins:
        is_clear = change.chance * len(endpoints) < CHANCE
        culprit = _culprit(change, marks, is_clear, mask)
        culprits.setdefault(culprit.service, culprit)
    return list(culprits.values())


def _while_logged(visits: Sides[Visit]) -> Sides[Visit]:
    """Logs are read up to a limit, so a line is missing only between others of its service."""
    kept = Sides[Visit]([], [])
    for side, own in zip(visits, kept, strict=True):
        times = defaultdict(list)
        for visit in side:
            if any(step.span.lines for step in visit.steps):
                times[visit.entry.service].append(visit.entry.start)
        covered = {service: (min(known), max(known)) for service, known in times.items()}
        for visit in side:
            first, last = covered.get(visit.entry.service, (0, -1))
            # A service that logs nothing but errors is silent until there are some.
            if first <= visit.entry.start <= last or (side is visits.before and last < 0):
                own.append(visit)
    return kept


def _marks(visit: Visit, calling: set[tuple[str, str]]) -> Counter[_Mark]:
    marks: list[tuple[_Sort, str]] = [("call", call.entry.service) for call in visit.calls]
    for step in visit.steps:
        if not step.answer and step.span is not visit.entry:
            is_call = (step.span.service, step.span.name) in calling
            # When only the callee's spans are lost, this takes the place of the call's own mark.
            marks.append(("unanswered" if is_call else "span", step.span.name))
        for name, is_error in map(statement_of, step.span.lines):
            marks.append(("error" if is_error else "line", name))
    return _counted(tuple(marks))


@lru_cache(maxsize=256)
def _counted(marks: tuple[tuple[_Sort, str], ...]) -> Counter[_Mark]:
    """Most visits do the same few things, so they share one count."""
    return Counter(starmap(_Mark, marks))


def _changes(
    visits: Sides[Visit], marks: dict[Visit, Counter[_Mark]], sorts: tuple[str, str]
) -> list[_Change]:
    seen = [Counter(mark for visit in side for mark in marks[visit]) for side in visits]
    sizes = [len(side) for side in visits]
    requests = [len({visit.request for visit in side}) for side in visits]
    rates = {mark: [seen[n][mark] / sizes[n] for n in (0, 1)] for mark in seen[0] | seen[1]}
    gained = {
        sort: sum(max(0, new - old) for mark, (old, new) in rates.items() if mark.sort == sort)
        for sort in ("span", "call", "unanswered", "line")
    }
    gained["call"] += gained["unanswered"]
    changes = []

    def note(how: _How, mark: _Mark, is_odd: Callable[[int], bool]) -> None:
        odd = Sides(*([v for v in side if is_odd(marks[v][mark])] for side in visits))
        old, new = (len(odd[n]) / sizes[n] for n in (0, 1))
        if new * requests[1] >= FEWEST_REQUESTS:
            chance = chance_of_rise(old * requests[0], requests[0], new * requests[1], requests[1])
            changes.append(_Change(how, mark, visits, odd, chance, (new - old) * sizes[1]))

    for mark, (old, new) in rates.items():
        if mark.sort not in sorts:
            continue
        if mark.sort == "error":
            if new >= _FACTOR * old:
                note("logged", mark, lambda count: count > 0)
        elif new <= old / _FACTOR:
            # Where something else has taken its place, it is the mix of requests that changed.
            if gained[mark.sort] < (old - new) / 2 and not _TROUBLE.search(mark.name):
                note("stopped", mark, lambda count: count == 0)
        elif mark.sort != "line" and old:
            usual = sum(marks[visit][mark] for visit in visits.before) / seen[0][mark]
            if sum(marks[visit][mark] for visit in visits.after) >= _FACTOR * usual * seen[1][mark]:
                note("multiplied", mark, partial(operator.le, _FACTOR * usual))
            elif mark.sort == "span" and new >= _FACTOR * old and _is_slower(visits):
                note("spread", mark, lambda count: count > 0)
    return changes


def _took(visits: Sides[Visit]) -> list[float]:
    return [sum(visit.entry.duration for visit in side) / len(side) for side in visits]


def _is_slower(visits: Sides[Visit]) -> bool:
    before, after = _took(visits)
    return after >= 1.5 * before


def _explains(inner: _Change, outer: _Change) -> bool:
    """Whether most of the visits that `outer` changed had called one that `inner` changed."""
    if inner.service == outer.service or outer.how == "multiplied" or inner.how == "spread":
        return False
    odd = set(inner.odd.after)
    reached = sum(_reaches(visit, odd) for visit in outer.odd.after)
    return min(reached, inner.changed * 2) >= outer.changed / 2


def _reaches(visit: Visit, others: set[Visit]) -> bool:
    waiting = list(visit.calls)
    while waiting:
        if (call := waiting.pop()) in others:
            return True
        waiting += call.calls
    return False


def _last_callee(change: _Change) -> str | None:
    """The service after whose answer the visits now end, though they used to go on."""

    def last(visit: Visit) -> str | None:
        return max(visit.calls, key=lambda c: c.entry.start).entry.service if visit.calls else None

    before, after = (Counter(map(last, side)) for side in change.visits)
    scale = len(change.visits.after) / len(change.visits.before)
    callee = max(after, key=lambda name: after[name] - before[name] * scale)
    return callee if after[callee] - before[callee] * scale >= change.changed / 2 else None


def _culprit(
    change: _Change, marks: dict[Visit, Counter[_Mark]], is_clear: bool, mask: Callable[[str], str]
) -> Culprit:
    mark, visits = change.mark, change.visits
    service, endpoint = visits.after[0].endpoint
    where = f"{possessive(service)} {endpoint}"
    what = {
        "call": f"calls {mark.name}",
        "span": f"runs {mark.name}",
    }.get(mark.sort) or f'logs "{_example(mark, visits, mask)}"'
    if change.how == "multiplied":
        values = [sum(marks[visit][mark] for visit in side) / len(side) for side in visits]
        took = _took(visits)
        is_clear &= _is_slower(visits)
        statement = (
            f"{where} {what} {amount(values[1])} times a request, up from {amount(values[0])} "
            f"({duration(took[0])} → {duration(took[1])})"
        )
    else:
        counts = [sum(mark in marks[visit] for visit in side) for side in visits]
        values = [100 * count / len(side) for count, side in zip(counts, visits, strict=True)]
        statement = (
            f"{where} {what} in {counts[1]} of {len(visits.after)} requests, "
            f"against {counts[0]} of {len(visits.before)} before"
        )
    if change.how == "stopped" and mark.sort == "call" and (callee := _last_callee(change)):
        # Either the answer was an error or the handler broke on it; the spans cannot say which.
        service, is_clear = callee, False
        statement = f"Requests now end after an answer from {callee}: {statement}"
    if change.how == "spread":
        # A cache that has gone cold looks like this, but so does another mix of requests.
        is_clear = False
    elif change.how != "multiplied":
        is_clear &= 2 * sum(map(_is_told_by_status, change.odd.after)) <= len(change.odd.after)
    unit = "" if change.how == "multiplied" else "%"
    bars = [BarPair(label=what, unit=unit, values=[round(v, 1) for v in values])]
    bad = [visit.steps[0] for side in change.odd for visit in side]
    among = Sides(*([visit.steps[0] for visit in side] for side in visits))
    kind: FaultKind = "slow" if change.how in ("multiplied", "spread") else "errors"
    culprit = Culprit(service, kind, is_clear, statement, None, bars, bad, among, endpoint)
    culprit.explains.add("latency" if kind == "slow" else "errors")
    return culprit


def _is_told_by_status(visit: Visit) -> bool:
    """A marked error shows where it began. A warm cache skips work too, and fails nobody."""
    return was_served(visit.request) or any(step.span.error is not None for step in visit.steps)


def _example(mark: _Mark, visits: Sides[Visit], mask: Callable[[str], str]) -> str:
    steps = (step for visit in (*visits.after, *visits.before) for step in visit.steps)
    lines = (line for step in steps for line in step.span.lines)
    line = mask(next(line for line in lines if statement_of(line)[0] == mark.name))
    return clipped(line[max(0, line.find(mark.name)) :], 120)

"""Compares requests from before and after an onset, and finds the services that differ."""

import math
from bisect import bisect_left
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from functools import cache

from domain.errors import BadInput
from evidence.traces.attributes import set_apart
from evidence.traces.behaviour import changed_services
from evidence.traces.failures import failing_services
from evidence.traces.peers import gives_no_reason, timed_out, was_cancelled
from evidence.traces.requests import Step, Visit, visits_of
from evidence.traces.samples import FEWEST_REQUESTS, Culprit, Sides, operations, requests_in
from evidence.traces.spans import Span
from evidence.traces.timing import slow_services

_MOST_CULPRITS = 3
# Of fewer requests on either side, nothing can be said.
_SMALLEST_SIDE = 5
# Unless the alert is older, this part of the sample is taken to show the trouble.
_LATEST = 0.15


@dataclass(frozen=True)
class TraceComparison:
    # The clear ones first.
    culprits: list[Culprit]
    # How many were compared, before and after.
    requests: tuple[int, int]

    @property
    def is_clear(self) -> bool:
        return any(culprit.is_clear for culprit in self.culprits)


def compare(
    spans: Sequence[Span],
    at: float,
    alerted: str | None,
    symptoms: Collection[str] = (),
    mask: Callable[[str], str] = str,
) -> TraceComparison:
    """`symptoms` are those that the alert speaks of. Raises BadInput if there are too few spans."""
    visits = visits_of(spans, alerted)
    starts = sorted(request.start for request in {visit.request for visit in visits})
    if len(starts) < 2 * _SMALLEST_SIDE:
        raise BadInput(f"{len(starts)} traced requests are too few to compare")

    alert = min(at, starts[-max(_SMALLEST_SIDE, round(_LATEST * len(starts)))])
    if alert < starts[_SMALLEST_SIDE]:
        raise BadInput("there are too few traced requests from before the alert")

    @cache
    def split(earlier: int) -> TraceComparison:
        sides = Sides[Visit]([], [])
        for visit in visits:
            sides[visit.request.start >= starts[earlier]].append(visit)
        culprits = _culprits(sides, alert, alerted, symptoms, mask)
        return TraceComparison(culprits, (earlier, len(starts) - earlier))

    # An alert is late, so the trouble may have spoilt what is taken for the usual.
    latest = bisect_left(starts, alert)
    first = guess = split(latest)
    if not first.is_clear:
        guess = split(min(latest, max(_SMALLEST_SIDE, len(starts) // 4)))
    onset = bisect_left(starts, guess.culprits[0].since) if guess.culprits else latest
    refined = split(min(latest, max(_SMALLEST_SIDE, onset)))
    # A lead too is told from its own onset, but none is looked for by moving the onset.
    is_same = _lead(refined) == _lead(first) is not None and not first.is_clear
    return next((one for one in (refined, guess) if one.is_clear), refined if is_same else first)


def _lead(comparison: TraceComparison) -> str | None:
    return comparison.culprits[0].service if comparison.culprits else None


def _culprits(
    visits: Sides[Visit],
    alert: float,
    whose: str | None,
    symptoms: Collection[str],
    mask: Callable[[str], str],
) -> list[Culprit]:
    steps = operations(visits)
    # What was over before the alert does not explain it.
    slow, failing, changed = (
        [one for one in found if _bad_since(one, alert)]
        for found in (
            slow_services(visits, steps, whose),
            failing_services(steps, whose, mask),
            changed_services(visits, mask),
        )
    )
    # A caller that gives up waiting has the error, but not the fault.
    if slow and slow[0].is_clear:
        waiting = [one for one in failing if _waits_on(one, slow[0])]
        if failing and failing[0] in waiting:
            slow[0].explains |= failing[0].explains
        failing = [one for one in failing if one not in waiting]
    # Nor has one that tries a failed call again, though it takes the time.
    for one in (*slow, *changed) if failing else ():
        if one.kind == "slow" and _retries(one, failing[0]):
            failing[0].explains |= one.explains if one.is_clear else set()
            one.explains.clear()

    def fits(culprit: Culprit) -> bool:
        return not culprit.explains.isdisjoint(symptoms or culprit.explains)

    # A clear difference, then a changed way through the code, then what is merely slower.
    rerouted = {one.service for one in changed if one.is_clear}
    felt_slow = [one for one in slow if one.share is not None and one.service not in rerouted]
    changed.sort(key=lambda one: not (slow and one.service == slow[0].service in rerouted))
    found = [*failing, *felt_slow, *changed, *(one for one in slow if one not in felt_slow)]
    found.sort(key=lambda one: (not fits(one), not one.is_clear))
    best: dict[str, Culprit] = {}
    for one in found:
        if one.service not in best and len(best) < _MOST_CULPRITS:
            one.is_clear &= _bad_since(one, alert) >= FEWEST_REQUESTS
            phrase, went_well = ("", True) if one.residents else set_apart(one, mask)
            one.statement += f", {phrase}" if phrase else ""
            one.is_clear &= went_well or one.kind != "slow"
            best[one.service] = one
    return list(best.values())


def _bad_since(culprit: Culprit, moment: float) -> int:
    return requests_in(step for step in culprit.bad if step.visit.request.start >= moment)


def _waits_on(failing: Culprit, slow: Culprit) -> bool:
    def ran_out_of_time(step: Step) -> bool:
        span = step.span
        if step.has_children:
            return (
                bool(step.answer) or timed_out(span) or was_cancelled(span) or gives_no_reason(span)
            )
        # A deadline that was spent earlier in the request fails the next call at once.
        return timed_out(span) and "latency" not in failing.explains

    delayed = {step.visit.request for step in slow.bad}
    failed = filter(ran_out_of_time, failing.bad)
    return 2 * sum(step.visit.request in delayed for step in failed) > len(failing.bad)


def _retries(slow: Culprit, failing: Culprit) -> bool:
    failed = {step.visit.request for step in failing.bad}
    visits = {step.visit for step in slow.bad if step.visit.request.start >= slow.since}
    own = (v for v in visits if v.entry.service == slow.service and v.request in failed)
    return slow.service != failing.service and 2 * sum(map(_tries_again, own)) > len(visits)


def _tries_again(visit: Visit) -> bool:
    spans = [step.span for step in visit.steps]
    ended = {
        span.name: span.end
        for span in sorted(spans, key=lambda s: -s.end)
        if span.error is not None
    }
    return any(span.start >= ended.get(span.name, math.inf) for span in spans)

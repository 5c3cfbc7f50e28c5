"""Compares requests from before and after an onset, and picks what explains the difference."""

from bisect import bisect_left
from collections import Counter
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, replace
from functools import cache

from domain.errors import BadInput
from domain.wording import listed
from evidence.traces.attributes import set_apart
from evidence.traces.behaviour import changed_services
from evidence.traces.failures import failing_services
from evidence.traces.requests import Visit, visits_of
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
    # Best first. Only the first can be clear.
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
    return next((one for one in (refined, guess) if one.is_clear), first)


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
            slow_services(steps, whose),
            failing_services(steps, whose, mask),
            changed_services(visits, mask),
        )
    )
    if node := _shared_node(failing, visits, alert) or _shared_node(slow, visits, alert):
        return [node]
    # A caller that gives up waiting has the error, but not the fault.
    times_out = bool(slow and failing and slow[0].is_clear and _waits_on(failing[0], slow[0]))
    if times_out:
        failing = failing[1:]

    def fits(culprit: Culprit) -> bool:
        felt = {"slow": {"latency"}, "errors": {"errors"}}.get(culprit.kind, symptoms)
        return not symptoms or times_out or any(symptom in felt for symptom in symptoms)

    # A clear difference, then a changed way through the code, then what is merely slower.
    rerouted = {one.service for one in changed if one.is_clear}
    felt_slow = [one for one in slow if one.share is not None and one.service not in rerouted]
    changed.sort(key=lambda one: not (slow and one.service == slow[0].service in rerouted))
    found = [*failing, *felt_slow, *changed, *(one for one in slow if one not in felt_slow)]
    found.sort(key=lambda one: (not fits(one), not one.is_clear))
    best: dict[str, Culprit] = {}
    for one in found:
        if one.service not in best and len(best) < _MOST_CULPRITS:
            one.is_clear &= not best and fits(one) and _bad_since(one, alert) >= FEWEST_REQUESTS
            if phrase := set_apart(one, mask):
                one.statement += f", {phrase}"
            best[one.service] = one
    return list(best.values())


def _bad_since(culprit: Culprit, moment: float) -> int:
    return requests_in(step for step in culprit.bad if step.visit.request.start >= moment)


def _waits_on(failing: Culprit, slow: Culprit) -> bool:
    delayed = {step.visit.request for step in slow.bad}
    failed = [step for step in failing.bad if step.has_children]
    return 2 * sum(step.visit.request in delayed for step in failed) > len(failing.bad)


def _shared_node(culprits: list[Culprit], visits: Sides[Visit], alert: float) -> Culprit | None:
    """The node that holds all the trouble, if that is in most of its services and no other's."""
    ill = {one.service: _node_of(one) for one in culprits if one.share is not None}
    nodes = set(ill.values())
    if len(ill) < 2 or len(nodes) > 1 or not (node := nodes.pop()):
        return None
    placed = {(visit.entry.service, visit.entry.node) for visit in visits.after}
    residents = {service for service, host in placed if host == node}
    if 2 * len(ill) <= len(residents) or all(host in (node, None) for _, host in placed):
        return None
    first = next(one for one in culprits if one.service in ill)
    statement = f"{listed(sorted(ill))} are in trouble only on node {node}: {first.statement}"
    share = min(1, sum(one.share or 0 for one in culprits))
    # Time that is lost between the spans is lost in the network.
    is_between = first.kind == "down" or all(step.callee for step in first.bad)
    return replace(
        first,
        service=node,
        kind="node_network" if is_between else "node_pressure",
        is_clear=share > 0.5 and sum(_bad_since(one, alert) for one in culprits) >= FEWEST_REQUESTS,
        statement=statement,
        share=share,
        residents=sorted(ill),
    )


def _node_of(culprit: Culprit) -> str | None:
    spans = (s.answer if s.answer and s.callee == culprit.service else s.span for s in culprit.bad)
    nodes = Counter(span.node for span in spans if span.service == culprit.service)
    return next((node for node, count in nodes.items() if count >= 0.8 * nodes.total()), None)

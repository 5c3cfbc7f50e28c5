"""Finds where the extra time goes: into a service's own work, or into the calls to and from it."""

import math
from collections import defaultdict
from dataclasses import dataclass

import numpy as np

from domain.exhibits import BarPair
from domain.statistics import chance_of_rise
from domain.wording import amount
from evidence.traces.attributes import is_of_one_process
from evidence.traces.nodes import sick_node
from evidence.traces.peers import is_poll, is_query
from evidence.traces.requests import Step, Visit
from evidence.traces.samples import (
    CHANCE,
    FEWEST_REQUESTS,
    Culprit,
    Operations,
    Sides,
    requests_in,
)
from evidence.traces.wording import duration, operation, possessive

# Added to every time, so that 0.1 ms becoming 0.4 ms is no fourfold slowdown.
JITTER = 0.002
# Of log times. A small sample can be steady by luck, and any host has a busier minute.
_LEAST_SPREAD = 0.4
# In standard errors. Hundreds of operations are compared, so the usual two would not do.
_NOTICED, _CLEAR = 3, 5
# A slowdown is felt when it makes the requests that it touches this much longer, and would make
# an average request so too.
_FELT = 0.25
# Of the extra time.
_WORTH_TELLING = 0.1


@dataclass(eq=False)
class _Slowdown:
    service: str
    name: str
    # The other end, unless it is known that the fault is not there.
    callee: str | None
    steps: Sides[Step]
    # Mean seconds, before and after.
    means: tuple[float, float]
    # Seconds that it added to all the later requests together.
    extra: float
    certainty: float
    # The own time above which a span is one of the slow ones.
    limit: float
    # The requests that it is held against: how many were slow, and how many there are.
    usual: tuple[int, int]

    @property
    def slow(self) -> list[Step]:
        return [step for step in self.steps.after if step.own > self.limit]

    @property
    def is_outside(self) -> bool:
        return self.steps.after[0].is_outside

    @property
    def chance(self) -> float:
        """That the slow requests are only the long tail of the usual ones. Most cannot be."""
        slow, requests = requests_in(self.slow), requests_in(self.steps.after)
        return 0 if 2 * slow > requests else chance_of_rise(*self.usual, slow, requests)


def slow_services(visits: Sides[Visit], operations: Operations, whose: str | None) -> list[Culprit]:
    """Most extra time first. `whose` is the service whose requests these are."""
    endpoints = visits.by(lambda visit: visit.endpoint)
    requests = Sides(*([visit for visit in side if not visit.caller] for side in visits))
    pace = sum(visit.entry.duration for visit in requests.before) / max(1, len(requests.before))
    measured = _measured(operations, endpoints)
    left = [one for one in measured if one.certainty >= _NOTICED and one.extra > 0]
    # Time also grows where no operation is slower, as when a cache misses more often.
    total = max(sum(one.extra for one in left), _lost_by(requests))
    worst = [step for one in left for step in one.slow if step.own > one.means[1] / 2]
    if node := sick_node(worst, operations):
        is_between = node.kind == "node_network"
        place = f"the network, on calls to and from {node.name}" if is_between else ""
        return [node.blamed(_culprit(node.name, left, total, pace, whose, place))]
    known = [
        one
        for one in measured
        if one.callee and (one in left or min(map(requests_in, one.steps)) >= FEWEST_REQUESTS)
    ]
    for one in [one for one in left if one.callee and _is_callers_own(one, known, left)]:
        one.callee = None
    callers, callees = defaultdict(set), defaultdict(set)
    for one in known:
        callers[one.callee].add(one.service)
        callees[one.service].add(one.callee or "")
    culprits: list[Culprit] = []
    while sum(one.extra for one in left) > _WORTH_TELLING * total:
        service, own = _likeliest(left, callers, callees)
        left = [one for one in left if one not in own]
        if sum(one.extra for one in own) >= _WORTH_TELLING * total:
            culprits.append(_culprit(service, own, total, pace, whose))
    return culprits


def _lost_by(requests: Sides[Visit]) -> float:
    """Seconds in all, counted within each route, so that another mix of routes adds none."""
    lost = 0.0
    for route in filter(all, requests.by(lambda visit: visit.endpoint).values()):
        certainty, extra = _growth(route)
        lost += extra if certainty >= _NOTICED else 0
    return lost


def _growth(visits: Sides[Visit]) -> tuple[float, float]:
    """How certain it is that they take longer, and by how many seconds in all."""
    before, after = (_without_stall([visit.entry.duration for visit in side]) for side in visits)
    certainty, _ = _shift(before, after, *(len({v.request for v in side}) for side in visits))
    return certainty, len(after) * float(after.mean() - before.mean())


def _measured(
    operations: Operations, endpoints: dict[tuple[str, str], Sides[Visit]]
) -> list[_Slowdown]:
    gaps = [s for key, steps in operations.items() if key[2] for s in steps.before if s.answer]
    measured: list[_Slowdown] = []
    for key, steps in operations.items():
        if not steps.after or is_poll(steps.after[0].span):
            continue
        usual = steps.before
        if key[2] and not steps.after[0].is_outside:
            # Where the server's span was lost, its work cannot be told from the gap.
            steps = Sides(*([step for step in side if step.answer] for side in steps))
            # A call that is too rare to have a past is held against the other calls.
            usual = gaps if len(steps.before) < FEWEST_REQUESTS else steps.before
        elif not usual and requests_in(steps.after) >= FEWEST_REQUESTS:
            measured += filter(None, [_measure_new(*key[:2], steps, endpoints)])
        if usual and steps.after:
            measured.append(_measure(*key, steps, usual))
    return measured


def _measure(
    service: str, name: str, callee: str | None, steps: Sides[Step], usual: list[Step]
) -> _Slowdown:
    before, after = (_without_stall([step.own for step in side]) for side in (usual, steps.after))
    count = requests_in(usual)
    certainty, limit = _shift(before, after, count, requests_in(steps.after))
    weights = np.array([step.weight for step in steps.after])
    means = float(before.mean()), float(after.mean())
    extra = float(weights @ (after - means[0]))
    slow = requests_in(usual[index] for index in np.flatnonzero(before > limit))
    return _Slowdown(service, name, callee, steps, means, extra, certainty, limit, (slow, count))


def _measure_new(
    service: str, name: str, steps: Sides[Step], endpoints: dict[tuple[str, str], Sides[Visit]]
) -> _Slowdown | None:
    """It may be an old operation renamed, so it counts only as far as its endpoint got slower."""
    own = [endpoints[key] for key in sorted({step.visit.endpoint for step in steps.after})]
    usual, visits = ([visit for one in own for visit in one[side]] for side in (0, 1))
    if len(usual) < FEWEST_REQUESTS:
        return None
    certainty, grown = _growth(Sides(usual, visits))
    times = _without_stall([step.own for step in steps.after])
    spent = float(np.array([step.weight for step in steps.after]) @ times)
    extra = min(spent, grown)
    means = 0.0, float(times.mean())
    # Its onset shows against the earlier visits, none of which ran it.
    steps = Sides([visit.steps[0] for visit in usual], steps.after)
    return _Slowdown(service, name, None, steps, means, extra, certainty, 0, (0, len(usual)))


def _shift(before: np.ndarray, after: np.ndarray, *requests: int) -> tuple[float, float]:
    """How far the times moved, in standard errors, and the time above which one is unusual."""
    logs = np.log(before + JITTER), np.log(after + JITTER)
    spread = max(_LEAST_SPREAD, float(logs[0].std()))
    error = spread * math.sqrt(sum(1 / count for count in requests))
    moved = float(logs[1].mean() - logs[0].mean())
    return moved / error, math.exp(logs[0].mean() + 2 * spread) - JITTER


def _is_callers_own(call: _Slowdown, calls: list[_Slowdown], slow: list[_Slowdown]) -> bool:
    """Whether the other end is cleared, by being quick for other pods, services or queries."""
    if is_of_one_process(call.slow, call.steps.after):
        return True
    if not call.is_outside:
        return False
    alike = [one for one in calls if one.callee == call.callee]
    slowed = [one for one in alike if one in slow]
    if 2 * len({one.service for one in slowed}) <= len({one.service for one in alike}):
        return True
    return is_query(call.steps.after[0].span) and len(slowed) <= max(1, len(alike) / 2)


def _without_stall(times: list[float]) -> np.ndarray:
    """The longest counts as the second longest: one pause of a garbage collector is no fault."""
    values = np.array(times)
    return np.minimum(values, np.partition(values, -2)[-2]) if len(values) > 1 else values


def _likeliest(
    slowdowns: list[_Slowdown], callers: dict[str | None, set[str]], callees: dict[str, set[str]]
) -> tuple[str, list[_Slowdown]]:
    """A slow call may be either end's fault. It goes to the end whose other calls are slow too."""

    def account(service: str) -> tuple[float, list[_Slowdown]]:
        work = [one for one in slowdowns if one.service == service and not one.callee]
        inward = [one for one in slowdowns if one.callee == service]
        outward = [one for one in slowdowns if one.service == service and one.callee]
        # A single slow callee says nothing against its caller.
        far_ends = {one.callee for one in outward}
        of_callees = len(far_ends) / len(callees[service] - {""}) if outward else 0
        if of_callees <= 0.5 or (len(far_ends) == 1 and not inward):
            outward = []
        of_callers = len({one.service for one in inward}) / len(callers[service]) if inward else 0
        parts = (work, 1), (inward, of_callers), (outward, of_callees)
        return sum(one.extra * part for own, part in parts for one in own), work + inward + outward

    ends = sorted({end for one in slowdowns for end in (one.service, one.callee) if end})
    service = max(ends, key=lambda end: account(end)[0])
    return service, account(service)[1]


def _culprit(
    service: str,
    own: list[_Slowdown],
    total: float,
    pace: float,
    whose: str | None,
    place: str = "",
) -> Culprit:
    own.sort(key=lambda one: -one.extra)
    worst, extra = own[0], sum(one.extra for one in own)
    touched = {step.visit.request for one in own for step in one.steps.after}
    lasted = sum(request.duration for request in touched)
    is_felt = extra >= _FELT * max(lasted - extra, pace * len(touched))
    is_clear = (
        math.hypot(*(one.certainty for one in own)) >= _CLEAR
        and requests_in(step for one in own for step in one.slow) >= FEWEST_REQUESTS
        and math.prod(one.chance for one in own) < CHANCE
        and is_felt
        and extra >= total / 2
    )
    what = operation(worst.steps.after[0])
    if place:
        named = own
    elif worst.callee == service and worst.is_outside:
        place, named = f"{service}, most of all in {possessive(worst.service)} {worst.name}", own
        if len(own) == 1:
            place = f"{possessive(worst.service)} {what}"
    elif not worst.callee:
        place, named = f"{possessive(worst.service)} {what}", [worst]
        if worst.extra < extra / 2:
            place, named = f"{service}, most of all in {what}", own
    else:
        named = [one for one in own if one.callee]
        ways = ["to"] * any(one.callee == service for one in named)
        ways += ["from"] * any(one.service == service for one in named)
        place = f"the network or a queue, on calls {' and '.join(ways)} {service}"
    part = sum(one.extra for one in named) / total
    statement = (
        f"{amount(round(part * 100))}% of {possessive(whose or 'the slow requests')} "
        f"extra {duration(total / len(touched))} is spent in {place} "
        f"({duration(worst.means[0])} → {duration(worst.means[1])})"
    )
    bars = [
        BarPair(label=_label(one), unit="ms", values=[round(1000 * mean, 1) for mean in one.means])
        for one in own[:4]
    ]
    bad = [
        s for side in worst.steps for s in side if s.own > worst.limit and s.span.name == worst.name
    ]
    share = extra / total if is_felt else None
    return Culprit(
        service,
        "slow",
        is_clear,
        statement,
        share,
        bars,
        bad,
        worst.steps,
        worst.name,
        explains={"latency"},
    )


def _label(one: _Slowdown) -> str:
    if one.callee and not one.is_outside:
        return f"between {one.service} and {one.callee}"
    return f"{one.service} {one.name}"

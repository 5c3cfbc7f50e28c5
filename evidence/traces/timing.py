"""Finds where the extra time goes: into a service's own work, or into the calls to and from it."""

import math
from collections import defaultdict
from dataclasses import dataclass

import numpy as np

from domain.exhibits import BarPair
from domain.wording import amount
from evidence.traces.requests import Step
from evidence.traces.samples import FEWEST_REQUESTS, Culprit, Sides, requests_in
from evidence.traces.wording import duration, possessive

# Added to every time, so that 0.1 ms becoming 0.4 ms is no fourfold slowdown.
_JITTER = 0.002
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
    callee: str | None
    steps: Sides[Step]
    # Mean seconds, before and after.
    means: tuple[float, float]
    # Seconds that it added to all the later requests together.
    extra: float
    certainty: float
    # The own time above which a span is one of the slow ones.
    limit: float

    @property
    def slow(self) -> list[Step]:
        return [step for step in self.steps.after if step.own > self.limit]


def slow_services(
    operations: dict[tuple[str, str, str | None], Sides[Step]], whose: str | None
) -> list[Culprit]:
    """Most extra time first. `whose` is the service whose requests these are."""
    gaps = [step for key, steps in operations.items() if key[2] for step in steps.before]
    requests = {step.visit.request for steps in operations.values() for step in steps.before}
    pace = sum(request.duration for request in requests) / max(1, len(requests))
    measured = [
        # A call that is too rare to have a past is held against the other calls.
        _measure(
            *key, steps, gaps if key[2] and len(steps.before) < FEWEST_REQUESTS else steps.before
        )
        for key, steps in operations.items()
        if steps.after and (gaps if key[2] else steps.before)
    ]
    left = [one for one in measured if one.certainty >= _NOTICED and one.extra > 0]
    total = sum(one.extra for one in left)
    callers, callees = defaultdict(set), defaultdict(set)
    for one in measured:
        if (one.callee and min(map(requests_in, one.steps)) >= FEWEST_REQUESTS) or one in left:
            callers[one.callee].add(one.service)
            callees[one.service].add(one.callee or "")
    culprits: list[Culprit] = []
    while sum(one.extra for one in left) > _WORTH_TELLING * total:
        service, own = _likeliest(left, callers, callees)
        left = [one for one in left if one not in own]
        if sum(one.extra for one in own) >= _WORTH_TELLING * total:
            culprits.append(_culprit(service, own, total, pace, whose))
    return culprits


def _measure(
    service: str, name: str, callee: str | None, steps: Sides[Step], usual: list[Step]
) -> _Slowdown:
    sides = usual, steps.after
    before, after = (_without_stall([step.own for step in side]) for side in sides)
    logs = np.log(before + _JITTER), np.log(after + _JITTER)
    spread = max(_LEAST_SPREAD, float(logs[0].std()))
    error = spread * math.sqrt(sum(1 / requests_in(side) for side in sides))
    weights = np.array([step.weight for step in steps.after])
    means = float(before.mean()), float(after.mean())
    return _Slowdown(
        service,
        name,
        callee,
        steps,
        means,
        extra=float(weights @ (after - means[0])),
        certainty=float(logs[1].mean() - logs[0].mean()) / error,
        limit=math.exp(logs[0].mean() + 2 * spread) - _JITTER,
    )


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
    service: str, own: list[_Slowdown], total: float, pace: float, whose: str | None
) -> Culprit:
    own.sort(key=lambda one: -one.extra)
    worst, extra = own[0], sum(one.extra for one in own)
    touched = {step.visit.request for one in own for step in one.steps.after}
    lasted = sum(request.duration for request in touched)
    is_felt = extra >= _FELT * max(lasted - extra, pace * len(touched))
    is_clear = (
        math.hypot(*(one.certainty for one in own)) >= _CLEAR
        and requests_in(step for one in own for step in one.slow) >= FEWEST_REQUESTS
        and is_felt
        and extra >= total / 2
    )
    if not worst.callee:
        place, named = f"{possessive(service)} {worst.name}", [worst]
        if worst.extra < extra / 2:
            place, named = f"{service}, most of all in {worst.name}", own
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
    bad = [step for side in worst.steps for step in side if step.own > worst.limit]
    share = extra / total if is_felt else None
    return Culprit(service, "slow", is_clear, statement, share, bars, bad, worst.steps, worst.name)


def _label(one: _Slowdown) -> str:
    return f"between {one.service} and {one.callee}" if one.callee else f"{one.service} {one.name}"

"""A service's operations and the calls to it, before and since an onset, for a model."""

import math
from collections.abc import Callable, Sequence
from statistics import median

from domain.wording import clipped, clock
from evidence.traces.requests import Step, Visit, visits_of
from evidence.traces.samples import Sides, operations
from evidence.traces.sidecars import without_sidecars
from evidence.traces.spans import Span
from evidence.traces.timing import JITTER
from evidence.traces.wording import duration, operation

_MOST_LINES = 8


def operation_lines(
    spans: Sequence[Span], service: str, onset: float, mask: Callable[[str], str]
) -> list[str]:
    """Plain figures, with no test of significance, so a few requests are enough."""
    visits = Sides[Visit]([], [])
    for visit in visits_of(without_sidecars(spans)):
        visits[visit.request.start >= onset].append(visit)
    requests = [len({visit.request for visit in side}) for side in visits]
    rows = [
        (-_change(steps, requests), _line(steps, mask))
        for (caller, _, callee), steps in operations(visits).items()
        if service in (caller, callee)
    ]
    if not (rows and all(requests)):
        return []
    heading = (
        f"{requests[0]} requests before → {requests[1]} since {clock(onset)}; "
        f"medians of {len(rows)} operations, most changed first"
    )
    return [heading, *(line for _, line in sorted(rows)[:_MOST_LINES])]


def _took(steps: list[Step]) -> float:
    return median(step.span.duration for step in steps)


def _failed(steps: list[Step]) -> int:
    return sum(step.span.error is not None for step in steps)


def _change(steps: Sides[Step], requests: list[int]) -> float:
    """In how often it runs, how long it takes and how often it fails, each as a log ratio."""
    rates = [(len(side) + 1) / (count + 1) for side, count in zip(steps, requests, strict=True)]
    pairs = [rates]
    if all(steps):
        pairs.append([_took(side) + JITTER for side in steps])
        pairs.append([_failed(side) / len(side) + 0.05 for side in steps])
    return sum(abs(math.log(since / before)) for before, since in pairs)


def _line(steps: Sides[Step], mask: Callable[[str], str]) -> str:
    def both(figure: Callable[[list[Step]], object]) -> str:
        return " → ".join(str(figure(side)) if side else "none" for side in steps)

    step = (steps.after or steps.before)[-1]
    parts = [f"ran {len(steps.before)} → {len(steps.after)}", both(lambda s: duration(_took(s)))]
    if step.has_children:
        where = "in transit" if step.answer else "own time"
        parts.append(f"{where} {both(lambda s: duration(median(one.own for one in s)))}")
    if any(map(_failed, steps)):
        parts.append(f"failed {both(_failed)}")
    return f"{step.span.service} {clipped(mask(operation(step)), 100)}: {', '.join(parts)}"

"""Finds where errors begin, rather than where they surface."""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from statistics import median

from domain.diagnosis import FaultKind
from domain.exhibits import BarPair
from domain.statistics import chance_of_rise
from domain.wording import clipped
from evidence.traces.attributes import is_of_one_process
from evidence.traces.nodes import sick_node, silent_node
from evidence.traces.peers import (
    got_no_answer,
    got_server_error,
    was_cancelled,
    was_refused,
    was_served,
)
from evidence.traces.requests import Step
from evidence.traces.samples import (
    CHANCE,
    FEWEST_REQUESTS,
    Culprit,
    Operations,
    Sides,
    requests_in,
)
from evidence.traces.wording import operation, possessive


@dataclass(eq=False)
class _Rise:
    """An operation in which errors begin more often than they did."""

    steps: Sides[Step]
    failed: Sides[Step]
    chance: float
    # How many more requests failed here than would have before.
    extra: float

    def mostly(self, holds: Callable[[Step], object]) -> bool:
        return 2 * sum(bool(holds(step)) for step in self.failed.after) > len(self.failed.after)


def failing_services(
    operations: Operations, whose: str | None, mask: Callable[[str], str]
) -> list[Culprit]:
    """The one behind most of the failed requests first."""
    origins = _origins(operations)
    failing = [own for own in _joined(operations, origins) if not origins.isdisjoint(own.after)]
    rises = [rise for steps in failing if (rise := _rise(steps, origins))]
    # An error that a retry or a fallback hides matters only if no request fails.
    surfacing = [rise for rise in rises if rise.mostly(_surfaces)]
    rises = sorted(surfacing or rises, key=lambda rise: -rise.extra)
    total = max(1, sum(rise.extra for rise in rises))
    failed = [step for rise in rises for step in rise.failed.after]
    node = sick_node(failed, operations) or silent_node(failed, operations)
    culprits: dict[str, Culprit] = {}
    for rise in rises:
        culprit = _culprit(rise, operations, whose, mask)
        if node:
            culprit = node.blamed(culprit)
            culprit.is_clear = True
        culprit.is_clear &= rise.chance * len(failing) < CHANCE
        if surfacing:
            culprit.explains.add("errors")
        first = culprits.setdefault(culprit.service, culprit)
        first.share = (first.share or 0) + rise.extra / total
    for culprit in culprits.values():
        culprit.is_clear &= (culprit.share or 0) > 0.5
    return sorted(culprits.values(), key=lambda culprit: -(culprit.share or 0))


def _origins(operations: Operations) -> set[Step]:
    """When one of several parallel calls fails, the others are cancelled through no fault."""
    begun = {s for steps in operations.values() for side in steps for s in side if s.begins_error}
    cancelled = {step for step in begun if was_cancelled(step.span)}
    explained = {step.visit.request for step in begun - cancelled}
    return begun - {step for step in cancelled if step.visit.request in explained}


def _joined(operations: Operations, origins: set[Step]) -> list[Sides[Step]]:
    """A failed call that does not say whom it was for belongs with all the calls of its name."""
    unaddressed = {(step.span.service, step.span.name) for step in origins if not step.target}
    joined: dict[tuple[str | None, ...], Sides[Step]] = {}
    for key, steps in operations.items():
        group = joined.setdefault(key[:2] if key[:2] in unaddressed else key, Sides([], []))
        for side, own in zip(group, steps, strict=True):
            side += own
    return list(joined.values())


def _rise(steps: Sides[Step], origins: set[Step]) -> _Rise | None:
    failures = Sides(*([step for step in side if step in origins] for side in steps))
    before, after = map(requests_in, steps)
    failed_before, failed = map(requests_in, failures)
    # An operation that is new has no past but that it never failed.
    chance = chance_of_rise(failed_before, before or after, failed, after)
    if failed < FEWEST_REQUESTS or chance > 5 * CHANCE:
        return None
    return _Rise(steps, failures, chance, failed - after * failed_before / max(1, before))


def _surfaces(step: Step) -> bool:
    """Whether the request failed, and no service on the way up got over the error."""
    visit = step.visit
    while visit.caller:
        if was_served(visit.entry) or visit.entry.kind == "consumer":
            return False
        visit = visit.caller
    return visit.request.error is not None


def _culprit(
    rise: _Rise, operations: Operations, whose: str | None, mask: Callable[[str], str]
) -> Culprit:
    steps, failed = rise.steps, rise.failed.after
    span = failed[0].span
    rates = [len(bad) / max(1, len(side)) for bad, side in zip(rise.failed, steps, strict=True)]
    counts = f"{len(failed)} of {len(steps.after)}"
    why = clipped(mask(Counter(s.span.error or "" for s in failed).most_common(1)[0][0]), 120)
    figures = f"({rates[0]:.0%} before){f': {why}' if why else ''}"
    calls = f"{counts} calls from {span.service} {figures}"
    errors = f"{possessive(whose)} errors" if whose and whose != span.service else "The errors"
    errors = errors if rise.mostly(_surfaces) else "Errors that fail no request"
    statement = (
        f"{errors} begin in {possessive(span.service)} {operation(failed[0])}, "
        f"which failed {counts} times {figures}"
    )
    service, is_clear = span.service, True
    kind: FaultKind = "errors"
    target = _target(rise)
    if not target or is_of_one_process(failed, steps.after):
        pass
    elif rise.mostly(lambda step: was_refused(step.span)):
        # Between two of our own services, either the request or the refusal may be the mistake.
        if not failed[0].is_outside:
            statement, is_clear = f"{target} refused {calls}", False
    elif rise.mostly(lambda step: step.is_outside and got_server_error(step.span)):
        service, statement = target, f"{target} failed {calls}"
    elif rise.mostly(lambda s: got_no_answer(s.span) if s.is_outside else not s.has_children):
        statement = f"{target} did not answer {calls}"
        if _answers_others(target, rise, operations):
            statement, is_clear = f"{statement}, though it answers other services", False
        else:
            service, kind = target, "down"
    values = [round(100 * rate, 1) for rate in rates]
    bars = [BarPair(label=f"{span.service} {span.name} failed", unit="%", values=values)]
    bad = [*rise.failed.before, *failed]
    culprit = Culprit(service, kind, is_clear, statement, None, bars, bad, steps, span.name)
    if kind == "down" and _is_waited_for(rise):
        culprit.explains.add("latency")
    return culprit


def _target(rise: _Rise) -> str | None:
    """Whom the failed calls were for. A peer that is new may be a wrong address, and is nobody."""
    steps, failed = rise.steps, rise.failed.after
    named = Counter(step.target for step in failed).most_common(1)[0][0]
    before = Counter(step.target for step in steps.before if step.target and not step.begins_error)
    if named:
        return named if named in before or not failed[0].is_outside else None
    if len(before) == 1:
        return next(iter(before))
    # One name, such as `HTTP GET`, may stand for calls to several services.
    after = Counter(step.target for step in steps.after)
    scale = len(steps.after) / max(1, len(steps.before))
    missed = {callee: count * scale - after[callee] for callee, count in before.items()}
    callee = max(missed, key=missed.__getitem__, default=None)
    return callee if callee and missed[callee] >= len(failed) / 2 else None


def _answers_others(target: str, rise: _Rise, operations: Operations) -> bool:
    """Then it is not down: the fault is in the caller, or on the way between them."""
    failed = rise.failed.after
    began = min(step.visit.request.start for step in failed)
    others = [
        step
        for (service, _, callee), steps in operations.items()
        if callee == target and service != failed[0].span.service
        for step in steps.after
        if step.visit.request.start >= began
    ]
    also_failed = requests_in(step for step in others if step.begins_error)
    own = requests_in(failed), requests_in(rise.steps.after)
    is_alone = chance_of_rise(also_failed, requests_in(others), *own) < CHANCE
    return is_alone and also_failed < FEWEST_REQUESTS


def _is_waited_for(rise: _Rise) -> bool:
    """A call that is turned away at once makes no request slow."""
    usual = median([step.span.duration for step in rise.steps.before] or [0])
    return rise.mostly(
        lambda s: (s.span.duration - usual) * s.weight > s.visit.request.duration / 2
    )

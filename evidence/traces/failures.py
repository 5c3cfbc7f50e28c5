"""Finds where errors begin, rather than where they surface."""

from collections import Counter
from collections.abc import Callable

from domain.diagnosis import FaultKind
from domain.exhibits import BarPair
from domain.wording import clipped
from evidence.traces.requests import Step, peer_of
from evidence.traces.samples import CHANCE, FEWEST_REQUESTS, Culprit, Sides, requests_in
from evidence.traces.statistics import chance_of_rise
from evidence.traces.wording import possessive


def failing_services(
    operations: dict[tuple[str, str, str | None], Sides[Step]],
    whose: str | None,
    mask: Callable[[str], str],
) -> list[Culprit]:
    """The one behind most of the failed requests first."""
    failing = {key[:2] for key, steps in operations.items() if any(map(_begins, steps.after))}
    # A call that nobody answered has no callee, and belongs with those that were answered.
    merged: dict[tuple[str, str], Sides[Step]] = {key: Sides([], []) for key in sorted(failing)}
    for key, steps in operations.items():
        for side, own in zip(merged.get(key[:2], ()), steps, strict=False):
            side += own
    rises = [rise for steps in merged.values() if (rise := _rise(steps))]
    # An error that a retry or a fallback hides matters only if no request fails.
    surfacing = [rise for rise in rises if _surfaces(rise[2])]
    rises = sorted(surfacing or rises, key=lambda rise: -rise[1])
    total = max(1, sum(extra for _, extra, _ in rises))
    culprits: dict[str, Culprit] = {}
    for chance, extra, steps in rises:
        is_clear = bool(surfacing) and chance * len(merged) < CHANCE
        culprit = _culprit(steps, whose, is_clear, mask)
        first = culprits.setdefault(culprit.service, culprit)
        first.share = (first.share or 0) + extra / total
    for culprit in culprits.values():
        culprit.is_clear &= (culprit.share or 0) > 0.5
    return sorted(culprits.values(), key=lambda culprit: -(culprit.share or 0))


def _begins(step: Step) -> bool:
    return step.begins_error


def _rise(steps: Sides[Step]) -> tuple[float, float, Sides[Step]] | None:
    """The chance of it, and how many more requests failed here than would have before."""
    before, after = map(requests_in, steps)
    failed_before, failed = (requests_in(filter(_begins, side)) for side in steps)
    # An operation that is new has no past but that it never failed.
    chance = chance_of_rise(failed_before, before or after, failed, after)
    if failed < FEWEST_REQUESTS or chance > 5 * CHANCE:
        return None
    return chance, failed - after * failed_before / max(1, before), steps


def _surfaces(steps: Sides[Step]) -> bool:
    failed = [step.visit.request.error is not None for step in steps.after if step.begins_error]
    return 2 * sum(failed) >= len(failed)


def _culprit(
    steps: Sides[Step], whose: str | None, is_clear: bool, mask: Callable[[str], str]
) -> Culprit:
    failed = [step for step in steps.after if step.begins_error]
    span = failed[0].span
    rates = [sum(map(_begins, side)) / max(1, len(side)) for side in steps]
    counts = f"{len(failed)} of {len(steps.after)}"
    why = clipped(mask(Counter(s.span.error or "" for s in failed).most_common(1)[0][0]), 120)
    figures = f"({rates[0]:.0%} before){f': {why}' if why else ''}"
    if silent := _unanswered(failed, steps):
        statement = f"{silent} did not answer {counts} calls from {span.service} {figures}"
    else:
        errors = f"{possessive(whose)} errors" if whose and whose != span.service else "The errors"
        statement = (
            f"{errors} begin in {possessive(span.service)} {span.name}, "
            f"which failed {counts} times {figures}"
        )
    values = [round(100 * rate, 1) for rate in rates]
    bars = [BarPair(label=f"{span.service} {span.name} failed", unit="%", values=values)]
    bad = [step for side in steps for step in side if step.begins_error]
    service = silent or span.service
    kind: FaultKind = "down" if silent else "errors"
    return Culprit(service, kind, is_clear, statement, None, bars, bad, steps, span.name)


def _unanswered(failed: list[Step], steps: Sides[Step]) -> str | None:
    """The traced service that used to answer these calls, if the failed ones never reached it."""
    if 2 * sum(step.has_children for step in failed) > len(failed):
        return None
    before = Counter(step.callee for step in steps.before if step.callee)
    if len(before) == 1:
        return next(iter(before))
    # One name, such as `HTTP GET`, may stand for calls to several services.
    peers = Counter(peer_of(step.span) for step in failed)
    if (peer := peers.most_common(1)[0][0]) in before:
        return peer
    after = Counter(step.callee for step in steps.after)
    scale = len(steps.after) / max(1, len(steps.before))
    missed = {callee: count * scale - after[callee] for callee, count in before.items()}
    callee = max(missed, key=missed.__getitem__, default=None)
    return callee if callee and missed[callee] >= len(failed) / 2 else None

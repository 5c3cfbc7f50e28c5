"""Explains a measure that crossed its limit: which side moved, and which series carry it."""

import asyncio
import math
import re
from collections.abc import Mapping, Sequence

import numpy as np

from domain.errors import SourceUnavailable
from domain.exhibits import TableExhibit
from domain.wording import amount, clipped, listed, worded
from evidence.alert.breakdown import Carrier, carriers
from evidence.alert.conditions import (
    OUTCOME_LABEL,
    Condition,
    counts_client_errors,
    kind_of,
    name_of,
    quotient,
    unit,
)
from evidence.alert.explanation import Explanation, chart
from evidence.alert.measuring import Episode, Movement, movement_of
from evidence.alert.promql import Aggregate, Node, Selector, constant, selectors
from evidence.discovery.components import DESTINATION_LABELS, Components

# Labels whose value is what was called, and so the one at fault.
_CALLEE_LABELS = ("upstream", "backend", "peer", "peer_service", *DESTINATION_LABELS)
# A measure that moved by less than this part of itself has only brushed its limit.
_LEAST_MOVE = 0.25


async def explain_level(
    episode: Episode, who: str, names: Components, labels: Mapping[str, str]
) -> Explanation | None:
    condition = episode.condition
    if (movement := await movement_of(episode, condition.measure)) is None:
        return None
    name, own_unit = _name(condition, names, labels), unit(condition.measure)
    limit, of_limit = await _limit(episode, own_unit)
    since = movement.onset or episode.since
    drawn = chart(episode, f"{who} {name}".strip(), movement.series, own_unit, since)
    if limit is not None:
        drawn |= {"reference": limit, "reference_label": "limit"}
    subject = (
        f"{who}: {name}" if who else f"The alert's {name.removeprefix('the ').removeprefix('its ')}"
    )
    statement = f"{subject} is {_course(movement, own_unit)}{of_limit}"
    if name.endswith("alarm") and movement.now in (0, 1):
        statement = f"{subject} is {'on' if movement.now else 'off'}"
    statement += await _connections(episode)
    explanation = Explanation(f"{statement}.", since, exhibits=[drawn])
    if not _has_moved(movement, own_unit):
        return explanation
    try:
        if remark := await _shrunken_whole(episode, movement):
            explanation.statement = f"{statement}; {remark}."
            return explanation
        found = await carriers(episode, movement)
    except SourceUnavailable as error:
        found, explanation.gap = [], f"its breakdown by label: {error}"

    # That the 5xx are 5xx is no news.
    fixed = {m.label for one in selectors(condition.measure) for m in one.matchers if m[1] == "="}
    found = [carrier for carrier in found if carrier.label not in fixed]
    explanation.kind = kind_of(condition.measure) or "other"
    # Fewer requests with a given status, or more bad ones, may be the clients' doing.
    is_traffic = own_unit not in ("ratio", "%") and condition.operator.startswith("<")
    if explanation.kind == "errors" and (is_traffic or counts_client_errors(condition.measure)):
        explanation.kind = "other"
    if explanation.kind == "connections":
        explanation.strength = "likely"
    if found:
        is_rise = movement.now > (movement.before or 0)
        explanation.statement = f"{statement}; {_carried(found, is_rise)}."
        explanation.exhibits += [_table(carrier, name, own_unit) for carrier in found]
    places = [carrier for carrier in found if not OUTCOME_LABEL.fullmatch(carrier.label)]
    if places and explanation.kind != "other":
        explanation.strength = "likely"
        first = places[0]
        explanation.steps = [f"Look at {first.label} {listed(_values(first))} first."]
        if first.label in (*_CALLEE_LABELS, *names.service_labels) and first.label != "pod":
            explanation.traced_to = first.values[0]
            explanation.strength = "likely" if len(first.values) == 1 else "weak"
    return explanation


def _name(condition: Condition, names: Components, labels: Mapping[str, str]) -> str:
    """The knowledge file's words, where the measure is a metric as it stands."""
    measure = condition.measure
    while isinstance(measure, Aggregate) and measure.operator != "count":
        measure = measure.inner
    if isinstance(measure, Selector) and (software := names.software_of(measure.name)):
        words = software.measures.get(measure.name, "")
        if words and all(name in labels for name in re.findall(r"\{(\w+)\}", words)):
            return worded(words, labels)
    return name_of(condition)


def _course(movement: Movement, own_unit: str) -> str:
    now = amount(movement.now, own_unit)
    if movement.before is None or math.isclose(movement.before, movement.now, rel_tol=0.02):
        return now
    way = "up" if movement.now > movement.before else "down"
    return f"{now}, {way} from {amount(movement.before, own_unit)}"


def _has_moved(movement: Movement, own_unit: str) -> bool:
    if movement.before is None:
        return False
    change, scale = abs(movement.now - movement.before), abs(movement.before)
    if whole := {"ratio": 1, "%": 100}.get(own_unit):  # From 99.9% to 97% is a long way.
        scale = min(scale, abs(whole - scale))
    return change > _LEAST_MOVE * scale


async def _limit(episode: Episode, own_unit: str) -> tuple[float | None, str]:
    """The limit now, and the words for it."""
    node = episode.condition.limit
    if node is None or episode.condition.operator == "==":
        return None, ""
    if (fixed := constant(node)) is not None:
        return (fixed, f" (limit {amount(fixed, own_unit)})") if fixed else (None, "")
    if (movement := await movement_of(episode, node)) is None:
        return None, ""
    return movement.now, f" (limit {_course(movement, own_unit)})"


async def _connections(episode: Episode) -> str:
    measure = episode.condition.measure
    if kind_of(measure) != "connections" or not (division := quotient(measure)):
        return ""
    sides = (division.left, division.right)
    used, most = [await episode.value(side, episode.present, episode.grid.window) for side in sides]
    return f", with {used:,.0f} of {most:,.0f} taken" if used and most else ""


async def _shrunken_whole(episode: Episode, movement: Movement) -> str | None:
    """A ratio can rise with nothing getting worse, as errors per request do when traffic goes."""
    division = quotient(episode.condition.measure)
    if division is None or movement.onset is None or movement.now < (movement.before or 0):
        return None
    (part_before, part_now), (whole_before, whole_now) = await asyncio.gather(
        *(_levels(episode, side, movement.onset) for side in (division.left, division.right))
    )
    if not (part_before > 0 and whole_now > 0) or whole_now > whole_before * (1 - _LEAST_MOVE):
        return None
    if (part_now / part_before) ** 2 > whole_before / whole_now:
        return None
    own_unit, name = unit(division.right), name_of(Condition(division.right, division.right))
    fall = f"from {amount(whole_before, own_unit)} to {amount(whole_now, own_unit)}"
    return f"that is because its denominator, {name}, fell {fall}"


async def _levels(episode: Episode, node: Node, onset: float) -> tuple[float, float]:
    """The mean before the onset and since. NaN where there is none."""
    series, times = await episode.series(node), episode.grid.times
    settled = min(onset + episode.grid.window, times[-1])
    sides = (
        series.values[side] if series else times[:0] for side in (times < onset, times >= settled)
    )
    before, since = (values[~np.isnan(values)] for values in sides)
    return (
        (float(before.mean()), float(since.mean()))
        if len(before) and len(since)
        else (np.nan, np.nan)
    )


def _values(carrier: Carrier) -> list[str]:
    return [clipped(value, 80) for value in carrier.values]


def _carried(found: Sequence[Carrier], is_rise: bool) -> str:
    share = min(carrier.share for carrier in found)
    part = "all" if share >= 0.97 else f"{share:.0%}"
    places = ", ".join(f"{carrier.label} {listed(_values(carrier))}" for carrier in found)
    return f"{part} of the {'rise' if is_rise else 'fall'} is in {places}"


def _table(carrier: Carrier, name: str, own_unit: str) -> TableExhibit:
    return TableExhibit(
        type="table",
        title=f"{name} by {carrier.label}",
        columns=[carrier.label, "before", "now"],
        rows=[
            [
                clipped(value, 80),
                None if then is None else amount(then, own_unit),
                amount(now, own_unit),
            ]
            for value, then, now in carrier.rows
        ],
    )

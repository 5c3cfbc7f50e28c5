"""Which of a log's templates bear on an alert: the new, the surging, and errors that fill it."""

import math
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass
from itertools import pairwise
from typing import Literal

from evidence.logs.mining import BEFORE, BUCKETS, JUST_BEFORE, LEAD, SINCE, SLOT, Miner, Template
from evidence.logtext.complaints import Complaint
from evidence.logtext.events import Event

_SURGE = 3
# Fewer lines than this are a stray.
FEWEST = 3
# An error this much rarer than the commonest is not what is wrong.
MINOR = 0.2
_SAMPLE = 9
# An error is new if, at its present rate, the quiet time before it would have held this many.
# By chance that happens less than once in a hundred.
_MISSING = 5
# An error that was always there is still worth a mention when it is this much of the log.
_PROMINENT = 0.1
# A pause of this many seconds parts two bouts of an error. More bouts than these are a habit.
_PAUSE, _MOST_BOUTS = 60, 3


@dataclass(frozen=True)
class Standout:
    template: Template
    # back: after an earlier bout that ended. steady: so for as long as the log was read.
    trend: Literal["new", "back", "surging", "steady"]
    count: int
    since: float
    # What the earlier rate would have given in the same time; None with nothing to compare.
    expected: float | None


def standouts(miner: Miner) -> list[Standout]:
    """Errors first, then the new, then the most frequent."""
    found = (
        _another_bout(miner, one) or _against_baseline(miner, one) or _older_error(miner, one)
        for one in miner.templates.values()
        if not one.is_debug
    )
    trends = ("new", "back", "surging", "steady")
    return sorted(
        filter(None, found),
        key=lambda one: (not one.template.is_error, trends.index(one.trend), -one.count),
    )


def baseline_of(miner: Miner) -> int | None:
    """The period to compare with. A young log has only the minutes just before the alert."""
    shortest = min(LEAD / 5, _seconds(miner, JUST_BEFORE))
    if miner.lines[BEFORE] and _seconds(miner, BEFORE) >= shortest:
        return BEFORE
    return JUST_BEFORE if miner.lines[JUST_BEFORE] else None


def silent_since(miner: Miner) -> float | None:
    """The time of the last line, if many were to be expected after it."""
    if not miner.last:
        return None
    last = miner.last[-1].at
    silence = miner.bounds[-1] - last
    expected = sum(miner.lines) / miner.seconds(miner.bounds[0], last) * silence
    is_unusual = silence > max(SLOT, 3 * miner.longest_silence)
    return last if sum(miner.lines) >= 20 and expected >= 20 and is_unusual else None


def share_of(template: Template, miner: Miner) -> float:
    """Its part of the lines around the alert."""
    return sum(template.counts[JUST_BEFORE:]) / (sum(miner.lines[JUST_BEFORE:]) or 1)


def latest_errors(standout: Standout, miner: Miner) -> list[Event]:
    """Those of its events that the miner still holds."""
    own = (event for template, event in miner.errors if template is standout.template)
    return [event for event in own if event.at >= standout.since]


def typical(
    standout: Standout, miner: Miner, complaint: Callable[[Event], Complaint | None]
) -> Event:
    """Lines of one template may give different reasons, and the last may be a stray."""
    template, events = standout.template, latest_errors(standout, miner)
    if len(events) < _SAMPLE or template.known or template.request or template.example.is_fatal:
        return template.example
    by_kind = defaultdict(list)
    for event in (template.example, *events[-2 :: -(len(events) // _SAMPLE)]):
        said = complaint(event)
        by_kind[said and said.kind].append(event)
    own, *_ = kinds = list(by_kind.values())
    commonest = max(kinds, key=len)
    return (own if len(own) >= MINOR * len(commonest) else commonest)[0]


def _seconds(miner: Miner, period: int) -> float:
    return miner.seconds(miner.bounds[period], miner.bounds[period + 1])


def _is_surge(count: int, usual: int, scale: float) -> bool:
    # A short baseline misses what is merely rare, so its count is taken as one more.
    bar = (usual + 1) * scale
    return count >= max(FEWEST, _SURGE * bar, bar + 5 * math.sqrt(bar))


def _another_bout(miner: Miner, template: Template) -> Standout | None:
    """An earlier outage in the baseline would hide this one, or lend it its onset."""
    slots = sorted(template.slots)
    pauses = [(one, other) for one, other in pairwise(slots) if (other - one) * SLOT > _PAUSE]
    if not 0 < len(pauses) < _MOST_BOUTS or miner.is_sample:
        return None
    ended, began = pauses[-1]
    count = sum(template.slots[slot] for slot in slots if slot >= began)
    missing = count / (slots[-1] - began + 1) * (began - ended)
    is_at_alert = (
        began * SLOT <= miner.bounds[SINCE] and template.last_at >= miner.bounds[JUST_BEFORE]
    )
    if count < _MISSING or missing < 2 * _MISSING or not is_at_alert:
        return None
    return Standout(template, "back", count, began * SLOT, 0)


def _against_baseline(miner: Miner, template: Template) -> Standout | None:
    if (baseline := baseline_of(miner)) is None:
        return None
    fewest = FEWEST if miner.overflowed else 1
    usual = sum(template.counts[: baseline + 1])
    # A surge that begins with the alert would be watered down by the minutes before it.
    for first in range(baseline + 1, SINCE + 1):
        count = sum(template.counts[first:])
        scale = miner.seconds(miner.bounds[first], miner.bounds[-1]) / _seconds(miner, baseline)
        is_news = (template.is_error or template.is_warning) and not usual and count >= fewest
        if is_news or _is_surge(count, usual, scale):
            if not usual:
                return Standout(template, "new", count, template.first_at, 0)
            earlier = _earlier_start(miner, template) if template.is_error else None
            onset = _steepest_rise(miner, template) or miner.bounds[first]
            return earlier or Standout(template, "surging", count, onset, usual * scale)
    return None


def _older_error(miner: Miner, template: Template) -> Standout | None:
    """One that goes on at the alert, and began too early to stand out against the baseline."""
    recent, total = sum(template.counts[JUST_BEFORE:]), sum(template.counts)
    if not (template.is_error and recent):
        return None
    if recent >= FEWEST and (standout := _earlier_start(miner, template)):
        return standout
    if recent >= FEWEST and (onset := _steepest_rise(miner, template)):
        split = round((onset - miner.bounds[0]) / miner.bucket_seconds)
        usual, scale = sum(template.buckets[:split]), _scale(miner, onset)
        if _is_surge(total - usual, usual, scale):
            return Standout(template, "surging", total - usual, onset, usual * scale)
    # A young log's baseline is the very minutes before the alert.
    is_late = recent == total and template.first_at > miner.first_at + _PAUSE / 2
    if is_late and (template.known or template.example.has_exception):
        return Standout(template, "new", total, template.first_at, 0)
    is_prominent = recent >= FEWEST and share_of(template, miner) >= _PROMINENT
    if is_prominent or baseline_of(miner) is None or template.example.is_fatal:
        return Standout(template, "steady", total, template.first_at, None)
    return None


def _earlier_start(miner: Miner, template: Template) -> Standout | None:
    total = sum(template.counts)
    if total / _scale(miner, template.first_at) < _MISSING:
        return None
    return Standout(template, "new", total, template.first_at, 0)


def _scale(miner: Miner, split: float) -> float:
    return miner.seconds(split, miner.bounds[-1]) / miner.seconds(miner.bounds[0], split)


def _steepest_rise(miner: Miner, template: Template) -> float | None:
    """Where two steady rates, the later one higher, fit the counts best."""
    total, fits = sum(template.buckets), []
    for split in range(1, BUCKETS):
        at = miner.bounds[0] + split * miner.bucket_seconds
        before, scale = sum(template.buckets[:split]), _scale(miner, at)
        if total - before > before * scale and at > miner.first_at:
            parts = ((before, 1 / (1 + scale)), (total - before, scale / (1 + scale)))
            fits.append((sum(n * math.log(n / part) for n, part in parts if n), at))
    return max(fits)[1] if fits else None

"""Groups the series that moved by service, and says how sure each kind of trouble is."""

import math
from collections import Counter, defaultdict
from dataclasses import dataclass

from evidence.metrics.shifts import NOTICED, SeriesComparison, Shift
from evidence.prometheus.series import Metric
from evidence.prometheus.signals import is_about_host, is_outbound

# What callers feel. `waits` is the latency of a service's own calls.
SYMPTOMS = ("latency", "errors")
# Alerts wait out a `for` clause, so the fault may be this many seconds older than its alert.
_LONGEST_LEAD = 900
# What a series has done more often than this is its habit.
_COINCIDENCES = 2


@dataclass(frozen=True)
class Parameters:
    """All that the ranking is tuned by. `benchmarks.suspects` varies them."""

    # In deviations. Beyond this a move is certain, and a larger figure only shows a quiet series.
    certain: float = 30
    # A callee explains its caller if it moved by this share as much: one request may call it
    # several times, or only some requests may.
    enough: float = 0.3
    # What is left of a trouble that nothing ties to the alert.
    untied: float = 0.25
    # The score from which the first suspect is named, and not a mere lead.
    clear: float = 0.7


@dataclass(frozen=True)
class Trouble:
    """One kind of trouble in one service, with the strongest shift first."""

    shifts: list[Shift]
    # From 0 to 1.
    strength: float
    # The service's usual latency, or NaN.
    pace: float


Troubles = defaultdict[str, dict[str, Trouble]]  # by kind, then by service


def kind_of(metric: Metric) -> str:
    if metric.signal == "latency" and is_outbound(metric.name):
        return "waits"
    if metric.signal == "saturation" and not is_about_host(metric.name):
        return "strain"
    return {"latency": "latency", "errors": "errors", "availability": "errors"}.get(
        metric.signal, "other"
    )


def troubles_in(
    comparison: SeriesComparison, at: float, alerted: str | None, tuning: Parameters
) -> Troubles:
    own = [
        s
        for s in comparison.shifts
        if s.metric.service == alerted and kind_of(s.metric) in SYMPTOMS
    ]
    # If the alerted trouble itself comes and goes, so does its cause.
    relapses = max([_COINCIDENCES, *(shift.precedents for shift in own)])
    strengths = {shift: _strength(shift, relapses, tuning) for shift in comparison.shifts}
    felt = [s for s in strengths if kind_of(s.metric) in SYMPTOMS and not s.is_silence]
    # Gaps are ordinary, so silence is suspect only when there is a symptom for it to explain.
    if max(map(strengths.__getitem__, felt), default=0) < tuning.clear:
        strengths = {s: v for s, v in strengths.items() if not s.is_silence or s in own}
    began = _beginning({s: strengths[s] for s in own} or strengths, at, comparison.step)

    grouped: defaultdict[tuple[str, str], list[Shift]] = defaultdict(list)
    for shift in strengths:
        strengths[shift] *= _timeliness(shift.onset, began, at, comparison.step)
        kind = "other" if _is_heap_swing(shift) else kind_of(shift.metric)
        grouped[kind, shift.metric.service].append(shift)
    watched = Counter((kind_of(metric), metric.service) for metric in comparison.judged)
    troubles: Troubles = defaultdict(dict)
    for (kind, service), shifts in grouped.items():
        shifts.sort(key=lambda shift: -strengths[shift])
        best, second, *_ = [*(strengths[shift] for shift in shifts), 0]
        if kind == "strain":
            # Work that waits for the CPU piles up in memory, and not the other way round.
            shifts.sort(
                key=lambda s: not ("cpu" in s.metric.name.lower() and 2 * strengths[s] > best)
            )
        # Of several percentiles, one that moves alone is often chance.
        has_siblings = kind in ("latency", "waits") and watched[kind, service] > 1
        if strength := (best + second) / 2 if has_siblings else best:
            pace = comparison.paces.get(service, math.nan)
            troubles[kind][service] = Trouble(shifts, strength, pace)
    return troubles


def _is_heap_swing(shift: Shift) -> bool:
    """A collected heap doubles in ordinary use, and requests that wait pile up in it.

    So less than that shows no shortage, unless it is given as a share of the limit.
    """
    is_amount = "mem" in shift.metric.name.casefold() and shift.before > 100
    return is_amount and kind_of(shift.metric) == "strain" and shift.after < 2 * shift.before


def _strength(shift: Shift, relapses: float, tuning: Parameters) -> float:
    """It is sure if it is large, if it lasts, and if the series does not do it all the time."""
    size = min(1, math.log(shift.deviations / NOTICED) / math.log(tuning.certain / NOTICED))
    # A fault may begin a third of the way into the judged window.
    lasting = min(1, 1.5 * shift.persistence)
    return size * lasting / max(1, shift.precedents / relapses) ** 2


def _beginning(strengths: dict[Shift, float], at: float, step: float) -> float:
    """The first onset among the strong shifts that are near the alert."""
    lead = max(_LONGEST_LEAD, 2 * step)
    near = {shift: value for shift, value in strengths.items() if shift.onset >= at - lead}
    strong = max(near.values(), default=0) / 2
    return min((shift.onset for shift, value in near.items() if value >= strong), default=at)


def _timeliness(onset: float, began: float, at: float, step: float) -> float:
    """What moved long before the beginning is another matter, and long after it an effect."""
    apart = max(0, min(began, at) - onset - step, onset - max(began, at) - step)
    return math.exp(-apart / _LONGEST_LEAD)

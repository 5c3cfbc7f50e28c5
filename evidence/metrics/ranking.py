"""Ranks services as suspects: how far each moved, when, and whether a dependency explains it."""

import math
from collections import Counter, defaultdict
from dataclasses import dataclass

from domain.errors import BadInput
from domain.wording import amount, clock, listed
from evidence.metrics.blame import Lead, Trouble, pass_blame, quiet_dependencies
from evidence.metrics.callgraph import CallGraph
from evidence.metrics.series import Metric, Table
from evidence.metrics.shifts import Comparison, Shift, compare
from evidence.metrics.signals import is_about_host

# A score of 1 is one series three deviations from its usual level; each doubling adds 1.
_STANDS_OUT = 0.75
_CLEAR = 2
_WORTH_LISTING = 0.1
_MOST_SUSPECTS = 10
_WEIGHTS = {"other": 0.6, "traffic": 0.3}
_HOST_WEIGHT = 0.3
# A burst of CPU that recurs is a job. A symptom becomes a habit only after this many times.
_RELAPSES = 3
_HABIT_WEIGHT = 0.1
# For latency when the alerted service shows only errors, and the other way round.
_OTHER_SYMPTOM = 0.5
# Trouble that a caller inherits from its callees.
_SYMPTOMS = ("latency", "errors")
# Alerts wait out a `for` clause, so the fault may be this many seconds older than its alert.
_LONGEST_LEAD = 900
# For a service that the alerted one does not depend on.
_UNRELATED = 0.4


@dataclass(frozen=True)
class Suspect:
    service: str
    score: float
    reason: str
    # The clearest evidence. For a quiet dependency, it is a caller's.
    shift: Shift
    # True when a dependency accounts for that evidence.
    is_victim: bool

    @property
    def is_weak(self) -> bool:
        return self.score < _CLEAR


@dataclass(frozen=True)
class Ranking:
    # Likeliest first, and empty when nothing stands out.
    suspects: list[Suspect]
    series: int
    services: int
    # Whether the alerted service's own latency, errors or resources moved.
    shows_alert: bool
    # The services that can have a part in the alert; None if nothing rules any out.
    related: set[str] | None


Troubles = dict[str, dict[str, Trouble]]  # by kind, then by service


def rank(table: Table, at: float, graph: CallGraph, alerted: str | None = None) -> Ranking:
    """Raises BadInput when no series has samples both before and around `at`."""
    comparison = compare(table, at)
    if not comparison.judged:
        raise BadInput("no series has samples both before and after the alert")
    troubles = _troubles(comparison, at, alerted)
    leads = _follow_calls(troubles, comparison.judged, graph)
    related = graph.dependencies(alerted) | {alerted} if alerted and alerted in graph else None
    scores = {
        service: _score(service, troubles, leads)
        * (_UNRELATED if related and service not in related else 1)
        for service in {*leads, *(service for ill in troubles.values() for service in ill)}
    }
    listed = [
        _suspect(service, round(scores[service], 3), troubles, leads.get(service))
        for service in sorted(scores, key=lambda name: (-scores[name], name))[:_MOST_SUSPECTS]
        if scores[service] >= _WORTH_LISTING
    ]
    # Beside a clear suspect, the faint moves of healthy services are clutter.
    faint = min(_STANDS_OUT, max(scores.values(), default=0) / 16)
    listed = [suspect for suspect in listed if suspect.is_victim or suspect.score >= faint]
    shows_alert = any(alerted in troubles[kind] for kind in (*_SYMPTOMS, "saturation"))
    # If the alerted service itself looks well, the alert may be about something else altogether.
    is_calm = not shows_alert and any(metric.service == alerted for metric in comparison.judged)
    return Ranking(
        listed if listed and listed[0].score >= _STANDS_OUT * (2 if is_calm else 1) else [],
        series=len(comparison.judged),
        services=len({metric.service for metric in comparison.judged}),
        shows_alert=shows_alert,
        related=related or ({alerted} if alerted and (is_calm or graph.services) else None),
    )


def _follow_calls(
    troubles: Troubles, judged: list[Metric], graph: CallGraph
) -> dict[str, tuple[Lead, str]]:
    """Settle the blame for each symptom. Returns the quiet dependencies, with their symptom."""
    leads: dict[str, tuple[Lead, str]] = {}
    for symptom in _SYMPTOMS:
        ill = troubles[symptom]
        measured = {m.service for m in judged if _kind(m) == symptom} | ill.keys()
        pass_blame(ill, graph, measured)
        # A caller that is short of CPU or memory needs no dependency to explain its trouble.
        at_ease = {
            service: trouble
            for service, trouble in ill.items()
            if _strength_of(troubles["saturation"], service) < trouble.blame / 3
        }
        for service, lead in quiet_dependencies(at_ease, graph, measured).items():
            if service not in leads or lead.blame > leads[service][0].blame:
                leads[service] = lead, symptom
    return leads


def _kind(metric: Metric) -> str:
    return "errors" if metric.signal == "availability" else metric.signal


def _strength_of(ill: dict[str, Trouble], service: str) -> float:
    return ill[service].strength if service in ill else 0


def _troubles(comparison: Comparison, at: float, alerted: str | None) -> Troubles:
    strengths = {shift: _strength(shift) for shift in comparison.shifts}
    strengths = _weighed_against_alert(strengths, alerted)
    # Gaps are ordinary, so silence is suspect only when there is a symptom for it to explain.
    if not any(
        _kind(shift.metric) in _SYMPTOMS and not shift.is_silence and strength >= _CLEAR
        for shift, strength in strengths.items()
    ):
        strengths = {
            shift: strength
            for shift, strength in strengths.items()
            if not shift.is_silence or shift.metric.service == alerted
        }
    began = _beginning(strengths, at, comparison.step)
    grouped: defaultdict[tuple[str, str], list[Shift]] = defaultdict(list)
    for shift in strengths:
        strengths[shift] *= _timeliness(shift.onset, began, at, comparison.step)
        grouped[_kind(shift.metric), shift.metric.service].append(shift)

    watched = Counter((_kind(metric), metric.service) for metric in comparison.judged)
    troubles: Troubles = defaultdict(dict)
    for (kind, service), shifts in grouped.items():
        shifts.sort(key=lambda shift: -strengths[shift])
        best, second, *_ = [*(strengths[shift] for shift in shifts), 0]
        # Of several percentiles, one that moves alone is often chance.
        has_siblings = kind == "latency" and watched[kind, service] > 1
        strength = (best + second) / 2 if has_siblings else best
        pace = comparison.paces.get(service, math.nan)
        troubles[kind][service] = Trouble(shifts, strength, blame=strength, pace=pace)
    return troubles


def _strength(shift: Shift) -> float:
    weight = _WEIGHTS.get(shift.metric.signal, 1)
    if is_about_host(shift.metric.name):
        weight *= _HOST_WEIGHT
    return weight * math.log2(min(shift.deviations, 1e4) / 1.5) * min(1, 1.5 * shift.persistence)


def _weighed_against_alert(
    strengths: dict[Shift, float], alerted: str | None
) -> dict[Shift, float]:
    """Discount symptoms that the alerted service lacks, and what a series does again and again."""
    own = [shift for shift in strengths if shift.metric.service == alerted]
    felt = {shift: strengths[shift] for shift in own if _kind(shift.metric) in _SYMPTOMS}
    worst = max(felt.values(), default=0)
    kinds = {_kind(shift.metric) for shift, value in felt.items() if value >= worst / 3}
    # If the alerted trouble itself comes and goes, so does its cause.
    relapses = max([_RELAPSES, *(s.precedents for s, value in felt.items() if value >= _CLEAR)])

    def weight(shift: Shift) -> float:
        is_symptom = _kind(shift.metric) in _SYMPTOMS
        novelty = 1 / max(1, shift.precedents / (relapses if is_symptom else 1))
        is_other = is_symptom and worst >= 1 and _kind(shift.metric) not in kinds
        return max(_HABIT_WEIGHT, novelty**2) * (_OTHER_SYMPTOM if is_other else 1)

    return {shift: value * weight(shift) for shift, value in strengths.items()}


def _beginning(strengths: dict[Shift, float], at: float, step: float) -> float:
    """When the incident began: the first onset among the strong shifts that are near the alert."""
    lead = max(_LONGEST_LEAD, 2 * step)
    near = {shift: value for shift, value in strengths.items() if shift.onset >= at - lead}
    strong = 0.6 * max(near.values(), default=0)
    return min((shift.onset for shift, value in near.items() if value >= strong), default=at)


def _timeliness(onset: float, began: float, at: float, step: float) -> float:
    """What moved after the beginning is likely an effect, and long before it another matter."""
    late = max(0, onset - began) / max(step, 60)
    early = max(0, min(began, at) - onset - step)
    return max(0.6, 1 - 0.05 * late) * (0.3 + 0.7 * math.exp(-early / 300))


def _score(service: str, troubles: Troubles, leads: dict[str, tuple[Lead, str]]) -> float:
    """The greatest blame, and half of each other kind's."""
    blames = [ill[service].blame for ill in troubles.values() if service in ill]
    blames += [leads[service][0].blame] if service in leads else []
    return (max(blames) + sum(blames)) / 2


def _suspect(
    service: str, score: float, troubles: Troubles, lead: tuple[Lead, str] | None
) -> Suspect:
    own = sorted(
        (ill[service] for ill in troubles.values() if service in ill),
        key=lambda trouble: -trouble.blame,
    )
    best = own[0].blame if own else 0
    if lead and lead[0].blame >= best:
        callers, symptom = lead[0].callers, lead[1]
        shift = max((troubles[symptom][name] for name in callers), key=lambda t: t.blame).shifts[0]
        reason = (
            f"{service} is called by {listed(callers)}, and nothing else explains {_told(shift)}"
        )
        return Suspect(service, score, reason, shift, is_victim=False)
    clearest = max(own, key=lambda trouble: trouble.strength)
    is_victim = bool(clearest.follows) and best < clearest.strength / 2
    if is_victim:
        own.sort(key=lambda trouble: trouble is not clearest)
    return Suspect(service, score, _reason(service, own, troubles), own[0].shifts[0], is_victim)


def _reason(service: str, own: list[Trouble], troubles: Troubles) -> str:
    parts = [_told(own[0].shifts[0])]
    parts += [_move(t.shifts[0]) for t in own[1:2] if t.strength >= _CLEAR]
    followers = {
        name for ill in troubles.values() for name, t in ill.items() if service in t.follows
    }
    if own[0].follows:
        parts.append(f"it waits on {listed(own[0].follows)}")
    elif followers:
        parts.append(f"{listed(sorted(followers))} follow{'s' if len(followers) == 1 else ''}")
    return "; ".join(parts)


def _told(shift: Shift) -> str:
    return f"{shift.metric.service} {_move(shift)} at {clock(shift.onset)}"


def _move(shift: Shift) -> str:
    if shift.is_silence:
        return "stopped reporting"
    name, unit = shift.metric.name, shift.metric.unit
    return f"{name} {amount(shift.before, unit)} → {amount(shift.after, unit)}"

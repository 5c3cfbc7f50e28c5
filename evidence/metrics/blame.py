"""Moves blame along the call graph, from the services that suffer to those they wait for."""

from collections import defaultdict
from collections.abc import Set
from dataclasses import dataclass, field
from itertools import permutations

from evidence.metrics.callgraph import CallGraph
from evidence.metrics.shifts import Shift
from evidence.metrics.signals import is_outbound

# A callee explains its caller in full if it moved by this share as much: a request may call it
# several times.
_ENOUGH = 0.3
_KEPT_BY_VICTIM = 0.15
_PASSED_ON = 0.7
_DEEPEST_CHAIN = 8
# The most that a callee explains when it is only guessed at: too little to name it as the reason.
_GUESSED = 0.45
_MOST_GUESSED = 30
# Moves within this ratio of each other are of one size.
_ALIKE = 0.75
# The share of its callers' blame that falls on a callee that shows nothing: when their outbound
# calls are slow, when several of them suffer, and when one does.
_BY_OUTBOUND, _BY_SEVERAL, _BY_ONE = 0.8, 0.5, 0.2


@dataclass
class Trouble:
    """One kind of trouble in one service, such as its latency, with the strongest shift first."""

    shifts: list[Shift]
    strength: float
    # What is left of the strength, or added to it, once the call graph has had its say.
    blame: float
    # The service's usual latency, or NaN.
    pace: float
    # The callees that account for it, each with the share from 0 to 1 that it explains.
    explained_by: dict[str, float] = field(default_factory=dict)

    @property
    def follows(self) -> list[str]:
        return sorted(callee for callee, share in self.explained_by.items() if share >= 0.5)


@dataclass(frozen=True)
class Lead:
    """A service that shows no symptom itself, though its callers do."""

    blame: float
    callers: list[str]


def pass_blame(ill: dict[str, Trouble], graph: CallGraph, measured: Set[str]) -> None:
    """Settle `blame` for one symptom. Services that are not `measured` for it are seen through."""
    for service, trouble in ill.items():
        for callee in graph.dependencies(service, stop_at=measured) & ill.keys():
            trouble.explained_by[callee] = _share_explained(trouble, ill[callee])
    _guess_callees(ill, graph)
    _untie_cycles(ill)
    for _ in range(_DEEPEST_CHAIN):
        inherited: defaultdict[str, float] = defaultdict(float)
        for trouble in ill.values():
            whole = max(1, sum(trouble.explained_by.values()))
            for callee, share in trouble.explained_by.items():
                inherited[callee] = max(inherited[callee], trouble.blame * share / whole)
        for service, trouble in ill.items():
            trouble.blame = trouble.strength + _PASSED_ON * inherited[service]
    for trouble in ill.values():
        trouble.blame *= 1 - (1 - _KEPT_BY_VICTIM) * max(trouble.explained_by.values(), default=0)


def _share_explained(caller: Trouble, callee: Trouble) -> float:
    if any(shift.is_silence for shift in caller.shifts):
        return 0  # What stops answering also stops calling.
    moves = [shift for shift in callee.shifts if not shift.is_silence]
    sizes = {shift.metric.name: shift.size for shift in moves}
    ratios = [sizes[s.metric.name] / s.size for s in caller.shifts if s.metric.name in sizes]
    if not ratios:
        clearest = caller.shifts[0]
        alike = (clearest.metric.signal, clearest.metric.unit)
        ratios = [
            s.size / clearest.size for s in moves if (s.metric.signal, s.metric.unit) == alike
        ]
    by_size = min(1, max(ratios, default=1) / _ENOUGH)
    return by_size * min(1, callee.strength / caller.strength / _ENOUGH)


def _guess_callees(ill: dict[str, Trouble], graph: CallGraph) -> None:
    """For services that the graph lacks, take the likelier sources of their trouble as callees."""
    unknown = [service for service in ill if service not in graph]
    worst = sorted(unknown, key=lambda service: -ill[service].strength)[:_MOST_GUESSED]
    for caller, callee in permutations(worst, 2):
        if _could_cause(ill[callee], ill[caller]):
            ill[caller].explained_by[callee] = _GUESSED * _share_explained(ill[caller], ill[callee])


def _could_cause(inner: Trouble, outer: Trouble) -> bool:
    """Trouble is diluted on its way up.

    A caller's latency contains its callee's, so it grows by a smaller factor, however often it
    calls. A failure fails one of the caller's requests at most, and of two services that fail
    alike, the usually faster one is likelier to be inside the other.
    """
    if inner.shifts[0].onset > max(shift.onset for shift in outer.shifts):
        return False
    waits, outer_waits = (is_outbound(t.shifts[0].metric.name) for t in (inner, outer))
    if waits != outer_waits:
        return outer_waits
    theirs = {shift.metric.name: shift for shift in outer.shifts}
    pairs = [(s, theirs[s.metric.name]) for s in inner.shifts if s.metric.name in theirs]
    if not pairs:
        return False
    # The lowest statistic that moved: a tail jumps when a mere few of the requests are slow.
    own, its = min(pairs, key=lambda pair: pair[0].before)
    if own.metric.signal == "latency":
        return own.size * its.before > its.size * own.before
    return own.size > its.size * (_ALIKE if inner.pace < outer.pace else 1 / _ALIKE)


def _untie_cycles(ill: dict[str, Trouble]) -> None:
    """Two services that call each other cannot both be victims: the worse hit is not excused."""
    for service, trouble in sorted(ill.items(), key=lambda item: -item[1].strength):
        for callee in list(trouble.explained_by):
            if service in ill[callee].explained_by:
                del trouble.explained_by[callee]


def quiet_dependencies(
    ill: dict[str, Trouble], graph: CallGraph, measured: Set[str]
) -> dict[str, Lead]:
    """A network fault, or one in a service with no metrics, shows only in the callers."""
    unexplained = {service: trouble for service, trouble in ill.items() if not trouble.follows}
    leads = {}
    for callee in {callee for service in unexplained for callee in graph.callees(service)}:
        callers = graph.callers(callee) & measured
        suffering = sorted(callers & ill.keys())
        waiting = [unexplained[name] for name in suffering if name in unexplained]
        outbound = [
            trouble
            for trouble in waiting
            if any(is_outbound(shift.metric.name) for shift in trouble.shifts)
        ]
        if waiting:
            worst = max(trouble.blame for trouble in outbound or waiting)
            agreement = (len(suffering) / len(callers)) ** 2 * min(len(suffering), 4) ** 0.5
            share = _BY_OUTBOUND if outbound else _BY_SEVERAL if len(waiting) > 1 else _BY_ONE
            leads[callee] = Lead(worst * agreement * share, suffering)
    return leads

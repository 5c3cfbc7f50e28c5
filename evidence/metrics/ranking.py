"""Ranks services by how well their trouble explains the alerted symptom.

A service scores for a symptom of its own, which its callees do not account for, and for strain on
its resources. Each counts in full only if it is felt on the way up to the alert, by enough
milliseconds or failures, at the same moment.
"""

from collections.abc import Collection
from dataclasses import dataclass

from domain.errors import BadInput
from domain.wording import amount, clock, listed
from evidence.metrics.callgraph import CallGraph
from evidence.metrics.paths import Paths
from evidence.metrics.shifts import Shift, compare
from evidence.metrics.troubles import SYMPTOMS, Parameters, Troubles, kind_of, troubles_in
from evidence.prometheus.series import Table
from evidence.prometheus.signals import in_words

_MOST_SUSPECTS = 10
_DEFAULTS = Parameters()


@dataclass(frozen=True)
class Suspect:
    service: str
    # 1 is one sure trouble that reaches the alert.
    score: float
    reason: str
    # The clearest evidence. For a quiet dependency, it is a caller's.
    shift: Shift
    # True when a dependency accounts for that evidence.
    is_victim: bool
    # Its own series moved, by enough to be the cause.
    is_sure: bool
    # False only of a first suspect that is sure, and well ahead of the next.
    is_weak: bool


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


def rank(
    table: Table,
    at: float,
    graph: CallGraph,
    alerted: str | None = None,
    tuning: Parameters = _DEFAULTS,
    symptoms: Collection[str] = (),
) -> Ranking:
    """`symptoms` are the alerted ones. Raises BadInput if no series has samples around `at`."""
    comparison = compare(table, at)
    if not comparison.judged:
        raise BadInput("no series has samples both before and after the alert")
    troubles = troubles_in(comparison, at, alerted, tuning)
    paths = {}
    for kind in SYMPTOMS:
        measured = {metric.service for metric in comparison.judged if kind_of(metric) == kind}
        if kind == "latency":  # a mesh reports 0 for a service that speaks no HTTP
            measured = {name for name in measured if comparison.paces[name]} | troubles[kind].keys()
        waits = troubles["waits"] if kind == "latency" else {}
        paths[kind] = Paths(
            troubles[kind], waits, troubles["strain"], measured, graph, alerted, tuning
        )
    related = graph.dependencies(alerted) | {alerted} if alerted and alerted in graph else None
    scoring = _Scoring(troubles, paths, alerted, related, tuning, symptoms)
    shows_alert = any(alerted in troubles[kind] for kind in (*SYMPTOMS, "strain"))
    is_calm = not shows_alert and any(metric.service == alerted for metric in comparison.judged)
    return Ranking(
        scoring.suspects(),
        series=len(comparison.judged),
        services=len({metric.service for metric in comparison.judged}),
        shows_alert=shows_alert,
        related=related or ({alerted} if alerted and (is_calm or graph.services) else None),
    )


class _Scoring:
    def __init__(
        self,
        troubles: Troubles,
        paths: dict[str, Paths],
        alerted: str | None,
        related: set[str] | None,
        tuning: Parameters,
        symptoms: Collection[str],
    ) -> None:
        self._troubles, self._paths, self._tuning = troubles, paths, tuning
        self._alerted, self._related = alerted, related
        # Slowness causes errors and errors slowness, so the signal that was not alerted on is
        # discounted only where some dependency accounts for the one that was.
        is_explained = any(
            own.own(name) * own.reach(name) >= tuning.clear / 2
            for kind, own in paths.items()
            for name in own.ill
            if kind in symptoms and name != alerted
        )
        self._discount = {
            kind: tuning.untied if is_explained and kind not in symptoms else 1 for kind in paths
        }
        self._quiet: dict[str, tuple[float, list[str], Paths]] = {}
        for kind, own in paths.items():
            for callee, (score, callers) in own.quiet_callees().items():
                # A caller that is short of CPU or memory needs no dependency to explain it.
                score *= self._discount[kind] * (1 - max(map(self._strain, callers)))
                if score > self._quiet.get(callee, (0,))[0]:
                    self._quiet[callee] = score, callers, own

    def suspects(self) -> list[Suspect]:
        names = {*self._quiet, *(name for ill in self._troubles.values() for name in ill)}
        scores = {name: self._score(name) for name in names}
        ranked = sorted(scores, key=lambda name: (-scores[name], name))[:_MOST_SUSPECTS]
        first, second, *_ = [*(scores[name] for name in ranked), 0, 0]
        if first < self._tuning.clear / 6:
            return []
        is_clear = first >= self._tuning.clear and first - second >= self._tuning.enough * first
        found = [
            self._suspect(n, scores[n], is_weak=n != ranked[0] or not is_clear) for n in ranked
        ]
        # Beside a clear suspect, the faint moves of healthy services are clutter.
        return [one for one in found if one.is_victim or one.score >= first / 16]

    def _strain(self, service: str) -> float:
        trouble = self._troubles["strain"].get(service)
        return trouble.strength if trouble else 0

    def _parts(self, service: str) -> dict[str, float]:
        def tied(strength: float, tie: float) -> float:
            return strength * (self._tuning.untied + (1 - self._tuning.untied) * tie)

        paths = self._paths
        parts = {kind: tied(own.own(service), own.reach(service)) for kind, own in paths.items()}
        parts = {kind: part * self._discount[kind] for kind, part in parts.items()}
        # Strain matters where it hurts: in the service's own requests, or in its callers'.
        hurts = [max(own.felt(service), own.felt_above(service)) for own in paths.values()]
        tie = 1 if service == self._alerted else min(1, max(hurts) / self._tuning.clear)
        parts["strain"] = tied(self._strain(service), tie)
        if other := self._troubles["other"].get(service):
            parts["other"] = self._tuning.untied * tied(other.strength, tie)
        return parts

    def _score(self, service: str) -> float:
        parts = self._parts(service)
        symptoms = [parts.pop(kind) for kind in SYMPTOMS]
        symptom = max(*symptoms, self._quiet.get(service, (0,))[0])
        score = symptom + self._tuning.untied * min(symptoms) + sum(parts.values())
        return score * (
            self._tuning.untied if self._related and service not in self._related else 1
        )

    def _suspect(self, service: str, score: float, *, is_weak: bool) -> Suspect:
        parts, score = self._parts(service), round(score, 3)
        if (lead := self._quiet.get(service)) and lead[0] >= max(parts.values()):
            _, callers, paths = lead
            shift = paths.ill[max(callers, key=paths.own)].shifts[0]
            reason = f"{service} is called by {listed(callers)}, and nothing else explains this in "
            return Suspect(service, score, reason + _told(shift), shift, False, False, True)

        ill = {**self._troubles, **{kind: paths.ill for kind, paths in self._paths.items()}}
        own = {kind: ill[kind][service] for kind in parts if service in ill.get(kind, ())}
        needs = {k: paths.follows(service) for k, paths in self._paths.items() if k in own}
        clearest = max(own, key=lambda kind: own[kind].strength * (kind != "other"))
        is_victim = bool(needs.get(clearest)) and max(parts.values()) < own[clearest].strength / 2
        kinds = sorted(own, key=lambda kind: (not (is_victim and kind == clearest), -parts[kind]))
        # Strain slows requests, and slow requests time out, so they lead in that order.
        for kind in () if is_victim else ("latency", "strain"):
            if kind in own and 2 * own[kind].strength > max(one.strength for one in own.values()):
                kinds.insert(0, kinds.pop(kinds.index(kind)))
        told = [_told(own[kinds[0]].shifts[0])]
        told += [_move(own[k].shifts[0]) for k in kinds[1:2] if own[k].strength >= 0.5]
        followers = {n for p in self._paths.values() for n in p.ill if service in p.follows(n)}
        if needs.get(kinds[0]):
            told.append(f"it waits on {listed(needs[kinds[0]])}")
        elif followers:
            told.append(f"that shows in {listed(sorted(followers))} too")
        shift, is_sure = own[kinds[0]].shifts[0], score >= self._tuning.clear
        return Suspect(service, score, "; ".join(told), shift, is_victim, is_sure, is_weak)


def _told(shift: Shift) -> str:
    owner = shift.metric.service + ("" if shift.is_silence else ":")
    return f"{owner} {_move(shift)} at {clock(shift.onset)}"


def _move(shift: Shift) -> str:
    if shift.is_silence:
        return "stopped reporting"
    before, after = (amount(level, shift.metric.unit) for level in (shift.before, shift.after))
    way = "rose" if shift.after > shift.before else "fell"
    return f"{in_words(shift.metric.name)} {way} from {before} to {after}"

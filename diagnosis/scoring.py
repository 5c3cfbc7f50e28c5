"""Sums each hypothesis' features, and says whether the best is proved, likely or neither."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field

from diagnosis import features
from diagnosis.hypotheses import Hypothesis, Observations
from diagnosis.propagation import Depth, call_to_blame, depth_of
from diagnosis.topology import Topology
from domain.diagnosis import Basis, Dependency
from domain.findings import Finding, current
from domain.incidents import Subject
from domain.labels import SERVICE_LABELS

# `python -m benchmarks.diagnosis` shows what each adds, and chooses them with one system left out.
WEIGHTS: Mapping[str, float] = {
    "path": 2,
    "strength": 3,
    "mechanism": 1.5,
    "timing": 6,
    "signal": 4,
    "share": 4,
    "witnesses": 1.5,
    "change": 0.75,
    "health": 3,
    "effects": 0.75,
    "deeper_fault": 6,
}
# A diagnosis needs a firm claim about something that the alert depends on, or as much otherwise.
ENOUGH = 3.95
# With this much of its own, a fault can account for the trouble of others.
_CREDIBLE = ENOUGH - 1
# By how much the diagnosis must lead the best hypothesis about another entity.
MARGIN = 0.45


@dataclass(frozen=True)
class Weighing:
    topology: Topology
    # All that are tied to the alert, best first.
    hypotheses: list[Hypothesis] = field(default_factory=list)
    # The diagnosis, then any other proved fault of the same entity.
    causes: list[Hypothesis] = field(default_factory=list)
    basis: Basis = "unknown"
    # The best of each other entity, best first.
    leads: list[Hypothesis] = field(default_factory=list)
    # The leads that would each be the diagnosis, were it not for the others.
    tied: list[Hypothesis] = field(default_factory=list)
    # A confirmed cause whose incident had wrongly blamed the best hypothesis.
    doubt: Finding | None = None

    @property
    def proofs(self) -> list[Finding]:
        """The findings that prove the cause of this alert, and not merely a fault."""
        found = (one.findings[0] for one in self.causes)
        return list(found) if self.basis == "proved" else []


def weigh(
    subject: Subject,
    findings: Iterable[Finding],
    dependencies: Iterable[Dependency] = (),
    service_labels: Sequence[str] = SERVICE_LABELS,
    weights: Mapping[str, float] = WEIGHTS,
) -> Weighing:
    findings = current(findings)
    seen = Observations(subject, findings, dependencies, service_labels)
    ranked = _scored(seen, weights)
    firsts = list({one.entity: one for one in reversed(ranked)}.values())
    firsts.sort(key=ranked.index)
    proofs = [one for one in ranked if _is_proof(one, seen)]
    for one in firsts:
        others = (other for other in ranked if other.entity is one.entity and other is not one)
        one.findings += [
            f for other in others if other.features["timing"] > -0.2 for f in other.findings
        ]
    if not firsts or firsts[0].score < ENOUGH:
        return Weighing(seen.topology, ranked, leads=firsts)

    close = [one for one in firsts if one.score > firsts[0].score - MARGIN]
    # Nothing that is merely likely stands against a proof that scores as well.
    best, *rivals = [one for one in close if one in proofs] or close
    doubt = _doubt_about(best, findings, seen)
    if rivals or (doubt and best not in proofs):
        tied = [best, *rivals] if rivals else []
        return Weighing(seen.topology, ranked, leads=firsts, tied=tied, doubt=doubt)
    leads = [one for one in firsts if one is not best]
    if best not in proofs:
        return Weighing(seen.topology, ranked, [best], "likely", leads)
    causes = [one for one in proofs if one.entity is best.entity]
    return Weighing(seen.topology, ranked, causes, "proved", leads, doubt=doubt)


def _scored(seen: Observations, weights: Mapping[str, float]) -> list[Hypothesis]:
    def add(one: Hypothesis, some: Iterable[features.Feature]) -> None:
        one.features |= {feature.__name__: float(feature(one, seen)) for feature in some}
        one.score = sum(weights[name] * value for name, value in one.features.items())

    tied = [one for one in seen.hypotheses if features.path(one, seen)]
    for one in tied:
        add(one, features.OWN_FEATURES)
    for cause in (one for one in tied if one.score >= _CREDIBLE):
        near = features.within_reach(cause, tied, seen)
        cause.effects = [one for one in near if features.explains(cause, one, seen)]
    explained = {one: set(one.effects) for one in tied}
    for cause in tied:
        # Of two that can each cause the other, neither is known to.
        for effect in (one for one in cause.effects if cause not in explained[one]):
            effect.causes.append(cause)
    for one in tied:
        add(one, features.RELATIVE_FEATURES)

    def rank(one: Hypothesis) -> tuple[bool, float]:
        """As a lead, anything of the present is worth more than what is over or long known."""
        is_past = one.score < ENOUGH and one.features["timing"] <= -0.4
        return is_past, -round(one.score, 6)

    return sorted(tied, key=rank)


def _is_proof(one: Hypothesis, seen: Observations) -> bool:
    """A rule, not a score: the mechanism was read off the system, and the path to it traced."""
    claim, value = one.claim, one.features
    is_traced = value["path"] == features.TRACED or one.entity in seen.topology.alerted
    # A program that ends with an error of its own may only seem to have died of its dependency.
    has_rival = any(
        other.claim["kind"] == "crash" and depth_of(other.claim) > Depth.SYMPTOM
        for other in one.effects
        if other.entity is not one.entity and "victims" not in claim
    )
    # It died of a call that failed, and the other side was not seen.
    is_victim = claim["kind"] == "crash" and call_to_blame(claim)
    is_current = "until" not in claim or seen.is_about_state or "symptom" in one.findings[0]
    return (
        claim["strength"] == "proved"
        and not (claim.get("hearsay") or claim.get("is_symptom") or has_rival or is_victim)
        and (is_traced or claim.get("link") == "contained")
        and is_current
        and one.score >= ENOUGH
        and min(value["signal"], value["share"], value["deeper_fault"]) >= 0
    )


def _doubt_about(one: Hypothesis, findings: list[Finding], seen: Observations) -> Finding | None:
    blamed = ((f, f["precedent"]["wrongly_blamed"]) for f in findings if "precedent" in f)
    return next(
        (f for f, name in blamed if name and seen.topology.resolve(name) is one.entity), None
    )

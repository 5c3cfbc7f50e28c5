"""Says, feature by feature, why the diagnosis won and the other hypotheses lost."""

from diagnosis.hypotheses import Hypothesis
from diagnosis.scoring import ENOUGH, WEIGHTS, Weighing
from domain.diagnosis import Scored
from domain.fault_names import FAULT_NAMES

_MOST_KEPT = 8
# What it means to have fewer points than another for a feature.
_SHORTFALLS = {
    "path": "it is less surely tied to the alert",
    "strength": "the evidence for it is only a lead",
    "mechanism": "less is known of why it fails",
    "timing": "it had ended, had long been so, or began too late",
    "signal": "it does not show in what the alert measures",
    "share": "it accounts for less of the symptom",
    "witnesses": "fewer sources and callers bear it out",
    "change": "it was not changed just before",
    "health": "it is seen to be up",
    "effects": "it explains no other trouble",
    "deeper_fault": "it fails for a dependency that was not seen",
}


def scored(weighing: Weighing) -> list[Scored]:
    return [
        Scored(
            component=one.claim["component"],
            kind=one.claim["kind"],
            place=one.entity.place,
            score=round(one.score, 2),
            features={name: round(points, 2) for name, points in _points(one).items() if points},
            verdict=_verdict(one, weighing),
        )
        for one in weighing.hypotheses[:_MOST_KEPT]
    ]


def _points(one: Hypothesis) -> dict[str, float]:
    return {name: WEIGHTS[name] * value for name, value in one.features.items()}


def _verdict(one: Hypothesis, weighing: Weighing) -> str:
    if one in weighing.causes:
        if weighing.basis == "proved":
            return "Proved: its mechanism was read off the system, and leads to the alert."
        return f"Likely: it has the {ENOUGH:.0f} points that a cause needs, and no close rival."
    if one in weighing.tied:
        return "Tied: the evidence cannot choose between it and another."
    if one.causes:
        cause = max(one.causes, key=lambda other: other.score).claim
        return f"A victim of {cause['component'] or 'the cluster'} ({FAULT_NAMES[cause['kind']]})."
    if one.score >= ENOUGH and not (weighing.causes or weighing.tied) and weighing.doubt:
        return "Doubted: a person marked it wrong on a like incident."
    own, best = _points(one), next(iter([*weighing.causes, *weighing.tied]), None)
    other = _points(best) if best else {**dict.fromkeys(own, 0.0), "path": 1.0}
    feature = min(own, key=lambda name: own[name] - other[name])
    return f"{'Lost' if best else 'Not enough'}: {_SHORTFALLS[feature]}."

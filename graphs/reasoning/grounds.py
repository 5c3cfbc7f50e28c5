"""Checks the component and the kind that a model blames against the findings that it cites."""

import re
from typing import NamedTuple

from diagnosis.hypotheses import Hypothesis
from diagnosis.outline import diagnosis_of
from diagnosis.scoring import Weighing
from domain.diagnosis import Diagnosis, FaultKind, Suspect
from domain.findings import Finding
from domain.names import key_of
from evidence.mentions import words_of
from graphs.reasoning.drafts import ModelAnswer

# Whatever the fault is, its component may fairly be called these.
_LOOSE_KINDS = (None, "other", "slow", "errors", "down")
# What a tool's text must hold to show a kind. For the rest, the words of the kind's own name.
_SIGNS: dict[FaultKind, str] = {
    "slow": r"slow|latenc|duration|p9\d|time[d ]*out",
    "errors": r"error|fail|exception|\b5\d\d\b",
    "down": r"down|refused|unreachable|unavailable|\bup\b",
    "oom": r"oom|out of memory",
    "crash": r"crash|restart|panic|exit",
    "cpu": r"cpu|throttl",
    "dns": r"dns|resolv|no such host|nxdomain",
    "credentials": r"auth|credential|password|denied",
    "connections": r"connection|pool|too many clients",
    "disk_full": r"disk|no space|filesystem",
    "certificate": r"certificate|x509|tls",
    "image_missing": r"image",
}


class Grounds(NamedTuple):
    # Why the cause cannot be believed.
    objection: str | None = None
    # Whether it is the one that code weighed its way to, whose words then stand.
    is_weighed: bool = False
    # The model's own, where code has none.
    diagnosis: Diagnosis | None = None
    # What it would blame instead, on the strength of a tool's result.
    dissent: Suspect | None = None


def grounds_of(
    draft: ModelAnswer, cited: list[Finding], weighing: Weighing, *, binding: bool
) -> Grounds:
    """Unless it is `binding`, as in a follow-up, the cause need not be that of the alert."""
    measured = [finding for finding in cited if _is_measurement(finding)]
    component, kind = draft.get("component"), draft.get("kind")
    if weighing.causes:
        agreed = next((one for one in weighing.causes if _is_meant(one, component, cited)), None)
        if agreed and (kind in _LOOSE_KINDS or kind in _kinds_of(agreed)):
            return Grounds(is_weighed=True)
        if agreed:
            return Grounds(f"what it cites does not show a fault of the kind {kind}")
        if binding:
            return _against_the_weighing(draft, measured, weighing)
    if not measured:
        return Grounds("its cause cites no measurement")

    for lead in _open_leads(weighing):
        if _is_meant(lead, component, cited) and any(one in cited for one in lead.findings):
            if kind not in _LOOSE_KINDS and kind not in _kinds_of(lead):
                return Grounds(f"what it cites does not show a fault of the kind {kind}")
            return Grounds(diagnosis=diagnosis_of(lead))
    # The other claims have been weighed, and fell short. Saying them again adds nothing.
    unweighed = [finding for finding in measured if "claim" not in finding]
    if not unweighed:
        return Grounds("its cause rests on no more than a lead")
    if component is None:
        return Grounds()
    if not (about := _naming(component, unweighed)):
        return Grounds(f"nothing that it cites shows a fault of {component}")
    own = Diagnosis(component=component, kind=_shown(kind, about), since=None, change=None)
    return Grounds(diagnosis=own)


def _against_the_weighing(
    draft: ModelAnswer, measured: list[Finding], weighing: Weighing
) -> Grounds:
    """A model never overturns a diagnosis. With a measurement of its own, it adds a lead."""
    if not (component := draft.get("component")):
        return Grounds(is_weighed=True)
    about = _naming(component, [finding for finding in measured if "tool" in finding["data"]])
    if weighing.basis == "proved" or not about:
        weighed = weighing.causes[0].claim["component"] or "another cause"
        return Grounds(f"it blames {component}, though the evidence points to {weighed}")
    dissent = Suspect(
        component=component,
        kind=_shown(draft.get("kind"), about),
        reason=draft["cause"] or draft["summary"],
        citations=[finding["id"] for finding in about],
    )
    return Grounds(is_weighed=True, dissent=dissent)


def _is_measurement(finding: Finding) -> bool:
    """The alert's own figure is one too, but to cite it is only to restate the alert."""
    restates = ("symptom" in finding and "claim" not in finding) or finding["source"] == "incidents"
    return finding["kind"] in ("fault", "context") and not restates


def _open_leads(weighing: Weighing) -> list[Hypothesis]:
    """Those that code could not tell apart. What a person has marked wrong is not open."""
    return [] if weighing.doubt else weighing.tied


def _is_meant(candidate: Hypothesis, component: str | None, cited: list[Finding]) -> bool:
    if component is None or candidate.claim["component"] is None:
        return any(finding in cited for finding in candidate.findings)
    return key_of(component) == key_of(candidate.claim["component"])


def _kinds_of(candidate: Hypothesis) -> set[FaultKind]:
    kinds = {finding["claim"]["kind"] for finding in candidate.findings}
    return kinds | {"crash", "memory"} if "oom" in kinds else kinds


def _text_of(finding: Finding) -> str:
    return str(finding["data"].get("result", finding["summary"]))


def _naming(component: str, findings: list[Finding]) -> list[Finding]:
    def spaced(text: str) -> str:
        return f" {' '.join(words_of(text))} "

    texts = ((one, f"{one['data'].get('arguments', '')} {_text_of(one)}") for one in findings)
    return [finding for finding, text in texts if spaced(component) in spaced(text)]


def _shown(kind: FaultKind | None, findings: list[Finding]) -> FaultKind:
    if kind is None:
        return "other"
    text = " ".join(map(_text_of, findings))
    signs = [_SIGNS[kind]] if kind in _SIGNS else kind.split("_")
    return kind if all(re.search(sign, text, re.I) for sign in signs) else "other"

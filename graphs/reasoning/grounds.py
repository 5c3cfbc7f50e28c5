"""Decides what a model's cause does to code's diagnosis. The price of a change is a quotation."""

import re
from typing import NamedTuple

from diagnosis.hypotheses import Hypothesis
from diagnosis.outline import diagnosis_of
from diagnosis.propagation import Depth, depth_of
from diagnosis.scoring import Weighing
from diagnosis.topology import Entity
from domain.diagnosis import Claim, Diagnosis, FaultKind
from domain.findings import Finding, is_weak_lead
from domain.incidents import Subject
from domain.labels import workload_of
from domain.masking import Masker
from domain.places import Place
from domain.reports import Quote, Stance
from graphs.reasoning.drafts import ModelAnswer
from graphs.reasoning.quotes import Passage, passages


class Grounds(NamedTuple):
    stance: Stance = "agreed"
    # Why it was refused.
    objection: str | None = None
    # The model's own. None where it agreed, or named no component.
    diagnosis: Diagnosis | None = None
    quote: Quote | None = None
    # It goes against what code has weighed, which only the strong model may do.
    is_dissent: bool = False
    # It agrees on the component, but tells of another fault that nothing shows.
    is_off_topic: bool = False


def refused(objection: str) -> Grounds:
    return Grounds("refused", objection)


def grounds_of(
    draft: ModelAnswer, cited: list[Finding], weighing: Weighing, subject: Subject, mask: Masker
) -> Grounds:
    """For a draft that names a cause."""
    measured = [finding for finding in cited if _is_measurement(finding)]
    component, entity = _blamed(draft.get("component"), weighing)
    found = list(passages(draft.get("quote") or "", component, measured, subject, mask))
    # A quota is blamed under the name of its namespace.
    is_quota = draft.get("kind") == "quota" and component == weighing.topology.home.get("namespace")
    names = [component, "ResourceQuota"] if is_quota else [component]
    about = [one for one in found if any(name is None or one.is_about(name) for name in names)]
    firm = next((one for one in about if not is_weak_lead(one.finding)), None)

    cause = next(iter(weighing.causes), None)
    if cause and _is_meant(cause, component, entity, cited):
        return _on_the_same_component(draft.get("kind"), weighing, found, firm)
    if cause and weighing.basis == "proved":
        proved = cause.claim["component"] or "another cause"
        return refused(f"it blames {component}, though the evidence points to {proved}")
    if not measured:
        return refused("its cause cites no measurement")
    if not found:
        return refused("its quotation is in no measurement that it cites")
    if not about:
        return refused(f"its quotation is not about {component}")
    if not firm:
        return refused("its cause rests on no more than a lead")

    is_weighed = "claim" in firm.finding
    if is_weighed and weighing.doubt and entity is weighing.leads[0].entity:
        return refused(f"a person has found that {component} was not at fault in a like incident")
    lead = next((one for one in weighing.hypotheses if firm.finding in one.findings), None)
    if lead and component is None:
        component, entity = lead.claim["component"], lead.entity
    lead = lead if lead and lead.entity is entity else None
    kind = draft.get("kind") or "other"
    if lead:
        kind = kind if _is_more_exact(kind, lead.claim) else lead.claim["kind"]
        own: Diagnosis | None = diagnosis_of(lead) | {"kind": kind, "by": "model"}
    elif component or kind == "scheduler_down":
        place = entity.place if entity else _place_of(firm.finding, kind, weighing)
        own = Diagnosis(
            component=component, kind=kind, since=None, change=None, place=place, by="model"
        )
    else:
        own = None
    is_open = lead in weighing.tied and lead is not None and kind == lead.claim["kind"]
    is_dissent = bool(cause) or (is_weighed and not is_open)
    return Grounds("replaced" if cause else "added", None, own, _quote(firm), is_dissent)


def _on_the_same_component(
    kind: FaultKind | None, weighing: Weighing, found: list[Passage], firm: Passage | None
) -> Grounds:
    """A doubtful kind never costs the answer: code's kind stands."""
    cause = weighing.causes[0]
    kind = None if kind in ("other", cause.claim["kind"]) else kind
    is_exact = kind is not None and _is_more_exact(kind, cause.claim)
    is_shown = firm and (is_exact or "tool" in firm.finding["data"])
    if weighing.basis == "likely" and kind and firm and is_shown:
        own = diagnosis_of(cause) | {"kind": kind, "by": "model"}
        return Grounds("refined", diagnosis=own, quote=_quote(firm), is_dissent=True)
    # Why a fault came about may be told of something else, such as the operator behind a Secret.
    if deeper := next((one for one in found if "tool" in one.finding["data"]), None):
        return Grounds(quote=_quote(deeper))
    known = {one["claim"]["kind"] for each in weighing.causes for one in each.findings}
    return Grounds(is_off_topic=is_exact and kind not in known)


def _blamed(name: str | None, weighing: Weighing) -> tuple[str | None, Entity | None]:
    """In code's spelling, where code knows it. A pod or `deployment/cart` means the workload."""
    if not name:
        return None, None
    bare = re.sub(r"^[\w.-]+/(?=[\w.-]+$)", "", name)
    for spelling in (name, bare, workload_of(bare)):
        elsewhere = (one.entity for one in weighing.hypotheses if one.entity.name == spelling)
        if entity := weighing.topology.resolve(spelling) or next(elsewhere, None):
            return entity.name, entity
    return bare, None


def _is_meant(
    cause: Hypothesis, component: str | None, entity: Entity | None, cited: list[Finding]
) -> bool:
    if component and cause.claim["component"] is None:
        return any(finding in cited for finding in cause.findings)
    return component is None or entity is cause.entity


def _is_measurement(finding: Finding) -> bool:
    """The alert's own figure is one too, but to cite it is only to restate the alert."""
    restates = ("symptom" in finding and "claim" not in finding) or finding["source"] == "incidents"
    return finding["kind"] in ("fault", "context") and not restates


def _is_more_exact(kind: FaultKind, claim: Claim) -> bool:
    """Whether it says more than the claim's kind, or names another mechanism."""
    depth = depth_of(Claim(component=None, kind=kind, strength="likely", since=None))
    # Most mechanisms end in a crash.
    return depth > depth_of(claim) or (depth == Depth.MECHANISM and kind != "crash")


def _place_of(finding: Finding, kind: FaultKind, weighing: Weighing) -> Place:
    place = weighing.topology.home.copy()
    if kind.startswith("node_"):
        place.pop("namespace", None)
    elif asked := re.search(r'"namespace"\s*:\s*"([\w.-]+)"', finding["data"].get("arguments", "")):
        place["namespace"] = asked[1]
    return place


def _quote(passage: Passage) -> Quote:
    return Quote(text=passage.text, finding=passage.finding["id"])

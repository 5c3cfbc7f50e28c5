"""Builds findings, dependencies and unchecked entries."""

import re
from hashlib import blake2s
from typing import Any, Literal

from domain.diagnosis import Claim, Dependency, Health
from domain.exhibits import Exhibit
from domain.findings import Evidence, Finding, FindingKind, Unchecked
from domain.places import Place


def finding(
    source: str,
    name: str,
    kind: FindingKind,
    summary: str,
    data: dict[str, Any],
    steps: list[str] | None = None,
    *,
    claim: Claim | None = None,
    healthy: list[Health] | None = None,
    exhibits: list[Exhibit] | None = None,
) -> Finding:
    made = Finding(
        id=_id(source, name),
        source=source,
        kind=kind,
        conclusive=bool(claim and claim["strength"] == "proved"),
        summary=summary,
        data=data,
    )
    if steps:
        made["steps"] = steps
    if claim:
        made["claim"] = claim
    if healthy:
        made["healthy"] = healthy
    if exhibits:
        made["exhibits"] = exhibits
    return made


def dependency(
    component: str,
    needs: str,
    how: Literal["calls", "runs_on", "contains", "watches"] = "calls",
    places: tuple[Place, Place] | None = None,
) -> Dependency:
    edge = Dependency(id=f"{component} {how} {needs}", component=component, needs=needs, how=how)
    if places:
        edge["place"], edge["needs_place"] = places
        edge["id"] += f" ({', '.join(place.get('namespace', '') for place in places)})"
    return edge


def one_of_its_calls(component: str, needs: str) -> Dependency:
    """From a source that does not see the component's other calls."""
    edge = dependency(component, needs)
    return edge | {"id": f"{edge['id']}, among others", "partial": True}


def unchecked(source: str, name: str, reason: object) -> Unchecked:
    return Unchecked(id=_id(source, name), source=source, reason=str(reason))


def not_checked(source: str, name: str, reason: object) -> Evidence:
    return Evidence(findings=[], unchecked=[unchecked(source, name, reason)])


def merged(*parts: Evidence) -> Evidence:
    evidence = Evidence(
        findings=[found for part in parts for found in part["findings"]],
        unchecked=[missed for part in parts for missed in part["unchecked"]],
    )
    if dependencies := [edge for part in parts for edge in part.get("dependencies", [])]:
        evidence["dependencies"] = dependencies
    return evidence


def unproved(evidence: Evidence) -> Evidence:
    """Makes what it proves no more than likely, in place."""
    for found in evidence["findings"]:
        found["conclusive"] = False
        if "claim" in found and found["claim"]["strength"] == "proved":
            found["claim"]["strength"] = "likely"
    return evidence


def _id(source: str, name: str) -> str:
    """Short and plain enough for a model to copy, whatever a service is called."""
    plain = re.sub(r"[^A-Za-z0-9_.-]+", "-", name)[:32]
    mark = "" if plain == name else f"-{blake2s(name.encode(), digest_size=2).hexdigest()}"
    return f"{source}:{plain}{mark}"

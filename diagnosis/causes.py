"""The distinct things that are broken, for one who asks about a place and not about an alert."""

from diagnosis.outline import statement_of
from domain.diagnosis import Basis, Diagnosis
from domain.findings import Finding, current
from domain.places import are_apart
from domain.reports import Report


class Cause(Diagnosis):
    basis: Basis
    summary: str
    steps: list[str]


def causes_in(report: Report, findings: list[Finding]) -> list[Cause]:
    """The diagnosis, then each other firm fault that lasts and is no victim, however old it is."""
    found: list[Cause] = []
    if diagnosis := report.get("diagnosis"):
        summary, steps = report["summary"], report["steps"]
        found.append({**diagnosis, "basis": report["basis"], "summary": summary, "steps": steps})
    claiming = [one for one in current(findings) if "claim" in one]
    for scored in report.get("hypotheses", []):
        component, place = scored["component"], scored["place"]
        is_told = any(
            one["component"] == component and not are_apart(one.get("place", {}), place)
            for one in found
        )
        if is_told or min(scored["features"].get(f, 0) for f in ("deeper_fault", "signal")) < 0:
            continue
        for finding in claiming:
            claim = finding["claim"]
            is_same = (claim["component"], claim["kind"]) == (component, scored["kind"])
            if not is_same or are_apart(claim.get("place", {}), place) or "until" in claim:
                continue
            if (basis := claim["strength"]) != "weak":
                found.append(
                    Cause(
                        component=component,
                        kind=claim["kind"],
                        since=claim["since"],
                        change=None,
                        place=place,
                        by="code",
                        basis=basis,
                        summary=statement_of(finding),
                        steps=finding.get("steps", []),
                    )
                )
                break
    return found

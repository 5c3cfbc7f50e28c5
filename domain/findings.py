"""Evidence: small, cited facts, and what could not be checked."""

from collections.abc import Iterable
from typing import Any, Literal, NotRequired

from typing_extensions import TypedDict

from domain.diagnosis import Claim, Dependency, Health, Precedent, RecentChange, Symptom
from domain.exhibits import Exhibit

FindingKind = Literal[
    "fault",  # something measured is wrong
    "clean",  # something was checked and is in order
    "guidance",  # a runbook, or an earlier incident's confirmed cause
    "context",  # a fact that is neither: a deploy, a tool's result
]


class Finding(TypedDict):
    # Short, and the same each time the same fact is found: models cite it and lists merge by it.
    id: str
    source: str
    kind: FindingKind
    # True only for a measurement that proves the cause; never for a runbook or a correlation.
    conclusive: bool
    # One to three plain sentences. With `steps`, this is all that a prompt gets of the finding.
    summary: str
    # JSON for programs, never for control flow. Bounded in size, whatever the size of the source.
    data: dict[str, Any]
    steps: NotRequired[list[str]]
    exhibits: NotRequired[list[Exhibit]]
    # What `weigh` reads.
    claim: NotRequired[Claim]
    healthy: NotRequired[list[Health]]
    symptom: NotRequired[Symptom]
    change: NotRequired[RecentChange]
    precedent: NotRequired[Precedent]
    # Which of the incident's looks at its sources found it, counted from 0.
    look: NotRequired[int]
    # A later look has replaced it. It is kept so that earlier citations still resolve.
    superseded: NotRequired[bool]


class Unchecked(TypedDict):
    """Something that should have been looked at and was not."""

    id: str
    source: str
    reason: str


class Evidence(TypedDict):
    """What a gatherer returns. The most telling finding comes first."""

    findings: list[Finding]
    unchecked: list[Unchecked]
    dependencies: NotRequired[list[Dependency]]


def current(findings: Iterable[Finding]) -> list[Finding]:
    """Those that no later look has replaced."""
    return [finding for finding in findings if not finding.get("superseded")]


def with_claim(finding: Finding) -> Finding:
    """One that is only marked conclusive, as by hand, claims to prove the alert's cause."""
    if "claim" in finding or not finding["conclusive"]:
        return finding
    claim = Claim(component=None, kind="other", strength="proved", since=None, link="named")
    return finding | {"claim": claim}


def is_looked_up(finding: Finding) -> bool:
    """True of a tool's result and of what a follow-up looked up: no source gathered it."""
    return "tool" in finding["data"] or "question" in finding["data"]


def note_of(gap: Unchecked) -> str:
    """As a report's `unchecked` lists it."""
    return f"{gap['source']}: {gap['reason']}"


def is_weak_lead(finding: Finding) -> bool:
    return "claim" in finding and finding["claim"]["strength"] == "weak"

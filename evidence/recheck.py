"""Whether a fault that was found is still there, once its alerts have resolved."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal

from domain.clock import seconds_of_stamp, stamp_of_seconds
from domain.diagnosis import Claim
from domain.findings import Finding, Unchecked
from domain.incidents import Subject
from domain.names import key_of
from domain.places import are_apart
from evidence.findings import merged

if TYPE_CHECKING:
    from evidence.source import EvidenceSource

# too_soon: a later look may tell. unknown: none will.
FaultState = Literal["cleared", "remains", "too_soon", "unknown"]

# A rule's window and a sender's batching keep an alert firing for up to this long, in seconds.
LONGEST_LAG = 1200
# What a pod's status or its log says of these stays there for a while after it has recovered.
_IN_STATUS = ("oom", "crash", "probe_port", "probe_protocol", "probe_timing")
_IN_LOG = ("wrong_address", "dns", "credentials")
_LINGERS = 120


@dataclass(frozen=True)
class Recheck:
    subject: Subject
    # It has a claim.
    finding: Finding
    # Unix times.
    resolved_at: float
    now: float
    # What could not be read when the fault was found either.
    known_gaps: list[Unchecked]

    @property
    def claim(self) -> Claim:
        return self.finding["claim"]

    @property
    def since(self) -> float:
        return seconds_of_stamp(self.claim["since"] or self.subject["started_at"])


async def in_present_state(source: "EvidenceSource", asked: Recheck) -> FaultState:
    """For a source that tells how things are now, by gathering again."""
    subject, blamed = asked.subject | {"started_at": stamp_of_seconds(asked.now)}, asked.claim
    suspect = blamed | {"kind": "other", "since": None}
    seen = merged(await source.gather(subject), await source.follow(subject, suspect))
    faults = [one for one in claims_about(blamed, seen["findings"]) if "until" not in one]
    if same := [one for one in faults if one["kind"] == blamed["kind"]]:
        if asked.now - asked.resolved_at < _LINGERS and all(map(_may_linger, same)):
            return "too_soon"
        return "remains" if any(one["strength"] != "weak" for one in same) else "unknown"
    is_read = seen["findings"] and all(gap in asked.known_gaps for gap in seen["unchecked"])
    return "cleared" if is_read and all(one["strength"] == "weak" for one in faults) else "unknown"


def _may_linger(claim: Claim) -> bool:
    is_in_status = claim["kind"] in _IN_STATUS and claim.get("extent") != "all"
    return is_in_status or claim["kind"] in _IN_LOG or claim.get("hearsay", False)


def claims_about(blamed: Claim, findings: Iterable[Finding]) -> list[Claim]:
    claims = (one["claim"] for one in findings if "claim" in one)
    return [
        claim
        for claim in claims
        if key_of(claim["component"]) == key_of(blamed["component"])
        and not are_apart(claim.get("place", {}), blamed.get("place", {}))
    ]

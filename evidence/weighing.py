"""Weighs the claims of all sources into one diagnosis, or none. Plain code, with no I/O.

1. A cause must reach the alert.
2. It comes first, and is large enough.
3. The deepest one wins.

When two causes are left that the evidence cannot tell apart, there is no diagnosis.
"""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field

from domain.clock import seconds_of_stamp
from domain.diagnosis import Basis, Claim, Dependency, FaultKind
from domain.findings import Finding, current
from domain.incidents import Subject
from domain.labels import SERVICE_LABELS, service_named
from evidence.logs.corroboration import corroborated
from evidence.reach import Link, Reach, key_of

# Rules average over some minutes and then wait, so an alert is about this late, in seconds.
_ALERT_LAG = 300
# What had been so for this long without an alert does not explain one now.
_CHRONIC = 3600
# Below this part of the symptom, something else did more.
_SMALLEST_SHARE = 0.3

# How much a kind says: what callers feel, what a resource shows, that it is gone. The other kinds
# name a mechanism, and say most.
_SYMPTOM, _STRAIN, _GONE, _MECHANISM = range(4)
_DEPTHS: dict[FaultKind, int] = {
    "errors": _SYMPTOM,
    "slow": _SYMPTOM,
    "cpu": _STRAIN,
    "memory": _STRAIN,
    "down": _GONE,
}
_NODE_FAULTS = ("node_down", "node_runtime", "node_network", "node_pressure")
# A sick node does these to its pods. It does not misspell their images.
_DONE_BY_NODES = ("crash", "oom", "probe_timing", "dns", "registry_unreachable")


@dataclass(frozen=True)
class Candidate:
    """One component, with the findings that accuse it. The first says most."""

    findings: list[Finding]
    link: Link
    is_timely: bool
    change: Finding | None

    @property
    def claim(self) -> Claim:
        return claim_of(self.findings[0])

    @property
    def since(self) -> str | None:
        claims = (claim_of(finding) for finding in self.findings)
        dated = (claim["since"] for claim in claims if claim["strength"] != "weak")
        return self.claim["since"] or min(filter(None, dated), default=None)

    @property
    def standing(self) -> tuple[float, ...]:
        """Greater is likelier. Equal means that the evidence cannot choose."""
        return (
            self.claim["strength"] != "weak",
            self.link > Link.CORRELATED,
            self.is_timely,
            self.claim["strength"] == "proved",
            self.link,
            len({finding["source"] for finding in self.findings}),
            self.change is not None,
            round(max(claim_of(finding).get("share", 0) for finding in self.findings), 1),
        )


@dataclass(frozen=True)
class Weighing:
    reach: Reach
    # The diagnosis, then any other fault that the same source proved just as well.
    causes: list[Candidate] = field(default_factory=list)
    # Best first. What does not reach the alert is not among them.
    leads: list[Candidate] = field(default_factory=list)
    # A confirmed cause whose incident had wrongly blamed the best candidate.
    doubt: Finding | None = None

    @property
    def basis(self) -> Basis:
        if not self.causes:
            return "unknown"
        return "proved" if self.causes[0].claim["strength"] == "proved" else "likely"

    @property
    def proofs(self) -> list[Finding]:
        """The findings that prove the cause of this alert, and not merely a fault."""
        found = (finding for cause in self.causes for finding in cause.findings)
        proved = [finding for finding in found if claim_of(finding)["strength"] == "proved"]
        return proved if self.basis == "proved" else []


def claim_of(finding: Finding) -> Claim:
    """A proof stored by the first release, or written into a fork by hand, has no claim."""
    return finding.get("claim") or Claim(
        component=None, kind="other", strength="proved", since=None, link="traced"
    )


def weigh(
    subject: Subject,
    findings: Iterable[Finding],
    dependencies: Iterable[Dependency] = (),
    service_labels: Sequence[str] = SERVICE_LABELS,
) -> Weighing:
    findings = current(findings)
    reach = Reach(_labels_of(subject, findings, service_labels), dependencies, service_labels)
    findings = corroborated(findings, reach)
    candidates = sorted(
        _candidates(subject, findings, reach), key=lambda one: one.standing, reverse=True
    )
    firm = [one for one in candidates if one.claim["strength"] != "weak"]
    victims = [one for one in firm if any(_explains(other, one, reach) for other in firm)]
    roots = [one for one in firm if one not in victims]
    # A victim is no lead while its cause is known, but the last resort if that is wrong.
    leads = [*(one for one in candidates if one not in victims), *victims]
    if not roots:
        return Weighing(reach, leads=leads)

    best = roots[0]
    doubt = _doubt_about(best, findings)
    equals = [one for one in roots if one.standing == best.standing]
    if best.claim["strength"] == "proved":
        causes = [one for one in equals if one.findings[0]["source"] == best.findings[0]["source"]]
    else:
        causes = [best] if len(equals) == 1 and not doubt else []
    return Weighing(reach, causes, [one for one in leads if one not in causes], doubt)


def _labels_of(
    subject: Subject, findings: list[Finding], service_labels: Sequence[str]
) -> Mapping[str, str]:
    """A rule that sums its service away, or names a volume, is still about that."""
    labels = subject["labels"]
    measured = (one["data"].get("component") for one in findings if "symptom" in one)
    if service_named(labels, service_labels) or not (component := next(measured, None)):
        return labels
    return labels | dict.fromkeys(service_labels[:1], component)


def _candidates(subject: Subject, findings: list[Finding], reach: Reach) -> list[Candidate]:
    alerted_at = seconds_of_stamp(subject["started_at"])
    onsets = [f["symptom"]["since"] for f in findings if "symptom" in f]
    began = min([alerted_at - _ALERT_LAG, *map(seconds_of_stamp, filter(None, onsets))])

    def is_timely(claim: Claim) -> bool:
        since = seconds_of_stamp(claim["since"]) if claim["since"] else began
        return began - _CHRONIC <= since <= alerted_at + _ALERT_LAG

    def can_explain(claim: Claim) -> bool:
        if "until" in claim and seconds_of_stamp(claim["until"]) < began:
            return False
        # A certificate, a leak or a rule that waits a day has a cause much older than its alert.
        return is_timely(claim) or claim.get("link") == "traced" or reach.is_alerted(claim)

    accused: defaultdict[str, list[Finding]] = defaultdict(list)
    for finding in findings:
        if ("claim" in finding or finding["conclusive"]) and can_explain(claim_of(finding)):
            accused[key_of(claim_of(finding)["component"])].append(_at_its_size(finding))

    candidates = []
    for name, own in accused.items():
        own = sorted(_with_strain_borne_out(own), key=_says, reverse=True)
        link = max(reach.link(claim_of(finding)) for finding in own)
        if link == Link.CORRELATED and reach.services:
            # With no call to show for it, a dependency cannot be told from a bystander.
            own = [_as_lead(finding) for finding in own]
        changes = [
            f for f in findings if "change" in f and key_of(f["change"]["component"]) == name
        ]
        latest = max(changes, key=lambda found: found["change"]["at"], default=None)
        if link > Link.NONE:
            candidates.append(Candidate(own, link, is_timely(claim_of(own[0])), latest))
    return candidates


def _at_its_size(finding: Finding) -> Finding:
    """A fault that accounts for little of the symptom is only a lead."""
    return finding if claim_of(finding).get("share", 1) >= _SMALLEST_SHARE else _as_lead(finding)


def _as_lead(finding: Finding) -> Finding:
    return finding | {"claim": claim_of(finding) | {"strength": "weak"}}


def _with_strain_borne_out(own: list[Finding]) -> list[Finding]:
    """A rise in CPU alone is a lead. In a service that is shown to be slow, it is the reason."""
    claims = [claim_of(finding) for finding in own]
    if not any(claim["kind"] == "slow" and claim["strength"] != "weak" for claim in claims):
        return own
    return [
        finding | {"claim": claim | {"strength": "likely"}}
        if (claim["kind"], claim["strength"]) == ("cpu", "weak")
        else finding
        for finding, claim in zip(own, claims, strict=True)
    ]


def _depth(claim: Claim) -> int:
    if claim["kind"] == "other" and claim["strength"] != "proved":
        return _SYMPTOM
    return _DEPTHS.get(claim["kind"], _MECHANISM)


def _says(finding: Finding) -> tuple[bool, int, bool, bool, bool, float]:
    claim = claim_of(finding)
    return (
        claim["strength"] != "weak",
        _depth(claim),
        claim["strength"] == "proved",
        claim["kind"] != "other",
        not claim.get("hearsay"),
        claim.get("share", 0),
    )


def _explains(cause: Candidate, effect: Candidate, reach: Reach) -> bool:
    deeper, shallower = cause.claim, effect.claim
    if not reach.is_below(deeper["component"], shallower["component"]):
        return False
    if _depth(shallower) == _SYMPTOM:
        # Traces measure a service's own part, which leaves out that of the services it calls.
        is_own = shallower.get("link") == "traced" and "share" in shallower
        return not (is_own and deeper.get("link") == "correlated" and _depth(deeper) < _GONE)
    if deeper["kind"] in _NODE_FAULTS:
        return _depth(shallower) < _MECHANISM or shallower["kind"] in _DONE_BY_NODES
    # A slow dependency stops no process, and uses none of its memory that we could show.
    return _depth(shallower) < _MECHANISM and _depth(deeper) >= _GONE


def _doubt_about(candidate: Candidate, findings: list[Finding]) -> Finding | None:
    name = key_of(candidate.claim["component"])
    precedents = (finding for finding in findings if "precedent" in finding)
    blamed = (f for f in precedents if name and key_of(f["precedent"]["wrongly_blamed"]) == name)
    return next(blamed, None)

"""Gathers the findings by the entity and the kind of fault that they claim."""

import re
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field

from diagnosis.order import ALERT_LAG
from diagnosis.propagation import STOPS, Depth, call_to_blame, depth_of
from diagnosis.topology import Entity, Topology
from domain.clock import seconds_of_stamp
from domain.diagnosis import STRENGTHS, Claim, Dependency, FaultKind, Health
from domain.findings import Finding
from domain.incidents import Subject
from domain.labels import is_about_state, service_named
from evidence.scope import signals_of

# A server that stops refuses connections first, and may write its log for this much longer.
_STOPPING = 10
# Two onsets this close are one moment, to a scrape's precision.
_TOGETHER = 60
_RUNS_OUT = re.compile(r"(?i)expir|(?:disk|filesystem|inodes?).{0,20}(?:full|fill|space|usage)")


@dataclass(eq=False)
class Hypothesis:
    """That one entity's fault of one kind is the cause of the alert."""

    entity: Entity
    # The first says most. Once weighed, the entity's other findings follow.
    findings: list[Finding]
    change: Finding | None = None
    # Each from -1 to 1.
    features: dict[str, float] = field(default_factory=dict)
    score: float = 0
    # The credible hypotheses that can cause it, and those that it can cause.
    causes: list["Hypothesis"] = field(default_factory=list, repr=False)
    effects: list["Hypothesis"] = field(default_factory=list, repr=False)

    @property
    def claim(self) -> Claim:
        return self.findings[0]["claim"]

    @property
    def is_firm(self) -> bool:
        return self.claim["strength"] != "weak"

    @property
    def since(self) -> str | None:
        claims = (finding["claim"] for finding in self.findings)
        dated = (claim["since"] for claim in claims if claim["strength"] != "weak")
        return self.claim["since"] or min(filter(None, dated), default=None)


class Observations:
    """All that is known of one incident, by entity."""

    def __init__(
        self,
        subject: Subject,
        findings: list[Finding],
        dependencies: Iterable[Dependency],
        service_labels: Sequence[str],
    ) -> None:
        findings = sorted(findings, key=lambda one: one["id"])  # sources finish in any order
        labels = _labels_of(subject, findings, service_labels)
        self.topology = topology = Topology(labels, findings, dependencies, service_labels)
        self.signals = signals_of(subject, service_labels)
        self.is_about_state = is_about_state(subject["labels"])
        name = f"{subject['labels'].get('alertname', '')} {subject['title']}"
        # It is about space or time that runs out, and not about requests.
        self.is_about_supply = "other" in self.signals and bool(_RUNS_OUT.search(name))
        self.alerted_at = seconds_of_stamp(subject["started_at"])
        symptoms = [one for one in findings if "symptom" in one]
        onsets = filter(None, (one["symptom"]["since"] for one in symptoms))
        self.began = min([self.alerted_at - ALERT_LAG, *map(seconds_of_stamp, onsets)])
        # When the alert's rule became true, if that was measured.
        self.turned: float | None = next((one["data"].get("turned") for one in symptoms), None)

        self._health: defaultdict[Entity, list[Health]] = defaultdict(list)
        self.changes: dict[Entity, Finding] = {}
        for finding in sorted(findings, key=lambda one: one.get("change", {}).get("at", "")):
            for well in finding.get("healthy", ()):
                entity = topology.entity(well["component"], well.get("place"))
                self._health[entity].append(well)
            if change := finding.get("change"):
                self.changes[topology.entity(change["component"], change.get("place"))] = finding

        claims = [one for one in findings if "claim" in one]
        self._cut_off: defaultdict[Entity, set[Entity]] = defaultdict(set)
        for claim in (one["claim"] for one in claims):
            if claim["kind"] == "down" and claim["strength"] != "weak" and "until" not in claim:
                callers = map(topology.resolve, claim.get("witnesses", ()))
                self._cut_off[self.entity_of(claim)].update(filter(None, callers))
        self._named: dict[tuple[str, ...], set[Entity]] = {}
        claims += filter(None, map(self._caller_at_fault, claims[:]))
        grouped: defaultdict[tuple[Entity, FaultKind, bool], list[Finding]] = defaultdict(list)
        for finding in sorted(claims, key=_telling, reverse=True):
            claim = finding["claim"]
            # What is over, or much older, is another matter than what is so now.
            is_past = "until" in claim or self.is_chronic(claim)
            grouped[self.entity_of(claim), claim["kind"], is_past].append(finding)
        self.hypotheses = [
            Hypothesis(entity, own, self.changes.get(entity))
            for (entity, *_), own in grouped.items()
            if not topology.is_elsewhere(entity) or entity in topology.reached
        ]
        self.about: defaultdict[Entity, list[Hypothesis]] = defaultdict(list)
        for one in self.hypotheses:
            self.about[one.entity].append(one)
        for one in self.hypotheses:
            if callee := self._unnamed_callee(one):
                topology.add_call(one.entity, callee)

    def entity_of(self, claim: Claim) -> Entity:
        return self.topology.entity(claim["component"], claim.get("place"))

    def entities(self, names: Iterable[str]) -> set[Entity]:
        """Shared, so not to be changed."""
        if (key := tuple(names)) not in self._named:
            self._named[key] = set(filter(None, map(self.topology.resolve, key)))
        return self._named[key]

    def health_despite(self, claim: Claim) -> set[str]:
        """The respects in which its component was seen to be well once its fault had begun."""
        began = seconds_of_stamp(claim["since"]) + _STOPPING if claim["since"] else 0
        seen = self._health[self.entity_of(claim)]
        return {o["respect"] for o in seen if "at" not in o or seconds_of_stamp(o["at"]) > began}

    def is_chronic(self, claim: Claim) -> bool:
        """Whether it had been so for an hour before the symptom began."""
        return bool(claim["since"]) and seconds_of_stamp(claim["since"] or "") < self.began - 3600

    def is_called(self, callee: Hypothesis, caller: Hypothesis) -> bool:
        """Whether the caller's failed call may have led there. One that names nobody may have."""
        peers = self.entities(caller.claim["failed_call"]["peers"])
        return not peers or callee.entity in peers.union(*map(self.topology.below, peers))

    def calls_another(self, caller: Hypothesis, one: Hypothesis) -> bool:
        """Whether its failed calls went to known callees, none of which leads to this one."""
        if not (call := call_to_blame(caller.claim)) or one.entity not in self.topology.in_calls:
            return False
        peers = self.entities(call["peers"])
        return peers <= self.topology.in_calls and not self.is_called(one, caller)

    def _unnamed_callee(self, caller: Hypothesis) -> Entity | None:
        """Where a failed call that names nobody led: to the one thing that broke as it began.

        Errors or latency alone do not count, since the caller's own callers show those too.
        """
        call, topology = call_to_blame(caller.claim), self.topology
        if not call or call["peers"]:
            return None
        if not (caller.is_firm and caller.since and caller.entity in topology.reached):
            return None
        present = [h for h in self.hypotheses if h.is_firm and "until" not in h.claim]
        if topology.knows_calls or any(topology.is_below(h.entity, caller.entity) for h in present):
            return None
        began = seconds_of_stamp(caller.since)
        broken = {
            one.entity
            for one in present
            if one.entity not in topology.reached and not call_to_blame(one.claim)
            if caller.entity not in topology.below(one.entity) and not one.claim.get("hearsay")
            if depth_of(one.claim) >= Depth.GONE
            if call["kind"] != "down" or one.claim["kind"] in STOPS
            if one.since and abs(seconds_of_stamp(one.since) - began) <= _TOGETHER
        }
        return broken.pop() if len(broken) == 1 else None

    def _caller_at_fault(self, finding: Finding) -> Finding | None:
        """The same finding against the caller, where it alone cannot reach a server that is up."""
        claim = finding["claim"]
        server, callers = self.entity_of(claim), claim.get("witnesses", [])
        if claim["kind"] != "down" or len(callers) != 1 or not self.health_despite(claim):
            return None
        caller = self.topology.entity(callers[0])
        is_serving = "serving" in self.health_despite(claim)
        if caller is server or self._cut_off[server] - {caller}:
            return None
        is_changed = caller in self.changes and server not in self.changes
        if claim["strength"] == "weak" or not (is_serving or is_changed):
            return None
        state = "serves other callers" if is_serving else "is running"
        said = (claim.get("statement") or finding["summary"]).removeprefix(
            f"{server.name} is down. "
        )
        own = claim | {"component": callers[0], "kind": "wrong_address", "place": caller.place}
        own["statement"] = f"{said} But {server.name} {state}, so the fault is {caller.name}'s own."
        own.pop("hearsay", None)
        step = (
            f"Check the address, port and network rules by which {caller.name} calls {server.name}."
        )
        return finding | {"claim": own, "steps": [step]}


def _telling(finding: Finding) -> tuple[object, ...]:
    """Greater says more. The id only keeps the order from depending on which source was first."""
    claim = finding["claim"]
    return (
        STRENGTHS.index(claim["strength"]),
        depth_of(claim),
        not claim.get("hearsay"),
        claim.get("extent") != "stray",
        claim.get("share", 0),
        "propagation" not in claim,
        finding["id"],
    )


def _labels_of(
    subject: Subject, findings: list[Finding], service_labels: Sequence[str]
) -> Mapping[str, str]:
    """A rule that sums its service away, or names a volume, is still about that."""
    labels = subject["labels"]
    measured = (one["data"].get("component") for one in findings if "symptom" in one)
    if service_named(labels, service_labels) or not (component := next(measured, None)):
        return labels
    return labels | dict.fromkeys(service_labels[:1], component)

"""Says what a mined log shows, and whom it accuses."""

import re
from collections.abc import Iterator, Mapping
from typing import Literal

from domain.clock import stamp_of_seconds
from domain.diagnosis import Claim, FailedCall, FaultKind, Health
from domain.fault_names import FAULT_NAMES
from domain.findings import Evidence, Finding
from domain.wording import clock, listed
from evidence.findings import finding, one_of_its_calls
from evidence.knowledge import knowledge_of, words
from evidence.logs.description import Description
from evidence.logs.known_lines import filled
from evidence.logs.mining import SINCE, SLOT, Miner, Template
from evidence.logs.parties import is_database, mentioned_in, party_of
from evidence.logs.reach import below, known_names, name_among, queues_of, role_of
from evidence.logs.requests import broken_servers
from evidence.logs.standouts import FEWEST, silent_since, standouts
from evidence.logs.troubles import LATELY, Trouble, Troubles, is_warning
from evidence.logtext.complaints import Complaint
from infra.settings import Settings

# What a database's own log can show of it. Its other errors are its clients' mistakes.
_DATABASE_FAULTS = ("connections", "lock", "read_only", "disk_full", "memory")
# A running service logs these of its users, too.
_ONLY_WHEN_FATAL = ("permission", "port_conflict")
_VERDICTS: dict[FaultKind, str] = {
    "down": "is down",
    "slow": "answers too slowly",
    "errors": "answers with errors",
    "memory": "is out of memory",
    "connections": "is out of connections",
    "read_only": "is read-only",
    "lock": "is held up by a lock",
    "disk_full": "is out of disk space",
    "rate_limited": "limits the rate of calls",
    "certificate": "has a certificate that is refused",
}


class LogReading:
    def __init__(
        self,
        service: str,
        miner: Miner,
        settings: Settings,
        labels: Mapping[str, str] | None = None,
    ) -> None:
        self._service = service
        self._miner = miner
        self._settings = settings
        self._labels = labels or {}
        self._names = known_names(settings)
        # An alert about one of a proxy's backends is not about the others.
        backends, values = miner.requests.backends, set(self._labels.values())
        named = [one for one in backends if one and {one, self._named(one)} & values]
        self._backends = named or backends
        self._standouts = [one for one in standouts(miner) if self._is_wanted(one.template)]
        self._troubles = Troubles(service, miner, self._standouts, settings)
        self._description = Description(service, miner, self._standouts, settings)
        self._shown = self._description.shown

    def evidence(self) -> Evidence:
        trouble, last = self._troubles.own(), self._miner.last
        own, silent = self._description.finding(trouble), silent_since(self._miner)
        evidence = Evidence(findings=[own], unchecked=[])
        if consumes := self._consumes():
            own["data"]["consumes"] = consumes
        peers: list[str] = []
        # A silence that began after the alert may be no more than a log shipper's delay.
        has_stopped = consumes and silent and silent < self._miner.bounds[SINCE] - SLOT
        if has_stopped and silent and (trouble is None or trouble.strength == "weak"):
            told = f"{self._service} takes work from a queue, but has logged nothing since"
            own["kind"] = "fault"
            own["claim"] = _claim(self._service, "down", silent, f"{told} {clock(silent)}.")
        elif trouble and trouble.known:
            self._add_known(own, trouble)
        elif trouble:
            peers = self._add_error(evidence, trouble)
        elif last and last[-1].at > self._miner.bounds[-1] - LATELY and not silent:
            at = stamp_of_seconds(last[-1].at)
            own["healthy"] = [Health(component=self._service, respect="running", at=at)]
        for found in (*self._of_peers(), *self._of_requests()):
            evidence["findings"].append(found)
            peers.append(found["claim"]["component"] or "")
        if peers := [one for one in dict.fromkeys(peers) if one != self._service]:
            evidence["dependencies"] = [one_of_its_calls(self._service, peer) for peer in peers]
        return evidence

    def _named(self, backend: str) -> str:
        return name_among(backend, self._names, self._labels) or backend

    def _is_wanted(self, template: Template) -> bool:
        return not template.request or template.request.backend in self._backends

    def _claim_of(self, trouble: Trouble, component: str, lead: str = "") -> Claim:
        quote = self._shown(trouble.event.gist, 300)
        statement = f"{lead}{self._service} {trouble.wording} “{quote}”."
        claim = _claim(component, trouble.kind, trouble.since, statement)
        claim["strength"] = trouble.strength
        if trouble.count:
            claim["count"] = trouble.count
        if trouble.until:
            claim["until"] = stamp_of_seconds(trouble.until)
        return claim

    def _add_known(self, found: Finding, trouble: Trouble, component: str | None = None) -> None:
        assert trouble.known
        software, row, name = trouble.known.software, trouble.known.row, component or self._service
        values = {key: self._shown(value, 100) for key, value in trouble.groups.items()}
        values["name"] = name
        found["claim"] = self._claim_of(trouble, name, f"{name} {filled(row.means, values)}: ")
        if software.role == "pool":
            # A pool also runs dry behind a server that is slow.
            found["claim"]["failed_call"] = FailedCall(kind=row.kind, peers=[])
        if remedy := row.remedy or knowledge_of(self._settings).remedy(software.name, row.kind):
            found["steps"] = [filled(remedy, values)]

    def _add_error(self, evidence: Evidence, trouble: Trouble) -> list[str]:
        """Returns what the service is seen to call."""
        [own], service, event = evidence["findings"], self._service, trouble.event
        claim = own["claim"] = self._claim_of(trouble, service)
        if trouble.count:
            own["data"]["errors"] = trouble.count
        if request := trouble.template.request if trouble.template else None:
            failed = self._description.failed_requests(trouble.since or 0, request.backend)
            peers = [self._shown(self._named(request.backend), 253)] if request.backend else []
            whose = "".join(f" for {peer}" for peer in peers)
            claim["statement"] = f"In the access log of {service}{whose}, {failed}."
            if peers or role_of(service, self._settings) == "proxy":
                claim["failed_call"] = FailedCall(kind="errors", peers=peers)
            if self._troubles.is_stray(trouble, None):
                claim["extent"] = "stray"
            return peers
        complaint = self._troubles.complaint(event) if trouble.kind != "down" else None
        party = complaint and party_of(complaint, event.gist, service, self._settings)
        party = self._shown(party, 253) if party and party != service else None
        peers = [] if is_database(service) else mentioned_in(event, service, self._settings)
        is_rare = trouble.is_lone and (trouble.count or 0) < FEWEST
        if is_rare:
            claim["signals"] = ["errors", "other"]
        if complaint and not is_database(service):
            claim["failed_call"] = FailedCall(kind=complaint.kind, peers=[party] if party else [])
        if complaint and party and complaint.kind == "dns" and "." not in party:
            peers.append(party)
        if complaint and party and complaint.blames_dependency:
            evidence["findings"].insert(0, self._accusation(claim, complaint, party))
            if is_rare:  # Any network loses a call now and then.
                evidence["findings"][0]["claim"]["strength"] = "weak"
            others = self._beside(trouble)
            others.pop(party, None)
            evidence["findings"][1:1] = others.values()
            peers[:0] = [party, *others]
            if "failed_call" in claim:
                claim["failed_call"]["peers"] += others
            # It is the victim, which a crash of its own would hide.
            claim["kind"] = "errors"
        elif trouble.kind != "down":
            claim["kind"] = self._own_kind(trouble, complaint)
            if steps := self._remedy(service, claim["kind"], is_database(service)):
                own["steps"] = steps
        if is_database(service) and claim["kind"] == "errors":
            claim["strength"] = "weak"
        if claim["kind"] == "errors" and self._troubles.is_stray(trouble, complaint):
            claim["extent"] = "stray"
        return peers

    def _beside(self, trouble: Trouble) -> dict[str, Finding]:
        """By the other dependencies that the log accuses."""
        found = {}
        for other in trouble.beside:
            said = self._troubles.complaint(other.event)
            party = said and party_of(said, other.event.gist, self._service, self._settings)
            if said and party and party != self._service:
                name, claim = self._shown(party, 253), self._claim_of(other, self._service)
                found[name] = self._accusation(claim, said, name)
        return found

    def _own_kind(self, trouble: Trouble, complaint: Complaint | None) -> FaultKind:
        if complaint is None:
            return trouble.kind
        if is_database(self._service) and complaint.kind in _DATABASE_FAULTS:
            return complaint.kind
        if is_database(self._service) and trouble.kind != "crash":
            return trouble.kind
        # Slow requests empty a pool too. It is the fault once requests fail for it.
        if complaint.kind == "connections" and is_warning(trouble.event):
            return trouble.kind
        if complaint.kind == "rate_limited" and not is_warning(trouble.event):
            return complaint.kind
        is_elsewhere = complaint.host and complaint.host.partition(".")[0] != self._service
        is_of_users = trouble.kind != "crash" and (
            complaint.kind in _ONLY_WHEN_FATAL
            or (complaint.kind == "credentials" and not (complaint.engine or is_elsewhere))
        )
        return trouble.kind if complaint.blames_dependency or is_of_users else complaint.kind

    def _accusation(self, own: Claim, complaint: Complaint, party: str) -> Finding:
        kind = complaint.kind
        verdict = f" {_VERDICTS[kind]}" if kind in _VERDICTS else f": {FAULT_NAMES[kind]}"
        statement = f"{party}{verdict}. {own['statement']}"
        claim = own | {"component": party, "kind": complaint.kind, "statement": statement}
        claim["hearsay"], claim["witnesses"] = True, [self._service]
        claim.pop("failed_call", None)
        data = {"service": self._service, "dependency": party}
        name, steps = f"{self._service}-of-{party}", self._remedy(party, kind, True)
        return finding("logs", name, "fault", statement, data, steps, claim=claim)

    def _remedy(self, name: str, kind: FaultKind, is_server: bool) -> list[str]:
        knowledge = knowledge_of(self._settings)
        software = knowledge.recognised_in(name) if is_server else None
        remedy = knowledge.remedy(software.name if software else None, kind)
        return [filled(remedy, {"name": name})] if remedy else []

    def _of_peers(self) -> Iterator[Finding]:
        """What known lines say of others, such as a proxy's health checks."""
        for trouble in self._troubles.of_peers():
            peer, server = trouble.groups["peer"], trouble.groups.get("server")
            if peer in self._miner.requests.backends and peer not in self._backends:
                continue
            name = self._shown(self._named(peer), 253)
            title = f"{self._service}-of-{self._shown(server or peer, 253)}"
            found = finding("logs", title, "fault", "", {"service": self._service})
            self._add_known(found, trouble, name)
            found["summary"] = found["claim"]["statement"]
            if server:
                found["claim"]["extent"] = "part"
            yield found

    def _of_requests(self) -> Iterator[Finding]:
        """A client that floods a backend, and a server of one that fails alone."""
        requests, data = self._miner.requests, {"service": self._service}
        for backend in self._backends:
            name = self._shown(self._named(backend), 253) or self._service
            errors = (one for one in self._standouts if one.template.is_error)
            own = (
                s for s in errors if s.template.request and s.template.request.backend == backend
            )
            failing = min((one.since for one in own if one.trend != "steady"), default=None)
            if flood := requests.flood(backend, self._miner.bounds[SINCE]):
                told = (
                    f"One client, {self._shown(flood.client, 60)}, floods {name}, mostly on "
                    f"{self._shown(flood.route, 100)}: {flood.count:,} of {flood.total:,} requests "
                    f"in the access log of {self._service}, or {flood.rate:,.0f} a second where "
                    f"all clients sent {flood.usual_rate:,.1f} before."
                )
                claim = _claim(name, "traffic", flood.since, told)
                claim["victims"] = below([name], self._settings)[1:]
                # A client also sends more because it is failed, and tries again.
                if failing and failing < flood.since - 5:
                    claim["strength"] = "weak"
                steps = self._remedy(name, "traffic", False)
                title = f"{self._service}-flood-{name}"
                yield finding("logs", title, "fault", told, dict(data), steps, claim=claim)
            servers = requests.by_server(failing, backend) if failing else {}
            broken, well = broken_servers(servers)
            if broken:
                failed = sum(servers[one].failed for one in broken)
                total = sum(servers[one].total for one in broken)
                bad, good = self._shown(listed(broken), 200), self._shown(listed(well), 200)
                told = (
                    f"Of the servers of {name}, only {bad} is failing: {failed:,} of {total:,} "
                    f"requests in the access log of {self._service}, while {good} answers well."
                )
                claim = _claim(name, "errors", failing, told)
                claim["extent"] = "part"
                steps = [f"Take {bad} out of {self._service}, and compare it with {good}."]
                title = f"{self._service}-servers-{name}"
                yield finding("logs", title, "fault", told, dict(data), steps, claim=claim)

    def _consumes(self) -> Literal["named", "unnamed"] | None:
        """For an alert about a queue: whether the log is a consumer's, and names that queue."""
        queues = queues_of(self._labels)
        if not queues or role_of(self._service, self._settings) == "broker":
            return None
        examples = (one.example for one in self._miner.templates.values() if not one.request)
        lines = [line[:500] for event in examples for line in event.unfolded]
        consuming = list(filter(words("consuming").search, lines))
        named = re.compile(rf"(?<![\w-])(?:{'|'.join(map(re.escape, queues))})(?![\w-]|\.\w)")
        return "named" if any(map(named.search, consuming)) else "unnamed" if consuming else None


def _claim(component: str, kind: FaultKind, since: float | None, statement: str) -> Claim:
    stamp = stamp_of_seconds(since) if since else None
    return Claim(
        component=component, kind=kind, strength="likely", since=stamp, statement=statement
    )

"""Says what a mined log shows, and whom it accuses."""

import re
from dataclasses import dataclass
from typing import Any, Literal

from domain.clock import stamp_of_seconds
from domain.diagnosis import Claim, FailedCall, FaultKind, Health
from domain.exhibits import Exhibit, SeriesExhibit, TableExhibit, TextExhibit
from domain.fault_names import FAULT_NAMES
from domain.findings import Evidence, Finding
from domain.wording import clipped, clock, counted, cut
from evidence.findings import dependency, finding
from evidence.logs.mining import BEFORE, SINCE, Miner
from evidence.logs.parties import is_database, party_of
from evidence.logs.standouts import FEWEST, Standout, baseline_of, fell_silent, share_of, standouts
from evidence.logtext.asides import is_aside
from evidence.logtext.complaints import Complaint, complaint_of
from evidence.logtext.endings import crash_at_end, stop_at_end
from evidence.logtext.events import Event
from evidence.logtext.levels import level_of
from infra.settings import Settings

_MOST_TOLD = 2
_MOST_KEPT = 8
_MOST_TRACE_LINES = 24
# An error this much rarer than the commonest is not what is wrong.
_MINOR = 0.2
# What a database's own log can show of it. Its other errors are its clients' mistakes.
_DATABASE_FAULTS = ("connections", "lock", "read_only", "disk_full", "memory")
# A running service logs these of its users, too.
_ONLY_WHEN_FATAL = ("permission", "port_conflict")
# A log with a line this close to the end of what was read is still being written, in seconds.
_LATELY = 60
# Any busy log has a few errors that the hour before had not: under this many, and this part of it.
_STRAYS, _PART_OF_LOG = 10, 0.01
_VERDICTS: dict[FaultKind, str] = {
    "down": "is down",
    "slow": "answers too slowly",
    "errors": "answers with errors",
    "memory": "is out of memory",
    "connections": "is out of connections",
    "read_only": "is read-only",
    "lock": "is held up by a lock",
    "disk_full": "is out of disk space",
    "certificate": "has a certificate that is refused",
}


@dataclass(frozen=True)
class _Trouble:
    """The event that says most of what is wrong."""

    event: Event
    kind: FaultKind
    strength: Literal["likely", "weak"]
    since: float | None
    # Follows the service's name, and leads up to the event.
    wording: str
    # How many such errors there were. None of a crash or a stop.
    count: int | None = None
    # When the last of them was logged, if they have stopped.
    until: float | None = None


class LogReading:
    def __init__(self, service: str, miner: Miner, settings: Settings) -> None:
        self._service = service
        self._miner = miner
        self._settings = settings
        self._standouts = standouts(miner)[:_MOST_KEPT]
        self._read = counted(sum(miner.lines), "line") + (", a sample" if miner.is_sample else "")

    def evidence(self) -> Evidence:
        trouble = self._ending() or self._errors()
        own = self._finding(trouble)
        evidence = Evidence(findings=[own], unchecked=[])
        if trouble is None:
            last, end = self._miner.last, self._miner.bounds[-1]
            if last and last[-1].at > end - _LATELY:
                own["healthy"] = [Health(component=self._service, respect="running")]
            return evidence
        gist, service = trouble.event.gist, self._service
        quote = f"“{self._shown(gist, 300)}”"
        claim = own["claim"] = Claim(
            component=service,
            kind=trouble.kind,
            strength=trouble.strength,
            since=stamp_of_seconds(trouble.since) if trouble.since else None,
            statement=f"{service} {trouble.wording} {quote}.",
        )
        complaint = self._complaint(trouble.event) if trouble.kind != "down" else None
        party = complaint and party_of(complaint, gist, service, self._settings)
        party = self._shown(party, 253) if party and party != service else None
        if trouble.count:
            claim["count"] = own["data"]["errors"] = trouble.count
        if trouble.until:
            claim["until"] = stamp_of_seconds(trouble.until)
        if complaint and not is_database(service):
            claim["failed_call"] = FailedCall(kind=complaint.kind, peers=[party] if party else [])
        if complaint and party and complaint.kind == "dns" and "." not in party:
            evidence["dependencies"] = [dependency(service, party)]
        if complaint and party and complaint.blames_dependency:
            evidence["findings"].insert(0, self._accusation(claim, complaint, party))
            evidence["dependencies"] = [dependency(service, party)]
            # It is the victim, which a crash of its own would hide.
            claim["kind"] = "errors"
        elif trouble.kind != "down":
            claim["kind"] = self._own_kind(trouble, complaint)
        if is_database(service) and claim["kind"] == "errors":
            claim["strength"] = "weak"
        if claim["kind"] == "errors" and self._is_stray(trouble, complaint):
            claim["extent"] = "stray"
        return evidence

    def _is_stray(self, trouble: _Trouble, complaint: Complaint | None) -> bool:
        """Whether the errors are few, or are warnings of anything but a peer that is gone."""
        if not trouble.count:
            return False
        is_few = trouble.count < min(_STRAYS, _PART_OF_LOG * sum(self._miner.lines))
        is_gone = complaint and complaint.kind in ("down", "dns")
        return is_few or (_is_warning(trouble.event) and not is_gone)

    def _ending(self) -> _Trouble | None:
        last = list(self._miner.last)
        if event := crash_at_end(last):
            earlier = next((s for s in self._standouts if s.template.example is event), None)
            if earlier and earlier.count > 1:
                wording = f"has crashed {earlier.count:,} times, with"
                return _Trouble(event, "crash", "likely", self._onset(earlier), wording)
            return _Trouble(event, "crash", "likely", event.at, "crashed: its log ends with")
        if event := stop_at_end(last):
            return _Trouble(event, "down", "likely", event.at, "was stopped: its log ends with")
        return None

    def _errors(self) -> _Trouble | None:
        errors = [one for one in self._standouts if one.template.is_error]
        if fatal := next((one for one in errors if one.template.example.is_fatal), None):
            wording = f"has crashed {counted(fatal.count, 'time')}, with"
            return _Trouble(fatal.template.example, "crash", "likely", self._onset(fatal), wording)
        if not errors:
            return None
        errors = [one for one in errors if self._is_firm(one)] or errors
        errors = [one for one in errors if not self._end(one)] or errors
        errors = [one for one in errors if not self._is_coped_with(one.template.example)] or errors
        # Of errors that come together, an exception says more than an access log's 500.
        major = [one for one in errors if one.count >= _MINOR * max(e.count for e in errors)]
        best = max(major, key=lambda one: self._tells(one.template.example))
        strength: Literal["likely", "weak"] = "likely" if self._is_firm(best) else "weak"
        is_usual = best.trend == "steady" and self._has_long_baseline()
        rate = ", at its usual rate," if is_usual else ""
        wording = f"has logged{rate} {counted(best.count, 'error')} like"
        event = best.template.example
        since, until = self._onset(best), self._end(best)
        return _Trouble(event, "errors", strength, since, wording, best.count, until)

    def _end(self, standout: Standout) -> float | None:
        """When an error stopped, if the log has since gone on for long enough to show that."""
        last, miner = standout.template.last_at, self._miner
        quiet = (miner.last[-1].at if miner.last else last) - last
        usual_gap = (last - standout.since) / max(1, standout.count - 1)
        return last if quiet > max(2 * _LATELY, 10 * usual_gap) else None

    def _is_coped_with(self, event: Event) -> bool:
        return _is_warning(event) and not any(self._tells(event))

    def _tells(self, event: Event) -> tuple[bool, bool]:
        complaint = self._complaint(event)
        return bool(complaint and complaint.kind != "errors"), len(event.unfolded) > 1

    def _is_firm(self, standout: Standout) -> bool:
        if standout.count < FEWEST or self._is_aside(standout.template.example):
            return False
        if standout.trend != "steady":
            return True
        # With no quiet time on record, only errors that fill a young log are news.
        return share_of(standout.template, self._miner) >= 1 / 3 and not self._has_long_baseline()

    def _is_aside(self, event: Event) -> bool:
        added = (row.pattern for row in self._settings.logs.complaints)
        if event.is_fatal or any(re.search(one, event.gist[:2000], re.IGNORECASE) for one in added):
            return False
        return is_aside(event, self._service)

    def _has_long_baseline(self) -> bool:
        start, end = self._miner.bounds[BEFORE : BEFORE + 2]
        return self._miner.seconds(start, end) > (end - start) / 2

    def _onset(self, standout: Standout) -> float | None:
        """Unknown for what was already there in the first lines that were read."""
        is_open = self._miner.is_sample or standout.since < self._miner.bounds[0] + 300
        return None if standout.trend == "steady" and is_open else standout.since

    def _complaint(self, event: Event) -> Complaint | None:
        if self._is_aside(event):
            return None
        return complaint_of(event, self._settings.logs.complaints)

    def _own_kind(self, trouble: _Trouble, complaint: Complaint | None) -> FaultKind:
        if complaint is None:
            return trouble.kind
        if is_database(self._service) and complaint.kind in _DATABASE_FAULTS:
            return complaint.kind
        if is_database(self._service) and trouble.kind != "crash":
            return trouble.kind
        # Slow requests empty a pool too. It is the fault once requests fail for it.
        if complaint.kind == "connections" and _is_warning(trouble.event):
            return trouble.kind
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
        return finding("logs", f"{self._service}-of-{party}", "fault", statement, data, claim=claim)

    def _finding(self, trouble: _Trouble | None) -> Finding:
        service, miner = self._service, self._miner
        lead = f"{service} logs ({self._read})"
        data: dict[str, Any] = {
            "service": service,
            "lines": sum(miner.lines),
            "sampled": miner.is_sample,
        }
        told = [
            f"{_trend(one)}: “{self._shown(one.template.example.gist, 160)}”"
            for one in self._standouts[:_MOST_TOLD]
        ]
        quoted = [one.template.example for one in self._standouts[:_MOST_TOLD]]
        if trouble and not any(trouble.event is event for event in quoted):
            told = [f"it {trouble.wording} “{self._shown(trouble.event.gist, 160)}”", *told[:1]]
        if not told:
            if baseline_of(miner) is None:
                summary = f"{lead}: no errors, and no earlier lines to compare."
            elif fell_silent(miner):
                summary = f"{lead}: none since {clock(miner.bounds[SINCE])}."
            else:
                return finding("logs", service, "clean", f"{lead}: nothing new.", data)
            return finding("logs", service, "context", summary, data)
        if self._standouts:
            data |= {
                "templates": [self._described(one) for one in self._standouts],
                "series": miner.series(self._standouts[0].template),
                "onset": self._standouts[0].since,
                "unit": "/min",
            }
        summary, exhibits = f"{lead}: {'; '.join(told)}.", self._exhibits(trouble, data)
        kind: Literal["fault", "context"] = "fault" if trouble else "context"
        return finding("logs", service, kind, summary, data, exhibits=exhibits)

    def _exhibits(self, trouble: _Trouble | None, data: dict[str, Any]) -> list[Exhibit]:
        exhibits: list[Exhibit] = []
        if trouble and len(lines := trouble.event.unfolded) > 1:
            lines = self._settings.mask("\n".join(lines)).splitlines()
            if len(lines) > _MOST_TRACE_LINES:
                lines = [*lines[: _MOST_TRACE_LINES // 2], "…", *lines[-_MOST_TRACE_LINES // 2 :]]
            shown = [cut(line, 200) for line in lines]
            exhibits.append(TextExhibit(type="text", title="The stack trace", lines=shown))
        if self._standouts:
            rows: list[list[str | int | float | None]] = [
                [one.count, one.trend, self._shown(one.template.example.gist, 300)]
                for one in self._standouts
            ]
            exhibits += [
                SeriesExhibit(
                    type="series",
                    title="Lines like the first below",
                    points=data["series"],
                    unit="/min",
                    # A point stands at the start of its stretch, which the onset falls within.
                    onset=max(
                        (at for at, _ in data["series"] if at <= data["onset"]), default=None
                    ),
                ),
                TableExhibit(
                    type="table",
                    title="Lines that stand out",
                    columns=["Times", "Trend", "Example"],
                    rows=rows,
                ),
            ]
        return exhibits

    def _described(self, standout: Standout) -> dict[str, Any]:
        template = standout.template
        event = template.example
        example = self._shown(event.lines[0] if len(event.lines) == 1 else event.gist, 500)
        # A secret that never varies is part of the template, in a form that no mask would know.
        words = [
            word if all(part in example for part in re.findall(r"\w+", word)) else "<*>"
            for word in template.cluster.log_template_tokens[1:]
        ]
        return {
            "template": clipped(" ".join(words), 300),
            "new": standout.trend == "new",
            "error": template.is_error,
            "count": standout.count,
            "expected": None if standout.expected is None else round(standout.expected, 1),
            "example": example,
        }

    def _shown(self, text: str, most: int) -> str:
        """Masked before it is cut, since half a secret is no longer recognised."""
        return clipped(self._settings.mask(text), most)


def _is_warning(event: Event) -> bool:
    return level_of(event.unfolded[0]) == "warn"


def _trend(standout: Standout) -> str:
    count = f"{standout.count:,}×"
    if standout.trend == "steady":
        return f"{count}, from the first lines read"
    if standout.trend == "new":
        return f"new since {clock(standout.since)}, {count}"
    return f"surging, {count} against a usual {standout.expected:,.0f}"

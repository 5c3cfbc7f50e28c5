"""Picks the event that says most of what is wrong in a mined log."""

import heapq
import re
from collections import defaultdict
from dataclasses import dataclass, field, replace
from typing import Literal

from domain.diagnosis import FaultKind, Strength
from domain.wording import counted
from evidence.knowledge import added_errors
from evidence.logs.known_lines import KnownLine
from evidence.logs.mining import BEFORE, JUST_BEFORE, LEAD, SINCE, SLOT, Miner, Template
from evidence.logs.parties import party_of
from evidence.logs.standouts import FEWEST, MINOR, Standout, latest_errors, share_of, typical
from evidence.logtext.asides import is_aside
from evidence.logtext.complaints import Complaint, called_by, complaint_of
from evidence.logtext.endings import crash_at_end, stop_at_end
from evidence.logtext.events import Event
from evidence.logtext.levels import is_debug, level_of
from infra.settings import Settings

# A log with a line this close to the end of what was read is still being written, in seconds.
LATELY = 60
# Any busy log has a few errors that the hour before had not: under this many, and this part of it.
_STRAYS, _PART_OF_LOG = 10, 0.01
_MOST_ADDRESSES = 10
_MOST_SAMPLED = 5
_SYMPTOMS = ("slow", "errors")


@dataclass(frozen=True)
class Trouble:
    event: Event
    kind: FaultKind
    strength: Strength
    since: float | None
    # Follows the service's name, and leads up to the event.
    wording: str
    # How many such errors there were. None of a crash, a stop or a state.
    count: int | None = None
    # When the last of them was logged, if they have stopped.
    until: float | None = None
    template: Template | None = None
    # What a knowledge file says of the line, and the named groups of its pattern.
    known: KnownLine | None = None
    groups: dict[str, str] = field(default_factory=dict)
    # It is a rare exception, which counts only because it fits the alert's time.
    is_lone: bool = False
    # Errors that accuse other dependencies.
    beside: tuple["Trouble", ...] = ()


class Troubles:
    def __init__(
        self, service: str, miner: Miner, standouts: list[Standout], settings: Settings
    ) -> None:
        self._service = service
        self._miner = miner
        self._settings = settings
        self._added = added_errors(settings)
        self._errors = [one for one in standouts if one.template.is_error]
        for one in self._errors[:_MOST_SAMPLED]:
            one.template.example = typical(one, miner, self.complaint)
        self._known = [*self._states(), *self._known_errors()]
        self._known.sort(key=lambda one: (bool(one.until), one.known.rank if one.known else 0))

    def own(self) -> Trouble | None:
        known = next((t for t in self._known if t.known and t.known.row.blames == "service"), None)
        ending, error = self._ending(), self._error()
        if known and error and self._says_more(error):
            known = None if known.kind in _SYMPTOMS or known.until else known
        rivals = filter(None, (ending, known))
        return next((one for one in rivals if not (error and self._follows(one, error))), error)

    def _follows(self, later: Trouble, error: Trouble) -> bool:
        """Whether it began well after a dependency was lost, and so is not what went wrong."""
        said, bounds = self.complaint(error.event), self._miner.bounds
        if not (said and said.kind == "down" and self._says_more(error)):
            return False
        # A stop or a crash may itself be what the alert is about, unless it came too late.
        is_late = later.count or (later.since or 0) > bounds[SINCE] - SLOT
        latest = (later.since or 0) - LATELY
        return bool(is_late) and bounds[JUST_BEFORE] - LEAD < (error.since or 0) < latest

    def _says_more(self, error: Trouble) -> bool:
        """Than a known line that is over, or that shows only a symptom."""
        is_current = error.strength != "weak" and not error.until
        is_known = error.template and error.template.known
        return is_current and not is_known and any(self._tells(error.event))

    def of_peers(self) -> list[Trouble]:
        return [one for one in self._known if one.groups.get("peer")]

    def complaint(self, event: Event) -> Complaint | None:
        return None if self._is_aside(event) else complaint_of(event, self._added)

    def is_stray(self, trouble: Trouble, complaint: Complaint | None) -> bool:
        """Whether the errors are few, or are warnings of anything but a peer that is gone."""
        if not trouble.count or trouble.is_lone:
            return False
        is_gone = complaint and complaint.kind in ("down", "dns")
        return self._is_few(trouble.count) or (is_warning(trouble.event) and not is_gone)

    def _is_few(self, count: int) -> bool:
        return count < max(FEWEST, min(_STRAYS, _PART_OF_LOG * sum(self._miner.lines)))

    def _ending(self) -> Trouble | None:
        last = [event for event in self._miner.last if not is_debug(event.unfolded[0])]
        if event := crash_at_end(last):
            earlier = next((s for s in self._errors if s.template.example is event), None)
            if earlier and earlier.count > 1:
                wording = f"has crashed {earlier.count:,} times, with"
                return Trouble(event, "crash", "likely", self._onset(earlier), wording)
            return Trouble(event, "crash", "likely", event.at, "crashed: its log ends with")
        if event := stop_at_end(last):
            return Trouble(event, "down", "likely", event.at, "was stopped: its log ends with")
        return None

    def _states(self) -> list[Trouble]:
        """Those that had not ended shortly before the alert."""
        held: dict[object, tuple[Event, KnownLine, float | None]] = {}
        for event, known in sorted(self._miner.changes, key=lambda change: change[0].at):
            key = known.rank, *sorted(known.groups_in(event.unfolded[0]).items())
            is_on = key in held and held[key][2] is None
            if known.is_end and is_on:
                held[key] = *held[key][:2], event.at
            elif not known.is_end and not is_on:
                # One that comes and goes began when it first came.
                is_back = key in held and event.at - (held[key][2] or 0) < LEAD
                held[key] = held[key][0] if is_back else event, known, None
        found = []
        for event, known, until in held.values():
            groups = known.groups_in(event.unfolded[0])
            # A proxy that is reloaded forgets which servers were down, and does not say so.
            later = self._miner.requests.by_server(event.at + LATELY, groups.get("peer", ""))
            if (
                groups.get("server") in later
                or 0 < (until or 0) < self._miner.bounds[SINCE] - LATELY
            ):
                continue
            strength: Strength = "proved" if known.row.blames == "service" else "likely"
            kind = known.row.kind
            found.append(
                Trouble(event, kind, strength, event.at, "logged", None, until, None, known, groups)
            )
        return found

    def _known_errors(self) -> list[Trouble]:
        found = []
        for one in self._errors:
            event, known = one.template.example, next(iter(one.template.known), None)
            if not known or known.row.until:
                continue
            if self._is_firm(one) or (known.row.once and one.trend != "steady"):
                wording = f"has logged {counted(one.count, 'line')} like"
                # What is said once lasts, except the death of a process whose log goes on.
                is_death = known.row.kind == "oom" and known.row.blames == "service"
                until = self._recovery(one) if is_death else None
                until = until if known.row.once else self._end(one)
                said = self._onset(one), wording, one.count, until, one.template, known
                groups = known.groups_in(event.unfolded[0])
                found.append(Trouble(event, known.row.kind, "likely", *said, groups))
        return found

    def _error(self) -> Trouble | None:
        errors = [one for one in self._errors if not any(k.row.until for k in one.template.known)]
        fatals = [one for one in errors if one.template.example.is_fatal]
        errors = [one for one in errors if not one.template.example.is_fatal]
        if fatal := min(fatals, key=lambda one: bool(self._recovery(one)), default=None):
            wording = f"has crashed {counted(fatal.count, 'time')}, with"
            until = self._recovery(fatal)
            if not (until and any(self._is_firm(one) and not self._end(one) for one in errors)):
                said = self._onset(fatal), wording, None, until
                return Trouble(fatal.template.example, "crash", "likely", *said)
        if not errors:
            return None
        errors = [one for one in errors if self._is_firm(one) or self._is_lone(one)] or errors
        errors = [one for one in errors if self._is_lone(one) or not self._end(one)] or errors
        errors = [one for one in errors if not self._is_coped_with(one.template.example)] or errors
        # Of errors that come together, an exception says more than an access log's 500.
        major = [one for one in errors if one.count >= MINOR * max(e.count for e in errors)]
        best = max(major, key=lambda one: self._tells(one.template.example))
        found = self._by_dependency(self._trouble(best), best)
        # Different client libraries have different words for it.
        others = (one for one in major if one is not best and self._is_firm(one))
        more = [self._trouble(one) for one in others if self._calls_another(one, found)]
        return replace(found, beside=(*found.beside, *more))

    def _trouble(self, one: Standout) -> Trouble:
        is_lone = self._is_lone(one)
        strength: Literal["likely", "weak"] = "likely" if is_lone or self._is_firm(one) else "weak"
        is_usual = one.trend == "steady" and self._has_long_baseline()
        rate = ", at its usual rate," if is_usual else ""
        files, writers = self._miner.writers, one.template.writers
        where = f", only in {files[min(writers)]}," if len(files) > len(writers) == 1 else ""
        wording = f"has logged{rate} {counted(one.count, 'error')}{where} like"
        said = self._onset(one), wording, one.count, None if is_lone else self._end(one)
        template = one.template
        return Trouble(template.example, "errors", strength, *said, template, is_lone=is_lone)

    def _calls_another(self, standout: Standout, first: Trouble) -> bool:
        said = [self.complaint(event) for event in (standout.template.example, first.event)]
        hosts = {one.host_name for one in said if one and one.blames_dependency and one.host_name}
        return len(hosts) == 2

    def _by_dependency(self, whole: Trouble, standout: Standout) -> Trouble:
        """Calls to different hosts fail in the same words, and the last need not be typical."""
        recent, by_address = latest_errors(standout, self._miner), defaultdict(list)
        for event in recent:
            by_address[called_by(event)].append(event)
        by_party: defaultdict[str | None, list[Event]] = defaultdict(list)
        for events in heapq.nlargest(_MOST_ADDRESSES, by_address.values(), key=len):
            if (said := self.complaint(last := events[-1])) and said.blames_dependency:
                by_party[party_of(said, last.gist, self._service, self._settings)] += events
        lately = standout.template.last_at - 2 * LATELY
        current = (sorted(one, key=lambda event: event.at) for one in by_party.values())
        groups = sorted((one for one in current if one[-1].at > lately), key=len, reverse=True)
        if len(by_party) < 2 or not groups or len(groups[0]) < FEWEST:
            return whole
        is_all = len(recent) >= standout.count
        first, *others = (
            replace(
                whole,
                event=events[-1],
                since=events[0].at if is_all and whole.since else whole.since,
                wording=f"has logged {'at least ' * (not is_all)}{len(events)} errors like",
                count=len(events),
            )
            for events in groups
            if len(events) >= max(FEWEST, MINOR * len(groups[0]))
        )
        return replace(first, beside=tuple(others))

    def _is_lone(self, standout: Standout) -> bool:
        """Whether it is a rare exception at the alert's time, in a log that has no others."""
        miner, event = self._miner, standout.template.example
        if not (self._is_few(standout.count) and event.has_exception) or standout.expected:
            return False
        if (
            not miner.bounds[JUST_BEFORE]
            <= standout.template.first_at
            <= miner.bounds[SINCE] + LATELY
        ):
            return False
        earlier = (one for one in miner.templates.values() if one.is_error and one.counts[BEFORE])
        has_strays = any(sum(one.counts) < FEWEST and one.example.has_exception for one in earlier)
        failed = miner.requests.served(miner.bounds[JUST_BEFORE]).failed
        is_minor = standout.count < MINOR * failed
        return not (has_strays or is_minor or is_warning(event) or self._is_aside(event))

    def _end(self, standout: Standout) -> float | None:
        """When an error stopped, if the log has since gone on for long enough to show that."""
        last, miner = standout.template.last_at, self._miner
        quiet = (miner.last[-1].at if miner.last else last) - last
        usual_gap = (last - standout.since) / max(1, standout.count - 1)
        return last if quiet > max(2 * LATELY, 10 * usual_gap) else None

    def _recovery(self, standout: Standout) -> float | None:
        """When it last crashed, if it had been running again for a while by the alert."""
        is_early = standout.template.last_at < self._miner.bounds[SINCE] - 2 * LATELY
        return self._end(standout) if is_early else None

    def _is_coped_with(self, event: Event) -> bool:
        return is_warning(event) and not any(self._tells(event))

    def _tells(self, event: Event) -> tuple[bool, bool]:
        complaint = self.complaint(event)
        return bool(complaint and complaint.kind != "errors"), len(event.unfolded) > 1

    def _is_firm(self, standout: Standout) -> bool:
        if standout.count < FEWEST or self._is_aside(standout.template.example):
            return False
        if standout.trend != "steady":
            return True
        # With no quiet time on record, only errors that fill a young log are news.
        return share_of(standout.template, self._miner) >= 1 / 3 and not self._has_long_baseline()

    def _is_aside(self, event: Event) -> bool:
        added = (row.pattern for row in self._added)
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


def is_warning(event: Event) -> bool:
    return level_of(event.unfolded[0]) == "warn"

"""Groups log events into templates, and counts each over time."""

import math
import re
from collections import Counter, deque
from dataclasses import dataclass, field
from itertools import dropwhile

from drain3.drain import Drain, LogCluster

from evidence.knowledge import Knowledge, built_in
from evidence.logs.known_lines import KnownLine, known_lines
from evidence.logs.requests import Request, Requests
from evidence.logtext.events import Event
from evidence.logtext.levels import is_debug, level_of

# An alert is late, so lines from this many seconds before it already count as the incident's.
LEAD = 300
BEFORE, JUST_BEFORE, SINCE = range(3)
BUCKETS = 40
# Errors are also counted in stretches of this many seconds.
SLOT = 10

_MOST_TEMPLATES = 1000
_MOST_SHAPES = 10_000
_LONGEST_LINE = 2000
_MOST_WORDS = 40
_LAST_EVENTS = 30
_MOST_CHANGES = 500
_LAST_ERRORS = 300

# Digits become 0, which is several times faster than a pattern, and is all that most lines need.
_ZEROS = bytes.maketrans(b"123456789", b"0" * 9)
# Read before the digits go: HTTP's 5xx, and the numeric levels of pino and bunyan.
_ERROR_CODE = re.compile(rb'(?:" |(?:status|code|Code)"?[=:] ?"?)5\d\d\b|"level": ?[56]0\b')
# The rest of an id, from its first digit on. Without it, lines that differ only by ids are alike.
# It opens with one character of a set, since `re` skips ahead to such a character.
_HEXADECIMAL = re.compile(rb"[0a-f](?:(?<=0)|[a-f]{0,7}+0)[0a-f-]{7,}")
_KLOG_ERROR = (b"E0000 ", b"F0000 ")
_JSON_MARKS = bytes.maketrans(b'{}",', b"    ")
_VALUE = "<#>"
# The words in a time are values too. Else every line would be new at midnight, or at noon.
_TIME_WORD = re.compile(
    r"\W*(?:(?:Mon|Tues?|Wed(?:nes)?|Thu(?:rs)?|Fri|Sat(?:ur)?|Sun)(?:day)?"
    r"|Jan(?:uary)?|Feb(?:ruary)?|Mar(?:ch)?|Apr(?:il)?|May|June?|July?|Aug(?:ust)?"
    r"|Sep(?:t|tember)?|Oct(?:ober)?|(?:Nov|Dec)(?:ember)?"
    r"|[AP]M|[CEW]ES?T|(?:[ACEMP]|A[CEK]|NZ)[SD]T|BST|GMT)\W*"
)


@dataclass
class Template:
    # None for the lines of an access log and for known lines, which Drain would merge.
    cluster: LogCluster | None
    is_error: bool
    # The latest.
    example: Event
    # By period.
    counts: list[int] = field(default_factory=lambda: [0, 0, 0])
    buckets: list[int] = field(default_factory=lambda: [0] * BUCKETS)
    first_at: float = math.inf
    last_at: float = 0
    known: tuple[KnownLine, ...] = ()
    # One of its requests. They have the same backend and status.
    request: Request | None = None
    is_debug: bool = False
    is_warning: bool = False
    # Only of errors.
    slots: Counter[int] = field(default_factory=Counter)
    writers: set[int] = field(default_factory=set)


class Miner:
    """Takes events in any order. Memory is bounded: the template unseen for longest is dropped."""

    def __init__(
        self, start: float, at: float, end: float, knowledge: Knowledge | None = None
    ) -> None:
        knowledge = knowledge or built_in()
        self.bounds = (start, max(start, at - LEAD), at, end)
        self.lines = [0, 0, 0]
        # Where each period's lines begin, when a limit has cut off its earlier ones.
        self.covered_from = list(self.bounds[:3])
        self.first_at = math.inf
        self.bucket_seconds = (end - start) / BUCKETS * (1 + 1e-9) or 1
        self.templates: dict[object, Template] = {}
        self.requests = Requests(knowledge)
        # The lines that begin or end a state, such as an alarm.
        self.changes: deque[tuple[Event, KnownLine]] = deque(maxlen=_MOST_CHANGES)
        # The names of the files, by an event's `writer`.
        self.writers: list[str] = []
        self.longest_silence = 0.0
        self._known = known_lines(knowledge)
        # How the log ends, oldest first.
        self.last: deque[Event] = deque(maxlen=_LAST_EVENTS)
        # A template hides whom each of its errors was about.
        self.errors: deque[tuple[Template, Event]] = deque(maxlen=_LAST_ERRORS)
        self._drain = Drain(depth=6, sim_th=0.6, max_children=20, max_clusters=_MOST_TEMPLATES)
        self._shapes: dict[tuple[bytes | str, bool], Template] = {}

    def add(self, event: Event) -> None:
        start, just_before, at, end = self.bounds
        time = event.at
        if not start <= time <= end:
            return
        text = event.lines[0] if len(event.lines) == 1 else event.gist
        if " HTTP/" in text and (request := self.requests.read(text)):
            self.requests.add(time, request)
            template = self._of_request(event, request)
        else:
            if "remote" in text or "client" in text:
                self.requests.add_fields(time, text)
            line = text[:_LONGEST_LINE].encode(errors="replace")
            may_have_code = '"' in text or "status" in text or "ode" in text
            is_marked = (may_have_code and _ERROR_CODE.search(line) is not None) or (
                len(event.lines) > 1 and event.is_error
            )
            shape = line.translate(_ZEROS), is_marked
            if not (known := self._shapes.get(shape)):
                shape = _HEXADECIMAL.sub(b"0", shape[0]), is_marked
            template = known or self._shapes.get(shape) or self._template_of(event, *shape)
        if template.is_error:
            template.slots[int(time // SLOT)] += 1
            template.writers.add(event.writer)
            self.errors.append((template, event))
        if template.known:
            self.changes += ((event, one) for one in template.known if one.row.until)
        period = BEFORE if time < just_before else JUST_BEFORE if time < at else SINCE
        template.counts[period] += 1
        template.buckets[int((time - start) / self.bucket_seconds)] += 1
        self.lines[period] += 1
        if time >= template.example.at:
            template.example = event
        silence = time - self.last[-1].at if self.last else 0
        if silence >= 0:
            if silence > self.longest_silence:
                self.longest_silence = silence
            self.last.append(event)
        if time > template.last_at:
            template.last_at = time
        if time < template.first_at:
            template.first_at = time
            self.first_at = min(self.first_at, time)

    def cut_off(self, time: float, period: int) -> None:
        """Note that the period's lines before this time were not read."""
        self.covered_from[period] = min(max(self.bounds[period], time), self.bounds[period + 1])

    @property
    def is_sample(self) -> bool:
        return self.covered_from != list(self.bounds[:3])

    @property
    def overflowed(self) -> bool:
        return self._drain.clusters_counter > _MOST_TEMPLATES

    def seconds(self, start: float, end: float) -> float:
        """How much of that time was read, and lies after the log's beginning."""
        start = max(start, min(self.first_at, self.bounds[SINCE]))
        periods = zip(self.covered_from, self.bounds[1:], strict=True)
        return max(sum(max(min(end, to) - max(start, since), 0) for since, to in periods), 1)

    def series(self, template: Template) -> list[list[float]]:
        """Lines a minute, leaving out the stretches that a limit cut off."""
        gaps = [(self.bounds[n], self.covered_from[n]) for n in range(3)]
        width, points = self.bucket_seconds, []
        for number, count in enumerate(template.buckets):
            time = self.bounds[0] + number * width
            if count or not any(
                since < until and since - width < time < until for since, until in gaps
            ):
                points.append([int(time), round(count * 60 / width, 2)])
        return points

    def _of_request(self, event: Event, request: Request) -> Template:
        key = request.backend if len(self.templates) < _MOST_TEMPLATES else "", request.status
        if key not in self.templates:
            self.templates[key] = Template(None, request.status >= 500, event, request=request)
        return self.templates[key]

    def _template_of(self, event: Event, shape: bytes, is_marked: bool) -> Template:
        message = shape
        if shape.startswith(b"{"):
            gist = event.gist[:_LONGEST_LINE].encode(errors="replace")
            message = gist.translate(_ZEROS).translate(_JSON_MARKS)
        # Not Drain's own <*>, which it counts as a difference: such lines would never match.
        words = [
            word[: word.find("=") + 1] + _VALUE if _is_value(word) else word
            for word in message.decode(errors="replace").split()[:_MOST_WORDS]
        ]
        key = " ".join(dropwhile(_VALUE.__eq__, words)), is_marked or shape.startswith(_KLOG_ERROR)
        template = self._shapes.get(key) or self._mined(event, key[0], key[1])
        if len(self._shapes) >= _MOST_SHAPES:
            self._shapes.clear()
        self._shapes[key] = self._shapes[shape, is_marked] = template
        return template

    def _mined(self, event: Event, text: str, is_marked: bool) -> Template:
        record = event.unfolded[0][:_LONGEST_LINE]
        is_detail = is_debug(record)
        if not is_detail and (known := tuple(k for k in self._known if k.pattern.search(record))):
            template = Template(None, not known[0].is_end, event, known=known)
            has_room = len(self.templates) < _MOST_TEMPLATES
            peer = known[0].groups_in(record).get("peer") if has_room else None
            return self.templates.setdefault((known, peer), template)
        is_error = not is_detail and (is_marked or event.is_error)
        # Drain parts lines by their first words, which keeps "call failed" from "call done".
        sort = "error" if is_error else "debug" if is_detail else "plain"
        cluster, _ = self._drain.add_log_message(f"{sort} {text}")
        if cluster.cluster_id not in self.templates:
            if len(self.templates) >= 2 * _MOST_TEMPLATES:
                self._forget()
            self.templates[cluster.cluster_id] = Template(
                cluster, is_error, event, is_debug=is_detail, is_warning=level_of(record) == "warn"
            )
        return self.templates[cluster.cluster_id]

    def _forget(self) -> None:
        live = self._drain.id_to_cluster
        self.templates = {
            k: one for k, one in self.templates.items() if k in live or not one.cluster
        }
        self._shapes.clear()


def _is_value(word: str) -> bool:
    return "0" in word or _TIME_WORD.fullmatch(word.rpartition("=")[2]) is not None

"""Groups log lines into templates, and finds the new and the surging ones."""

import math
import re
from bisect import bisect_right
from dataclasses import dataclass, field
from itertools import dropwhile

import orjson
from drain3.drain import Drain, LogCluster

# An alert is late, so lines from this many seconds before it already count as the incident's.
LEAD = 300
BEFORE, JUST_BEFORE, SINCE = range(3)

_MOST_TEMPLATES = 1000
_MOST_SHAPES = 10_000
_LONGEST_LINE = 2000
_MOST_WORDS = 40
_BUCKETS = 40
_SURGE = 3
_FEWEST = 3

# Digits become 0, which is several times faster than a pattern, and is all that most lines need.
_ZEROS = bytes.maketrans(b"123456789", b"0" * 9)
# Read before the digits go: HTTP's 5xx, and the numeric levels of pino and bunyan.
_ERROR_CODE = re.compile(rb'(?:" |(?:status|code|Code)"?[=:] ?"?)5\d\d\b|"level": ?[56]0\b')
_KLOG_ERROR = (b"E0000 ", b"F0000 ")
_VALUE = "<#>"
_LEVEL = re.compile(r"\b(TRACE|DEBUG|INFO|WARN)|\b(?i:level=\"?(trace|debug|info|warn))")
_TROUBLE = re.compile(
    r"(?i)error(?!s?[=:] ?(?:<#>|null|nil|none|false))|exception|fatal|panic|critical|traceback"
    r"|\berr\b|\bfail|refused|timed? ?out|denied|out of memory|unavailable|\bkilled"
    r"|\b(?:severe|crit|emerg)\b"
)
_LEVEL_FIELDS = ("level", "severity", "levelname", "log.level")
_TEXT_FIELDS = ("msg", "message", "event", "log", "error", "err")


@dataclass
class Template:
    cluster: LogCluster
    is_error: bool
    # By period.
    counts: list[int] = field(default_factory=lambda: [0, 0, 0])
    buckets: list[int] = field(default_factory=lambda: [0] * _BUCKETS)
    first_at: float = math.inf
    # The latest line, unmasked.
    example: bytes = b""


@dataclass(frozen=True)
class Standout:
    template: Template
    count: int
    # What the baseline's rate would have given in the same time; None without a baseline.
    expected: float | None


class Miner:
    """Takes lines in any order. Memory is bounded: the template unseen for longest is dropped."""

    def __init__(self, start: float, at: float, end: float) -> None:
        self.bounds = (start, max(start, at - LEAD), at, end)
        self.lines = [0, 0, 0]
        # Where each period's lines begin, when a limit has cut off its earlier ones.
        self.covered_from = list(self.bounds[:3])
        self._first_at = math.inf
        self._bucket_seconds = (end - start) / _BUCKETS * (1 + 1e-9) or 1
        self._drain = Drain(depth=6, sim_th=0.6, max_children=20, max_clusters=_MOST_TEMPLATES)
        self._templates: dict[int, Template] = {}
        self._shapes: dict[tuple[bytes | str, bool], Template] = {}

    def add(self, time: float, line: bytes) -> None:
        start, _, _, end = self.bounds
        if not start <= time <= end:
            return
        line = line[:_LONGEST_LINE]
        shape = line.translate(_ZEROS), _ERROR_CODE.search(line) is not None
        template = self._shapes.get(shape) or self._template_of(*shape)
        period = self.period_of(time)
        template.counts[period] += 1
        template.buckets[int((time - start) / self._bucket_seconds)] += 1
        template.example = line
        self.lines[period] += 1
        if time < template.first_at:
            template.first_at = time
            self._first_at = min(self._first_at, time)

    def period_of(self, time: float) -> int:
        return bisect_right(self.bounds, time, 1, 3) - 1

    def cut_off(self, time: float, period: int) -> None:
        """Note that the period's lines before this time were not read."""
        self.covered_from[period] = min(max(self.bounds[period], time), self.bounds[period + 1])

    def _template_of(self, shape: bytes, has_error_code: bool) -> Template:
        # Not Drain's own <*>, which it counts as a difference: such lines would never match.
        words = [
            word[: word.find("=") + 1] + _VALUE if "0" in word else word
            for word in _message(shape.decode(errors="replace")).split()[:_MOST_WORDS]
        ]
        key = (
            " ".join(dropwhile(_VALUE.__eq__, words)),
            has_error_code or shape.startswith(_KLOG_ERROR),
        )
        template = self._shapes.get(key) or self._mined(*key)
        if len(self._shapes) >= _MOST_SHAPES:
            self._shapes.clear()
        self._shapes[key] = self._shapes[shape, has_error_code] = template
        return template

    def _mined(self, text: str, is_marked_as_error: bool) -> Template:
        is_error = is_marked_as_error or bool(_TROUBLE.search(text) and not _is_routine(text))
        # Drain parts lines by their first words, which keeps "call failed" from "call done".
        cluster, _ = self._drain.add_log_message(f"{'error' if is_error else 'plain'} {text}")
        if cluster.cluster_id not in self._templates:
            if len(self._templates) >= 2 * _MOST_TEMPLATES:
                self._forget()
            self._templates[cluster.cluster_id] = Template(cluster, is_error)
        return self._templates[cluster.cluster_id]

    def _forget(self) -> None:
        live = self._drain.id_to_cluster
        self._templates = {key: value for key, value in self._templates.items() if key in live}
        self._shapes.clear()

    @property
    def overflowed(self) -> bool:
        return self._drain.clusters_counter > _MOST_TEMPLATES

    @property
    def baseline(self) -> int | None:
        """The period to compare with. A young log has only the minutes just before the alert."""
        enough = self.lines[BEFORE] and self._seconds(BEFORE) >= min(
            LEAD / 5, self._seconds(JUST_BEFORE)
        )
        return BEFORE if enough else JUST_BEFORE if self.lines[JUST_BEFORE] else None

    def _seconds(self, period: int) -> float:
        since = max(self.covered_from[period], self._first_at if period != SINCE else 0)
        return max(self.bounds[period + 1] - since, 1)

    @property
    def fell_silent(self) -> bool:
        """Whether there has been no line since the alert, when many were to be expected."""
        if self.baseline is None or self.lines[SINCE]:
            return False
        return self.lines[self.baseline] / self._seconds(self.baseline) * self._seconds(SINCE) >= 20

    def standouts(self) -> list[Standout]:
        """Errors first, then the new, then the most frequent."""
        found = filter(None, map(self._judge, self._templates.values()))
        return sorted(found, key=lambda s: (not s.template.is_error, bool(s.expected), -s.count))

    def _judge(self, template: Template) -> Standout | None:
        baseline, counts = self.baseline, template.counts
        fewest = 1 if template.is_error and not self.overflowed else _FEWEST
        if baseline is None:
            is_told = template.is_error and counts[SINCE] >= fewest
            return Standout(template, counts[SINCE], None) if is_told else None
        usual = sum(counts[: baseline + 1])
        # A surge that begins with the alert would be watered down by the minutes before it.
        for first in range(baseline + 1, SINCE + 1):
            count = sum(counts[first:])
            scale = sum(map(self._seconds, range(first, SINCE + 1))) / self._seconds(baseline)
            expected = usual * scale
            # A short baseline misses what is merely rare, so its count is taken as one more.
            bar = (usual + 1) * scale
            is_surge = count >= max(_FEWEST, _SURGE * bar, bar + 5 * math.sqrt(bar))
            if is_surge or (template.is_error and not usual and count >= fewest):
                return Standout(template, count, expected)
        return None

    def series(self, template: Template) -> list[list[float]]:
        """Lines a minute, leaving out the stretches that a limit cut off."""
        gaps = [(self.bounds[n], self.covered_from[n]) for n in range(3)]
        width, points = self._bucket_seconds, []
        for number, count in enumerate(template.buckets):
            time = self.bounds[0] + number * width
            if count or not any(
                since < until and since - width < time < until for since, until in gaps
            ):
                points.append([int(time), round(count * 60 / width, 2)])
        return points


def _is_routine(text: str) -> bool:
    """A line's own level outranks its words, but a warning of a failure is still one."""
    level = _LEVEL.search(text[:120])
    return level is not None and (level[1] or level[2]).lower() != "warn"


def _message(text: str) -> str:
    """Of a JSON line, the fields that say what happened."""
    if not text.startswith("{"):
        return text
    try:
        # Zeroed digits have left numbers such as 00, which JSON forbids.
        fields = orjson.loads(re.sub(r"(?<!\\u)(?<!0)0+", "0", text))
    except orjson.JSONDecodeError:
        return re.sub(r'[{}",]', " ", text)
    told = [name for name in _TEXT_FIELDS if fields.get(name)]
    names = [*filter(fields.get, _LEVEL_FIELDS), *told] if told else list(fields)
    return " ".join(f"{'level' if n in _LEVEL_FIELDS else n}={fields[n]}" for n in names)

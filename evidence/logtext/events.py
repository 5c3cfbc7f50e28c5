"""Joins log lines into events: a record with its stack trace is one."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import dropwhile, takewhile
from typing import NamedTuple

from evidence.logtext import stack_traces
from evidence.logtext.dates import stamp_in
from evidence.logtext.headers import Header, bare, header_in
from evidence.logtext.levels import Level, is_trouble, level_of
from evidence.logtext.records import spelt_out

_MOST_LINES = 400
# A runtime prints a trace at once. Its lines may still fall either side of a whole second.
_SAME_MOMENT = 1.5
_LAST_EVENTS = 8
_OWN_STAMP = re.compile(
    r"^(?:\d+:[A-Z] )?\[?(?:\d{4}[-/]\d\d[-/]\d\d[T ]|\d\d[- ][A-Z][a-z]{2}[- ]\d{4} "
    r"|[A-Z][a-z]{2} [ \d]\d )\d\d:\d\d:\d\d(?:[.,]\d+)?(?:Z| UTC| ?[+-]\d\d:?\d\d)?\]?[ *#-]*"
    r"|^(?:time|ts)=\S+ |^\d+:signal-handler \(\d+\) "
)
_RECORD = re.compile(r"(?:INFO|DEBUG|WARN|WARNING|ERROR) |\[?\d{4}[-/]\d\d[-/]|\{\"|level=|ts=")
# PostgreSQL gives each of these the header of the record that they belong to.
_ADDITION = re.compile(r"(?<=\S )(?:DETAIL|HINT|CONTEXT|QUERY|STATEMENT):  ")


class Line(NamedTuple):
    at: float
    text: str
    # What the store knows of the line, apart from its text.
    level: Level | None = None


# A `Line`, or a plain tuple, which takes a tenth of the time to make.
LineFields = tuple[float, str, Level | None]


@dataclass(slots=True)
class Event:
    """Nothing here is masked."""

    at: float
    lines: list[str]
    # Tells the files or streams of one service apart.
    writer: int = 0

    @property
    def unfolded(self) -> list[str]:
        """Its lines, with a JSON record spelt out as its message and its stack trace."""
        return [*spelt_out(self.lines[0])[:_MOST_LINES], *self.lines[1:]]

    @property
    def gist(self) -> str:
        """The exception and its root cause, or else the record without its time, and why."""
        lines = self.unfolded
        record = _OWN_STAMP.sub("", lines[0]).strip()
        if len(lines) == 1:
            return record
        if exception := stack_traces.exception_of([record, *lines[1:]]):
            return exception
        reason = is_trouble(record) and stack_traces.reason_below(lines)
        return f"{record.rstrip(':.')}: {reason}" if reason else record

    @property
    def is_error(self) -> bool:
        record = self.unfolded[0]
        return is_trouble(record) or (self.has_exception and level_of(record) != "info")

    @property
    def has_exception(self) -> bool:
        lines = self.unfolded
        return len(lines) > 1 and stack_traces.exception_of(lines) is not None

    @property
    def is_fatal(self) -> bool:
        """Whether the process ends with it."""
        lines = self.unfolded
        level = level_of(lines[0])
        return level == "fatal" or (level != "info" and stack_traces.ends_process(lines))


def events_of(lines: Iterable[LineFields], writer: int = 0) -> Iterator[Event]:
    """The lines are those of one file or stream, in their order."""
    event: Event | None = None
    header: Header | None = None
    for at, text, known_level in lines:
        own, level = bare(text)
        if not (header or level or known_level) and _is_whole_record(event, own):
            if event:
                yield event
            event = Event(at, own, writer)
            continue
        first, *rest = own
        level = level or known_level
        further = _under_header(event, at, first, header) if event and header else None
        if further is None:
            header = header_in(first)
            further = _as_further(event, at, first, header) if event else None
        if event and further is not None:
            event.lines += (*further, *rest)
            if len(event.lines) > _MOST_LINES:
                # The exception is at one end, and its root cause at the other.
                del event.lines[_MOST_LINES // 4 : -_MOST_LINES // 2]
        elif first or rest:
            if event:
                yield event
            if level and not (first.startswith("{") or level_of(first) or rest):
                first = first if stack_traces.opens(first) else f"{level.upper()} {first}"
            event = Event(at, [first, *rest[-_MOST_LINES:]], writer)
    if event:
        yield event


def events_in(text: str) -> list[Event]:
    """Of a container's log, where the times do not matter."""
    return list(events_of(Line(0, line) for line in text.splitlines()))


def last_words(events: Iterable[Event]) -> Event | None:
    """Of a process that has ended: its last fatal event, or else an error close to the end."""
    last = list(events)[-_LAST_EVENTS:][::-1]
    # Of fatal lines in a row, the first gives the reason and the others give up.
    in_a_row = takewhile(lambda e: e.is_fatal, dropwhile(lambda e: not e.is_fatal, last))
    fatal = reversed(list(in_a_row))
    # "Application failed to start" says less than the exception above it.
    traced = (event for event in last if event.is_error and len(event.unfolded) > 1)
    errors = (event for event in last if event.is_error)
    return next(fatal, None) or next(traced, None) or next(errors, None)


def _is_whole_record(above: Event | None, lines: list[str]) -> bool:
    """A quick test for most lines: it begins a record, and no stack trace is near."""
    if len(lines) > 1 or (above and len(above.lines) > 1):
        return False
    line = lines[0]
    is_plain = ":  " not in line and "\tat " not in line and "    at " not in line
    return is_plain and line[-1:] != ":" and _RECORD.match(line) is not None


def _under_header(event: Event, at: float, line: str, header: Header) -> list[str] | None:
    """What the line adds to a stack trace whose lines each have that header, if it is one."""
    if (own := header.strip(line)) is None:
        return None
    if _belongs(event, at, own):
        return [own]
    # Indented, so that it is joined again when it is read from a bundle.
    return [f"\t{own}"] if header.is_of_same_record(line) else None


def _as_further(event: Event, at: float, line: str, header: Header | None) -> list[str] | None:
    """What the line adds to the event. None if it begins another."""
    if header and header.is_of_same_logger(event.lines[0]):
        own, above = line[header.width :], header.strip(event.lines[0])
        if _belongs(event, at, own):
            is_thrown = len(event.lines) == 1 and stack_traces.opens(above or "")
            return [above, own] if above and is_thrown and own[:1].isspace() else [own]
    if ":  " in line and at - event.at <= _SAME_MOMENT and (part := _ADDITION.search(line, 1, 200)):
        return [f"\t{line[part.start() :]}"]
    return [line] if _belongs(event, at, line) else None


def _belongs(event: Event, at: float, line: str) -> bool:
    if stack_traces.continues(line):
        return True
    if at - event.at > _SAME_MOMENT:
        return False
    if stack_traces.awaits_exception(event.lines):
        return not _OWN_STAMP.match(line)
    if not stack_traces.opens(line):
        # The cheap tests come first, since nearly every line gets here.
        above = event.lines[-1]
        is_open = above.endswith(":") or ("ERROR" in above and is_trouble(line))
        return is_open and _is_reason(event, line)
    written = [one for one in event.lines if one]
    is_chained = written[-1].startswith(("During handling", "The above exception"))
    return is_chained or (len(written) == 1 and is_trouble(written[0]))


def _is_reason(event: Event, line: str) -> bool:
    """Whether it is no record of its own, and follows an error."""
    is_record = line.startswith("{") or level_of(line) or stamp_in(line, event.at)
    return len(event.lines) <= 2 and not is_record and is_trouble(event.lines[0])

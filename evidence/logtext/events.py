"""Joins log lines into events: a record with its stack trace is one."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import dropwhile, takewhile
from typing import Any, NamedTuple

import orjson

from evidence.logtext import stack_traces
from evidence.logtext.levels import Level, is_trouble, level_named, level_of

_MOST_LINES = 400
_LONGEST_LINE = 20_000
# A runtime prints a trace at once. Its lines may still fall either side of a whole second.
_SAME_MOMENT = 1.5
_LAST_EVENTS = 8
# What kubectl, a container runtime or a bundle puts before every line, frames included.
_COLLECTED = re.compile(
    r"\d{4}-\d\d-\d\dT[\d:.]+(?:Z|[+-]\d\d:\d\d)(?: std(?:out|err) [FP])?(?: |$)"
)
_COLOURS = re.compile(r"\x1b\[[\d;]*m")
_OWN_STAMP = re.compile(
    r"^(?:\d+:[A-Z] )?\[?(?:\d{4}[-/]\d\d[-/]\d\d[T ]|\d\d[- ][A-Z][a-z]{2}[- ]\d{4} "
    r"|[A-Z][a-z]{2} [ \d]\d )\d\d:\d\d:\d\d(?:[.,]\d+)?(?:Z| UTC| ?[+-]\d\d:?\d\d)?\]?[ *#-]*"
    r"|^(?:time|ts)=\S+ |^\d+:signal-handler \(\d+\) "
)
_LEVEL_FIELDS = ("level", "severity", "levelname", "loglevel", "log.level", "severity_text", "@l")
_TEXT_FIELDS = ("msg", "message", "event", "body", "@m", "error", "err", "error.message")
_TRACE_FIELDS = ("stack_trace", "error.stack_trace", "exc_info", "exception", "stack", "@x")


class Line(NamedTuple):
    at: float
    text: str
    # What the store knows of the line, apart from its text.
    level: Level | None = None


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
        return [*_spelt_out(self.lines[0]), *self.lines[1:]]

    @property
    def gist(self) -> str:
        """The exception and its root cause, or else the record without its time."""
        lines = self.unfolded
        record = _OWN_STAMP.sub("", lines[0]).strip()
        return (len(lines) > 1 and stack_traces.exception_of([record, *lines[1:]])) or record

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


def events_of(lines: Iterable[Line], writer: int = 0) -> Iterator[Event]:
    """The lines are those of one file or stream, in their order."""
    event: Event | None = None
    for at, text, level in lines:
        first, *rest = _bare(text)
        if event and _belongs(event, at, first):
            event.lines += (first, *rest)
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


def _bare(text: str) -> list[str]:
    if text.startswith('{"log":'):  # Docker's json-file driver
        text = str(_fields(text).get("log", text))
    elif collected := _COLLECTED.match(text):
        text = text[collected.end() :]
    if "\x1b" in text:
        text = _COLOURS.sub("", text)
    return text[:_LONGEST_LINE].rstrip().splitlines() or [""]


def _belongs(event: Event, at: float, line: str) -> bool:
    if stack_traces.continues(line):
        return True
    if at - event.at > _SAME_MOMENT:
        return False
    if stack_traces.awaits_exception(event.lines):
        return not _OWN_STAMP.match(line)
    if not stack_traces.opens(line):
        return False
    written = [one for one in event.lines if one]
    is_chained = written[-1].startswith(("During handling", "The above exception"))
    return is_chained or (len(written) == 1 and is_trouble(written[0]))


def _fields(line: str) -> dict[str, Any]:
    try:
        return dict(orjson.loads(line))
    except ValueError:
        return {}


def _spelt_out(line: str) -> list[str]:
    if not (line.startswith("{") and (fields := _fields(line))):
        return [line]
    # PostgreSQL's own record, which an operator wraps in one of a lower level.
    if isinstance(inner := fields.get("record", fields), dict) and "error_severity" in inner:
        return f"{inner['error_severity']}:  {inner.get('message')}".splitlines()
    # .NET capitalises them.
    fields = {name.lower(): value for name, value in fields.items()} | fields
    for name in ("err", "error", "exception", "log"):
        if isinstance(inner := fields.get(name), dict):
            fields[name] = inner.get("message")
            fields = {key: inner[key] for key in (*_TRACE_FIELDS, "level") if key in inner} | fields
    level = next(filter(None, (level_named(fields.get(name)) for name in _LEVEL_FIELDS)), "")
    told = ": ".join(dict.fromkeys(str(fields[name]) for name in _TEXT_FIELDS if fields.get(name)))
    trace = next((str(fields[name]) for name in _TRACE_FIELDS if fields.get(name)), "")
    record = f"{level.upper()} {told}".strip() if told else line
    return [*record.splitlines(), *trace.splitlines()][:_MOST_LINES] or [line]

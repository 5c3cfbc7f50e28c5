"""What a collector, syslog or a logger puts before each line, frames of a stack trace included."""

import re
from functools import lru_cache
from typing import NamedTuple

from evidence.logtext.levels import Level, is_trouble, level_named
from evidence.logtext.records import fields_of
from evidence.logtext.stack_traces import TRACEBACK

_LONGEST_LINE = 20_000
# As kubectl, a container runtime or a bundle writes it.
_COLLECTED = re.compile(
    r"\d{4}-\d\d-\d\dT[\d:.]+(?:Z|[+-]\d\d:?\d\d)(?: std(?:out|err) [FP])?(?: |$)"
)
# RFC 5424, RFC 3164, and what is left of rsyslog's own form once its date is off.
_SYSLOG = re.compile(
    r"(?:<(?P<priority>\d{1,3})>(?:1 (?:\S+ ){5}(?:-|(?:\[[^\]]*\])+)(?: |$))?)?"
    r"(?:(?:[A-Z][a-z]{2} [ \d]\d \d\d:\d\d:\d\d(?:\.\d+)? |(?=[a-z][\w.-]* [\w./@-]+\[))"
    r"(?P<names>(?:[\w.-]+ )?[\w./@-]+)(?P<process>\[\d+\])?:(?: |$))?"
)
_COLOURS = re.compile(r"\x1b\[[\d;]*m")
_ZEROS = str.maketrans("123456789", "0" * 9)
_FRACTION = re.compile(r":\d\d[.,]\d{3}")
_FRAME = re.compile(r"(?<=\S) ?(?=(?:\t| {4})at \S+(?: ?\(|:\d))")


def bare(text: str) -> tuple[list[str], Level | None]:
    """The lines as the program wrote them, and the level that syslog gave a warning or worse."""
    if is_dockers := text.startswith('{"log":'):  # its json-file driver
        inner = fields_of(text).get("log")
        text = inner if isinstance(inner, str) else text
    if "\x1b" in text:
        text = _COLOURS.sub("", text)
    # As in a log that was copied from a web page.
    text = text.replace("\xa0", " ")
    if not is_dockers and (collected := _COLLECTED.match(text)):
        text = text[collected.end() :]
    level: Level | None = None
    is_like_syslog = text[:1] == "<" or text[6:10:3] == " :" or "]:" in text
    syslog = _SYSLOG.match(text) if is_like_syslog else None
    if syslog and syslog.end() and not _is_message(syslog["names"], bool(syslog["process"])):
        text = text[syslog.end() :].replace("#011", "\t").replace("#012", "\n")
        # Programs use even the gravest severity for what they live through.
        severity = int(syslog["priority"] or 6) % 8
        level = "error" if severity <= 3 else "warn" if severity == 4 else None
    return text[:_LONGEST_LINE].rstrip().splitlines() or [""], level


@lru_cache(maxsize=256)
def _is_message(names: str | None, has_process: bool) -> bool:
    """Whether the words are the program's own, and only look like a host's and a program's name."""
    words = names or ""
    return any(map(level_named, words.split())) or (not has_process and is_trouble(words))


class Header(NamedTuple):
    """The date, level and name that a logger repeats before each line of one stack trace."""

    text: str
    # With the space after it.
    width: int

    def strip(self, line: str) -> str | None:
        """The rest of the line. None if it has another header, its digits aside."""
        own, gap = line[: len(self.text)], line[len(self.text) : self.width]
        is_alike = own.translate(_ZEROS) == self.text.translate(_ZEROS) and not gap.strip()
        return line[self.width :] if is_alike else None

    def is_of_same_record(self, line: str) -> bool:
        return line.startswith(self.text) and bool(_FRACTION.search(self.text))

    def is_of_same_logger(self, line: str) -> bool:
        logger = self.text.rpartition(" [")[0] or self.text
        return line.translate(_ZEROS).startswith(logger.translate(_ZEROS))


def header_in(line: str) -> Header | None:
    """What stands before the opening of a traceback, or before a frame of Java's or Node's."""
    if line.endswith(TRACEBACK):
        width = len(line) - len(TRACEBACK)
    elif ("\tat " in line or "    at " in line) and (frame := _FRAME.search(line, 0, 400)):
        width = frame.end()
    else:
        return None
    text = line[:width].rstrip()
    return Header(text, width) if text and not text.startswith("{") else None

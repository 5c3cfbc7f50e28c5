"""Reads the ends of local log files, with the time of each line."""

import glob
import gzip
import re
import time
import zlib
from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime
from functools import lru_cache
from pathlib import Path

from domain.errors import SourceUnavailable
from evidence.logtext.events import Event, Line, events_in, events_of
from infra.settings.logs import LogSettings

_MOST_FILES = 50
_MOST_UNDATED = 300
_LONGEST_READ = 65536
_STAMP = re.compile(
    rb"(?P<iso>\d{4}[-/]\d\d[-/]\d\d[T ]\d\d:\d\d:\d\d)(?:[.,]\d+)?"
    rb"(?P<zone>Z| UTC| ?[+-]\d\d:?\d\d)?"
    rb"|\[(?P<access>\d\d/\w{3}/\d{4}:\d\d:\d\d:\d\d [+-]\d{4})"
    rb"|(?P<day_first>\d\d[- ][A-Z][a-z]{2}[- ]\d{4} \d\d:\d\d:\d\d)"
    rb"|^\[\w{3} (?P<apache>\w{3} \d\d \d\d:\d\d:\d\d)"
    rb"|^(?P<syslog>[A-Z][a-z]{2} [ \d]\d \d\d:\d\d:\d\d)"
    rb"|^[IWEF](?P<klog>\d{4} \d\d:\d\d:\d\d)"
    rb'|(?:^|^\d+:signal-handler \(|\b(?:ts|time|timestamp)"?[=:] ?"?)'
    rb"(?P<unix>[12]\d{9})(?:\d{3}){0,3}\b"
)
_YEARLESS = {"syslog": "%b %d %H:%M:%S", "apache": "%b %d %H:%M:%S", "klog": "%m%d %H:%M:%S"}


@lru_cache(maxsize=256)
def _moment(form: str, stamp: bytes, zone: bytes | None, now: float) -> float | None:
    """A time with no zone is this machine's, as the file is. With no year, it is the last such."""
    text = stamp.decode()
    try:
        if form == "unix":
            return float(text)
        if form == "access":
            return datetime.strptime(text, "%d/%b/%Y:%H:%M:%S %z").timestamp()
        if form == "day_first":
            return time.mktime(time.strptime(text.replace("-", " "), "%d %b %Y %H:%M:%S"))
        if form in _YEARLESS:
            for year in (time.localtime(now).tm_year, time.localtime(now).tm_year - 1):
                moment = time.mktime(time.strptime(f"{year} {text}", f"%Y {_YEARLESS[form]}"))
                if moment <= now + 86400:
                    break
            return moment
        offset = (zone or b"").decode().strip().replace("UTC", "Z")
        return datetime.fromisoformat(text.replace("/", "-") + offset).timestamp()
    except (ValueError, OverflowError, OSError):
        return None


def time_of(line: bytes, now: float) -> float | None:
    if not (match := _STAMP.search(line, 0, 2000 if line.startswith(b"{") else 200)):
        return None
    form = "iso" if match["iso"] else str(match.lastgroup)
    return _moment(form, match[form], match["zone"], now)


@dataclass
class Tail:
    """The events in one service's files that were written to since `start`. Blocks."""

    pattern: Path
    start: float
    limits: LogSettings
    deadline: float  # on the monotonic clock
    # Lines before this time were cut off by the size limit.
    covered_from: float = 0

    def __iter__(self) -> Iterator[Event]:
        try:
            files = self._files()
            left = self.limits.max_bytes
            # Smallest first, so that what a file leaves of its share goes to the larger ones.
            for number, (size, path) in enumerate(files):
                share = left // (len(files) - number)
                left -= min(size, share)
                yield from events_of(self._lines(path, size, share), writer=number)
        except (OSError, EOFError, zlib.error) as error:
            cause = getattr(error, "strerror", None) or error
            raise SourceUnavailable(f"cannot read {self.pattern}: {cause}") from None

    def _files(self) -> list[tuple[int, Path]]:
        names = [self.pattern] if self.pattern.is_file() else glob.glob(str(self.pattern))  # noqa: PTH207
        files = [(path.stat(), path) for path in map(Path, names) if path.is_file()]
        if not files:
            raise SourceUnavailable(f"there is no file {self.pattern}")
        files.sort(key=lambda file: -file[0].st_mtime)
        recent = [(stat.st_size, path) for stat, path in files if stat.st_mtime >= self.start]
        return sorted(recent[:_MOST_FILES])

    def _lines(self, path: Path, size: int, share: int) -> Iterator[Line]:
        now, moment, is_packed = time.time(), None, path.suffix == ".gz"
        is_cut = size > share and not is_packed
        # A process that dies as it starts may never get to write a time.
        undated: deque[str] = deque(maxlen=_MOST_UNDATED)
        with gzip.open(path) if is_packed else path.open("rb") as file:
            if is_cut:
                file.seek(size - share)
                file.readline(_LONGEST_READ)
            is_whole = True
            for number, line in enumerate(iter(lambda: file.readline(_LONGEST_READ), b"")):
                if number % 1000 == 0 and time.monotonic() > self.deadline:
                    limit = f"{self.limits.timeout:g} s (logs.timeout)"
                    raise SourceUnavailable(f"{path.name} was not read within {limit}")
                is_start, is_whole = is_whole, line.endswith(b"\n")
                if not is_start:
                    continue
                text = line.decode(errors="replace").removeprefix("\ufeff")
                # A time in an indented line is part of the record above it.
                if not (moment := (not line[:1].isspace() and time_of(line, now)) or moment):
                    undated.append(text)
                    continue
                if is_cut:
                    self.covered_from, is_cut = max(self.covered_from, moment), False
                yield Line(moment, text)
        if size and moment is None:
            if not any(event.is_fatal for event in events_in("".join(undated))):
                raise SourceUnavailable(f"no line of {path.name} has a time in a known format")
            yield from (Line(path.stat().st_mtime, text) for text in undated)

"""Reads the ends of local log files, with the time of each line."""

import glob
import gzip
import time
import zlib
from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

from domain.errors import SourceUnavailable
from evidence.logtext.dates import stamp_in
from evidence.logtext.events import Event, Line, events_in, events_of
from infra.settings.logs import LogSettings

_MOST_FILES = 50
_MOST_UNDATED = 300
_LONGEST_READ = 65536


def _time_of(line: str, now: float) -> float | None:
    """A time with no zone is this machine's, as the file is."""
    if not (stamp := stamp_in(line, now)):
        return None
    return stamp.seconds if stamp.has_zone else _as_local(stamp.seconds)


@lru_cache(maxsize=256)
def _as_local(seconds: float) -> float | None:
    try:
        return time.mktime((*time.gmtime(seconds)[:8], -1))
    except (OverflowError, OSError):
        return None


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
                if not (moment := (not line[:1].isspace() and _time_of(text, now)) or moment):
                    undated.append(text)
                    continue
                if is_cut:
                    self.covered_from, is_cut = max(self.covered_from, moment), False
                yield Line(moment, text)
        if size and moment is None:
            if not any(event.is_fatal for event in events_in("".join(undated))):
                raise SourceUnavailable(f"no line of {path.name} has a time in a known format")
            yield from (Line(path.stat().st_mtime, text) for text in undated)

"""Reads the ends of local log files, with the time of each line."""

import glob
import io
import time
import zlib
from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import lru_cache, partial
from pathlib import Path
from zoneinfo import ZoneInfo

from domain.errors import SourceUnavailable
from domain.text import encoding_of
from evidence.logtext.dates import stamp_in
from evidence.logtext.events import Event, LineFields, events_in, events_of
from infra.archives import opened
from infra.settings.logs import LogSettings

_MOST_FILES = 50
_MOST_UNDATED = 300
_LONGEST_READ = 65536


@lru_cache(maxsize=256)
def _in_zone(seconds: float, zone: str | None) -> float | None:
    """A wall clock's time, given as if in UTC. With no zone it is this machine's."""
    try:
        clock = datetime.fromtimestamp(seconds, UTC)
        return clock.replace(tzinfo=ZoneInfo(zone) if zone else None).timestamp()
    except (OverflowError, OSError, ValueError):
        return None


@dataclass
class Tail:
    """The events in one service's files that were written to since `start`. Blocks."""

    pattern: Path
    start: float
    limits: LogSettings
    deadline: float  # on the monotonic clock
    zone: str | None = None
    # When a bundle's files were recorded, which gives a date its year.
    recorded_at: float | None = None
    # Lines before this time were cut off by the size limit.
    covered_from: float = 0
    # The files' names, by an event's `writer`.
    names: tuple[str, ...] = ()

    def __iter__(self) -> Iterator[Event]:
        try:
            files = self._files()
            self.names = tuple(path.name for _, path in files)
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

    def _lines(self, path: Path, size: int, share: int) -> Iterator[LineFields]:
        now, moment = self.recorded_at or time.time(), None
        # A process that dies as it starts may never get to write a time.
        undated: deque[str] = deque(maxlen=_MOST_UNDATED)
        with opened(path) as raw:
            encoding = encoding_of(raw.read(_LONGEST_READ))
            file = io.TextIOWrapper(raw, encoding, "replace")
            # Whole code units, in any encoding.
            skipped = max(0, size - share) // 4 * 4 if isinstance(raw, io.BufferedReader) else 0
            file.seek(skipped)
            is_cut = bool(skipped and file.readline(_LONGEST_READ))
            is_whole = True
            for number, text in enumerate(iter(partial(file.readline, _LONGEST_READ), "")):
                if number % 1000 == 0 and time.monotonic() > self.deadline:
                    limit = f"{self.limits.timeout:g} s (logs.timeout)"
                    raise SourceUnavailable(f"{path.name} was not read within {limit}")
                is_start, is_whole = is_whole, text[-1] == "\n"
                if not is_start:
                    continue
                # A time in an indented line is part of the record above it.
                if stamp := not text[0].isspace() and stamp_in(text, now):
                    own = stamp.seconds if stamp.has_zone else _in_zone(stamp.seconds, self.zone)
                    moment = own or moment
                if not moment:
                    undated.append(text)
                    continue
                if is_cut:
                    self.covered_from, is_cut = max(self.covered_from, moment), False
                yield moment, text, None
        if size and moment is None:
            if not any(event.is_fatal for event in events_in("".join(undated))):
                raise SourceUnavailable(f"no line of {path.name} has a time in a known format")
            written_at = self.recorded_at or path.stat().st_mtime
            yield from ((written_at, text, None) for text in undated)

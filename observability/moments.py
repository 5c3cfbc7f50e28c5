"""Reads the ends of a period as people write them."""

import re
import time
from datetime import UTC, datetime

from domain.clock import read_duration, read_time
from domain.errors import BadInput

FORMS = "a date, an RFC 3339 time, Unix seconds, or an age such as 90m, 24h or 7d"

_LATEST = datetime(9999, 1, 1, tzinfo=UTC).timestamp()


def read_period(since: str | None, until: str | None) -> tuple[float | None, float | None]:
    """Unix seconds. A time with no zone is UTC, and a date as `until` takes in that whole day."""
    start = _read("since", since.strip(), 0) if since else None
    end = _read("until", until.strip(), 86400) if until else None
    if start is not None and end is not None and start >= end:
        raise BadInput(f"since ({since}) is after until ({until}): swap them")
    return start, end


def _read(name: str, text: str, past_midnight: int) -> float:
    if text[-1:].isalpha() and (age := read_duration(text)) is not None:
        seconds = time.time() - age
    elif re.fullmatch(r"0|[0-9]{9,11}(\.[0-9]+)?", text):
        seconds = float(text)
    else:
        # The "+" of an offset, pasted into a URL as it stands, arrives as a space.
        spelled = re.sub(r"(:\d\d(?:\.\d+)?) (\d\d:?\d\d)$", r"\1+\2", text)
        is_day = len(text) <= len("2026-04-26")
        try:
            # With an hour after it, 20260426 is a date and not a Unix time.
            seconds = read_time(f"{spelled}T00" if is_day else spelled).timestamp()
        except ValueError:
            raise BadInput(f"{name} is {text[:40]!r}: give {FORMS}") from None
        seconds += past_midnight if is_day else 0
    return min(max(seconds, 0), _LATEST)

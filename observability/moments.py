"""Reads the ends of a period as people write them."""

import re
import time
from datetime import UTC, datetime

from domain.errors import BadInput

FORMS = "a date, an RFC 3339 time, Unix seconds, or an age such as 90m, 24h or 7d"

_UNIT_SECONDS = {"s": 1, "m": 60, "h": 3600, "d": 86400, "w": 7 * 86400}
_LATEST = datetime(9999, 1, 1, tzinfo=UTC).timestamp()


def read_period(since: str | None, until: str | None) -> tuple[float | None, float | None]:
    """Unix seconds. A time with no zone is UTC, and a date as `until` takes in that whole day."""
    start = _read("since", since.strip(), 0) if since else None
    end = _read("until", until.strip(), _UNIT_SECONDS["d"]) if until else None
    if start is not None and end is not None and start > end:
        raise BadInput(f"since ({since}) is after until ({until}): swap them")
    return start, end


def _read(name: str, text: str, past_midnight: int) -> float:
    if age := re.fullmatch(r"([0-9]{1,9})([smhdw])", text):
        seconds = time.time() - int(age[1]) * _UNIT_SECONDS[age[2]]
    elif re.fullmatch(r"0|[0-9]{9,11}(\.[0-9]+)?", text):
        seconds = float(text)
    else:
        # The "+" of an offset, pasted into a URL as it stands, arrives as a space.
        spelled = re.sub(r"(:\d\d(?:\.\d+)?) (\d\d:?\d\d)$", r"\1+\2", text.upper())
        try:
            moment = datetime.fromisoformat(spelled)
        except ValueError:
            raise BadInput(f"{name} is {text[:40]!r}: give {FORMS}") from None
        seconds = moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()
        seconds += past_midnight if len(text) <= len("2026-04-26") else 0
    return min(max(seconds, 0), _LATEST)

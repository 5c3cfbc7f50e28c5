"""Reads times and durations, and writes stamps: RFC 3339 in UTC, to the millisecond."""

import re
from datetime import UTC, datetime

_UNIT_SECONDS = {"ms": 0.001, "s": 1, "m": 60, "h": 3600, "d": 86400, "w": 7 * 86400}
_NUMBER = re.compile(r"[0-9]{1,20}(\.[0-9]*)?(E\+?[0-9]{1,2})?")
# What Go and spreadsheets add, as in "2026-03-04 09:12:30.417 +0100 CET".
_ZONE_NAME = re.compile(r"(?<=[+-]\d{4}) \S+( M=\S+)?$| ?(UTC|GMT)$| (?=[+-])")
_YEAR_5000 = 1e11


def read_time(text: str) -> datetime:
    """ISO 8601, in UTC unless it names a zone, or Unix time in any unit. Raises `ValueError`."""
    text = text.strip()[:100].upper()
    if _NUMBER.fullmatch(text):
        seconds = float(text)
        while seconds > _YEAR_5000:
            seconds /= 1000
        return datetime.fromtimestamp(seconds, UTC)
    moment = datetime.fromisoformat(_ZONE_NAME.sub("", text).replace("/", "-"))
    return moment.replace(tzinfo=moment.tzinfo or UTC)


def read_duration(text: str) -> float | None:
    """The seconds in "90", "1.5h" or "7d"; None for anything else."""
    match = re.fullmatch(r"\s*([0-9]{1,15}(?:\.[0-9]+)?)\s*(ms|[smhdw])?\s*", text)
    return float(match[1]) * _UNIT_SECONDS[match[2] or "s"] if match else None


def stamp(moment: datetime | None = None) -> str:
    """Write a moment, by default this one. Stamps sort as their moments do."""
    moment = moment or datetime.now(UTC)
    return moment.astimezone(UTC).isoformat(timespec="milliseconds").replace("+00:00", "Z")


def stamp_of_millis(millis: int) -> str:
    return stamp(datetime.fromtimestamp(millis / 1000, UTC))


def millis_of_stamp(text: str) -> int:
    return millis(datetime.fromisoformat(text).timestamp())


def millis(seconds: float) -> int:
    return round(seconds * 1000)


def seconds_of_stamp(text: str) -> float:
    return millis_of_stamp(text) / 1000


def stamp_of_seconds(seconds: float) -> str:
    return stamp_of_millis(millis(seconds))

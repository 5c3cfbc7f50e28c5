"""Reads the time that a log line gives for itself."""

import re
import time
from calendar import timegm
from datetime import UTC, datetime
from functools import lru_cache
from typing import NamedTuple

_STAMP = re.compile(
    r"(?P<iso>\d{4}[-/]\d\d[-/]\d\d[T ]\d\d:\d\d:\d\d)(?:[.,]\d+)?"
    r"(?P<zone>Z| UTC| ?[+-]\d\d:?\d\d)?"
    r"|\[(?P<access>\d\d/\w{3}/\d{4}:\d\d:\d\d:\d\d [+-]\d{4})"
    r"|(?P<day_first>\d\d[- ][A-Z][a-z]{2}[- ]\d{4} \d\d:\d\d:\d\d)"
    r"|^\[\w{3} (?P<apache>\w{3} \d\d \d\d:\d\d:\d\d)"
    r"|^(?:<\d{1,3}>)?(?P<syslog>[A-Z][a-z]{2} [ \d]\d \d\d:\d\d:\d\d)"
    r"|^[IWEF](?P<klog>\d{4} \d\d:\d\d:\d\d)"
    r'|(?:^|^\d+:signal-handler \(|\b(?:ts|time|timestamp)"?[=:] ?"?)'
    r"(?P<unix>[12]\d{9})(?:\d{3}){0,3}\b"
)
_YEARLESS = {"syslog": "%b %d %H:%M:%S", "apache": "%b %d %H:%M:%S", "klog": "%m%d %H:%M:%S"}


class Stamp(NamedTuple):
    # Whole Unix seconds. With no zone, as if it were UTC.
    seconds: float
    has_zone: bool
    # Where in the line it begins.
    column: int


def stamp_in(line: str, now: float) -> Stamp | None:
    """A date with no year is the last such before `now`."""
    if not (match := _STAMP.search(line, 0, 2000 if line.startswith("{") else 200)):
        return None
    if iso := match["iso"]:
        return _stamp("iso", iso, match["zone"], now, match.start())
    form = str(match.lastgroup)
    return _stamp(form, match[form], None, now, match.start())


@lru_cache(maxsize=256)
def _stamp(form: str, text: str, zone: str | None, now: float, column: int) -> Stamp | None:
    read = _read(form, text, zone, now)
    return Stamp(*read, column) if read else None


def _read(form: str, text: str, zone: str | None, now: float) -> tuple[float, bool] | None:
    try:
        if form == "unix":
            return float(text), True
        if form == "iso":
            offset = (zone or "").strip().replace("UTC", "Z")
            moment = datetime.fromisoformat(text.replace("/", "-") + offset)
        elif form == "access":
            moment = datetime.strptime(text, "%d/%b/%Y:%H:%M:%S %z")
        elif form == "day_first":
            return timegm(time.strptime(text.replace("-", " "), "%d %b %Y %H:%M:%S")), False
        else:
            latest = time.gmtime(now + 86400).tm_year
            for year in (latest, latest - 1):
                seconds = timegm(time.strptime(f"{year} {text}", f"%Y {_YEARLESS[form]}"))
                if seconds <= now + 86400:
                    break
            return seconds, False
        return moment.replace(tzinfo=moment.tzinfo or UTC).timestamp(), bool(moment.tzinfo)
    except (ValueError, OverflowError, OSError):
        return None

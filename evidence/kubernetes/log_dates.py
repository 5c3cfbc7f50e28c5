"""When a log's lines were written. A dump has only the program's own dates, often with no zone."""

import math

from evidence.kubernetes.objects import each
from evidence.kubernetes.workloads import Container, Pod
from evidence.logtext.dates import Stamp, stamp_in
from evidence.logtext.events import Line

# A date with no zone that comes later in its line is the message's, and not the line's own.
_LAST_COLUMN = 12
_ZONE_STEP, _FARTHEST_ZONE, _SKEW = 1800, 14 * 3600, 60


def dated_lines(text: str, shift: float | None, now: float) -> list[Line]:
    """Dates with no zone are moved by `shift`, and not read without one."""
    lines, at = [], 0.0
    for line in text.splitlines():
        if (stamp := _stamp(line, now)) and (stamp.has_zone or shift is not None):
            at = stamp.seconds + (0 if stamp.has_zone else shift or 0)
        lines.append(Line(at, line))
    return lines


def zone_shift(text: str, pod: Pod, container: Container, now: float) -> float | None:
    """The seconds that make dates with no zone fit the life of the pod, if any do."""
    stamps = (_stamp(line, now) for line in text.splitlines())
    times = [stamp.seconds for stamp in stamps if stamp and not stamp.has_zone]
    if not times:
        return None
    least = math.ceil(((pod.created_at or 0) - _SKEW - times[0]) / _ZONE_STEP) * _ZONE_STEP
    most = (now + _SKEW - times[-1]) // _ZONE_STEP * _ZONE_STEP
    # In a zone that is not known, we take the last line to be as recent as it can be.
    shift = min(most, _FARTHEST_ZONE if _has_zone(container) else max(0, least))
    return shift if abs(shift) <= _FARTHEST_ZONE else None


def _has_zone(container: Container) -> bool:
    mounts = (one.get("mountPath") for one in each(container.spec, "volumeMounts"))
    variables = (one["name"] for one in each(container.spec, "env"))
    return "TZ" in variables or "/etc/localtime" in mounts


def _stamp(line: str, now: float) -> Stamp | None:
    stamp = stamp_in(line, now)
    return stamp if stamp and (stamp.has_zone or stamp.column <= _LAST_COLUMN) else None

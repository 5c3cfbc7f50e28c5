"""When a log's lines were written. A dump has only the program's own dates, often with no zone."""

import math
import re

from domain.clock import read_time
from evidence.kubernetes.objects import each
from evidence.kubernetes.workloads import Container, Pod
from evidence.logtext.events import Line

_ZONED = re.compile(r"(\d{4}-\d\d-\d\d[T ]\d\d:\d\d:\d\d(?:\.\d+)?(?:Z|[+-]\d\d:\d\d))")
_LOCAL = re.compile(
    r"[\w\[\] ]{0,12}?(\d{4}[-/]\d\d[-/]\d\d[T ]\d\d:\d\d:\d\d)(?![\d.]*(?:Z|[+-]\d\d))"
)
_ZONE_STEP, _FARTHEST_ZONE, _SKEW = 1800, 14 * 3600, 60


def dated_lines(text: str, shift: float | None) -> list[Line]:
    """Dates with no zone are moved by `shift`, and not read without one."""
    lines, at = [], 0.0
    for line in text.splitlines():
        if shift is not None and (local := _seconds(_LOCAL.match(line))):
            at = local + shift
        else:
            at = _seconds(_ZONED.search(line, 0, 2000)) or at
        lines.append(Line(at, line))
    return lines


def zone_shift(text: str, pod: Pod, container: Container, now: float) -> float | None:
    """The seconds that make dates with no zone fit the life of the pod, if any do."""
    times = list(filter(None, (_seconds(_LOCAL.match(line)) for line in text.splitlines())))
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


def _seconds(stamp: re.Match[str] | None) -> float | None:
    try:
        return read_time(stamp[1]).timestamp() if stamp else None
    except ValueError:
        return None

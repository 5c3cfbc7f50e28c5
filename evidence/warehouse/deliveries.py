"""When a supplier's files are due, and whether they have stopped."""

from collections.abc import Collection
from datetime import UTC, date, datetime, timedelta
from itertools import pairwise

from evidence.warehouse.calendar import DAY
from evidence.warehouse.job_context import JobContext
from evidence.warehouse.results import Comparison, fault
from evidence.warehouse.source_files import SourceFiles
from evidence.warehouse.wording import counted

_WEEKDAYS = ("mon", "tue", "wed", "thu", "fri", "sat", "sun")
_HISTORY = 56 * DAY


def is_due(day: date, delivered: Collection[date], declared: list[str] | None) -> bool:
    """Unless the settings say, a weekday is off if the feed's history never has it."""
    if declared is not None:
        return _WEEKDAYS[day.weekday()] in declared
    earlier = [other for other in delivered if day - _HISTORY <= other < day]
    if not earlier or any(other.weekday() == day.weekday() for other in earlier):
        return True
    passed = [day - n * 7 * DAY for n in range(1, 9) if day - n * 7 * DAY > min(earlier)]
    # One Tuesday missed may be an outage. One weekend between two full weeks is a habit.
    is_habit = day.weekday() >= 5 and len(earlier) >= 8 and all(d.weekday() < 5 for d in earlier)
    return len(passed) < (1 if is_habit else 2)


def check_freshness(job: JobContext, files: SourceFiles, result: Comparison) -> None:
    """Only of the newest day or a later one: an older day is not the worse for what came after."""
    newest, overrides = files.newest, job.overrides(result["table"])
    if newest is None or (files.day < newest and not files.is_undated):
        return
    calendar, now = job.calendar(result["table"]), datetime.now(UTC)
    days = sorted(files.days)
    waited = [
        newest + n * DAY for n in range(1, min((calendar.last_ready(now) - newest).days, 60) + 1)
    ]
    missed = [day for day in waited if is_due(day, days, overrides.get("delivery_days"))]
    age = now - (files.changed_at or calendar.midnight(newest + DAY))
    old = (
        counted(age / DAY, "day") if age >= 2 * DAY else counted(age.total_seconds() / 3600, "hour")
    )
    words = f"the newest file is of {newest}, and {old} old"
    allowed = overrides.get("fresh_within")
    if allowed and age > timedelta(seconds=allowed) and (missed or not waited):
        result["faults"].append(fault("stale_feed", None, 0, f"the feed has stopped: {words}"))
        result["status"] = "faulty"
    elif missed and not allowed:
        result.setdefault("notes", []).append(f"{words}; set fresh_within to make that a fault")
        longest = max((b - a for a, b in pairwise(days[-10:])), default=None)
        if longest and (waited[-1] - newest) > longest:
            result["silent_since"] = str(newest)

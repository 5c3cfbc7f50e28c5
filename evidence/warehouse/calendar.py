"""When a day begins and ends, and when its load should be over."""

from dataclasses import dataclass
from datetime import UTC, date, datetime, time, timedelta
from zoneinfo import ZoneInfo

from domain.errors import BadInput

DAY = timedelta(days=1)


def day_named(text: str) -> date:
    try:
        day = datetime.fromisoformat(text.strip()).date()
    except ValueError:
        day = None
    if day is None or not 1900 < day.year < 9000:
        raise BadInput(f"{text!r} is not a date; write it as 2026-04-26")
    return day


@dataclass(frozen=True)
class Calendar:
    """Times are compared without a zone, as they would be written in the zone `stored`."""

    zone: ZoneInfo
    stored: ZoneInfo
    ready_after: float

    def midnight(self, day: date) -> datetime:
        return datetime.combine(day, time(), self.zone)

    def start(self, day: date) -> datetime:
        return self.midnight(day).astimezone(self.stored).replace(tzinfo=None)

    def ready_at(self, day: date) -> datetime:
        return self.midnight(day + DAY).astimezone(UTC) + timedelta(seconds=self.ready_after)

    def last_ready(self, now: datetime) -> date:
        return (now - timedelta(seconds=self.ready_after)).astimezone(self.zone).date() - DAY

    def is_ready(self, day: date) -> bool:
        return datetime.now(UTC) >= self.ready_at(day)

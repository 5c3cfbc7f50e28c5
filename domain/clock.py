"""Times as they are stored and shown: RFC 3339 in UTC, to the millisecond."""

from datetime import UTC, datetime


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

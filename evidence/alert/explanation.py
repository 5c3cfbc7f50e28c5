"""What a look at an alert's measure comes to, before it is made a finding."""

from dataclasses import dataclass, field
from datetime import UTC, datetime

from domain.diagnosis import FaultKind, Strength
from domain.exhibits import Exhibit, SeriesExhibit
from evidence.alert.measuring import Episode
from evidence.prometheus.client import Series
from evidence.prometheus.series import drawable


@dataclass
class Explanation:
    # With the present figure, and without the onset.
    statement: str
    since: float | None
    kind: FaultKind | None = None
    # weak: it only says again what the alert said.
    strength: Strength = "weak"
    # A service that the measure was traced to, other than the one that the alert names.
    traced_to: str | None = None
    steps: list[str] = field(default_factory=list)
    exhibits: list[Exhibit] = field(default_factory=list)
    # Why a part of it is missing.
    gap: str | None = None


def chart(
    episode: Episode, title: str, series: Series, unit: str, onset: float | None
) -> SeriesExhibit:
    points = drawable(episode.grid.times, series.values)
    return SeriesExhibit(type="series", title=title, points=points, unit=unit, onset=onset)


def date(seconds: float) -> str:
    return f"{datetime.fromtimestamp(seconds, UTC):%Y-%m-%d %H:%M} UTC"


def duration(seconds: float) -> str:
    if seconds < 60:
        return "under 1 minute"
    count, unit = seconds / 60, "minute"
    if seconds >= 2 * 3600:
        count, unit = (seconds / 3600, "hour") if seconds < 72 * 3600 else (seconds / 86400, "day")
    return f"{count:,.0f} {unit}{'' if round(count) == 1 else 's'}"

"""Lays out a finding's series. Positions are percentages, so that text keeps its size."""

import math
from dataclasses import dataclass
from datetime import UTC, datetime
from itertools import pairwise

from domain.exhibits import SeriesExhibit
from domain.wording import amount

_DAY = 86_400
# The day on which clocks go forward.
_SHORTEST_DAY = _DAY - 3600
_TIME_TICKS = 4
_MOST_POINTS = 1000
_LATEST, _LARGEST = 1e11, 1e30


@dataclass(frozen=True)
class Mark:
    label: str
    x: float = 0
    y: float = 0


@dataclass(frozen=True)
class Chart:
    caption: str
    points: list[Mark]
    levels: list[Mark]
    times: list[Mark]
    onset: Mark | None
    # The usual value, or a limit.
    reference: Mark | None

    @property
    def line(self) -> str:
        return " ".join(f"{point.x},{point.y}" for point in self.points)

    @property
    def since_onset(self) -> str:
        """The stretch from the onset, with the jump that ends there, if one does."""
        if self.onset is None:
            return ""
        first = sum(point.x < self.onset.x for point in self.points)
        around = self.points[max(first - 1, 0) : first + 2]
        steps = [abs(later.y - earlier.y) for earlier, later in pairwise(around)]
        if first and steps and steps[0] >= steps[-1]:
            first -= 1
        return " ".join(f"{point.x},{point.y}" for point in self.points[first:])


def chart_of(exhibit: SeriesExhibit) -> Chart | None:
    """None unless two points can be drawn. A fork may supply any numbers."""
    series = sorted(
        (point[0], point[1])
        for point in exhibit["points"][:_MOST_POINTS]
        if len(point) == 2 and 0 <= point[0] <= _LATEST and abs(point[1]) <= _LARGEST
    )
    if len(series) < 2:
        return None
    unit, onset, reference = exhibit["unit"], exhibit["onset"], exhibit.get("reference")
    onset = onset if onset and 0 < onset <= _LATEST else None
    reference = reference if reference and abs(reference) <= _LARGEST else None
    levels = round_levels([*(value for _, value in series), reference or 0], binary=unit == "B")
    times = [time for time, _ in series]
    daily = all(later - earlier >= _SHORTEST_DAY for earlier, later in pairwise(times))
    marked = _point_holding(onset, times) if onset else times[0]
    start, end = min(times[0], marked), max(times[-1], marked)

    def x(time: float) -> float:
        return round(100 * (time - start) / (end - start or 1), 2)

    def y(value: float) -> float:
        return round(100 * (levels[-1] - value) / (levels[-1] - levels[0]), 2)

    def when(time: float) -> str:
        if daily:
            # A day begins in the warehouse's zone; its middle has the same date in UTC.
            return f"{datetime.fromtimestamp(time + _DAY / 2, UTC):%b %d}"
        return datetime.fromtimestamp(time, UTC).strftime(
            "%b %d %H:%M" if end - start > _DAY else "%H:%M:%S" if end - start < 600 else "%H:%M"
        )

    ticks = {times[round(n * (len(times) - 1) / _TIME_TICKS)] for n in range(_TIME_TICKS + 1)}
    name = exhibit.get("reference_label", "")
    return Chart(
        caption=f"{exhibit['title']}, {'by day' if daily else 'times in UTC'}",
        points=[Mark(f"{when(t)}: {amount(v, unit)}", x(t), y(v)) for t, v in series],
        levels=[Mark(amount(level, unit), y=y(level)) for level in levels],
        times=[Mark(when(time), x(time)) for time in sorted(ticks)],
        onset=Mark(f"onset {when(onset)}", x(marked)) if onset else None,
        reference=Mark(f"{name} {amount(reference, unit)}", y=y(reference)) if reference else None,
    )


def _point_holding(onset: float, times: list[float]) -> float:
    """A count stands at the start of its interval, so its spike would lie before a true onset."""
    if times[0] <= onset < 2 * times[-1] - times[-2]:
        return max(time for time in times if time <= onset)
    return onset


def round_levels(values: list[float], *, binary: bool = False) -> list[float]:
    """A few round values that span these and zero."""
    low, high = min(0, *values), max(0, *values)
    rough = max((high - low) / 4, 1e-30) if high > low else 1
    if binary:
        step = 2.0 ** math.ceil(math.log2(rough))
    else:
        power = 10.0 ** math.floor(math.log10(rough))
        step = next(power * factor for factor in (1, 2, 5, 10, 20) if power * factor >= rough)
    first = math.floor(low / step)
    return [step * n for n in range(first, max(math.ceil(round(high / step, 9)), first + 1) + 1)]

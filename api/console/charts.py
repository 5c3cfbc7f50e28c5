"""Lays out a finding's series. Positions are percentages, so that text keeps its size."""

import math
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Annotated

from pydantic import BaseModel, Field

from domain.wording import amount

_DAY = 86_400
_TIME_TICKS = 4

_Seconds = Annotated[float, Field(ge=0, le=1e11)]
_Value = Annotated[float, Field(ge=-1e30, le=1e30)]


class Series(BaseModel):
    series: Annotated[list[tuple[_Seconds, _Value]], Field(min_length=2, max_length=1000)]
    onset: _Seconds | None = None
    unit: str | None = None
    metric: str | None = None
    expression: str | None = None
    # Of a daily figure, whose points stand for days.
    date: str | None = None
    field: str | None = None
    table: str | None = None
    usual: _Value | None = None
    memory_limit: _Value | None = None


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
        """The stretch from the last point before the onset."""
        if self.onset is None:
            return ""
        before = sum(point.x < self.onset.x for point in self.points)
        return " ".join(f"{point.x},{point.y}" for point in self.points[max(before - 1, 0) :])


def chart_of(data: Series) -> Chart:
    series, unit = sorted(data.series), data.unit or ""
    name, reference = ("limit", data.memory_limit) if data.memory_limit else ("usual", data.usual)
    levels = round_levels([*(value for _, value in series), reference or 0], binary=unit == "B")
    moments = [time for time, _ in series] + ([data.onset] if data.onset else [])
    start, end = min(moments), max(moments)

    def x(time: float) -> float:
        return round(100 * (time - start) / (end - start or 1), 2)

    def y(value: float) -> float:
        return round(100 * (levels[-1] - value) / (levels[-1] - levels[0]), 2)

    def when(time: float) -> str:
        if data.date:
            # A day begins in the warehouse's zone; its middle has the same date in UTC.
            return f"{datetime.fromtimestamp(time + _DAY / 2, UTC):%b %d}"
        return datetime.fromtimestamp(time, UTC).strftime(
            "%b %d %H:%M" if end - start > _DAY else "%H:%M:%S" if end - start < 600 else "%H:%M"
        )

    ticks = {series[round(n * (len(series) - 1) / _TIME_TICKS)][0] for n in range(_TIME_TICKS + 1)}
    return Chart(
        caption=_caption(data),
        points=[Mark(f"{when(t)}: {amount(v, unit)}", x(t), y(v)) for t, v in series],
        levels=[Mark(amount(level, unit), y=y(level)) for level in levels],
        times=[Mark(when(time), x(time)) for time in sorted(ticks)],
        onset=Mark(f"onset {when(data.onset)}", x(data.onset)) if data.onset else None,
        reference=Mark(f"{name} {amount(reference, unit)}", y=y(reference)) if reference else None,
    )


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


def _caption(data: Series) -> str:
    if data.date:
        return f"{data.table} {'rows' if data.field == '*' else data.field}, by day"
    subject = (
        data.metric or data.expression or {"B": "memory", "/min": "lines"}.get(data.unit or "")
    )
    return f"{subject or 'value'}, times in UTC"

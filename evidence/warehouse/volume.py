"""A file's size against its table's history: a short file loaded faithfully is still short."""

from datetime import date
from statistics import median

import duckdb

from domain.errors import TocsinError
from evidence.warehouse.days import DateColumn, daily, summed
from evidence.warehouse.job_context import JobContext
from evidence.warehouse.results import ROWS, Volume
from infra.warehouse import Column, Table

_LEAST_HISTORY_DAYS = 3
_SHORT_BELOW, _LONG_ABOVE = 0.7, 1.8
# In median absolute deviations.
_LEAST_DISTANCE = 4


def volume_of(
    job: JobContext, table: Table, dated: DateColumn, columns: list[Column], day: date, rows: float
) -> Volume | None:
    """None with too little history. Gives the usual sums of `columns` too."""
    try:
        days = daily(job, table, dated, ["count(*)", *(summed(job, c) for c in columns)], day)
    except (TocsinError, duckdb.ConversionException):
        columns, days = [], daily(job, table, dated, ["count(*)"], day)
    days.pop(day, None)
    if len(days) < _LEAST_HISTORY_DAYS:
        return None
    names = [ROWS, *(column.name for column in columns)]
    usual = {
        name: round(median(row[at] or 0 for row in days.values()), 6)
        for at, name in enumerate(names)
    }
    volume = Volume(usual_rows=usual[ROWS], days=len(days), verdict="usual", usual_totals=usual)
    counts = {other: row[0] or 0 for other, row in days.items()}
    # A quiet Sunday is short only against other Sundays.
    peers = [count for other, count in counts.items() if other.weekday() == day.weekday()]
    levels = [usual[ROWS], *([median(peers)] if len(peers) > 1 else [])]
    spread = median(abs(count - usual[ROWS]) for count in counts.values())
    if abs(rows - usual[ROWS]) > _LEAST_DISTANCE * spread:
        if rows < _SHORT_BELOW * min(levels):
            volume["verdict"] = "short"
        elif rows > _LONG_ABOVE * max(levels):
            volume["verdict"] = "long"
    return volume

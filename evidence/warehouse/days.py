"""Which column puts a table's rows in a day, and what each day adds up to."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import date, datetime, time, timedelta

from domain.errors import BadInput
from evidence.warehouse.calendar import DAY, Calendar
from evidence.warehouse.job_context import JobContext, Raw, Sample
from evidence.warehouse.values import Spelling, filled, kind_of, mostly, time_style, words_of
from infra.warehouse import Column, Table, literal

HISTORY_DAYS = 30
_SAMPLE_ROWS = 500
# Each is matched where a word of a name begins: "spend_date" has no "end" in it.
_LOADING = re.compile(
    r"\b(re)?(load|ingest|insert|import|sync|etl|extract|emitted|process|receiv|comput|refresh)"
)
_SIDELINE = re.compile(
    r"\b(updat|modif|ship|deliver|birth|born|dob|sign ?up|expir|due\b|end(s|ed|date|time)?\b"
    r"|until|last)"
)
# Where failed conversions land: the epoch, year 1, and 9999.
_EARLIEST, _LATEST = date(1971, 1, 1), date(2200, 1, 1)

Span = tuple[datetime, datetime]


@dataclass(frozen=True)
class DateColumn:
    column: Column
    style: str
    whole_days: bool
    # One of its values, which tells the unit of a time written as a number.
    example: str

    @property
    def name(self) -> str:
        return self.column.name

    @property
    def stamps_loading(self) -> bool:
        """Whether it seems to say when a row was loaded, which may be the day after."""
        return bool(_LOADING.search(words_of(self.name)))

    def read(self, raw: Raw, at: int) -> str:
        return Spelling("time", self.style, raw.types[at]).sql(f"r{at}")

    def span(self, calendar: Calendar, first: date, days: int = 1) -> Span:
        if self.whole_days:
            return _midnight(first), _midnight(first + days * DAY)
        return calendar.start(first), calendar.start(first + days * DAY)

    def near(self, span: Span) -> str:
        """A condition for the warehouse that an index can serve. It may let more rows through."""
        margin = timedelta() if self.style == "iso" else DAY
        first = (span[0] - margin).date()
        after = (span[1] + margin - timedelta.resolution).date() + DAY
        name = self.column.sql
        if self.style in ("iso", "zoned"):
            return f"{name} >= {literal(first)} AND {name} < {literal(after)}"
        if self.style == "counted" and re.search("INT|REAL|DOUB|NUM|DEC", self.column.type):
            return f"{name} >= {self._counted(first)} AND {name} < {self._counted(after)}"
        return "1 = 1"

    @property
    def undated(self) -> str:
        """A condition for the warehouse that rows with no usable date meet, as others may."""
        if (dated := self.near((_midnight(_EARLIEST), _midnight(_LATEST)))) == "1 = 1":
            return dated
        return f"{self.column.sql} IS NULL OR NOT ({dated})"

    def _counted(self, day: date) -> int:
        digits = len(self.example.partition(".")[0])
        if digits == 8:
            return int(f"{day:%Y%m%d}")
        return int((day - date(1970, 1, 1)).days * 86400 * 10 ** max(0, digits - 10))


@dataclass(frozen=True)
class TableSample:
    """A table, some of its rows, and its columns of times, the likeliest date column first."""

    table: Table
    rows: Sample
    times: list[DateColumn]
    # Whether these are all of its rows.
    whole: bool
    # A condition for the warehouse that the day's rows are likely to meet.
    near: str

    def values(self, at: int) -> list[str]:
        return filled(row[at] for row in self.rows)


def sample_table(job: JobContext, table: Table, day: date) -> TableSample:
    name = table.name
    rows = job.sample(job.fetch_all(table, f"LIMIT {_SAMPLE_ROWS}"))
    overrides = job.overrides(table.name)
    wanted = overrides.get("date_column")
    if wanted and not table.column(wanted):
        raise BadInput(f"{name} has no column {wanted}, which the settings give as its date_column")
    times = []
    for at, column in enumerate(table.columns):
        values = filled(row[at] for row in rows)
        declared = column.type.startswith(("DATE", "TIMESTAMP")) and not column.type.endswith("]")
        if wanted is None:
            if not declared and kind_of(column.name, values) != "time":
                continue
        elif column != table.column(wanted):
            continue
        style = time_style(values, day) if values else "other"
        if style in ("dmy", "mdy", "ambiguous"):
            style = overrides.get("date_order", style)
        whole_days = mostly(r"[^:]{6,9}|\D*\d+\D+\d+\D+\d+|\w+\W+\w+\W+\w+", values, 1)
        times.append(DateColumn(column, style, whole_days, next(iter(values), "")))
    times.sort(
        key=lambda found: (found.stamps_loading, bool(_SIDELINE.search(words_of(found.name))))
    )
    whole, near = len(rows) < _SAMPLE_ROWS, "1 = 1"
    if times and not whole:
        near = times[0].near(times[0].span(job.calendar(table.name), day))
        rows = job.sample(job.fetch_all(table, f"WHERE {near} LIMIT {_SAMPLE_ROWS}")) + rows
    return TableSample(table, rows, times, whole, near)


def within(moment: str, span: Span) -> str:
    return f"({moment} >= TIMESTAMP '{span[0]}' AND {moment} < TIMESTAMP '{span[1]}')"


def is_undated(moment: str) -> str:
    return f"({within(moment, (_midnight(_EARLIEST), _midnight(_LATEST)))} IS NOT true)"


def _midnight(day: date) -> datetime:
    return datetime.combine(day, time())


def summed(job: JobContext, column: Column) -> str:
    """The warehouse's own SQL for a column's sum."""
    name = column.sql
    if re.search("CHAR|TEXT", column.type):
        name = f"NULLIF({name}, '')"
    return f"sum({job.client.as_number(name)})"


def daily(
    job: JobContext,
    table: Table,
    dated: DateColumn,
    totals: Sequence[str],
    day: date,
    history: int = HISTORY_DAYS,
) -> dict[date, list[float | None]]:
    """Sums and counts for the day and those before it. The warehouse does the adding up."""
    calendar = job.calendar(table.name)
    span = dated.span(calendar, day - history * DAY, history + 1)
    minute = job.client.to_the_minute(dated.column, dated.style == "iso")
    raw = job.fetch(table, [minute, *totals], f"WHERE {dated.near(span)} GROUP BY 1")
    local = "moment"
    if not dated.whole_days:
        local = f"timezone({literal(calendar.zone.key)}, moment::TIMESTAMPTZ)"
    sums = ", ".join(f"sum(r{at + 1}::DOUBLE)" for at in range(len(totals)))
    found = job.rows(
        f"SELECT {local}::DATE, {sums}"
        f" FROM (SELECT {dated.read(raw, 0)} AS moment, * FROM {raw.sql})"
        f" WHERE {within('moment', span)} GROUP BY 1 ORDER BY 1"
    )
    return {row[0]: list(row[1:]) for row in found}

"""The alerted figure against its history."""

import math
import re
import statistics
from datetime import date

from domain.errors import BadInput
from evidence.warehouse.calendar import day_named
from evidence.warehouse.days import TableSample, daily, sample_table, summed
from evidence.warehouse.job_context import JobContext
from evidence.warehouse.results import ALL, ROWS, Figure, Plan, Repeats
from evidence.warehouse.values import kind_of, words_of
from evidence.warehouse.wording import clipped, listed
from infra.warehouse import Column, Table

LEAST_HISTORY_DAYS = 3
MOST_FIELDS = 30
_ABOUT_REPEATS = re.compile(r"(?i)unique|duplicat")


def measure(job: JobContext, plan: Plan, title: str) -> Figure:
    """With no field, the one that the alert's title names, else the one furthest from usual."""
    when, field = day_named(plan["date"]), plan["field"]
    seen = sample_table(job, job.client.table(plan["table"]), when)
    if field and _ABOUT_REPEATS.search(title) and (repeats := _repeats(job, plan, field)):
        rows = _figure(job, seen, [], when) if seen.times else _undated(plan)
        return rows | {"repeats": repeats}
    if field:
        columns = [] if is_identifier(field) else [column_named(seen.table, field)]
    else:
        words = set(re.findall(r"[^\W_]+", title.lower()))
        numbers = measures(seen)
        columns = [c for c in numbers if words & set(c.name.lower().split("_"))] or numbers
    return _figure(job, with_dates(seen), columns[:MOST_FIELDS], when)


def _figure(job: JobContext, seen: TableSample, columns: list[Column], when: date) -> Figure:
    table, day, numeric = seen.table.name, str(when), measures(seen)
    totals = {c.name: summed(job, c) if c in numeric else f"count({c.sql})" for c in columns}
    totals = totals or {ROWS: "count(*)"}
    days = daily(job, seen.table, seen.times[0], list(totals.values()), when)
    calendar = job.calendar(table)
    figures = []
    for at, name in enumerate(totals):
        series = {
            d: round(v, 6)
            for d, row in days.items()
            if (v := row[at]) is not None and math.isfinite(v)
        }
        value, before = series.get(when), [v for d, v in series.items() if d != when]
        usual = statistics.median(before) if len(before) >= LEAST_HISTORY_DAYS else None
        spread = statistics.median(abs(v - usual) for v in before) if usual is not None else 0
        figures.append(
            Figure(
                table=seen.table.name,
                field=name,
                date=day,
                value=value,
                usual=usual,
                unusual=usual is not None
                and abs((value or 0) - usual) > max(4.5 * spread, abs(usual) / 20),
                series=[(int(calendar.midnight(d).timestamp()), v) for d, v in series.items()],
                onset=int(calendar.midnight(when).timestamp()),
            )
        )
    return max(
        figures, key=lambda f: (f["unusual"], abs((f["value"] or 0) / (f["usual"] or math.inf) - 1))
    )


def with_dates(seen: TableSample) -> TableSample:
    if not seen.times:
        raise BadInput(f"{seen.table.name} has no column that looks like a date; set date_column")
    return seen


def column_named(table: Table, field: str) -> Column:
    if column := table.column(field):
        return column
    names = listed((column.name for column in table.columns), 12)
    raise BadInput(f"{table.name} has no field {field}; it has {names}")


def is_identifier(field: str) -> bool:
    return words_of(field).split()[-1:] in (["id"], ["key"], ["uuid"])


def measures(seen: TableSample) -> list[Column]:
    """The columns whose sums mean something."""
    return [
        column
        for at, column in enumerate(seen.table.columns)
        if kind_of(column.name, seen.values(at)) == "number" and not is_identifier(column.name)
    ]


def _undated(plan: Plan) -> Figure:
    return Figure(
        table=plan["table"],
        field=ROWS,
        date=plan["date"],
        value=None,
        usual=None,
        unusual=False,
        series=[],
        onset=0,
    )


def _repeats(job: JobContext, plan: Plan, field: str) -> Repeats | None:
    """Follows the field upstream for as long as its values are repeated there too."""

    def repeated(name: str, field: str) -> tuple[int, str]:
        table = job.client.table(name)
        column = column_named(table, field).sql
        ((count, example),) = job.client.rows(
            f"SELECT count(*), min(v) FROM (SELECT {job.client.as_text(column)} AS v"
            f" FROM {table.sql} WHERE {column} IS NOT NULL"
            f" GROUP BY {column} HAVING count(*) > 1) AS repeated"
        )
        return int(count), clipped(example)

    count, example = repeated(plan["table"], field)
    first, name = plan["table"], field
    for edge in plan["edges"]:
        if edge["target_table"] != first or edge["target_field"].lower() not in (ALL, name.lower()):
            continue
        theirs = name if edge["target_field"] == ALL else edge["source_field"]
        is_there = job.client.canonical(source := edge["source_table"])
        if is_there and job.client.table(source).column(theirs) and repeated(source, theirs)[0]:
            first, name = source, theirs
    return Repeats(field=field, values=count, example=example, first_table=first) if count else None

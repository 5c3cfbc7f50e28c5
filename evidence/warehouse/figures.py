"""The alerted figure against its history, and derived figures against their inputs."""

import math
import re
import statistics
from datetime import date

from domain.errors import BadInput, TocsinError
from evidence.warehouse import lineage
from evidence.warehouse.calendar import day_named
from evidence.warehouse.days import TableSample, daily, sample_table, summed
from evidence.warehouse.job_context import JobContext
from evidence.warehouse.results import ALL, ROWS, Edge, Figure, Recomputed
from evidence.warehouse.values import kind_of
from evidence.warehouse.wording import listed
from infra.warehouse import Column, quoted

_LEAST_HISTORY_DAYS = 3
_MOST_FIELDS = 30


def measure(job: JobContext, table: str, field: str | None, day: str, title: str) -> Figure:
    """With no `field`, the one that the alert's title names, else the one furthest from usual."""
    when = day_named(day)
    seen = _dated(job, table, when)
    columns = [_column(seen, field)] if field else _measures(seen, title)
    numeric = [
        c for c in columns if kind_of(c.name, seen.values(seen.table.columns.index(c))) == "number"
    ]
    totals = {
        c.name: summed(job, c) if c in numeric else f"count({quoted(c.name)})" for c in columns
    }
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
        usual = statistics.median(before) if len(before) >= _LEAST_HISTORY_DAYS else None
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


def recompute(job: JobContext, edges: list[Edge], day: str) -> list[Recomputed]:
    """Redo each field that lineage gives as a plain sum, count or copy of its inputs."""
    found: list[Recomputed] = []
    for table, field in dict.fromkeys((e["target_table"], e["target_field"]) for e in edges):
        inputs = lineage.edges_into(edges, table, field)
        plain = all(lineage.operation(edge) and edge["source_table"] != table for edge in inputs)
        if field != ALL and plain and len(found) < _MOST_FIELDS:
            try:
                found.append(_recomputed(job, inputs, day_named(day)))
            except _NoFigure:
                continue
            except TocsinError as error:
                found.append(
                    _described(inputs, None, 0) | {"verdict": "unknown", "reason": str(error)}
                )
    return found


class _NoFigure(BadInput):
    """The field holds no numbers."""


def _recomputed(job: JobContext, inputs: list[Edge], day: date) -> Recomputed:
    stored = _series(job, inputs[0]["target_table"], inputs[0]["target_field"], "sum", day)
    parts = []
    for edge in inputs:
        counts = lineage.operation(edge) == "count"
        named = lineage.counts_values(edge) and edge["source_field"] != ALL
        field = edge["source_field"] if named or not counts else None
        parts.append(_series(job, edge["source_table"], field, "count" if counts else "sum", day))
    expected = {d: sum(part.get(d, 0) for part in parts) for d in {day}.union(*parts)}
    # The job may round to cents, each group apart; or to whole numbers, if it always does.
    slack = 0.5 if len(stored) > 3 and all(value % 1 == 0 for value in stored.values()) else 0.02

    def agrees(on: date) -> bool:
        return math.isclose(stored.get(on, 0), expected[on], rel_tol=2e-6, abs_tol=slack)

    result = _described(inputs, stored.get(day), expected[day])
    earlier = [agrees(d) for d in stored if d != day and all(d in part for part in parts)]
    copied = all(lineage.operation(edge) == "copy" for edge in inputs)
    if agrees(day):
        return result
    if sum(earlier) < len(earlier) / 2 or (copied and not earlier):
        reason = (
            "earlier days do not follow that formula either, so the job does more than lineage says"
        )
        return result | {"verdict": "unknown", "reason": reason}
    if day not in stored and (not stored or not job.calendar("").is_ready(day)):
        return result | {"verdict": "unknown", "reason": "its job has not written that day yet"}
    return result | {"verdict": "differs"}


def _described(inputs: list[Edge], stored: float | None, expected: float) -> Recomputed:
    terms = [
        f"the rows of {edge['source_table']}"
        if lineage.operation(edge) == "count"
        else f"{edge['source_table']}.{edge['source_field']}"
        for edge in inputs
    ]
    return Recomputed(
        table=inputs[0]["target_table"],
        field=inputs[0]["target_field"],
        job=listed(dict.fromkeys(filter(None, (edge["etl_job"] for edge in inputs)))),
        formula=f"the total of {listed(terms, 3)}",
        stored=None if stored is None else round(stored, 6),
        expected=round(expected, 6),
        verdict="agrees",
    )


def _series(
    job: JobContext, table: str, field: str | None, how: str, day: date
) -> dict[date, float]:
    seen = _dated(job, table, day)
    total = "count(*)"
    if field:
        column = _column(seen, field)
        total = summed(job, column) if how == "sum" else f"count({quoted(column.name)})"
        if (
            how == "sum"
            and kind_of(field, seen.values(seen.table.columns.index(column))) != "number"
        ):
            raise _NoFigure
    days = daily(job, seen.table, seen.times[0], [total], day)
    return {d: value for d, (value,) in days.items() if value is not None and math.isfinite(value)}


def _dated(job: JobContext, table: str, day: date) -> TableSample:
    seen = sample_table(job, table, day)
    if not seen.times:
        raise BadInput(f"{table} has no column that looks like a date; set date_column")
    return seen


def _column(seen: TableSample, field: str) -> Column:
    if column := seen.table.column(field):
        return column
    names = listed((column.name for column in seen.table.columns), 12)
    raise BadInput(f"{seen.table.name} has no field {field}; it has {names}")


def _measures(seen: TableSample, title: str) -> list[Column]:
    numbers = [
        column
        for at, column in enumerate(seen.table.columns)
        if kind_of(column.name, seen.values(at)) == "number"
        and not re.search(r"(?i)(^|_)id$", column.name)
    ]
    words = set(re.findall(r"[^\W_]+", title.lower()))
    named = [column for column in numbers if words & set(column.name.lower().split("_"))]
    return (named or numbers)[:_MOST_FIELDS]

"""Derived fields against their inputs: by a dbt model's SQL, by lineage, or by what they were."""

import math
from collections.abc import Iterator
from datetime import date
from functools import cached_property
from itertools import accumulate

from domain.errors import BadInput, TocsinError
from evidence.warehouse import lineage
from evidence.warehouse.calendar import DAY, day_named
from evidence.warehouse.catalog import read_catalog
from evidence.warehouse.days import HISTORY_DAYS, TableSample, daily, sample_table, summed
from evidence.warehouse.dbt_manifest import Model
from evidence.warehouse.dbt_sql import recomputed_table
from evidence.warehouse.figures import (
    LEAST_HISTORY_DAYS,
    MOST_FIELDS,
    column_named,
    measures,
    with_dates,
)
from evidence.warehouse.job_context import JobContext
from evidence.warehouse.results import ALL, ROWS, Edge, Plan, Recomputed
from evidence.warehouse.wording import clipped, listed, number
from infra.warehouse import Table

Series = dict[date, float]
# A job may round to cents, each group apart.
_ROUNDING = 0.02


def recompute(job: JobContext, plan: Plan) -> list[Recomputed]:
    """Furthest upstream first. What cannot be redone is there too, with the reason."""
    models, found = read_catalog(job).dbt.models, []
    for table in reversed(dict.fromkeys(edge["target_table"] for edge in plan["edges"])):
        derived = _Derived(job, plan, table, models.get(table))
        try:
            found += list(derived.checked())
        except TocsinError as error:
            found.append(derived.unknown(ALL, str(error)))
    return found


class _Derived:
    """One table that a job makes from others."""

    def __init__(self, job: JobContext, plan: Plan, table: str, model: Model | None) -> None:
        self._job, self._plan, self._table, self._model = job, plan, table, model
        self._day = day_named(plan["date"])
        self._edges = lineage.edges_into(plan["edges"], table)
        self._samples: dict[str, TableSample] = {}

    def checked(self) -> Iterator[Recomputed]:
        fields = self._fields()
        why_not = "lineage does not say how it is made"
        if self._model:
            try:
                yield from self._by_sql(recomputed_table(self._model, self._job.client), fields)
                return
            except BadInput as error:
                why_not = str(error)
        for field in fields or ([ROWS] if self._model else []):
            inputs = lineage.edges_into(self._edges, self._table, field) if field != ROWS else []
            odd = [
                e for e in inputs if not lineage.operation(e) or e["source_table"] == self._table
            ]
            try:
                if inputs and not odd:
                    yield self._by_lineage(inputs)
                elif learnt := self._by_history(field):
                    yield learnt
                elif odd and not self._model:
                    transform = clipped(odd[0]["transform"], 80)
                    yield self.unknown(field, f"{transform} is no plain sum, count or copy")
                else:
                    yield self.unknown(field, why_not)
            except TocsinError as error:
                yield self.unknown(field, str(error))

    def unknown(self, field: str, reason: str) -> Recomputed:
        return self._described(field, "", None, 0) | {"verdict": "unknown", "reason": reason}

    def _fields(self) -> list[str]:
        """Its figures on the way to the alerted one."""
        named = {edge["target_field"].lower() for edge in self._edges}
        if self._table == self._plan["table"] and self._plan["field"]:
            named = {self._plan["field"].lower()}
        elif any(edge["source_field"] != ALL for edge in self._edges):
            named.discard(ALL)
        numbers = measures(self._sample(self._table))
        return [c.name for c in numbers if ALL in named or c.name.lower() in named][:MOST_FIELDS]

    def _by_sql(self, fresh: Table, fields: list[str]) -> Iterator[Recomputed]:
        seen = self._sample(self._table)
        totals = [summed(self._job, column_named(seen.table, field)) for field in fields]
        totals.append("count(*)")
        stored, expected = (self._of_day(one, totals) for one in (seen.table, fresh))
        # A table of months or customers, or one stamped when built, may have no row of the day.
        is_whole = False
        if expected[-1] is None:
            ours_all, theirs_all = (self._of_all(one, totals) for one in (seen.table, fresh))
            if is_whole := stored[-1] is None or ours_all[-1] == theirs_all[-1]:
                stored, expected = ours_all, theirs_all
        formula = f"what its SQL gives now{' over all rows' * (is_whole and bool(seen.times))}"
        results = []
        for field, ours, theirs in zip([*fields, ROWS], stored, expected, strict=True):
            result = self._described(field, formula, ours, theirs or 0)
            # Two cents are no small part of a rate.
            if _agree(ours or 0, theirs or 0, min(_ROUNDING, abs(theirs or 0) / 100 + 1e-9)):
                results.append(result)
            elif is_whole and (doubt := self._doubt_about_all_rows):
                reason = f"it is {number(ours or 0)} and {formula} is {number(theirs or 0)}"
                results.append(result | {"verdict": "unknown", "reason": f"{reason}, but {doubt}"})
            else:
                results.append(self._differing(result, is_written=stored[-1] is not None))
        # The count of rows is news only when no figure has said it.
        is_told = any(result["verdict"] != "agrees" for result in results[:-1])
        yield from results[:-1] if is_told or (fields and stored[-1] == expected[-1]) else results

    def _of_day(self, table: Table, totals: list[str]) -> list[float | None]:
        times = self._sample(self._table).times
        days = daily(self._job, table, times[0], totals, self._day, history=0) if times else {}
        return days.get(self._day, [None] * len(totals))

    @cached_property
    def _doubt_about_all_rows(self) -> str | None:
        """Why a difference in a whole table need not be the model's doing on this day."""
        if self._has_days:
            return "it has no row for the day"
        if self._sample(self._table).times and not self._job.calendar("").is_ready(self._day):
            return "its job may not have run yet"
        for name in dict.fromkeys(edge["source_table"] for edge in self._edges):
            seen = self._sample(name)
            if seen.times and self._day + DAY in daily(
                self._job, seen.table, seen.times[0], ["count(*)"], self._day + DAY, history=0
            ):
                return f"{name} has later rows, which may have come since it was built"
        return None

    @property
    def _has_days(self) -> bool:
        """Whether rows are dated day after day, and not by the week or the month."""
        days = self._series(self._table, ROWS) if self._sample(self._table).times else {}
        return any(day + DAY in days for day in days)

    def _of_all(self, table: Table, totals: list[str]) -> list[float | None]:
        (row,) = self._job.client.rows(f"SELECT {', '.join(totals)} FROM {table.sql}")
        return [None if value is None else float(value) for value in row]

    def _by_lineage(self, inputs: list[Edge]) -> Recomputed:
        field, day = inputs[0]["target_field"], self._day
        stored, parts = self._series(self._table, field), list(map(self._part, inputs))
        expected = {d: sum(part.get(d, 0) for part in parts) for d in {day}.union(*parts)}
        # The job may round to whole numbers, if it always does.
        is_whole = len(stored) > 3 and all(value % 1 == 0 for value in stored.values())

        def agrees(on: date) -> bool:
            return _agree(stored.get(on, 0), expected[on], 0.5 if is_whole else _ROUNDING)

        result = self._described(field, _formula(inputs), stored.get(day), expected[day])
        earlier = [agrees(d) for d in stored if d != day and all(d in part for part in parts)]
        copied = all(lineage.operation(edge) == "copy" for edge in inputs)
        if agrees(day):
            return result
        # A month's or a week's row may be dated by its first day or by its last.
        to_date = accumulate(expected[d] for d in sorted(expected, reverse=True))
        is_period = day not in stored or any(_agree(stored[day], total) for total in to_date)
        if stored and len(expected) > 1 and is_period and not any(earlier) and not self._has_days:
            reason = "it does not seem to have a row for each day, which lineage takes for granted"
            return result | {"verdict": "unknown", "reason": reason}
        if sum(earlier) < len(earlier) / 2 or (copied and not earlier):
            reason = (
                f"it is {number(stored.get(day, 0))} and {result['formula']} is"
                f" {number(expected[day])}, but earlier days do not follow that formula either:"
                " the job does more than lineage says, or has always been wrong"
            )
            return result | {"verdict": "unknown", "reason": reason}
        if not stored:
            return result | {"verdict": "unknown", "reason": "its job has not written that day yet"}
        return self._differing(result, is_written=day in stored)

    def _by_history(self, field: str) -> Recomputed | None:
        """By a plain total of one input that the field has equalled on every earlier day."""
        if not self._sample(self._table).times:
            return None
        stored = self._series(self._table, field)
        earlier = [day for day in stored if day != self._day]
        if len(earlier) < LEAST_HISTORY_DAYS or not any(stored[day] for day in earlier):
            return None
        for edge in {edge["source_table"]: edge for edge in self._edges}.values():
            source = edge["source_table"]
            if source == self._table or not self._sample(source).times:
                continue
            summable = [] if field == ROWS else measures(self._sample(source))[:MOST_FIELDS]
            for name in [*(column.name for column in summable), ROWS]:
                part = self._series(source, name)
                if all(_agree(stored[day], part.get(day, 0)) for day in earlier):
                    how = "count" if name == ROWS else "sum"
                    learnt = edge | {"target_field": field, "source_field": name, "transform": how}
                    result = self._by_lineage([learnt])
                    result["formula"] += f", which it equalled on the {len(earlier)} days before,"
                    return result | {"learnt_from": [learnt]}
        return None

    def _differing(self, result: Recomputed, *, is_written: bool) -> Recomputed:
        if not is_written and not self._job.calendar("").is_ready(self._day):
            return result | {"verdict": "unknown", "reason": "its job has not written that day yet"}
        return result | {"verdict": "differs"}

    def _described(
        self, field: str, formula: str, stored: float | None, expected: float
    ) -> Recomputed:
        own = lineage.edges_into(self._edges, self._table, field) or self._edges
        result = Recomputed(
            table=self._table,
            field=field,
            job=listed(dict.fromkeys(filter(None, (edge["etl_job"] for edge in own)))),
            formula=formula,
            stored=None if stored is None else round(stored, 6),
            expected=round(expected, 6),
            verdict="agrees",
        )
        return result | {"model": self._model.name} if self._model else result

    def _part(self, edge: Edge) -> Series:
        table, field = edge["source_table"], edge["source_field"]
        if lineage.operation(edge) != "count":
            return self._series(table, field)
        return self._series(table, field if lineage.counts_values(edge) else ROWS, counting=True)

    def _series(self, table: str, field: str, *, counting: bool = False) -> Series:
        seen, total = with_dates(self._sample(table)), "count(*)"
        if field != ROWS:
            column = column_named(seen.table, field)
            total = f"count({column.sql})" if counting else summed(self._job, column)
        days = daily(self._job, seen.table, seen.times[0], [total], self._day, HISTORY_DAYS)
        return {d: v for d, (v,) in days.items() if v is not None and math.isfinite(v)}

    def _sample(self, table: str) -> TableSample:
        if table not in self._samples:
            self._samples[table] = sample_table(self._job, self._job.client.table(table), self._day)
        return self._samples[table]


def _agree(stored: float, expected: float, slack: float = _ROUNDING) -> bool:
    return math.isclose(stored, expected, rel_tol=2e-6, abs_tol=slack)


def _formula(inputs: list[Edge]) -> str:
    terms = [
        f"the rows of {edge['source_table']}"
        if lineage.operation(edge) == "count"
        else f"{edge['source_table']}.{edge['source_field']}"
        for edge in inputs
    ]
    return f"the total of {listed(terms, 3)}"

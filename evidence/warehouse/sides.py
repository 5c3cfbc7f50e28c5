"""Loads a file and a table into DuckDB in one shape, so that equal rows hash alike.

A row is: `id` (in a file, its position); a value `v0`, `v1`... for each shared column; `odd`, the
text of any cells that could not be read as their kind; `h`, the hash of all those; and `moment`,
the time that puts it in a day. A file's rows also have `x0`, `x1`... for its other columns.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import date, timedelta
from functools import cached_property

import duckdb

from evidence.warehouse.calendar import DAY
from evidence.warehouse.columns import Columns, Shared
from evidence.warehouse.days import DateColumn, Span, TableSample, within
from evidence.warehouse.job_context import JobContext, Raw
from evidence.warehouse.results import ROWS, Mode
from evidence.warehouse.values import Spelling, folded
from infra.warehouse import literal

# A table this small is read whole, so a row is found whichever day it strayed to.
SMALL_ROWS = 100_000
_SEARCHED = 2 * DAY
_MOST_MEASURES = 8
_ODD = "a cell is odd"


@dataclass
class Sides:
    """Once loaded, DuckDB has `file_rows`, and `day_rows`: the table's rows for the same day."""

    job: JobContext
    seen: TableSample
    columns: Columns
    day: date
    # Columns that lineage reads, in lower case.
    wanted: frozenset[str]
    file_names: list[str]
    mode: Mode = "append"
    # What orders the versions of a row.
    version: Shared | None = None
    dated: DateColumn | None = None
    span: Span | None = None
    file_count: int = 0
    day_count: int = 0
    # The condition that puts a row of the table in the day.
    _inside: str = "true"
    _has_other_days: bool = False

    @cached_property
    def measures(self) -> list[Shared]:
        """The numeric columns whose sums are reported."""
        numbers = [c for c in self.columns.shared if c.kind == "number"]
        plain = [c for c in numbers if not c.identifies and c not in self.columns.key]
        return sorted(plain, key=lambda c: c.name.lower() not in self.wanted)[:_MOST_MEASURES]

    @property
    def date_shared(self) -> Shared | None:
        column = self.dated and self.columns.named(self.dated.name)
        return column if column and column.kind == "time" else None

    @property
    def own_span(self) -> Span:
        """The day by the calendar. `span` is what the file covers."""
        assert self.dated is not None
        return self.dated.span(self.job.calendar(self.seen.table.name), self.day)

    @cached_property
    def small(self) -> bool:
        if not self.job.client.reads_whole:
            return False
        first = f"(SELECT 1 FROM {self.seen.table.sql} LIMIT {SMALL_ROWS}) AS first_rows"
        return bool(self.job.client.rows(f"SELECT count(*) FROM {first}")[0][0] < SMALL_ROWS)

    @cached_property
    def table_count(self) -> int:
        return int(self.job.client.rows(f"SELECT count(*) FROM {self.seen.table.sql}")[0][0])

    @property
    def has_enforced_key(self) -> bool:
        names = {column.name for column in self.columns.key}
        table = self.seen.table
        return bool(names) and (names == set(table.primary_key) or bool(names & set(table.unique)))

    @property
    def key(self) -> str:
        return ", ".join(column.v for column in self.columns.key)

    def load_file(self, raw: Raw) -> None:
        others = [f"{how.sql(f'r{at}')} AS x{at}" for at, how in self.columns.file_only.items()]
        cells = [(column.in_file, column.file_at) for column in self.columns.shared]
        self._store("file_data", self._shaped(raw, cells, others))
        self.file_count = self.job.count("file_data")

    def load_day(self) -> None:
        """For a table that each day's rows are added to."""
        self._choose_day()
        moment = self.date_shared.v if self.date_shared else "NULL::TIMESTAMP"
        self.job.run(f"CREATE VIEW file_rows AS SELECT *, {moment} AS moment FROM file_data")
        read = self.span
        if self.span:
            self._inside = within("moment", self.span)
            if retries := self._span_of_retries():
                ours = f"{within('moment', retries)} AND h IN (SELECT h FROM file_data)"
                self._inside, read = f"({self._inside} OR {ours})", retries
        self._define("day_rows", read, self._inside)
        self.day_count = self.job.count("day_rows")

    def load_current(self, mode: Mode, standing: str) -> None:
        """For a table that holds each row as it now stands, and so has no days.

        `standing` is the warehouse's condition for a row that was neither ended nor deleted.
        """
        self.mode, condition = mode, "true"
        if mode != "snapshot" and self.columns.key:
            newest = f"{self.version.v} DESC NULLS LAST, " if self.version else ""
            self.drop_from_file(
                f"QUALIFY row_number() OVER (PARTITION BY {self.key} ORDER BY {newest}id DESC) > 1"
            )
            condition = f"hash({self.key}) IN (SELECT hash({self.key}) FROM file_data)"
        self.job.run("CREATE VIEW file_rows AS SELECT *, NULL::TIMESTAMP AS moment FROM file_data")
        rows = self._fetch("table_data", standing and f"WHERE {standing}")
        self._inside = condition
        self.job.run(f"CREATE VIEW day_rows AS FROM {rows} WHERE {condition}")
        self.day_count = self.job.count("day_rows")

    def drop_from_file(self, clauses: str) -> int:
        before = self.file_count
        self.job.run(
            f"DELETE FROM file_data_stored WHERE rowid IN (SELECT id FROM file_data {clauses})"
        )
        self.file_count = self.job.count("file_data")
        return before - self.file_count

    def load_elsewhere(self) -> None:
        """Define `elsewhere`: rows outside the day that have no usable date, or one of its keys."""
        assert self.dated is not None
        assert self.span is not None
        table, wanted = self.seen.table, self.dated.undated
        if len(self.columns.key) == 1 and (near := self.dated.near(self.span)) != "1 = 1":
            key = table.columns[self.columns.key[0].table_at].sql
            rows = self.job.name_of(table)
            if self.small or self.job.client.rows(
                f"SELECT 1 FROM {table.sql} WHERE NOT ({near}) LIMIT 1"
            ):
                wanted += f" OR (NOT ({near}) AND {key} IN (SELECT {key} FROM {rows} WHERE {near}))"
        rows = self._whole_table if self.small else self._fetch("far_data", f"WHERE {wanted}")
        self.job.run(f"CREATE TABLE elsewhere AS FROM {rows} WHERE {self._inside} IS NOT true")

    def load_keyless(self) -> None:
        """Define `elsewhere` in a table with no days: rows whose key is empty, or its own name."""
        key = self.columns.key[0]
        named = f" OR lower({key.v}) = {literal(key.file_name.lower())}" * (key.kind == "text")
        self.job.run(f"CREATE TABLE elsewhere AS FROM table_data WHERE {key.v} IS NULL{named}")
        if self.job.count("elsewhere"):
            self.job.run(f"DELETE FROM elsewhere WHERE {self._inside}")

    def load_other_days(self) -> None:
        """Define `other_rows`: the table's rows around the day, and those with no date."""
        assert self.span is not None
        if self._has_other_days:
            return
        self._has_other_days = True
        first, last = self.job.row("SELECT min(moment), max(moment) FROM file_rows")
        around = (
            min(first or self.span[0], self.span[0]) - _SEARCHED,
            max(last or self.span[1], self.span[1]) + _SEARCHED,
        )
        self._define("other_rows", around, f"{self._inside} IS NOT true", True)

    def shaped_like_file(self, raw: Raw) -> str | None:
        """Another day's file in the same shape; None if it lacks a column."""
        positions = {folded(name): at for at, name in enumerate(raw.names)}
        cells = []
        for column in self.columns.shared:
            at = positions.get(folded(column.file_name), positions.get(folded(column.name)))
            if at is None:
                return None
            cells.append((replace(column.in_file, type=raw.types[at]), at))
        return self._hashed(self._shaped(raw, cells, []))

    def totals(self, rows: str, sign: int = 1, prefix: str = "v") -> dict[str, float]:
        """The count of `rows`, a FROM clause, and the sum of each measure."""
        sums = "".join(
            f", sum({prefix}{c.index}) FILTER (isfinite({prefix}{c.index}))" for c in self.measures
        )
        found = self.job.row(f"SELECT count(*){sums} FROM {rows}")
        names = [ROWS, *(column.name for column in self.measures)]
        return {
            name: round(sign * (total or 0), 6) for name, total in zip(names, found, strict=True)
        }

    def _shaped(self, raw: Raw, cells: Sequence[tuple[Spelling, int]], others: list[str]) -> str:
        values, odd, unread = [], [], []
        for column, (how, at) in zip(self.columns.shared, cells, strict=True):
            value = how.sql(f"r{at}")
            if column.kind == "time" and column.declared == "DATE" and self._dates_only(column):
                value = f"date_trunc('day', {value})"
            values.append(f"{value} AS {column.v}")
            if how.native or how.kind == "text":
                odd.append("NULL")
            else:
                unread.append(f"({column.v} IS NULL AND NOT is_blank(r{at}::VARCHAR))")
                odd.append(f"CASE WHEN {unread[-1]} THEN tidy_text(r{at}::VARCHAR) END")
        names = [
            f"nullif({c.v}, 'nan'::DOUBLE) AS {c.v}" if c.kind in ("number", "flag") else c.v
            for c in self.columns.shared
        ]
        kept = [*names, *(other.rpartition(" AS ")[2] for other in others)]
        any_odd = " OR ".join(unread) or "false"
        return (
            f"SELECT {''.join(f'{name}, ' for name in kept)}"
            f" CASE WHEN {any_odd} THEN [{', '.join(odd)}]::VARCHAR[] END AS odd"
            f" FROM (SELECT {', '.join(['*', *values, *others])} FROM {raw.sql})"
        )

    @property
    def row_hash(self) -> str:
        return f"hash({''.join(f'{column.v}, ' for column in self.columns.shared)}odd::VARCHAR)"

    def _hashed(self, rows: str) -> str:
        return f"SELECT *, {self.row_hash} AS h FROM ({rows})"

    def _store(self, name: str, rows: str) -> None:
        """Keep the rows, and number them. Most have nothing odd, which then takes no room."""
        create = f"CREATE OR REPLACE TABLE {name}_stored AS"
        stored = f"SELECT rowid AS id, *, NULL::VARCHAR[] AS odd FROM {name}_stored"
        refuse = f"CASE WHEN odd IS NOT NULL THEN error('{_ODD}') ELSE true END AS plain"
        try:
            self.job.run(f"{create} SELECT * EXCLUDE (odd), {refuse} FROM ({rows})")
        except duckdb.InvalidInputException as error:
            if _ODD not in str(error):
                raise
            self.job.run(f"{create} {rows}")
            stored = f"SELECT rowid AS id, * FROM {name}_stored"
        self.job.run(f"CREATE OR REPLACE VIEW {name} AS {self._hashed(stored)}")

    def _dates_only(self, column: Shared) -> bool:
        # SQLite keeps whatever it is given, whatever the column was declared as.
        return not any(":" in value for value in self.seen.values(column.table_at))

    def _define(self, name: str, span: Span | None, condition: str, undated: bool = False) -> None:
        if self.small or not (self.dated and span):
            rows = self._whole_table
        else:
            blank = f" OR {self.dated.undated}" if undated else ""
            rows = self._fetch(f"{name}_data", f"WHERE ({self.dated.near(span)}){blank}")
        self.job.run(f"CREATE OR REPLACE VIEW {name} AS FROM {rows} WHERE {condition}")

    @cached_property
    def _whole_table(self) -> str:
        return self._fetch("table_data", "")

    def _fetch(self, name: str, clauses: str) -> str:
        shared, table = self.columns.shared, self.seen.table
        selected = [table.columns[column.table_at].sql for column in shared]
        if self.dated and not self.date_shared:
            selected.append(self.dated.column.sql)
        # A large DuckDB table is read where it lies, as often as needed, and never copied.
        in_place = not self.small and self.job.has_row_ids(table)
        raw = self.job.fetch(table, [*selected, "rowid" if in_place else "0"], clauses)
        raw = raw.without(self.job.overrides(table.name).get("null_tokens", ()))
        cells = [
            (replace(c.in_file, style=c.table_style, type=raw.types[c.index], factor=1), c.index)
            for c in shared
        ]
        others = [f"r{len(selected)} AS id"] if in_place else []
        if not self.date_shared:
            moment = self.dated.read(raw, len(shared)) if self.dated else "NULL::TIMESTAMP"
            others.append(f"{moment} AS moment")
        shaped = self._shaped(raw, cells, others)
        if in_place:
            self.job.run(f"CREATE OR REPLACE VIEW {name} AS {self._hashed(shaped)}")
        else:
            self._store(name, shaped)
        moment = f", {self.date_shared.v} AS moment" if self.date_shared else ""
        return f"(SELECT *{moment} FROM {name})"

    def _choose_day(self) -> None:
        """Prefer a time in the file that falls on its day, then one that only the table has."""
        calendar = self.job.calendar(self.seen.table.name)
        shared, unshared = [], []
        for rank, found in enumerate(self.seen.times):
            column = self.columns.named(found.name)
            if column is None or column.kind != "time" or not self.file_count:
                unshared.append(found)
                continue
            span = found.span(calendar, self.day)
            on, near, known = self.job.row(
                f"SELECT count(*) FILTER {within(column.v, span)}, count(*) FILTER"
                f" {within(column.v, (span[0] - DAY, span[1] + DAY))},"
                f" count({column.v}) FROM file_data"
            )
            if near > known / 2 or self.job.overrides(self.seen.table.name).get("date_column"):
                shared.append((round(on / self.file_count, 1), not found.whole_days, -rank, found))
        best = max(shared, key=lambda entry: entry[:3], default=None)
        partition = next((f for f in unshared if f.whole_days and not f.stamps_loading), None)
        if best and (best[0] >= 0.9 or not partition):
            self.dated = best[-1]
            self.span = self._span_of_file(self.own_span)
        elif unshared:
            self.dated = partition or unshared[0]
            self.span = self.own_span
            if self.dated.stamps_loading:
                self._choose_day_of_loading(self.span)

    def _span_of_file(self, day: Span) -> Span:
        """A file may cover a day of another zone, or be named for the day after its rows."""
        assert self.date_shared is not None
        v = self.date_shared.v
        first, last, inside, known = self.job.row(
            f"SELECT min({v}), max({v}), count(*) FILTER {within(v, day)}, count({v})"
            " FROM file_data"
        )
        if inside >= 0.9 * known or last - first >= DAY:
            return day
        before = (day[0] - DAY, day[0])
        return (
            before
            if before[0] <= first <= last < before[1]
            else (first, last + timedelta.resolution)
        )

    def _choose_day_of_loading(self, day: Span) -> None:
        after = (day[1], day[1] + DAY)
        self._define("loaded", (day[0] - DAY, after[1] + _SEARCHED), "true")
        clue = max(self.columns.shared, key=lambda column: column.distinct, default=None)
        ours = f"{clue.v} IN (SELECT {clue.v} FROM file_data)" if clue else "true"
        on, later, same_on, same_later = self.job.row(
            "SELECT "
            + ", ".join(
                f"count(*) FILTER ({test} AND {within('moment', span)})"
                for test in (ours, "h IN (SELECT h FROM file_data)")
                for span in (day, after)
            )
            + " FROM loaded"
        )
        if not on and not later:
            self.dated = self.span = None
        elif (same_later, later) > (same_on, on) and (clue or not on):
            self.span = after

    def _span_of_retries(self) -> Span | None:
        """A load may be repeated, or go on, after the day by whose stamp it was found."""
        if not self.dated or self.date_shared or not self.dated.stamps_loading:
            return None
        if not self.columns.key:
            return None
        first, after = self.own_span
        key = f"hash({', '.join(column.v for column in self.columns.key)})"
        # In snapshots the same keys come day after day, and equal rows are no repeats.
        (recurring,) = self.job.row(
            f"SELECT bool_or(moment < TIMESTAMP '{first}' OR h NOT IN (SELECT h FROM file_data))"
            f" FROM loaded WHERE {key} IN (SELECT {key} FROM file_data)"
        )
        return None if recurring else (first, after + DAY + _SEARCHED)

"""One source on one day: its files against its table."""

from collections.abc import Iterator
from datetime import UTC, date, datetime
from functools import cached_property
from typing import Any

import duckdb

from domain.errors import BadInput, TocsinError
from evidence.warehouse.bench import Bench, Raw
from evidence.warehouse.calendar import day_named
from evidence.warehouse.catalog import read_catalog
from evidence.warehouse.columns import Aligner, Columns, alike
from evidence.warehouse.days import DateColumn, daily, glimpse
from evidence.warehouse.files import FORMATS, File, Part, Reader
from evidence.warehouse.folders import folders_of
from evidence.warehouse.lineage import fields_read
from evidence.warehouse.results import (
    ROWS,
    Comparison,
    Fault,
    FaultKind,
    Source,
    Volume,
    fault,
    not_compared,
)
from evidence.warehouse.rows import Outcome, compare_rows
from evidence.warehouse.sides import SMALL_ROWS, Sides
from evidence.warehouse.values import folded, kind_of
from evidence.warehouse.volume import volume_of
from evidence.warehouse.wording import clipped, counted, listed
from infra.warehouse import quoted

_MOST_FAULTS = 20
_MOST_NAMES = 50
_MOST_OTHER_DAYS = 90


def compare(bench: Bench, table: str, day: str) -> Comparison:
    catalog = read_catalog(bench)
    table = bench.client.canonical(table) or table
    source = catalog.sources.get(table)
    if source is None or not source["file_dirs"]:
        reason = "no folder of source files is registered for it, and no lineage leads further"
        return not_compared(table, day, reason, source and source["loader"])
    read = [edge for edge in catalog.edges if edge["source_table"] == table]
    wanted = frozenset(name.lower() for edge in read for name in fields_read(edge))
    try:
        result = _Comparer(bench, source, day_named(day), wanted).compare()
    except TocsinError as error:
        result = not_compared(table, day, str(error), source["loader"])
    if source["schema_note"]:
        result["schema_note"] = clipped(source["schema_note"], 1000)
    return result


class _Comparer:
    def __init__(self, bench: Bench, source: Source, day: date, wanted: frozenset[str]) -> None:
        self._bench = bench
        self._source = source
        self._day = day
        self._wanted = wanted
        self._folders = folders_of(bench, source)
        self._overrides = bench.overrides(source["table"])
        self._seen = glimpse(bench, source["table"], day)
        known = [column.name for column in self._seen.table.columns]
        known += self._overrides.get("columns", {})
        self._reader = Reader(bench, {folded(name) for name in known}, self._overrides)

    def compare(self) -> Comparison:
        parts = self._parts(self._day)
        if not parts:
            return self._without_file()
        self._bench.progress("reading the file")
        try:
            loaded = self._load(parts)
        except duckdb.InvalidInputException:
            self._reader.careful = True
            try:
                loaded = self._load(parts)
            except duckdb.InvalidInputException as error:
                raise BadInput(f"cannot read {parts[0][1]}: {str(error).splitlines()[0]}") from None
        result = self._compared(*loaded) if loaded else self._with_empty_file(parts[0][1])
        result["files"] = [name for _, name in parts[:_MOST_NAMES]]
        return result

    def _parts(self, day: date) -> list[Part]:
        return [(folder, name) for folder in self._folders for name in folder.days.get(day, ())]

    def _load(self, parts: list[Part]) -> tuple[File, Sides] | None:
        file = self._reader.read(parts)
        if file is None:
            return None
        sample = self._bench.sample(file.raw)
        aligner = Aligner(file, sample, self._seen, self._day, self._overrides)
        columns = aligner.align(lambda: self._earlier_pairs(file))
        sides = Sides(self._bench, self._seen, columns, self._day, self._wanted, file.raw.names)
        sides.load(file.raw)
        return file, sides

    def _earlier_pairs(self, file: File) -> dict[int, int]:
        day, before = self._previous_day, self._previous_file
        if not day or not before or before.raw.names != file.raw.names:
            return {}
        try:
            sample = self._bench.sample(before.raw)
        except duckdb.InvalidInputException:
            return {}
        seen = glimpse(self._bench, self._source["table"], day)
        return Aligner(before, sample, seen, day, self._overrides).pairs()

    def _compared(self, file: File, sides: Sides) -> Comparison:
        self._bench.progress("comparing")
        columns = sides.columns
        # A few columns of a file with no header are too little to match rows by.
        if columns.shared and (file.named or any(c.unique for c in columns.shared)):
            guessed = file.encoding == "cp1252" and "encoding" not in self._overrides
            outcome = compare_rows(sides, lambda: self._other_files(sides), guessed)
        else:
            outcome, columns.shared, columns.key = self._by_count(file, sides), [], []
        outcome.doubts += columns.doubts
        self._check_schema(file, sides, outcome)
        result = self._verdict(outcome, sides.file_count)
        totals = sides.totals("file_rows")
        result["compared"] = [column.name for column in columns.shared[:_MOST_NAMES]]
        result["inferred"] = _inferred(file, columns, sides.dated)
        result["file_totals"] = totals
        result["table_totals"] = {
            name: round(total + sum(f["effect"].get(name, 0) for f in outcome.faults), 6)
            for name, total in totals.items()
        } | {ROWS: outcome.table_rows}
        if sides.dated and (volume := self._volume(sides.dated, totals)):
            result["volume"] = volume
        return result

    def _by_count(self, file: File, sides: Sides) -> Outcome:
        outcome = Outcome(sides.day_count)
        gap = outcome.table_rows - sides.file_count
        if file.named and not sides.columns.doubts:
            outcome.doubts.append(
                f"none of the file's columns ({listed(map(clipped, file.raw.names))}) is in the"
                " table; map them with the setting columns"
            )
        if gap > 0 and not sides.dated:
            outcome.doubts.append("the table has no date column to count a day by; set date_column")
        elif gap and not sides.columns.doubts and not (file.named and gap > 0):
            explanation = (
                f"the file has {counted(sides.file_count, 'line')} and the table"
                f" {counted(outcome.table_rows)}"
            )
            kind: FaultKind = "extra_rows" if gap > 0 else "missing_rows"
            if gap > 0 and sides.file_count > 1 and gap % sides.file_count == 0:
                kind = "duplicate_rows"
            outcome.faults.append(fault(kind, None, abs(gap), explanation, {ROWS: gap}))
        return outcome

    def _other_files(self, sides: Sides) -> Iterator[Raw]:
        days = {day for folder in self._folders for day in folder.days} - {self._day}
        nearest = sorted(days, key=lambda day: abs(day - self._day))[:_MOST_OTHER_DAYS]
        reach = 3 if sides.file_count < SMALL_ROWS else 1
        self._reader.careful = self._reader.careful or not sides.span
        for day in nearest:
            if (not sides.span or abs(day - self._day).days <= reach) and (
                file := self._file_of(day)
            ):
                yield file.raw

    def _file_of(self, day: date) -> File | None:
        """Another day's file. If it cannot be read, that is its own day's matter."""
        try:
            file = self._reader.read(self._parts(day))
            if file:
                self._bench.count(file.raw.sql)
        except (TocsinError, duckdb.InvalidInputException):
            return None
        return file

    def _check_schema(self, file: File, sides: Sides, outcome: Outcome) -> None:
        """Look at the table's columns that the file does not have."""
        spare = [file.raw.names[at] for at in sides.columns.file_only]
        for name in self._unfilled(sides) if file.named else ():
            renamed = [other for other in spare if alike(other, name)]
            if renamed or name.lower() in self._wanted or self._was_filled(name, sides):
                now = f"; the file has {listed(map(clipped, renamed or spare))}" if spare else ""
                explanation = f"the file has no column {name}, and the table's is left blank{now}"
                outcome.faults.append(fault("schema_change", name, outcome.table_rows, explanation))
        told = {found["column"] for found in outcome.faults}
        numbers = [at for at, how in sides.columns.file_only.items() if how.kind == "number"]
        for name in sides.columns.table_only if numbers and sides.columns.shared else ():
            at = [column.name for column in self._seen.table.columns].index(name)
            measure = any("." in value for value in self._seen.values(at))
            related = measure or any(alike(name, file.raw.names[at]) for at in numbers)
            # With no header, nothing says that a number of the file is not meant for this column.
            matters = name.lower() in self._wanted or not file.named
            if matters and name not in told and related:
                outcome.doubts.append(
                    f"{name} was not compared: no column of the file has its name or its values;"
                    " map one with the setting columns, or list it in ignore_columns"
                )
        if any(found["kind"] == "missing_rows" and not found["column"] for found in outcome.faults):
            outcome.faults += self._changed_layout(file, sides, outcome)

    def _unfilled(self, sides: Sides) -> list[str]:
        """Columns that only the table has, and that hold nothing but NULL or 0 for the day."""
        names = [n for n in sides.columns.table_only if not sides.dated or n != sides.dated.name]
        if not names or not sides.day_count:
            return []
        totals = [
            f"count(NULLIF(NULLIF(NULLIF(CAST({quoted(name)} AS TEXT), ''), '0'), '0.0'))"
            for name in names
        ]
        table = self._seen.table
        if sides.dated:
            counts = daily(self._bench, table, sides.dated, totals, self._day, 0).get(self._day)
        else:
            counts = list(
                self._bench.client.rows(f"SELECT {', '.join(totals)} FROM {table.sql}")[0]
            )
        return [name for name, count in zip(names, counts or (), strict=False) if not count]

    @cached_property
    def _previous_day(self) -> date | None:
        days = (day for folder in self._folders for day in folder.days if day < self._day)
        return max(days, default=None)

    @cached_property
    def _previous_file(self) -> File | None:
        day = self._previous_day
        try:
            return self._reader.read(self._parts(day)[:1]) if day else None
        except TocsinError:
            return None

    def _was_filled(self, name: str, sides: Sides) -> bool:
        """Whether the column used to come from the file."""
        before = self._previous_file
        if before and folded(name) in map(folded, before.raw.names):
            return True
        values = self._seen.values([column.name for column in self._seen.table.columns].index(name))
        others = len(self._seen.rows) - min(sides.day_count, len(self._seen.rows) // 2)
        # A constant is a tag, and a time may be a stamp that a later job sets.
        varied = len(set(values)) > 2 and kind_of(name, values) != "time"
        return varied and len(values) >= 0.8 * others

    def _changed_layout(self, file: File, sides: Sides, outcome: Outcome) -> list[Fault]:
        """A load that failed whole, on the day that its file changed shape."""
        lost = sum(found["rows"] for found in outcome.faults if found["kind"] == "missing_rows")
        before = self._previous_file if lost == sides.file_count else None
        if before is None:
            return []
        if before.delimiter and file.delimiter and before.delimiter != file.delimiter:
            words = f"the file's delimiter changed from {before.delimiter!r} to {file.delimiter!r}"
        elif gone := sorted({*before.raw.names} - {*file.raw.names}):
            words = f"the file no longer has {listed(map(clipped, gone))}"
        else:
            return []
        return [fault("schema_change", None, lost, words)]

    def _without_file(self) -> Comparison:
        if others := [name for folder in self._folders for name in folder.unreadable(self._day)]:
            raise BadInput(f"cannot read {others[0]}: {FORMATS}")
        rows = self._table_rows()
        places = listed(folder.location.rpartition("@")[2] for folder in self._folders)
        explanation = f"there is no file for {self._day} in {places}"
        if rows:
            explanation += f", though the table has {counted(rows)} for that day"
        result = self._verdict(Outcome(rows or 0, [fault("missing_file", None, 0, explanation)]), 0)
        result["table_rows"] = rows
        if self._seen.times and (volume := self._volume(self._seen.times[0], self._no_totals())):
            result["volume"] = volume
        return result

    def _with_empty_file(self, name: str) -> Comparison:
        rows = self._table_rows()
        doubts = [] if rows == 0 else [f"{name} is empty, so the table cannot be compared with it"]
        result = self._verdict(Outcome(rows or 0, doubts=doubts), 0)
        result["file_totals"] = result["table_totals"] = totals = self._no_totals()
        if self._seen.times and (volume := self._volume(self._seen.times[0], totals)):
            result["volume"] = volume
        return result

    def _no_totals(self) -> dict[str, float]:
        columns = self._seen.table.columns
        return {ROWS: 0} | {c.name: 0 for c in columns if c.name.lower() in self._wanted}

    def _table_rows(self) -> int | None:
        if not self._seen.times:
            return None if self._seen.rows else 0
        days = daily(self._bench, self._seen.table, self._seen.times[0], ["count(*)"], self._day, 0)
        return int(days.get(self._day, [0])[0] or 0)

    def _volume(self, dated: DateColumn, totals: dict[str, float]) -> Volume | None:
        table = self._seen.table
        columns = [c for c in table.columns if c.name in totals and c.name.lower() in self._wanted]
        return volume_of(self._bench, table, dated, columns, self._day, totals[ROWS])

    def _verdict(self, outcome: Outcome, file_rows: int) -> Comparison:
        faults, doubts = outcome.faults, outcome.doubts
        ready = self._bench.calendar(self._source["table"]).ready_at(self._day)
        # Rows that a value sets apart were refused; any others may still be on their way.
        pending = [f for f in faults if f["kind"].startswith("missing") and f["column"] is None]
        if pending and datetime.now(UTC) < ready:
            faults = [found for found in faults if found not in pending]
            doubts.append(
                f"the day's load may run until {ready:%Y-%m-%d %H:%M} UTC;"
                f" so far, {pending[0]['explanation']}"
            )
        result = Comparison(
            table=self._source["table"],
            date=str(self._day),
            loader=self._source["loader"],
            status="faulty" if faults else "unchecked" if doubts else "ok",
            file_rows=file_rows,
            table_rows=outcome.table_rows,
            faults=faults[:_MOST_FAULTS],
        )
        if doubts:
            result["reason"] = "; ".join(doubts[:3])
        return result


def _inferred(file: File, columns: Columns, dated: DateColumn | None) -> dict[str, Any]:
    shared = columns.shared[:_MOST_NAMES]
    return {
        "format": file.format,
        "encoding": file.encoding,
        "delimiter": file.delimiter,
        "key": [column.name for column in columns.key],
        "date_column": dated.name if dated else None,
        "renamed": {
            clipped(c.file_name): c.name for c in shared if folded(c.file_name) != folded(c.name)
        },
        "file_only": [clipped(file.raw.names[at]) for at in columns.file_only][:_MOST_NAMES],
        "table_only": columns.table_only[:_MOST_NAMES],
    }

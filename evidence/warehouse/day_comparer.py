"""Compares a day's files with their table, and gives the verdict."""

import re
from collections.abc import Iterator
from datetime import UTC, date, datetime
from typing import Any, cast

import duckdb

from domain.errors import BadInput
from evidence.warehouse.column_matching import ColumnMatcher, Matches
from evidence.warehouse.columns import Aligner, Columns
from evidence.warehouse.days import DateColumn, daily, sample_table
from evidence.warehouse.deliveries import is_due
from evidence.warehouse.earlier_loads import check_earlier_loads
from evidence.warehouse.files import FORMATS, File, Part
from evidence.warehouse.job_context import JobContext, Sample
from evidence.warehouse.json_columns import unpacked
from evidence.warehouse.modes import loading_of
from evidence.warehouse.other_days import check_other_days
from evidence.warehouse.results import (
    ROWS,
    Comparison,
    Fault,
    FaultKind,
    Source,
    Volume,
    fault,
)
from evidence.warehouse.rows import Outcome, compare_rows
from evidence.warehouse.schema import check_schema
from evidence.warehouse.sides import Sides
from evidence.warehouse.source_files import SourceFiles
from evidence.warehouse.values import folded
from evidence.warehouse.versions import set_aside_replaced
from evidence.warehouse.volume import volume_of
from evidence.warehouse.wording import clipped, counted, listed

_MOST_FAULTS = 20
_MOST_NAMES = 50


class DayComparer:
    def __init__(
        self, job: JobContext, source: Source, files: SourceFiles, wanted: frozenset[str]
    ) -> None:
        self._job = job
        self._source = source
        self._day = files.day
        self._wanted = wanted
        self._overrides = job.overrides(source["table"])
        self._seen = sample_table(job, job.client.table(source["table"]), files.day)
        self._files = files
        self._replaced = 0

    def compare(self, parts: list[Part]) -> Comparison:
        if not parts:
            return self._without_file()
        self._job.progress("reading the file")
        try:
            loaded = self._load(parts)
        except duckdb.InvalidInputException:
            self._files.reader.careful = True
            try:
                loaded = self._load(parts)
            except duckdb.InvalidInputException as error:
                raise BadInput(f"cannot read {parts[0][1]}: {str(error).splitlines()[0]}") from None
        result = self._compared(*loaded) if loaded else self._with_empty_file(parts[0][1])
        result["files"] = [name for _, name in parts[:_MOST_NAMES]]
        if result["file_rows"] == 0 and (usual := self._usual_rows(result)):
            words = f"{parts[0][1]} has no rows, against a usual {usual:,.0f}"
            result["faults"].insert(0, fault("empty_file", None, 0, words))
            result["status"] = "faulty"
        return result

    def _load(self, parts: list[Part]) -> tuple[File, Sides] | None:
        file = self._files.reader.read(parts)
        if file is None:
            return None
        sample = self._job.sample(file.raw)
        if (table := unpacked(self._job, self._seen, file)) is not self._seen.table:
            self._seen = sample_table(self._job, table, self._day)
        aligner = Aligner(file, sample, self._seen, self._day, self._overrides)
        columns = aligner.align(self._matches(file, sample))
        sides = Sides(self._job, self._seen, columns, self._day, self._wanted, file.raw.names)
        sides.load_file(file.raw)
        self._job.progress("reading the table")
        loading = loading_of(sides, self._files)
        sides.version = loading.version
        if loading.mode == "append":
            if self._files.is_undated:
                self._day = self._files.day = sides.day = self._day_held(sides)
            sides.load_day()
            return file, sides
        newest = self._files.newest
        if (
            loading.mode != "upsert"
            and not self._files.is_undated
            and newest
            and newest > self._day
        ):
            raise BadInput(f"the table stands as of the file of {newest}; check that day")
        sides.load_current(loading.mode, loading.standing)
        if loading.mode == "upsert":
            self._replaced = set_aside_replaced(sides, self._files)
        return file, sides

    def _day_held(self, sides: Sides) -> date:
        """The day of most rows in a file with no date in its name."""
        calendar = self._job.calendar(self._source["table"])
        for time in self._seen.times:
            if (column := sides.columns.named(time.name)) and column.kind == "time":
                (middle,) = self._job.row(f"SELECT median({column.v}) FROM file_data")
                if middle and not time.whole_days:
                    middle = middle.replace(tzinfo=calendar.stored).astimezone(calendar.zone)
                return cast(date, middle.date()) if middle else self._day
        return self._day

    def _matches(self, file: File, sample: Sample) -> Matches:
        matcher = ColumnMatcher(self._job, file, sample, self._seen, self._day)
        today = matcher.match()
        if not matcher.open or not self._files.previous:
            return today
        day, before = self._files.previous
        if before.raw.names != file.raw.names:
            return today
        seen = sample_table(self._job, self._seen.table, day)
        earlier = ColumnMatcher(self._job, before, self._job.sample(before.raw), seen, day)
        if not earlier.was_loaded:
            return today
        columns = enumerate(seen.table.columns)
        wanted = {at for at, column in columns if column.name.lower() in self._wanted}
        return today.following(earlier.match(), wanted)

    def _compared(self, file: File, sides: Sides) -> Comparison:
        self._job.progress("comparing")
        columns = sides.columns
        # A few columns of a file with no header are too little to match rows by.
        if columns.shared and (file.named or any(c.unique for c in columns.shared)):
            guessed = file.encoding == "cp1252" and "encoding" not in self._overrides
            outcome = compare_rows(sides, self._files, guessed)
        else:
            outcome, columns.shared, columns.key = self._by_count(file, sides), [], []
        outcome.doubts += columns.doubts
        check_schema(file, sides, self._files, outcome)
        outcome.faults += self._resent(file, sides)
        check_other_days(sides, self._files, outcome)
        check_earlier_loads(sides, self._files, outcome)
        outcome.notes += self._implausible_centuries(sides)
        if replaced := self._replaced + outcome.outdated:
            outcome.notes.append(
                f"not compared, since another file has a later version: {counted(replaced)}"
            )
        result = self._verdict(outcome, sides.file_count)
        totals = sides.totals("file_rows")
        result["compared"] = [column.name for column in columns.shared[:_MOST_NAMES]]
        result["inferred"] = _inferred(file, columns, sides.dated) | {"mode": sides.mode}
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

    def _implausible_centuries(self, sides: Sides) -> Iterator[str]:
        for column in sides.columns.shared:
            found = (re.match(r"\d{4}", value) for value in self._seen.values(column.table_at))
            latest = max((int(year[0]) for year in found if year), default=0)
            # A card or a contract ends in a few years; a birth date is never ahead.
            ahead = 0 if re.search("(?i)birth|born|dob", column.name) else 15
            if column.in_file.any_century and latest > self._day.year + ahead:
                yield (
                    f"the file gives {column.name} two-digit years, and the table has them as late"
                    f" as {latest}: they may be a century late"
                )

    def _usual_rows(self, result: Comparison) -> float | None:
        """Of a day on which rows are expected."""
        if volume := result.get("volume"):
            days = daily(self._job, self._seen.table, self._seen.times[0], ["count(*)"], self._day)
            is_expected = is_due(self._day, days, self._overrides.get("delivery_days"))
            return volume["usual_rows"] if volume["verdict"] == "short" and is_expected else None
        is_whole = self._files.is_undated or not self._seen.times
        before = self._files.previous if is_whole else None
        return self._job.count(before[1].raw.sql) if before else None

    def _resent(self, file: File, sides: Sides) -> list[Fault]:
        """A file that repeats the one before, times and all, is not the day's."""
        stale = sides.date_shared and sides.span and sides.span[1] <= sides.own_span[0]
        if not stale or not self._files.previous:
            return []
        day, before = self._files.previous
        if self._job.sample(before.raw) != self._job.sample(file.raw):
            return []
        return [fault("missing_file", None, 0, f"the file for {self._day} repeats that for {day}")]

    def _without_file(self) -> Comparison:
        if others := [
            name for folder in self._files.folders for name in folder.unreadable(self._day)
        ]:
            raise BadInput(f"cannot read {others[0]}: {FORMATS}")
        rows = self._table_rows()
        places = listed(folder.location.rpartition("@")[2] for folder in self._files.folders)
        explanation = f"there is no file for {self._day} in {places}"
        totals = self._no_totals() | {ROWS: rows or 0}
        volume = self._volume(self._seen.times[0], totals) if self._seen.times else None
        outcome, kept = Outcome(rows or 0), self._overrides.get("keep_files")
        age = datetime.now(UTC) - self._job.calendar(self._source["table"]).ready_at(self._day)
        if rows:
            explanation += f", though the table has {counted(rows)} for that day"
        if not rows and not is_due(
            self._day, self._files.days, self._overrides.get("delivery_days")
        ):
            outcome.notes.append(f"no file is due on a {self._day:%A}")
        elif kept and age.total_seconds() > kept and rows != 0:
            outcome.doubts.append(f"{explanation}; files are not kept that long")
        elif rows and not kept and self._has_its_usual(rows, volume):
            outcome.doubts.append(f"{explanation}; it may have been moved away after loading")
        else:
            outcome.faults.append(fault("missing_file", None, 0, explanation))
        result = self._verdict(outcome, 0)
        result["table_rows"] = rows
        if volume and outcome.faults:
            result["volume"] = volume
        return result

    def _has_its_usual(self, rows: int, volume: Volume | None) -> bool:
        """With too few days for a usual level, whether the table has another day at all."""
        return volume["verdict"] == "usual" if volume else len(self._seen.rows) > rows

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
        days = daily(self._job, self._seen.table, self._seen.times[0], ["count(*)"], self._day, 0)
        return int(days.get(self._day, [0])[0] or 0)

    def _volume(self, dated: DateColumn, totals: dict[str, float]) -> Volume | None:
        table = self._seen.table
        columns = [c for c in table.columns if c.name in totals and c.name.lower() in self._wanted]
        return volume_of(self._job, table, dated, columns, self._day, totals[ROWS])

    def _verdict(self, outcome: Outcome, file_rows: int) -> Comparison:
        faults, doubts = outcome.faults, outcome.doubts
        ready = self._job.calendar(self._source["table"]).ready_at(self._day)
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
        if outcome.notes:
            result["notes"] = outcome.notes
        if doubts:
            result["reason"] = "; ".join(doubts[:3])
        return result


def _inferred(file: File, columns: Columns, dated: DateColumn | None) -> dict[str, Any]:
    shared, names = columns.shared[:_MOST_NAMES], file.raw.names
    # An object's fields are listed in its place.
    objects = {name.rpartition(".")[0] for name in names}
    file_only = [clipped(names[at]) for at in columns.file_only if names[at] not in objects]
    return {
        "format": file.format,
        "encoding": file.encoding,
        "delimiter": file.delimiter,
        "key": [column.name for column in columns.key],
        "date_column": dated.name if dated else None,
        "renamed": {
            clipped(c.file_name): c.name for c in shared if folded(c.file_name) != folded(c.name)
        },
        "file_only": file_only[:_MOST_NAMES],
        "table_only": columns.table_only[:_MOST_NAMES],
    }

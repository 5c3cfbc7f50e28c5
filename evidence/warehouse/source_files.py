"""A source's files, day by day."""

from collections.abc import Iterator
from datetime import date, datetime
from functools import cached_property

import duckdb

from domain.errors import TocsinError
from evidence.warehouse.files import File, Part, Reader
from evidence.warehouse.folders import folders_of
from evidence.warehouse.job_context import JobContext
from evidence.warehouse.results import Source
from evidence.warehouse.values import folded

_MOST_OTHER_DAYS = 90


class SourceFiles:
    """The files of `day` and of the days around it. Another day's unreadable file is skipped."""

    def __init__(self, job: JobContext, source: Source, day: date) -> None:
        self._job = job
        self._zone = job.calendar(source["table"]).zone
        self.day = day
        self.folders = folders_of(job, source)
        overrides = job.overrides(source["table"])
        known = [column.name for column in job.client.table(source["table"]).columns]
        known += overrides.get("columns", {})
        self.reader = Reader(job, {folded(name) for name in known}, overrides)

    @property
    def days(self) -> set[date]:
        return {day for folder in self.folders for day in folder.days}

    @cached_property
    def is_undated(self) -> bool:
        """Whether there are only files with no date in their names, which each load replaces."""
        return not self.days and any(folder.undated for folder in self.folders)

    @cached_property
    def changed_at(self) -> datetime | None:
        times = [f.changed_at(name) for f, name in self.parts(self.day)] if self.is_undated else []
        return max(filter(None, times), default=None)

    @property
    def newest(self) -> date | None:
        if self.changed_at:
            return self.changed_at.astimezone(self._zone).date()
        return max(self.days, default=None)

    def parts(self, day: date) -> list[Part]:
        if self.is_undated:
            return [(folder, name) for folder in self.folders for name in folder.undated]
        return [(folder, name) for folder in self.folders for name in folder.days.get(day, ())]

    @cached_property
    def previous(self) -> tuple[date, File] | None:
        """The day before that has a file, and the first part of it."""
        day = max((day for day in self._other_days if day < self.day), default=None)
        try:
            file = day and self.reader.read(self.parts(day)[:1])
            if file:
                self._job.sample(file.raw)
        except (TocsinError, duckdb.InvalidInputException):
            return None
        return (day, file) if day and file else None

    def around(self, before: float, after: float) -> Iterator[tuple[date, File]]:
        """The files of so many days before and after."""
        nearest = sorted(self._other_days, key=lambda day: abs(day - self.day))
        for day in nearest[:_MOST_OTHER_DAYS]:
            if -before <= (day - self.day).days <= after:
                try:
                    if file := self.reader.read(self.parts(day)):
                        self._job.count(file.raw.sql)
                        yield day, file
                except (TocsinError, duckdb.InvalidInputException):
                    continue

    @property
    def _other_days(self) -> set[date]:
        return self.days - {self.day}

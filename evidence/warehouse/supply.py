"""A source's files, day by day."""

from collections.abc import Iterator
from datetime import date
from functools import cached_property

import duckdb

from domain.errors import TocsinError
from evidence.warehouse.bench import Bench
from evidence.warehouse.files import File, Part, Reader
from evidence.warehouse.folders import folders_of
from evidence.warehouse.results import Source
from evidence.warehouse.values import folded

_MOST_OTHER_DAYS = 90


class Supply:
    """Seen from one day. If another day's file cannot be read, that is its own day's matter."""

    def __init__(self, bench: Bench, source: Source, day: date) -> None:
        self._bench = bench
        self.day = day
        self.folders = folders_of(bench, source)
        overrides = bench.overrides(source["table"])
        known = [column.name for column in bench.client.table(source["table"]).columns]
        known += overrides.get("columns", {})
        self.reader = Reader(bench, {folded(name) for name in known}, overrides)

    def parts(self, day: date) -> list[Part]:
        return [(folder, name) for folder in self.folders for name in folder.days.get(day, ())]

    @cached_property
    def previous(self) -> tuple[date, File] | None:
        """The day before that has a file, and the first part of it."""
        day = max((day for day in self._other_days if day < self.day), default=None)
        try:
            file = day and self.reader.read(self.parts(day)[:1])
            if file:
                self._bench.sample(file.raw)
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
                        self._bench.count(file.raw.sql)
                        yield day, file
                except (TocsinError, duckdb.InvalidInputException):
                    continue

    @property
    def _other_days(self) -> set[date]:
        return {day for folder in self.folders for day in folder.days} - {self.day}

"""What every warehouse client offers."""

import csv
from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from difflib import get_close_matches
from functools import cached_property
from pathlib import Path
from typing import Any, ClassVar

from domain.errors import BadInput

Rows = list[tuple[Any, ...]]


def quoted(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'


def literal(text: object) -> str:
    return "'" + str(text).replace("'", "''") + "'"


@dataclass(frozen=True)
class Column:
    name: str
    # As declared, in capitals.
    type: str
    # What selects it, in the engine's own SQL.
    sql: str


@dataclass(frozen=True)
class Table:
    name: str
    # The quoted name, fit for a FROM clause.
    sql: str
    columns: tuple[Column, ...]
    primary_key: tuple[str, ...]
    # True when `sql` is a query in brackets.
    is_query: bool = False
    # The columns that each have a UNIQUE constraint of their own.
    unique: tuple[str, ...] = ()

    def column(self, name: str) -> Column | None:
        exact = [column for column in self.columns if column.name == name]
        loose = [column for column in self.columns if column.name.lower() == name.lower()]
        return next(iter(exact or loose), None)


class Client(ABC):
    """Methods raise `SourceUnavailable` with the database's own reason.

    What it writes is standard SQL. An engine overrides what it spells differently.
    """

    # As sqlglot names it.
    dialect: ClassVar[str]
    # How `export` ends a line.
    exports_crlf: ClassVar[bool] = True
    # Whether a small table is read whole, so that a row is found whichever day it strayed to.
    reads_whole: ClassVar[bool] = True
    # What a relative `file_dir` counts from.
    folder: Path

    def quoted(self, name: str) -> str:
        return quoted(name)

    def literal(self, text: object) -> str:
        return literal(text)

    def as_text(self, value: str) -> str:
        return f"CAST({value} AS TEXT)"

    def as_number(self, value: str) -> str:
        return f"CAST({value} AS DOUBLE PRECISION)"

    def selected(self, name: str, declared: str) -> str:
        """What reads a column, with any list or record in it spelt as JSON."""
        return self.quoted(name)

    def to_the_minute(self, column: Column, is_iso_text: bool) -> str:
        """A time to group by: coarse where the engine can make it so, but exact about the day."""
        is_typed = column.type.startswith("TIMESTAMP")
        return f"date_trunc('minute', {column.sql})" if is_typed else column.sql

    @abstractmethod
    def json_field(self, column: Column, path: Sequence[str]) -> str:
        """The value at a path within a column of JSON objects."""

    @abstractmethod
    def rows(self, sql: str) -> Rows:
        """Run a statement of our own."""

    @abstractmethod
    def guarded(self, sql: str, limit: int) -> tuple[list[str], Rows]:
        """Run one untrusted query that can reach nothing but the tables: names and first rows."""

    @abstractmethod
    def close(self) -> None: ...

    @abstractmethod
    def export(self, sql: str, path: Path) -> None:
        """Write a query's rows as CSV in UTF-8, with no header."""

    @abstractmethod
    def _list_tables(self) -> Sequence[tuple[str, ...]]:
        """Schema and name of each table and view, those in the default schema first."""

    @abstractmethod
    def _describe(self, parts: tuple[str, ...]) -> Rows:
        """Each column's name and type, and whether it is in the primary key."""

    def _unique(self, parts: tuple[str, ...]) -> Rows:
        """The name of each column that the engine keeps unique by itself."""
        return []

    @cached_property
    def _tables(self) -> dict[str, tuple[str, ...]]:
        names: dict[str, tuple[str, ...]] = {}
        for parts in self._list_tables():
            names.setdefault(parts[-1], parts)
            names.setdefault(".".join(parts), parts)
        return names

    def table_names(self) -> list[str]:
        shortest = {parts: name for name, parts in reversed(self._tables.items())}
        return sorted(shortest.values())

    def canonical(self, name: str) -> str | None:
        """The one name that a table goes by here, however it was written."""
        folded = {known.lower(): parts for known, parts in reversed(self._tables.items())}
        parts = self._tables.get(name) or folded.get(name.strip().replace('"', "").lower())
        if parts is None:
            return None
        return parts[-1] if self._tables[parts[-1]] == parts else ".".join(parts)

    def table(self, name: str) -> Table:
        known = self.canonical(name)
        if known is None:
            near = get_close_matches(name, self.table_names(), n=3, cutoff=0.5)
            hint = f"; did you mean {' or '.join(near)}?" if near else ""
            raise BadInput(f"the warehouse has no table {name}{hint}")
        parts = self._tables[known]
        found = self._describe(parts)
        columns = tuple(
            Column(name, kind.upper(), self.selected(name, kind.upper())) for name, kind, _ in found
        )
        key = tuple(name for name, _, in_key in found if in_key)
        unique = tuple(name for (name,) in self._unique(parts))
        return Table(known, ".".join(map(self.quoted, parts)), columns, key, unique=unique)


def json_path(path: Sequence[str]) -> str:
    return "$" + "".join(f'."{key}"' for key in path)


def write_csv(rows: Iterable[Sequence[object]], path: Path) -> None:
    with path.open("w", encoding="utf-8", newline="") as file:
        csv.writer(file).writerows(rows)

"""What every warehouse client offers."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from difflib import get_close_matches
from functools import cached_property
from pathlib import Path
from typing import Any, ClassVar, Literal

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


@dataclass(frozen=True)
class Table:
    name: str
    # The quoted name, fit for a FROM clause.
    sql: str
    columns: tuple[Column, ...]
    primary_key: tuple[str, ...]

    def column(self, name: str) -> Column | None:
        exact = [column for column in self.columns if column.name == name]
        loose = [column for column in self.columns if column.name.lower() == name.lower()]
        return next(iter(exact or loose), None)


class Client(ABC):
    """Methods raise `SourceUnavailable` with the database's own reason."""

    dialect: ClassVar[Literal["sqlite", "postgres", "duckdb"]]
    # What a relative `file_dir` counts from.
    folder: Path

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
    def _describe(self, parts: tuple[str, ...]) -> tuple[list[Column], list[str]]:
        """The columns and the primary key."""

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
        columns, key = self._describe(parts)
        return Table(known, ".".join(map(quoted, parts)), tuple(columns), tuple(key))

"""What one job works with: the warehouse's client, a scratch folder and a local DuckDB."""

import itertools
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any
from zoneinfo import ZoneInfo

from domain.errors import SourceUnavailable
from evidence.warehouse.calendar import Calendar
from evidence.warehouse.values import MACROS
from infra.warehouse import Client, Table, connect, literal

if TYPE_CHECKING:
    from duckdb import DuckDBPyConnection

# DuckDB spills to disk past its own limit, but does not count all that it allocates.
_DUCKDB_SHARE_OF_MEMORY = 0.75
_SAMPLE_ROWS = 2000

Sample = list[list[str | None]]


@dataclass(frozen=True)
class Raw:
    """Rows as they were written, in columns r0, r1 and so on. Outside names never reach SQL."""

    sql: str
    names: list[str]
    # DuckDB's type of each column.
    types: list[str]

    @classmethod
    def of(
        cls, selected: Sequence[str], rows: str, names: list[str], types: list[str] | None = None
    ) -> "Raw":
        """From expressions over `rows`, a FROM clause. They are text unless `types` says more."""
        columns = ", ".join(f"{expression} AS r{at}" for at, expression in enumerate(selected))
        return cls(f"(SELECT {columns} FROM {rows})", names, types or ["VARCHAR"] * len(names))

    def without(self, tokens: Sequence[str]) -> "Raw":
        """With NULL in place of each of these texts."""
        if not tokens:
            return self
        among = ", ".join(map(literal, tokens))
        cells = [
            f"CASE WHEN trim(r{at}::VARCHAR) NOT IN ({among}) THEN r{at} END"
            for at in range(len(self.names))
        ]
        return Raw.of(cells, self.sql, self.names, self.types)


def read_csv(path: Path, width: int, *, crlf: bool, delimiter: str = ",", skip: int = 0) -> str:
    # DuckDB would guess the line end from the first line break, even one inside quotes.
    line_end = r"\r\n" if crlf else r"\n"
    columns = ", ".join(f"r{index}: 'VARCHAR'" for index in range(width))
    return (
        f"read_csv({literal(path)}, auto_detect = false, header = false, skip = {skip},"
        f" delim = {literal(delimiter)}, quote = '\"', escape = '\"', columns = {{{columns}}},"
        f" new_line = '{line_end}', hive_partitioning = false, max_line_size = 4000000,"
        " buffer_size = 16000000)"
    )


class JobContext:
    """`options` is a warehouse's settings as plain data, so that a child needs no pydantic."""

    def __init__(
        self,
        options: dict[str, Any],
        scratch: Path,
        timeout: float,
        progress: Callable[[str], None] = lambda stage: None,
    ) -> None:
        self.options = options
        self.progress = progress
        self.client: Client = connect(options["url"], Path(options["base_dir"]), timeout)
        self._scratch = scratch
        self._numbers = itertools.count()

    @cached_property
    def db(self) -> "DuckDBPyConnection":
        import duckdb

        from infra.warehouse.duck import OFFLINE

        memory = self.options["memory_mb"] * _DUCKDB_SHARE_OF_MEMORY
        limits = {"memory_limit": f"{memory:.0f}MB", "temp_directory": str(self._scratch / "spill")}
        db = duckdb.connect(config={**OFFLINE, **limits})
        # Each thread needs memory of its own that cannot be spilled.
        (threads,) = db.execute("SELECT current_setting('threads')").fetchall()[0]
        db.execute(f"SET threads = {max(1, min(threads, int(memory // 150)))}")
        # That optimizer lifts work out of COALESCE, and so does for every row what few rows need.
        db.execute("SET disabled_optimizers = 'common_subexpressions'")
        db.execute(f"SET enable_progress_bar = false; {MACROS}")
        db.execute(f"SET TimeZone = {literal(self.calendar('').stored.key)}")
        return db

    def start_afresh(self) -> None:
        """Drop all that was loaded into our DuckDB."""
        self.__dict__.pop("_attached", None)
        if db := self.__dict__.pop("db", None):
            db.close()

    def close(self) -> None:
        self.start_afresh()
        self.client.close()

    def overrides(self, table: str) -> dict[str, Any]:
        """The table's own settings, those that are set."""
        for name, values in self.options["tables"].items():
            if table in (name, self.client.canonical(name)):
                return {key: value for key, value in values.items() if value is not None}
        return {}

    def calendar(self, table: str) -> Calendar:
        values = {**self.options, **self.overrides(table)}
        stored = values["stored_timezone"] or self.options["timezone"]
        return Calendar(ZoneInfo(values["timezone"]), ZoneInfo(stored), values["ready_after"])

    def scratch_file(self) -> Path:
        return self._scratch / f"file{next(self._numbers)}"

    def run(self, sql: str) -> None:
        self.db.execute(sql)

    def rows(self, sql: str) -> list[tuple[Any, ...]]:
        return self.db.execute(sql).fetchall()

    def row(self, sql: str) -> tuple[Any, ...]:
        return self.rows(sql)[0]

    def count(self, rows: str) -> int:
        return int(self.row(f"SELECT count(*) FROM {rows}")[0])

    def sample(self, raw: Raw) -> Sample:
        found = self.rows(f"SELECT COLUMNS(*)::VARCHAR FROM {raw.sql} LIMIT {_SAMPLE_ROWS}")
        return [list(row) for row in found]

    def fetch(self, table: Table, selected: Sequence[str], clauses: str = "") -> Raw:
        """Run `SELECT selected FROM table clauses` there, and expose its rows to our DuckDB."""
        columns = ", ".join(f"{expression} AS r{at}" for at, expression in enumerate(selected))
        if self.client.dialect == "duckdb" and not table.is_query:
            sql = f"(SELECT {columns} FROM {self.name_of(table)} {clauses})"
            return Raw(sql, list(selected), [row[1] for row in self.rows(f"DESCRIBE {sql}")])
        path = self.scratch_file()
        # The last column keeps a row of nothing but NULL from being a blank line.
        self.client.export(f"SELECT {columns}, 0 FROM {table.sql} {clauses}", path)
        width = len(selected)
        rows = read_csv(path, width + 1, crlf=self.client.exports_crlf)
        return Raw(
            f"(SELECT * EXCLUDE (r{width}) FROM {rows})", list(selected), ["VARCHAR"] * width
        )

    def name_of(self, table: Table) -> str:
        """What the clauses given to `fetch` call the table."""
        return f"{self._attached}.{table.sql}" if self.client.dialect == "duckdb" else table.sql

    def fetch_all(self, table: Table, clauses: str = "") -> Raw:
        return self.fetch(table, [column.sql for column in table.columns], clauses)

    def has_row_ids(self, table: Table) -> bool:
        """Whether this is a table, not a view, that our DuckDB can read in place."""
        if self.client.dialect != "duckdb" or table.column("rowid") or table.is_query:
            return False
        try:
            self.client.rows(f"SELECT rowid FROM {table.sql} LIMIT 0")
        except SourceUnavailable:
            return False
        return True

    @cached_property
    def _attached(self) -> str:
        from infra.warehouse.duck import DuckClient

        assert isinstance(self.client, DuckClient)
        self.run(f"ATTACH {literal(self.client.path)} AS warehouse (READ_ONLY)")
        return "warehouse"

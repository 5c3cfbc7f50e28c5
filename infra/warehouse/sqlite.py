"""SQLite, opened read-only."""

import sqlite3
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from domain.errors import SourceUnavailable
from infra.warehouse.client import Client, Column, Rows, json_path, literal, write_csv

_READING = {
    sqlite3.SQLITE_SELECT,
    sqlite3.SQLITE_READ,
    sqlite3.SQLITE_FUNCTION,
    sqlite3.SQLITE_RECURSIVE,
}
_LONGEST_GUARDED_VALUE = 10_000_000


class SqliteClient(Client):
    dialect = "sqlite"

    def __init__(self, path: Path, timeout: float) -> None:
        self.folder = path.parent
        self._timeout = timeout
        try:
            self._db = sqlite3.connect(f"{path.absolute().as_uri()}?mode=ro", uri=True, timeout=10)
            self._db.execute("SELECT count(*) FROM sqlite_master")
        except sqlite3.Error as error:
            raise SourceUnavailable(f"cannot open {path} as SQLite: {error}") from None
        self._db.text_factory = lambda raw: raw.decode(errors="replace")

    def rows(self, sql: str) -> Rows:
        with self._statement():
            return self._db.execute(sql).fetchall()

    def guarded(self, sql: str, limit: int) -> tuple[list[str], Rows]:
        self._db.setlimit(sqlite3.SQLITE_LIMIT_LENGTH, _LONGEST_GUARDED_VALUE)
        self._db.set_authorizer(
            lambda action, *_: sqlite3.SQLITE_OK if action in _READING else sqlite3.SQLITE_DENY
        )
        with self._statement():
            cursor = self._db.execute(sql)
            return [column[0] for column in cursor.description or ()], cursor.fetchmany(limit)

    def export(self, sql: str, path: Path) -> None:
        lenient = self._db.text_factory
        try:
            # Decoding in C is twice as fast, but refuses text that is not UTF-8.
            self._db.text_factory = str
            self._write(sql, path)
        except SourceUnavailable as error:
            if "decode" not in str(error):
                raise
            self._db.text_factory = lenient
            self._write(sql, path)
        finally:
            self._db.text_factory = lenient

    def as_number(self, value: str) -> str:
        return f"CAST({value} AS REAL)"

    def to_the_minute(self, column: Column, is_iso_text: bool) -> str:
        return f"substr({column.sql}, 1, 16)" if is_iso_text else column.sql

    def json_field(self, column: Column, path: Sequence[str]) -> str:
        value = f"json_extract({column.sql}, {literal(json_path(path))})"
        return f"(CASE WHEN json_valid({column.sql}) THEN {value} END)"

    def close(self) -> None:
        self._db.close()

    def _write(self, sql: str, path: Path) -> None:
        with self._statement():
            write_csv(self._db.execute(sql), path)

    def _list_tables(self) -> Rows:
        return self.rows(
            "SELECT 'main', name FROM sqlite_master"
            " WHERE type IN ('table', 'view') AND name NOT GLOB 'sqlite_*'"
        )

    def _describe(self, parts: tuple[str, ...]) -> Rows:
        return self.rows(f"SELECT name, type, pk FROM pragma_table_xinfo({literal(parts[-1])})")

    def _unique(self, parts: tuple[str, ...]) -> Rows:
        return self.rows(
            f"SELECT min(own.name) FROM pragma_index_list({literal(parts[-1])}) AS indexes,"
            ' pragma_index_info(indexes.name) AS own WHERE "unique" AND NOT partial'
            " GROUP BY indexes.name HAVING count(*) = 1"
        )

    @contextmanager
    def _statement(self) -> Iterator[None]:
        deadline = time.monotonic() + self._timeout
        self._db.set_progress_handler(lambda: time.monotonic() > deadline, 100_000)
        try:
            yield
        except (sqlite3.Error, sqlite3.Warning) as error:
            late = time.monotonic() > deadline
            reason = f"the query took over {self._timeout:g} s" if late else error
            raise SourceUnavailable(f"SQLite: {reason}") from None

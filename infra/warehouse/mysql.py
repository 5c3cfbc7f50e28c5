"""MySQL and MariaDB, in one read-only snapshot."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from urllib.parse import parse_qsl, unquote, urlsplit

import pymysql
from pymysql.cursors import SSCursor

from domain.errors import BadInput, SourceUnavailable
from infra.warehouse.client import Client, Column, Rows, json_path, write_csv
from infra.warehouse.queries import harmless


class MysqlClient(Client):
    dialect = "mysql"
    reads_whole = False

    def __init__(self, url: str, folder: Path, timeout: float) -> None:
        self.folder = folder
        try:
            parts = urlsplit(url)
            port, options = parts.port or 3306, dict(parse_qsl(parts.query))
        except ValueError:
            raise BadInput("the MySQL URL is malformed") from None
        authority = options.get("ssl_ca")
        with _translated():
            self._db = pymysql.connect(
                host=parts.hostname,
                port=port,
                user=unquote(parts.username or ""),
                password=unquote(parts.password or "").encode(),
                database=unquote(parts.path.strip("/")) or None,
                ssl_ca=authority,
                ssl_verify_cert=bool(authority),
                ssl_verify_identity=bool(authority),
                connect_timeout=10,
                read_timeout=timeout + 2,
                charset="utf8mb4",
            )
        limit = f"max_execution_time = {round(timeout * 1000)}"
        if "MariaDB" in self.rows("SELECT version()")[0][0]:
            limit = f"max_statement_time = {timeout:f}"
        # With no mode set, a backslash in a string is an escape, as `literal` expects.
        self.rows(f"SET SESSION {limit}, time_zone = '+00:00', sql_mode = ''")
        self.rows("START TRANSACTION READ ONLY")

    def quoted(self, name: str) -> str:
        return "`" + name.replace("`", "``") + "`"

    def literal(self, text: object) -> str:
        return super().literal(str(text).replace("\\", "\\\\"))

    def as_text(self, value: str) -> str:
        return f"CAST({value} AS CHAR)"

    def as_number(self, value: str) -> str:
        return f"CAST({value} AS DOUBLE)"

    def to_the_minute(self, column: Column, is_iso_text: bool) -> str:
        return f"left({column.sql}, 16)" if is_iso_text else column.sql

    def json_field(self, column: Column, path: Sequence[str]) -> str:
        return f"json_unquote(json_extract({column.sql}, {self.literal(json_path(path))}))"

    def rows(self, sql: str) -> Rows:
        with _translated(), self._db.cursor() as cursor:
            cursor.execute(sql)
            return list(cursor.fetchall())

    def guarded(self, sql: str, limit: int) -> tuple[list[str], Rows]:
        with _translated(), self._db.cursor(SSCursor) as cursor:
            cursor.execute(harmless(sql, self.dialect, limit))
            return [column[0] for column in cursor.description], list(cursor.fetchmany(limit))

    def export(self, sql: str, path: Path) -> None:
        with _translated(), self._db.cursor(SSCursor) as cursor:
            cursor.execute(sql)
            write_csv(cursor.fetchall_unbuffered(), path)

    def close(self) -> None:
        if self._db.open:
            self._db.close()

    def _list_tables(self) -> Rows:
        return self.rows(
            "SELECT table_schema, table_name FROM information_schema.tables WHERE table_schema"
            " NOT IN ('mysql', 'information_schema', 'performance_schema', 'sys')"
            " ORDER BY NOT table_schema <=> database(), 1, 2"
        )

    def _describe(self, parts: tuple[str, ...]) -> Rows:
        return self.rows(
            "SELECT column_name, CASE data_type WHEN 'datetime' THEN 'timestamp'"
            " WHEN 'mediumint' THEN 'int' ELSE data_type END, column_key = 'PRI'"
            f" FROM information_schema.columns WHERE table_schema = {self.literal(parts[0])}"
            f" AND table_name = {self.literal(parts[1])} ORDER BY ordinal_position"
        )

    def _unique(self, parts: tuple[str, ...]) -> Rows:
        return self.rows(
            "SELECT min(column_name) FROM information_schema.statistics WHERE non_unique = 0"
            f" AND table_schema = {self.literal(parts[0])}"
            f" AND table_name = {self.literal(parts[1])} GROUP BY index_name HAVING count(*) = 1"
        )


@contextmanager
def _translated() -> Iterator[None]:
    try:
        yield
    except pymysql.Error as error:
        raise SourceUnavailable(f"MySQL: {error.args[-1]}") from None

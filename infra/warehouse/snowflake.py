"""Snowflake. It has no read-only session, so only the role can keep it from writing."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from math import ceil
from pathlib import Path
from typing import Any
from urllib.parse import parse_qsl, unquote, urlsplit

from domain.errors import SourceUnavailable
from infra.warehouse.client import Client, Column, Rows, write_csv
from infra.warehouse.queries import harmless


class SnowflakeClient(Client):
    dialect = "snowflake"
    reads_whole = False

    def __init__(self, url: str, folder: Path, timeout: float) -> None:
        try:
            import snowflake.connector
        except ModuleNotFoundError:
            raise SourceUnavailable("Snowflake needs tocsin[snowflake]") from None
        self.folder = folder
        self._error = snowflake.connector.Error
        parts = urlsplit(url)
        database, _, schema = unquote(parts.path.strip("/")).partition("/")
        options: dict[str, Any] = dict(parse_qsl(parts.query))
        with self._translated():
            self._db = snowflake.connector.connect(
                account=parts.hostname,
                user=unquote(parts.username or ""),
                password=unquote(parts.password or "") or None,
                database=database,
                schema=schema or "PUBLIC",
                login_timeout=10,
                network_timeout=ceil(timeout),
                session_parameters={
                    "STATEMENT_TIMEOUT_IN_SECONDS": ceil(timeout),
                    "TIMEZONE": "UTC",
                },
                **options,
            )

    def literal(self, text: object) -> str:
        return super().literal(str(text).replace("\\", "\\\\"))

    def json_field(self, column: Column, path: Sequence[str]) -> str:
        document = column.sql if column.type == "VARIANT" else f"try_parse_json({column.sql})"
        return f"{document}{''.join(f'[{self.literal(key)}]' for key in path)}::TEXT"

    def rows(self, sql: str) -> Rows:
        with self._translated(), self._db.cursor() as cursor:
            cursor.execute(sql)
            return [tuple(row) for row in cursor.fetchall()]

    def guarded(self, sql: str, limit: int) -> tuple[list[str], Rows]:
        with self._translated(), self._db.cursor() as cursor:
            cursor.execute(harmless(sql, self.dialect, limit))
            rows = [tuple(row) for row in cursor.fetchmany(limit)]
            return [column.name for column in cursor.description], rows

    def export(self, sql: str, path: Path) -> None:
        with self._translated(), self._db.cursor() as cursor:
            cursor.execute(sql)
            write_csv(map(tuple, iter(cursor.fetchone, None)), path)

    def close(self) -> None:
        self._db.close()

    def _list_tables(self) -> Rows:
        return self.rows(
            "SELECT table_schema, table_name FROM information_schema.tables"
            " WHERE table_catalog = current_database()"
            " AND upper(table_schema) <> 'INFORMATION_SCHEMA'"
            " ORDER BY table_schema <> current_schema(), 1, 2"
        )

    def _describe(self, parts: tuple[str, ...]) -> Rows:
        # Snowflake does not enforce a primary key, so none is taken on trust.
        return self.rows(
            "SELECT column_name, data_type, false FROM information_schema.columns"
            f" WHERE table_schema = {self.literal(parts[0])}"
            f" AND table_name = {self.literal(parts[1])} ORDER BY ordinal_position"
        )

    @contextmanager
    def _translated(self) -> Iterator[None]:
        try:
            yield
        except self._error as error:
            raise SourceUnavailable(f"Snowflake: {' '.join(str(error).split())}") from None

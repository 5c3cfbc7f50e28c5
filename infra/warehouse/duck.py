"""A DuckDB file, opened read-only."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import duckdb

from domain.errors import BadInput, SourceUnavailable
from infra.warehouse.client import Client, Column, Rows, json_path, literal, quoted

# DuckDB would otherwise download an extension that a query or a view happens to name.
OFFLINE = {"autoinstall_known_extensions": False, "autoload_known_extensions": False}
_GUARDED_MEMORY = "512MB"


class DuckClient(Client):
    dialect = "duckdb"
    exports_crlf = False

    def __init__(self, path: Path, timeout: float) -> None:
        self.folder = path.parent
        self.path = path
        with _translated():
            self._db = duckdb.connect(path, read_only=True, config={**OFFLINE})
            self._db.execute("SET temp_directory = ''; SET enable_progress_bar = false")
            self._db.execute(f"SET max_execution_time = {round(timeout * 1000)}")

    def rows(self, sql: str) -> Rows:
        with _translated():
            return self._db.execute(sql).fetchall()

    def guarded(self, sql: str, limit: int) -> tuple[list[str], Rows]:
        with _translated():
            self._db.execute(
                f"SET memory_limit = '{_GUARDED_MEMORY}'; SET TimeZone = 'UTC';"
                "SET enable_external_access = false; SET lock_configuration = true"
            )
            statements = self._db.extract_statements(sql)
            if [statement.type for statement in statements] != [duckdb.StatementType.SELECT]:
                raise BadInput("give exactly one SELECT statement")
            result = self._db.sql(sql)
            # As text, since Python values of some types need packages that we lack.
            return result.columns, result.limit(limit).project("COLUMNS(*)::VARCHAR").fetchall()

    def export(self, sql: str, path: Path) -> None:
        self.rows(f"COPY ({sql}) TO {literal(path)} (FORMAT csv, HEADER false)")

    def selected(self, name: str, declared: str) -> str:
        return f"to_json({quoted(name)})::VARCHAR" if is_nested(declared) else quoted(name)

    def json_field(self, column: Column, path: Sequence[str]) -> str:
        return f"try(json_extract_string({column.sql}, {literal(json_path(path))}))"

    def close(self) -> None:
        self._db.close()

    def _list_tables(self) -> Rows:
        return self.rows(
            "SELECT table_schema, table_name FROM information_schema.tables"
            " WHERE table_catalog = current_database() ORDER BY table_schema <> 'main', 1, 2"
        )

    def _describe(self, parts: tuple[str, ...]) -> Rows:
        found = self.rows(f"DESCRIBE {'.'.join(map(quoted, parts))}")
        return [(row[0], row[1], row[3] == "PRI") for row in found]

    def _unique(self, parts: tuple[str, ...]) -> Rows:
        return self.rows(
            "SELECT constraint_column_names[1] FROM duckdb_constraints()"
            " WHERE constraint_type = 'UNIQUE' AND len(constraint_column_names) = 1"
            f" AND database_name = current_database() AND schema_name = {literal(parts[0])}"
            f" AND table_name = {literal(parts[1])}"
        )


def is_nested(declared: str) -> bool:
    return declared.startswith(("STRUCT", "MAP")) or declared.endswith("]")


@contextmanager
def _translated() -> Iterator[None]:
    try:
        yield
    except duckdb.Error as error:
        raise SourceUnavailable(f"DuckDB: {str(error).splitlines()[0]}") from None

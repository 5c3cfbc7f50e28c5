"""PostgreSQL, in one read-only snapshot."""

import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import psycopg

from domain.errors import BadInput, SourceUnavailable
from infra.warehouse.client import Client, Column, Rows, literal, quoted

_HARMLESS = ["random", "clock_timestamp", "timeofday", "gen_random_uuid"]


class PostgresClient(Client):
    dialect = "postgres"
    exports_crlf = False

    def __init__(self, url: str, folder: Path, timeout: float) -> None:
        self.folder = folder
        try:
            self._db = psycopg.connect(
                url, connect_timeout=10, application_name="tocsin", client_encoding="utf8"
            )
        except psycopg.ProgrammingError:
            # The driver's message would repeat the URL, password and all.
            raise BadInput("the PostgreSQL URL is malformed") from None
        except psycopg.Error as error:
            raise SourceUnavailable(f"PostgreSQL: {str(error).splitlines()[0]}") from None
        self._db.read_only = True
        self._db.isolation_level = psycopg.IsolationLevel.REPEATABLE_READ
        with _translated():
            self._db.execute(
                f"SET statement_timeout = {round(timeout * 1000)}; SET TimeZone = 'UTC';"
                "SET DateStyle = 'ISO'; SET standard_conforming_strings = on"
            )

    def rows(self, sql: str) -> Rows:
        # A savepoint, so that one failed statement does not end the snapshot.
        with _translated(), self._db.transaction():
            return self._db.execute(sql.encode()).fetchall()

    def guarded(self, sql: str, limit: int) -> tuple[list[str], Rows]:
        with _translated():
            self._refuse_side_effects(sql)
            superuser = self.rows("SHOW is_superuser") == [("on",)]
            if superuser and self._db.info.server_version >= 140000:
                self._db.execute("SET LOCAL ROLE pg_read_all_data")
            # The server declares a cursor for a single query and for nothing else.
            with self._db.cursor(name="guarded") as cursor:
                cursor.execute(sql.encode())
                return [column.name for column in cursor.description or ()], cursor.fetchmany(limit)

    def export(self, sql: str, path: Path) -> None:
        statement = f"COPY ({sql}) TO STDOUT (FORMAT csv)".encode()
        with (
            _translated(),
            self._db.transaction(),
            path.open("wb") as file,
            self._db.cursor().copy(statement) as copy,
        ):
            file.writelines(copy)

    def selected(self, name: str, declared: str) -> str:
        return f"to_json({quoted(name)})::text" if declared.endswith("]") else quoted(name)

    def json_field(self, column: Column, path: Sequence[str]) -> str:
        return f"jsonb_extract_path_text({column.sql}::jsonb, {', '.join(map(literal, path))})"

    def close(self) -> None:
        self._db.close()

    def _refuse_side_effects(self, sql: str) -> None:
        """A read-only transaction still lets pg_read_file, dblink and set_config run.

        All such functions are volatile. Every word is looked up, since `(x).f` is a call too.
        """
        if re.search(r'(?i)u&"', sql):
            raise BadInput("write names without Unicode escapes")
        found = self._db.execute(
            "SELECT proname FROM pg_proc WHERE provolatile = 'v' AND lower(proname) = ANY(%s)"
            " AND proname <> ALL(%s) AND NOT 'internal'::regtype = ANY(proargtypes)"
            " AND prorettype <> 'trigger'::regtype",
            [re.findall(r"[^\W\d][\w$]*", sql.lower()), _HARMLESS],
        ).fetchone()
        if found:
            raise BadInput(f"{found[0]} is not allowed: a query may only read tables")

    def _list_tables(self) -> Rows:
        return self.rows(
            "SELECT nspname, relname FROM pg_class JOIN pg_namespace n ON n.oid = relnamespace"
            " WHERE relkind IN ('r', 'v', 'm', 'p', 'f') AND nspname !~ '^(pg_|information_schema)'"
            " ORDER BY NOT pg_table_is_visible(pg_class.oid), 1, 2"
        )

    def _describe(self, parts: tuple[str, ...]) -> Rows:
        return self.rows(
            "SELECT attname, upper(format_type(atttypid, NULL)), attnum = ANY(indkey)"
            " FROM pg_attribute LEFT JOIN pg_index ON indrelid = attrelid AND indisprimary"
            f" WHERE attrelid = {literal('.'.join(map(quoted, parts)))}::regclass"
            " AND attnum > 0 AND NOT attisdropped ORDER BY attnum"
        )

    def _unique(self, parts: tuple[str, ...]) -> Rows:
        return self.rows(
            "SELECT attname FROM pg_index JOIN pg_attribute"
            " ON attrelid = indrelid AND attnum = indkey[0]"
            f" WHERE indrelid = {literal('.'.join(map(quoted, parts)))}::regclass"
            " AND indisunique AND indnkeyatts = 1 AND indpred IS NULL"
        )


@contextmanager
def _translated() -> Iterator[None]:
    try:
        yield
    except psycopg.Error as error:
        raise SourceUnavailable(f"PostgreSQL: {str(error).splitlines()[0]}") from None

"""Read-only warehouse clients, one file for each engine. A driver is imported only when used."""

from pathlib import Path
from urllib.parse import unquote

from domain.errors import BadInput, SourceUnavailable
from infra.warehouse.client import Client, Column, Table, literal, quoted

__all__ = ["Client", "Column", "Table", "connect", "literal", "quoted"]

_FORMS = (
    "sqlite:///file.db, duckdb:///file.duckdb, postgresql://user@host/database,"
    " mysql://user@host/database or snowflake://user@account/database/schema"
)


def connect(url: str, base_dir: Path, timeout: float) -> Client:
    """Open a warehouse. `timeout` bounds each statement, in seconds."""
    scheme, separator, rest = url.partition("://")
    engine = scheme.lower().partition("+")[0] if separator else ""
    if engine in ("postgresql", "postgres"):
        from infra.warehouse.postgres import PostgresClient

        return PostgresClient(f"postgresql://{rest}", base_dir, timeout)
    if engine in ("mysql", "mariadb"):
        from infra.warehouse.mysql import MysqlClient

        return MysqlClient(url, base_dir, timeout)
    if engine == "snowflake":
        from infra.warehouse.snowflake import SnowflakeClient

        return SnowflakeClient(url, base_dir, timeout)
    if engine not in ("", "sqlite", "sqlite3", "duckdb"):
        raise BadInput(f"{scheme} is not a supported warehouse; give {_FORMS}")
    if not engine and "password" in url:
        raise BadInput(f"give the warehouse as {_FORMS}")
    path = _database_file(rest.removeprefix("/") if engine else url, base_dir)
    if engine == "duckdb" or (not engine and _is_duckdb(path)):
        from infra.warehouse.duck import DuckClient

        return DuckClient(path, timeout)
    from infra.warehouse.sqlite import SqliteClient

    return SqliteClient(path, timeout)


def _database_file(written: str, base_dir: Path) -> Path:
    # An absolute path takes four slashes in a URL, and people often write three.
    for name in (written, unquote(written.partition("?")[0]), f"/{written}"):
        if (path := base_dir / Path(name).expanduser()).is_file():
            return path
    raise SourceUnavailable(f"there is no database file {base_dir / written}; give {_FORMS}")


def _is_duckdb(path: Path) -> bool:
    with path.open("rb") as file:
        return file.read(12)[8:] == b"DUCK"

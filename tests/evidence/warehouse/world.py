"""A small warehouse with source files, for tests to damage."""

import csv
import gzip
import json
import sqlite3
import tempfile
from contextlib import closing
from datetime import datetime, timedelta
from pathlib import Path
from urllib.parse import urlsplit

import duckdb
import psycopg

from evidence.warehouse.child import run_job
from evidence.warehouse.warehouse import options_of
from infra.settings import settings_from
from infra.warehouse import quoted
from testsupport import mariadb

DAY = "2026-04-26"
ORDERS = {
    "order_id": "BIGINT",
    "customer": "TEXT",
    "amount": "DOUBLE PRECISION",
    "placed_at": "TIMESTAMP",
}
REGISTRY = dict.fromkeys(
    ["source_table", "source_uri", "file_dir", "loader", "schema_note"], "TEXT"
)
LINEAGE = dict.fromkeys(
    ["target_table", "target_field", "source_table", "source_field", "transform", "etl_job"], "TEXT"
)


def day(offset):
    return str((datetime.fromisoformat(DAY) + timedelta(days=offset)).date())


def orders(count=40, on=DAY):
    start = datetime.fromisoformat(on)
    return [
        {
            "order_id": start.toordinal() * 1000 + n,
            "customer": ["Zoë", "Bo, Jr", "Al", 'The "Co"'][n % 4] + str(n * 7 % 11),
            "amount": round(10.37 + n * n * 7.13 % 1900, 2),
            "currency": "EUR" if n % 3 == 1 else "USD",
            "placed_at": start + timedelta(seconds=n * 86000 // count + n * n % 97),
        }
        for n in range(count)
    ]


def kinds(result):
    return [(fault["kind"], fault["column"], fault["rows"]) for fault in result["faults"]]


class World:
    """`engine` is sqlite, duckdb or the URL of an empty database on a server."""

    def __init__(self, folder, engine="sqlite"):
        self.folder, self.engine = folder, engine
        self.url = engine if "://" in engine else f"{engine}:///{folder / 'w.db'}"
        self.options = {}
        self.table("_source_registry", REGISTRY, [])
        self.table("_field_lineage", LINEAGE, [])

    def sql(self, statement):
        if self.engine.startswith(("mysql", "snowflake")):
            with closing(self._remote()) as db, db.cursor() as cursor:
                cursor.execute(statement)
            return
        connect = {"sqlite": sqlite3.connect, "duckdb": duckdb.connect}.get(self.engine)
        with closing(connect(self.folder / "w.db") if connect else psycopg.connect(self.url)) as db:
            db.execute(statement)
            db.commit()

    def _remote(self):
        parts = urlsplit(self.url)
        if parts.scheme == "mysql":
            return mariadb.connect(parts.port, database=parts.path[1:], sql_mode="ANSI_QUOTES")
        import snowflake.connector

        return snowflake.connector.connect(database=parts.path[1:], schema="PUBLIC")

    def table(self, name, columns, rows):
        declared = ", ".join(f"{quoted(column)} {kind}" for column, kind in columns.items())
        self.sql(f"CREATE TABLE IF NOT EXISTS {quoted(name)} ({declared})")
        values = [f"({', '.join(_literal(row.get(c)) for c in columns)})" for row in rows]
        if values:
            self.sql(f"INSERT INTO {quoted(name)} VALUES {', '.join(values)}")

    def source(self, rows, name="orders", columns=ORDERS, file_dir=None, note="amounts in USD"):
        self.table(name, columns, rows)
        entry = [name, "sftp://supplier", file_dir or name, f"load_{name}", note]
        self.table("_source_registry", REGISTRY, [dict(zip(REGISTRY, entry, strict=True))])
        (self.folder / name).mkdir(exist_ok=True)

    def feeds(self, target, source, transform, job="aggregate"):
        edge = [*target.split("."), *source.split("."), transform, job]
        self.table("_field_lineage", LINEAGE, [dict(zip(LINEAGE, edge, strict=True))])

    def file(self, content, name=f"{DAY}.csv", source="orders"):
        """Write rows in the format that the name implies, or bytes as they are."""
        path = self.folder / source / name
        path.parent.mkdir(parents=True, exist_ok=True)
        if isinstance(content, bytes):
            path.write_bytes(content)
        elif ".parquet" in name:
            lines = self.file(content, "rows.ndjson", "scratch")
            duckdb.connect().read_json(str(lines)).write_parquet(str(path))
        else:
            with (gzip.open if name.endswith(".gz") else open)(
                path, "wt", encoding="utf-8", newline=""
            ) as file:
                _write(file, content, name)
        return path

    def settings(self, **more):
        values = {"warehouses": {"main": {"url": self.url, **self.options}}}
        return settings_from(values | more, self.folder)

    def job(self, name, *arguments, timeout=60):
        """Run a job in this process, which is quicker than in a child."""
        options = options_of(self.settings().warehouses["main"])
        request = {"job": name, "arguments": arguments, "options": options, "timeout": timeout}
        with tempfile.TemporaryDirectory() as scratch:
            return run_job(request, Path(scratch), lambda stage: None)

    def compare(self, table="orders", on=DAY):
        answer = self.job("compare", table, on)
        assert "error" not in answer, answer["error"]
        return answer["result"]


def _write(file, rows, name):
    if ".ndjson" in name:
        file.writelines(json.dumps(row, default=datetime.isoformat) + "\n" for row in rows)
    elif ".json" in name:
        json.dump(rows, file, default=datetime.isoformat, indent=1)
    else:
        writer = csv.DictWriter(file, list(rows[0]), delimiter="\t" if ".tsv" in name else ",")
        writer.writeheader()
        writer.writerows(rows)


def _literal(value):
    if value is None or isinstance(value, int | float):
        return "NULL" if value is None else repr(value)
    return "'" + str(value).replace("'", "''") + "'"

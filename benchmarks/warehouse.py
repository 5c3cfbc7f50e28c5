"""A CSV file against its table, beside a bare DuckDB full outer join of the same two.

python -m benchmarks.warehouse [--rows N] [--engines duckdb,sqlite,postgres] [--cases clean,...]
"""

import argparse
import csv
import json
import sqlite3
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack, closing, suppress
from pathlib import Path
from statistics import median

import duckdb
import psutil
import psycopg

from testsupport.postgres import postgres_server

DAY = "2026-04-26"
COLUMNS = (
    "order_id BIGINT, customer TEXT, quantity INT, amount DOUBLE PRECISION, placed_at TIMESTAMP"
)
CUT = "REPLACE (CASE WHEN {} THEN trunc(amount) ELSE amount END AS amount)"
# What the loader made of the file, and the faults that must be reported.
CASES = {
    "clean": ("SELECT * FROM loaded", set()),
    "few": (
        f"SELECT * {CUT.format('order_id % 100 = 0')} FROM loaded WHERE currency <> 'EUR'",
        {"missing_rows", "truncated"},
    ),
    "all": (
        f"SELECT * {CUT.format('true')} FROM loaded WHERE currency <> 'EUR'",
        {"missing_rows", "truncated"},
    ),
    "doubled": ("FROM loaded UNION ALL FROM loaded WHERE order_id % 2 = 0", {"duplicate_rows"}),
    "shifted": (
        "SELECT * REPLACE (placed_at + INTERVAL 8 HOUR AS placed_at) FROM loaded",
        {"time_shift"},
    ),
}


def write_file(folder: Path, rows: int) -> Path:
    path = folder / "orders" / f"{DAY}.csv"
    path.parent.mkdir()
    duckdb.connect().execute(
        f"""COPY (SELECT n AS order_id, 'customer ' || hash(n, 1) % 500000 AS customer,
            hash(n, 2) % 9 + 1 AS quantity, (hash(n, 3) % 99900 + 100) / 100 AS amount,
            CASE WHEN hash(n, 4) % 10 = 0 THEN 'EUR' ELSE 'USD' END AS currency,
            TIMESTAMP '{DAY}' + to_seconds((hash(n, 5) % 86400)::INT) AS placed_at
        FROM range({rows}) AS numbers(n)) TO '{path}'"""
    )
    return path


def load(folder: Path, file: Path, query: str) -> Path:
    path = folder / "warehouse.duckdb"
    path.unlink(missing_ok=True)
    with duckdb.connect(path) as db:
        db.execute(f"CREATE TEMP VIEW loaded AS FROM '{file}'; CREATE TABLE orders ({COLUMNS})")
        db.execute(f"INSERT INTO orders SELECT * EXCLUDE (currency) FROM ({query})")
    return path


def copy_to(engine: str, source: Path, server: str | None) -> str:
    if engine == "duckdb":
        return f"duckdb:///{source}"
    rows = source.with_suffix(".rows")
    with duckdb.connect(source, read_only=True) as duck:
        duck.execute(f"COPY orders TO '{rows}' (FORMAT csv, HEADER false)")
    create = f"DROP TABLE IF EXISTS orders; CREATE TABLE orders ({COLUMNS})"
    if engine == "sqlite":
        with closing(sqlite3.connect(source.with_suffix(".db"))) as db, db, rows.open() as file:
            db.executescript(create)
            db.executemany("INSERT INTO orders VALUES (?, ?, ?, ?, ?)", csv.reader(file))
        return f"sqlite:///{source.with_suffix('.db')}"
    with psycopg.connect(f"{server}/postgres") as postgres, rows.open("rb") as data:
        postgres.execute(create)
        with postgres.cursor().copy("COPY orders FROM STDIN (FORMAT csv)") as copy:
            while chunk := data.read(1 << 20):
                copy.write(chunk)
    return f"{server}/postgres"


def bare_join(database: Path, file: Path) -> float:
    names = [column.split()[0] for column in COLUMNS.split(", ")]
    differs = " OR ".join(f"f.{name} IS DISTINCT FROM t.{name}" for name in names)
    with duckdb.connect(database, read_only=True) as db:
        db.execute("SET enable_progress_bar = false")
        started = time.perf_counter()
        db.execute(
            f"SELECT count(*) FILTER ({differs}) FROM '{file}' f"
            " FULL OUTER JOIN orders t ON f.order_id = t.order_id"
        ).fetchall()
        return time.perf_counter() - started


def check(folder: Path, url: str) -> tuple[float, float, dict]:
    """The whole command: seconds, peak megabytes of all its processes, and its answer."""
    (folder / "tocsin.toml").write_text(
        f'[warehouses.main]\nurl = "{url}"\ntables.orders.file_dir = "orders"\n'
    )
    command = [sys.executable, "-P", "-m", "cli", "check", "--json"]
    started, peak, children = time.perf_counter(), 0, []
    process = psutil.Popen(command, cwd=folder, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL)
    while process.poll() is None:
        with suppress(psutil.Error):
            # Listing children reads every process, and would take a tenth of a core from the check.
            children = [one for one in children if one.is_running()] or process.children()
            peak = max(peak, sum(member.memory_info().rss for member in (process, *children)))
        time.sleep(0.05)
    seconds = time.perf_counter() - started
    return seconds, peak / 1e6, json.load(process.stdout)["tables"][0]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=10_000_000)
    parser.add_argument("--engines", default="duckdb")
    parser.add_argument("--cases", default=",".join(CASES))
    parser.add_argument("--repeats", type=int, default=3)
    given = parser.parse_args()
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        server = stack.enter_context(postgres_server()) if "postgres" in given.engines else None
        file = write_file(folder, given.rows)
        for case in given.cases.split(","):
            query, expected = CASES[case]
            database = load(folder, file, query)
            for engine in given.engines.split(","):
                url, samples = copy_to(engine, database, server), []
                # In turns, so that both meet the same machine.
                for _ in range(given.repeats):
                    seconds, megabytes, result = check(folder, url)
                    found = {fault["kind"] for fault in result["faults"]}
                    if found != expected or "reason" in result:
                        sys.exit(f"wrong answer for {case} on {engine}: {result}")
                    samples.append((seconds, bare_join(database, file), megabytes))
                checks, joins, peaks = zip(*samples, strict=True)
                seconds, bare = median(checks), median(joins)
                print(
                    f"{given.rows:,} rows, {case}, {engine}: {seconds:.1f} s, {max(peaks):,.0f} MB;"
                    f" bare join {bare:.1f} s; ratio {seconds / bare:.1f}",
                    flush=True,
                )


if __name__ == "__main__":
    main()

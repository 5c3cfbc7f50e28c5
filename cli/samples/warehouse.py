"""The demo's warehouse: revenue is down, and two of its four loaders are to blame."""

import csv
import json
import random
import sqlite3
from collections.abc import Callable
from contextlib import closing
from dataclasses import dataclass, replace
from datetime import UTC, date, datetime, time, timedelta
from pathlib import Path
from typing import Any

_HISTORY_DAYS = 30
_COLUMNS = ("order_id", "customer_id", "amount", "ordered_at")

Order = dict[str, Any]


@dataclass(frozen=True)
class _Shop:
    name: str
    extension: str
    orders_a_day: int
    prices: tuple[float, float]
    euro_share: float
    note: str
    # What the loader does to an order on the last day; None drops it.
    last_load: Callable[[Order], Order | None] = lambda order: order

    @property
    def table(self) -> str:
        return f"{self.name}_orders"


_SHOPS = (
    _Shop("web", "csv", 120, (10, 60), 0, "One row an order; amounts in USD."),
    _Shop(
        *("marketplace", "csv", 80, (100, 180), 75 / 80),
        note="amount is already converted to USD; currency is what the buyer paid in.",
        last_load=lambda order: None if order["currency"] == "EUR" else order,
    ),
    _Shop(
        *("app", "ndjson", 240, (1, 6), 0),
        note="amount is a decimal number of dollars.",
        last_load=lambda order: {**order, "amount": int(order["amount"])},
    ),
    _Shop("store", "csv", 30, (10, 40), 0, "The tills' export at closing time."),
)


def build(folder: Path, scale: int = 1) -> dict[str, Any]:
    """Write folder/warehouse.db and its source files. Returns the incident to POST."""
    # Two days back, so that the day's load is over at whatever hour the demo runs.
    last = datetime.now(UTC).date() - timedelta(days=2)
    days = [last - timedelta(days=back) for back in range(_HISTORY_DAYS, -1, -1)]
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "warehouse.db").unlink(missing_ok=True)
    with closing(sqlite3.connect(folder / "warehouse.db")) as db, db:
        _create_catalog(db)
        for shop in _SHOPS:
            _load(db, folder, replace(shop, orders_a_day=shop.orders_a_day * scale), days)
        orders = " UNION ALL ".join(f"SELECT * FROM {shop.table}" for shop in _SHOPS)
        db.execute(
            "CREATE TABLE daily_metrics AS SELECT date(ordered_at) AS day,"
            f" round(sum(amount), 2) AS revenue, count(*) AS orders FROM ({orders}) GROUP BY 1"
        )
        *before, now = (row[0] for row in db.execute("SELECT revenue FROM daily_metrics"))
    usual = sorted(before)[len(before) // 2]
    return {
        "title": f"Daily revenue is down {1 - now / usual:.0%}",
        "description": f"Revenue for {last} is far below its usual level. Every SQL check passed.",
        "severity": "low",
        "labels": {"table": "daily_metrics", "field": "revenue", "date": last.isoformat()},
    }


def _create_catalog(db: sqlite3.Connection) -> None:
    db.executescript(
        """
        CREATE TABLE _field_lineage (target_table TEXT, target_field TEXT, source_table TEXT,
                                     source_field TEXT, transform TEXT, etl_job TEXT);
        CREATE TABLE _source_registry (source_table TEXT, source_uri TEXT, file_dir TEXT,
                                       loader TEXT, schema_note TEXT);
        """
    )
    for shop in _SHOPS:
        uri, loader = f"sftp://{shop.name}.example.com/orders", f"load_{shop.table}"
        db.execute(
            "INSERT INTO _source_registry VALUES (?, ?, ?, ?, ?)",
            (shop.table, uri, f"sources/{shop.name}", loader, shop.note),
        )
        db.executemany(
            "INSERT INTO _field_lineage VALUES ('daily_metrics', ?, ?, ?, ?, 'build_metrics')",
            [
                ("revenue", shop.table, "amount", "SUM(amount)"),
                ("orders", shop.table, "order_id", "COUNT(*)"),
            ],
        )


def _load(db: sqlite3.Connection, folder: Path, shop: _Shop, days: list[date]) -> None:
    db.execute(
        f"CREATE TABLE {shop.table} (order_id TEXT, customer_id INT, amount REAL, ordered_at TEXT)"
    )
    files = folder / "sources" / shop.name
    files.mkdir(parents=True, exist_ok=True)
    chance = random.Random(shop.name)
    for day in days:
        count = shop.orders_a_day + (0 if day == days[-1] else chance.randint(-4, 4))
        orders = _orders(shop, day, count, chance)
        _write(files / f"{day}.{shop.extension}", orders)
        loaded = filter(None, map(shop.last_load, orders)) if day == days[-1] else orders
        db.executemany(
            f"INSERT INTO {shop.table} VALUES (?, ?, ?, ?)",
            [[order[column] for column in _COLUMNS] for order in loaded],
        )


def _orders(shop: _Shop, day: date, count: int, chance: random.Random) -> list[Order]:
    in_euros = set(chance.sample(range(count), round(count * shop.euro_share)))
    return [
        {
            "order_id": f"{shop.name[0].upper()}{day:%y%m%d}-{number:04}",
            "customer_id": chance.randint(1000, 9999),
            "amount": round(chance.uniform(*shop.prices), 2),
            "currency": "EUR" if number in in_euros else "USD",
            "ordered_at": str(datetime.combine(day, time()) + timedelta(seconds=second)),
        }
        for number, second in enumerate(sorted(chance.sample(range(86400), count)))
    ]


def _write(path: Path, orders: list[Order]) -> None:
    with path.open("w", encoding="utf-8", newline="") as file:
        if path.suffix == ".ndjson":
            file.writelines(f"{json.dumps(order)}\n" for order in orders)
        else:
            writer = csv.DictWriter(file, list(orders[0]))
            writer.writeheader()
            writer.writerows(orders)

"""Random sources, and each kind of fault planted in their tables."""

import random
import uuid
from dataclasses import dataclass
from datetime import datetime, timedelta

from tests.evidence.warehouse.world import DAY, World, day

FORMATS = ["csv", "csv", "tsv", "csv.gz", "ndjson", "json", "parquet"]
_WORDS = ["alder", "birch", "cedar", "élan", "fir, red", "gum", "hazel", "O'Neil", "ivy", "yew"]


@dataclass
class Source:
    chance: random.Random
    key: str | None
    money: str
    time: str
    label: str
    owner: str
    # A column that only the file has.
    unit: str
    types: dict
    rows: dict


def random_source(chance, keyed):
    pick = chance.choice
    source = Source(
        chance,
        key=pick(["id", "order_id", "Txn Ref", "eventId"]) if keyed else None,
        money=pick(["amount", "price", "Net Total", "value"]),
        time=pick(["ts", "created_at", "Event Time", "when"]),
        label=pick(["name", "city", "select"]),
        owner=pick(["user_id", "account_id"]),
        unit=pick(["currency", "region"]),
        types={},
        rows={},
    )
    ids = pick(["counting", "daily", "coded", "uuid"])
    makers = {
        source.money: (
            pick(["DOUBLE", "DECIMAL(12,2)", "REAL"]),
            lambda: chance.randint(101, 99999) / 100,
        ),
        source.label: ("TEXT", lambda: f"{pick(_WORDS)} {chance.randint(1, 30)}"),
        source.owner: ("INTEGER", lambda: chance.randint(1, owners)),
        "qty": ("INTEGER", lambda: chance.randint(1, 9)),
        "paid": ("BOOLEAN", lambda: chance.random() < 0.5),
        "note": ("TEXT", lambda: pick([None, None, "gift", "rush"])),
        "born": ("DATE", lambda: f"19{chance.randint(50, 99)}-0{chance.randint(1, 9)}-15"),
    }
    for optional in ("qty", "paid", "note", "born"):
        if chance.random() < 0.5:
            del makers[optional]
    owners, count, regular = pick([12, 5000]), chance.randint(30, 90), chance.random() < 0.3
    names = [*makers, source.time]
    chance.shuffle(names)
    for offset in pick([[0], [-1, 0], [-2, -1, 0, 1]]):
        seconds = range(0, 86400, 86400 // count) if regular else chance.sample(range(86400), count)
        rows = source.rows[offset] = []
        for n, second in enumerate(sorted(seconds)[:count]):
            row = {name: make() for name, (_, make) in makers.items()}
            row[source.time] = datetime.fromisoformat(day(offset)) + timedelta(seconds=second)
            key = {
                "counting": (offset + 2) * count + n + 1,
                "daily": n + 1,
                "coded": f"K{offset + 2}-{n:04}",
                "uuid": str(uuid.UUID(int=chance.getrandbits(128))),
            }[ids]
            row = ({source.key: key} if keyed else {}) | {name: row[name] for name in names}
            rows.append(row | {source.unit: pick(["USD", "USD", "EUR", "GBP"])})
    source.types = (
        {source.key: "BIGINT" if ids in ("counting", "daily") else "TEXT"} if keyed else {}
    )
    source.types |= {name: makers.get(name, ["TIMESTAMP"])[0] for name in names}
    return source


def _some(source, rows):
    return source.chance.sample(rows, source.chance.choice([1, 5, len(rows) // 2, len(rows)]))


def _alter(kind, column, change, choose=_some):
    def plant(source, rows):
        name, count = getattr(source, column), 0
        for row in choose(source, rows):
            count += change(row[name]) != row[name]
            row[name] = change(row[name])
        return [(kind, name, count)] if count else []

    return plant


def _all(source, rows):
    return rows


def _drop(column, lost):
    def plant(source, rows):
        name = column and getattr(source, column)
        kept = [row for n, row in enumerate(rows) if not lost(row.get(name), n)]
        count, rows[:] = len(rows) - len(kept), kept
        return [("missing_rows", name, count)]

    return plant


def _double(source, rows):
    copies = [dict(row) for row in _some(source, rows)]
    rows += copies
    return [("duplicate_rows", None, len(copies))]


def _invent(source, rows):
    for n, row in enumerate(rows[:4]):
        changes = {source.money: 2000.5 + n, source.label: f"ghost {n}", source.owner: 9000 + n}
        changes[source.time] = datetime.fromisoformat(DAY) + timedelta(seconds=40001 + n * 13)
        if source.key:
            changes[source.key] = type(row[source.key])(900000 + n)
        rows.append(row | changes)
    return [("extra_rows", None, 4)]


def _misalign(source, rows):
    name = source.key or source.owner
    values = [row[name] for row in rows]
    for row, value in zip(rows, values[1:] + values[:1], strict=True):
        row[name] = value
    return [
        ("misaligned", name, sum(row[name] != was for row, was in zip(rows, values, strict=True)))
    ]


def _merge(source, rows):
    for row in rows:
        row[source.label], row[source.money] = f"{row[source.label]};{row[source.money]}", None
    return [("schema_change", source.label, len(rows))]


PLANTS = {
    "by value": _drop("unit", lambda unit, n: unit == "EUR"),
    "by threshold": _drop("money", lambda money, n: money > 600),
    "after a line": _drop(None, lambda _, n: n >= 17),
    "extra": _invent,
    "doubled": _double,
    "truncated": _alter("truncated", "money", lambda money: float(int(money))),
    "text cut": _alter("truncated", "label", lambda label: label[:3]),
    "rounded": _alter("rounded", "money", lambda money: float(round(money)), _all),
    "in cents": _alter("scaled", "money", lambda money: float(round(money * 100))),
    "shifted": _alter("time_shift", "time", lambda time: time + timedelta(hours=8), _all),
    "shifted back": _alter("time_shift", "time", lambda time: time - timedelta(hours=5), _all),
    "nulled": _alter("nulled", "label", lambda label: None),
    "date nulled": _alter("nulled", "time", lambda time: None),
    "misaligned": _misalign,
    "changed": _alter("changed", "money", lambda money: round(money * 7.3 % 811 + 1003.07, 2)),
    "merged": _merge,
}


def planted(folder, seed, names):
    """The comparison of a random source with these faults, and the faults to expect."""
    chance = random.Random(f"{seed}{names}")
    source = random_source(chance, keyed=chance.random() < 0.65)
    world = World(folder, chance.choice(["sqlite", "sqlite", "duckdb"]))
    extension, loaded, expected = chance.choice(FORMATS), [], []
    for offset, rows in source.rows.items():
        if offset == 0 or seed % 3:
            world.file(rows, f"{day(offset)}.{extension}")
        copies = [dict(row) for row in rows]
        for name in names if offset == 0 else ():
            expected += PLANTS[name](source, copies)
        loaded += copies
    if chance.random() < 0.5:
        chance.shuffle(loaded)
    added = {"row_no": "INTEGER", "origin": "TEXT"} if chance.random() < 0.5 else {}
    loaded = [row | {"row_no": n + 1, "origin": "feed"} for n, row in enumerate(loaded)]
    world.source(loaded, columns=added | source.types)
    return world.compare(), expected

"""Files as people save them get the verdict of a clean one, or `unchecked` with the cause."""

import csv
import io
import json
import unicodedata
import zipfile
from datetime import timedelta

import duckdb
import pytest

from tests.evidence.warehouse.world import DAY, ORDERS, World, day, kinds, orders


def text(rows, delimiter=",", **spellings):
    out = io.StringIO()
    writer = csv.writer(out, delimiter=delimiter, lineterminator="\n")
    writer.writerow(rows[0])
    writer.writerows([spellings.get(name, str)(cell) for name, cell in row.items()] for row in rows)
    return out.getvalue()


def european(amount):
    return f"{amount:,.2f}".translate(str.maketrans(",.", ".,"))


def dated(layout, hours=0):
    return lambda rows: text(rows, placed_at=lambda t: f"{t + timedelta(hours=hours):{layout}}")


def as_json(shape):
    return lambda rows: json.dumps(shape(rows), default=str)


SAVED = {
    "bom and crlf": lambda rows: text(rows).replace("\n", "\r\n").encode("utf-8-sig"),
    "old mac": lambda rows: text(rows).replace("\n", "\r"),
    "utf-16": lambda rows: text(rows, "\t").encode("utf-16"),
    "utf-16 unmarked": lambda rows: text(rows).encode("utf-16-le"),
    "windows-1252": lambda rows: text(rows).encode("cp1252"),
    "decomposed": lambda rows: unicodedata.normalize("NFD", text(rows)),
    "decimal commas": lambda rows: text(rows, ";", amount=european),
    "dollar signs": lambda rows: text(rows, amount=lambda amount: f"${amount:,.3f}"),
    "header words": lambda rows: text(rows).replace("order_id,customer", " Order ID , CUSTOMER"),
    "title": lambda rows: "Orders export\nExported by:,finance\n\n" + text(rows),
    "blank rows": lambda rows: text(rows).replace("\n", "\n\n  \n,,,,\n", 3),
    "total row": lambda rows: text(rows) + f"Total,,{sum(r['amount'] for r in rows):.2f},,\n",
    "count of rows": lambda rows: text(rows) + "(40 rows)\n",
    "no header": lambda rows: text(rows).partition("\n")[2],
    "renamed": lambda rows: text(rows).replace("amount", "total").replace("placed_at", "ts"),
    "day first": dated("%d/%m/%Y %H:%M:%S"),
    "month first": dated("%m/%d/%Y %I:%M:%S %p"),
    "month name": dated("%d %b %Y %H:%M:%S"),
    "zulu": dated("%Y-%m-%dT%H:%M:%S.000Z"),
    "another zone": dated("%Y-%m-%dT%H:%M:%S+08:00", hours=8),
    "nested json": lambda rows: "\n".join(
        json.dumps({"order": row, "version": 2}, default=str) for row in rows
    ),
    "wrapped json": lambda rows: json.dumps({"count": 40, "orders": rows}, default=str),
    "json wrapped twice": as_json(lambda rows: {"links": [{}] * 50, "data": {"items": rows}}),
    "json by id": as_json(lambda rows: {row["order_id"]: row for row in rows}),
    "json by column": as_json(lambda rows: {name: [row[name] for row in rows] for name in ORDERS}),
    "json from pandas": as_json(
        lambda rows: {name: dict(enumerate(row[name] for row in rows)) for name in ORDERS}
    ),
    "json with a header": as_json(
        lambda rows: {"columns": [*rows[0]], "data": [[*row.values()] for row in rows]}
    ),
    "json in two spellings": as_json(
        lambda rows: [{name.upper(): cell for name, cell in rows[0].items()}, *rows[1:]]
    ),
}


@pytest.mark.parametrize("way", SAVED)
def test_however_a_file_is_saved_the_one_real_fault_is_all_that_is_found(world, way):
    rows = orders()
    saved = SAVED[way](rows)
    world.file(saved if isinstance(saved, bytes) else saved.encode())
    rows[7]["amount"] = float(int(rows[7]["amount"]))
    world.source(rows)
    result = world.compare()
    assert kinds(result) == [("truncated", "amount", 1)]
    assert (result["file_rows"], result["compared"]) == (40, list(ORDERS))
    assert "reason" not in result


def test_mere_representation_is_no_fault(each_engine):
    each_engine.file(
        b"id,price,paid,at,note,extra\n"
        b'1,1.50,true,2026-04-26T10:00:00Z,"two\r\nlines","{""b"": 1, ""a"": 2}"\n'
        b"2,0.3,FALSE,2026-04-26T14:00:00+02:00,,\n"
        b"3,N/A,yes,1777204800, padded ,\n"
    )
    columns = {"id": "INT", "price": "DOUBLE PRECISION", "paid": "INT", "at": "TIMESTAMP"}
    columns |= {"note": "TEXT", "extra": "TEXT"}
    rows = [
        (1, 1.5, 1, f"{DAY} 10:00:00", "two\nlines", '{"a":2,"b":1}'),
        (2, 0.1 + 0.2, 0, f"{DAY} 12:00:00", "", None),
        (3, None, 1, f"{DAY} 12:00:00", "padded", None),
    ]
    each_engine.source([dict(zip(columns, row, strict=True)) for row in rows], columns=columns)
    result = each_engine.compare()
    assert (result["status"], result["compared"]) == ("ok", list(columns))


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (text(orders(), ";", amount=lambda amount: "1,234"), "set decimal"),
        (text(orders(), amount=lambda amount: f"{amount} kg"), "amount"),
        (text(orders()) + "1,Smith, John,2.5,USD,2026-04-26\n", "row 42 has 6 fields"),
        (text(orders()) + '1,"Smith,2.5,USD,2026-04-26\n', "never closed"),
        ("", "is empty"),
        ("PAR1 and then nothing", "cannot read"),
        ('{"order_id": 1}\n{"order_id": ', "cannot read"),
    ],
    ids=["comma", "units", "ragged", "quote", "empty", "parquet", "json"],
)
def test_what_cannot_be_read_for_sure_is_unchecked_with_the_cause(world, content, cause):
    world.file(content.encode())
    world.source(orders())
    result = world.compare()
    assert result["status"] == "unchecked"
    assert cause in result["reason"]


def test_an_ambiguous_date_is_unchecked_until_the_settings_decide(world):
    world.file(b"id,due\n1,03/04/2026\n2,05/06/2026\n")
    rows = [{"id": 1, "due": "2026-04-03"}, {"id": 2, "due": "2026-06-05"}]
    world.source(
        [row | {"day": DAY} for row in rows], columns={"id": "INT", "day": "DATE", "due": "DATE"}
    )
    assert "set date_order" in world.compare()["reason"]
    world.options = {"tables": {"orders": {"date_order": "dmy"}}}
    assert world.compare()["status"] == "ok"


def test_the_parts_of_a_day_are_read_together_and_copies_are_not(world):
    rows = orders()
    world.file(rows[:10], f"{DAY}.csv")
    world.file([dict(reversed(row.items())) for row in rows[10:30]], f"{DAY}.part2.csv.gz")
    world.file(rows[30:], f"{DAY}_europe.parquet")
    for copy in (f"{DAY}_backup.csv", f"{DAY} (1).csv", f"{DAY}.csv.gz", f"{DAY}.csv.tmp"):
        world.file(rows[:10], copy)
    world.source(rows)
    result = world.compare()
    assert (result["status"], result["file_rows"], len(result["files"])) == ("ok", 40, 3)


def test_a_date_with_no_dashes_in_a_name_is_found(world):
    world.file(orders(), "orders_20260426.csv")
    world.source(orders())
    assert world.compare()["status"] == "ok"


def test_a_last_row_that_only_begins_like_a_total_is_a_row(world):
    world.file(b"supplier,amount\nShell,1.5\nBP,2.5\nTotal Energies,3.5\n")
    rows = [{"supplier": "Shell", "amount": 1.5}, {"supplier": "BP", "amount": 2.5}]
    world.source(rows, columns={"supplier": "TEXT", "amount": "REAL"})
    assert kinds(world.compare()) == [("missing_rows", None, 1)]


def test_the_file_pattern_is_a_setting(world):
    world.file(orders(), "2026/04/orders [eu]_26.csv")
    world.file(orders(5), "2026/04/orders [eu]_25.csv")
    world.source(orders())
    world.options = {"file_pattern": "{date:%Y/%m}/orders*_{date:%d}.csv"}
    assert world.compare()["status"] == "ok"


def test_files_may_lie_behind_an_fsspec_url(world):
    archive = world.folder / "bucket.zip"
    with zipfile.ZipFile(archive, "w") as bucket:
        bucket.writestr(f"orders/{DAY}.csv", text(orders()))
    world.source(orders()[:-9], file_dir=f"zip://orders::{archive}")
    assert kinds(world.compare()) == [("missing_rows", None, 9)]


@pytest.mark.parametrize(("loaded", "faults"), [(30, []), (24, [("missing_rows", None, 6)])])
def test_a_log_with_no_fields_is_compared_by_its_count(world, loaded, faults):
    lines = [f"someone signed in{', again' * (n % 3)}\n" for n in range(30)]
    world.file("".join(lines).encode(), f"{DAY}.log")
    rows = [{"day": on, "kind": "login"} for on in (day(-1), DAY) for _ in range(loaded)]
    world.source(rows, columns={"day": "TEXT", "kind": "TEXT"})
    result = world.compare()
    assert (kinds(result), result["compared"], result["table_rows"]) == (faults, [], loaded)


@pytest.mark.parametrize(
    "layout",
    [
        "{placed_at},250 INFO order={order_id} for {customer}: amount=${amount}",
        '10.0.0.1 [{placed_at:%d/%b/%Y:%H:%M:%S} +0000] "POST /pay" {order_id} {amount}',
    ],
    ids=["named values", "fixed places"],
)
def test_the_fields_of_a_log_are_compared_like_columns(world, layout):
    rows = orders()
    world.file("\n".join(map(layout.format_map, rows)).encode(), f"{DAY}.log")
    world.source([row | {"amount": int(row["amount"])} for row in rows[:30]] + rows[30:35] * 2)
    assert kinds(world.compare()) == [
        ("missing_rows", None, 5),
        ("truncated", "amount", 30),
        ("duplicate_rows", None, 5),
    ]


@pytest.mark.parametrize("flaw", ["", "  \r\n"], ids=["regular", "a late stray line"])
def test_a_large_file_is_explained_like_a_small_one(tmp_path, flaw):
    world = World(tmp_path, "duckdb")
    world.source([])
    made = f"""(SELECT n AS order_id, 'c' || n % 977 AS customer, n % 5000 + 0.25 AS amount,
        TIMESTAMP '{DAY}' + to_seconds(n * 7 % 86400) AS placed_at,
        if(n % 10 = 3, 'EUR', 'USD') AS currency FROM range(120000) AS numbers(n))"""
    path = tmp_path / "orders" / f"{DAY}.csv"
    world.sql(
        f"COPY {made} TO '{path}'; INSERT INTO orders SELECT order_id,"
        " if(order_id = 119998, NULL, customer), if(order_id % 2 = 0, trunc(amount), amount),"
        f" placed_at FROM {made} WHERE currency = 'USD';"
        f" INSERT INTO orders SELECT * EXCLUDE (currency) FROM {made} WHERE order_id % 10 = 4"
    )
    path.write_bytes(path.read_bytes() + flaw.encode())
    result = world.compare()
    assert kinds(result) == [
        ("missing_rows", "currency", 12000),
        ("nulled", "customer", 1),
        ("truncated", "amount", 48000),  # a row that was also loaded whole counts as repeated
        ("duplicate_rows", None, 12000),
    ]
    [(amount,)] = duckdb.connect(tmp_path / "w.db").sql("SELECT sum(amount) FROM orders").fetchall()
    assert result["table_totals"] == {"*": 120000, "amount": pytest.approx(amount, abs=0.01)}


def test_one_bad_byte_spoils_only_its_own_value(world):
    world.file(text(orders()).encode().replace(b"Al3", b"Al\xff3", 1))
    world.source(orders())
    result = world.compare()
    assert (result["faults"], result["inferred"]["encoding"]) == ([], "utf-8")
    assert result["reason"].startswith("1 value of customer could not be compared")


def test_an_accent_far_into_a_windows_file_is_still_read(tmp_path):
    world = World(tmp_path, "duckdb")
    world.source([], columns={"id": "INT", "name": "TEXT"})
    world.sql(
        "INSERT INTO orders SELECT n, if(n = 4999, 'Zoë', repeat('x', 999)) FROM range(5000) t(n)"
    )
    lines = "".join(f"{n},{'x' * 999}\n" for n in range(4999))
    world.file(f"id,name\n{lines}4999,Zoë\n".encode("cp1252"))
    assert world.compare()["status"] == "ok"


@pytest.mark.parametrize(
    ("extension", "content", "cause"),
    [
        ("xlsx", b"PK\x03\x04", "not a workbook"),
        ("csv", b"<html><h1>502 Bad Gateway</h1></html>", "a web page"),
        ("json", b'{"error": "rate limited"}', "none of the file's columns"),
        ("json", b'[{"order_id": 1}, {"ord', ".json: Malformed JSON at byte"),
    ],
)
def test_a_file_that_is_not_the_data_blames_no_loader(world, extension, content, cause):
    world.file(content, f"{DAY}.{extension}")
    world.source(orders())
    result = world.compare()
    assert result["status"] == "unchecked"
    assert cause in result["reason"]

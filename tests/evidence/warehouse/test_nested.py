"""Records within rows, and sheets within a workbook. The cases are model-written."""

from datetime import timedelta

import openpyxl
import pytest

from tests.evidence.warehouse.world import DAY, ORDERS, World, kinds, orders


@pytest.mark.parametrize(("suffix", "first"), [("parquet", 0), ("ndjson", 210)])
def test_a_flattened_field_is_compared_wherever_it_first_appears(world, suffix, first):
    rows = orders(first + 20)
    sent = [{"order_id": row["order_id"]} for row in rows]
    for record, row in zip(sent[first:], rows[first:], strict=True):
        record["refund"] = {"net": {"amount": row["amount"]}}
        row["refund__net__amount"] = row["amount"] * 100
    world.file(sent, f"{DAY}.{suffix}")
    world.source(rows, columns={"order_id": "INT", "refund__net__amount": "REAL"})
    assert kinds(world.compare()) == [("scaled", "refund__net__amount", 20)]


def test_structs_and_lists_are_compared_by_what_they_hold(tmp_path):
    world = World(tmp_path, "duckdb")
    sent = [
        {
            "order_id": row["order_id"],
            "buyer": {"name": row["customer"], "since": row["placed_at"]},
            "lines": [{"price": 2, "note": "v 1.0"}, {"price": 2.5}][: n % 3],
        }
        for n, row in enumerate(orders())
    ]
    columns = {
        "order_id": "BIGINT",
        "buyer": "STRUCT(name TEXT, since TIMESTAMP)",
        "lines": "STRUCT(price DOUBLE, note TEXT)[]",
    }
    world.source([], columns=columns)
    world.sql(f"INSERT INTO orders FROM '{world.file(sent, f'{DAY}.ndjson')}'")
    world.sql("UPDATE orders SET lines = lines[:1], buyer = {name: NULL, since: buyer.since}")
    assert kinds(world.compare()) == [("nulled", "buyer.name", 40), ("changed", "lines", 13)]


@pytest.mark.parametrize("each_engine", ["postgres"], indirect=True)
def test_an_array_is_the_files_list(each_engine):
    each_engine.file([{"id": n, "tags": ["a", f"b {n}"]} for n in range(5)], f"{DAY}.ndjson")
    rows = [{"id": n, "tags": f"{{a,b {n}}}"} for n in range(5)]
    each_engine.source(rows, columns={"id": "INT", "tags": "TEXT[]"})
    assert each_engine.compare()["status"] == "ok"


def test_sheets_with_one_header_are_one_file_and_an_extract_adds_nothing(world):
    rows = [row | {"took": f"{n:02}:05:00"} for n, row in enumerate(orders())]
    world.source(rows[:30], columns=ORDERS | {"took": "TEXT"})
    book = openpyxl.Workbook()
    for part in (range(3, 9), range(25), range(25, 40)):
        sheet = book.create_sheet()
        sheet.append([*ORDERS, "took"])
        sheet.append([None, None, "-"])
        for n in part:
            sheet.append([*(rows[n][name] for name in ORDERS), timedelta(hours=n, minutes=5)])
        sheet.append(["Total", None, sum(rows[n]["amount"] for n in part)])
    book.save(world.folder / "orders" / f"{DAY}.xlsx")
    assert kinds(world.compare()) == [("missing_rows", None, 10)]

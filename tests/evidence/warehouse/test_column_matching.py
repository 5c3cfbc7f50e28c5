"""A column that the loader renames is still compared, and one that it adds is not."""

import random
from datetime import timedelta

import pytest

from tests.evidence.warehouse.world import DAY, ORDERS, day, kinds, orders

NAMES = {"order_id": "reference", "customer": "client", "amount": "gross", "placed_at": "ts"}


def renamed(rows, names=NAMES):
    return [{names.get(name, name): cell for name, cell in row.items()} for row in rows]


def altered(rows, column, change):
    return [row | {column: change(row[column])} for row in rows]


@pytest.mark.parametrize(
    ("column", "damage", "kind"),
    [
        ("amount", lambda amount: round(amount * 100), "scaled"),
        ("amount", int, "truncated"),
        ("amount", lambda amount: None if amount > 900 else amount, "nulled"),
        ("customer", lambda customer: customer[:2], "truncated"),
        ("placed_at", lambda time: time + timedelta(hours=8), "time_shift"),
    ],
)
def test_a_column_both_renamed_and_damaged_is_still_compared(world, column, damage, kind):
    world.file(renamed(orders()))
    world.source(altered(orders(), column, damage))
    assert [found[:2] for found in kinds(world.compare())] == [(kind, column)]


def test_renamed_ids_on_the_wrong_rows_are_found(world):
    rows = orders()
    world.file(renamed(rows))
    world.source([row | {"order_id": rows[n - 1]["order_id"]} for n, row in enumerate(rows)])
    assert kinds(world.compare()) == [("misaligned", "order_id", 40)]


def test_a_measure_damaged_past_recognition_is_unchecked_until_it_is_known(world):
    world.file(renamed(orders()))
    world.source(orders(on=day(-1)) + altered(orders(), "amount", lambda amount: amount * 1.1))
    result = world.compare()
    assert result["status"] == "unchecked"
    assert "amount was not compared: it may come from gross" in result["reason"]
    world.options = {"tables": {"orders": {"columns": {"gross": "amount"}}}}
    assert kinds(world.compare()) == [("scaled", "amount", 40)]
    world.options = {}
    world.file(renamed(orders(on=day(-1))), f"{day(-1)}.csv")
    assert kinds(world.compare()) == [("scaled", "amount", 40)]


@pytest.mark.parametrize(("factor", "faults"), [(1, []), (100, [("scaled", "amount", 40)])])
def test_cents_named_as_such_are_to_become_dollars(world, factor, faults):
    in_cents = altered(orders(), "amount", lambda amount: round(amount * 100))
    world.file(renamed(in_cents, {"amount": "amount_cents"}))
    world.source(orders(on=day(-1)) + altered(orders(), "amount", lambda a: round(a * factor, 2)))
    assert kinds(world.compare()) == faults


def test_columns_that_the_loader_adds_are_not_taken_for_the_files(world):
    loaded = []
    for on in (day(-1), DAY):
        rows = orders(on=on)
        extras = ({"line": n + 1, "rate": 1 + n % 3 / 10} for n in range(40))
        world.file(list(map(dict.__or__, rows, extras)), f"{on}.csv")
        loaded += rows
    added = [
        row | {"seq": n + 1, "cur": "USD", "tax": round(row["amount"] * 0.2, 2)}
        for n, row in enumerate(loaded)
    ]
    world.source(added, columns=ORDERS | {"seq": "INT", "cur": "TEXT", "tax": "REAL"})
    result = world.compare()
    assert (result["status"], result["compared"]) == ("ok", list(ORDERS))


def test_a_renamed_column_is_found_however_the_table_is_ordered(each_engine):
    rows = [row | {"amount": n + 0.25} for n, row in enumerate(orders(2600))]
    each_engine.file(renamed(rows))
    late_first = random.Random(0).sample(rows[2000:], 600) + rows[:2000]
    each_engine.source(altered(late_first, "amount", int))
    assert kinds(each_engine.compare()) == [("truncated", "amount", 2600)]

"""What a load does to rows beyond its own day or keys. The cases are model-written."""

from datetime import timedelta

import pytest

from evidence.warehouse import day_boundary, row_pairing, sides
from tests.evidence.warehouse.world import DAY, ORDERS, day, kinds, orders

UNTIMED = {name: ORDERS[name] for name in ("order_id", "customer", "amount")}
KEYED = ORDERS | {"order_id": "BIGINT PRIMARY KEY"}
CREDITS = {"id": "INTEGER", "credit": "DOUBLE", "updated_at": "TIMESTAMP"}


def send(world, *days, named=0):
    for at, rows in enumerate(days, 1 - len(days)):
        world.file(rows, f"{day(at + named)}.csv")


def declare(world, mode, key="id"):
    world.options = {"tables": {"orders": {"mode": mode, "key": key}}}


def credits_of(keys, back=0):
    return [
        {
            "id": key,
            "credit": key * 7.25 + back + 1,
            "updated_at": f"{day(-back - key % 9 * (back > 5))} 10:{key % 60:02}:00",
        }
        for key in keys
    ]


OLD, UPDATES = credits_of(range(30), back=9), credits_of(range(4))
NOW = UPDATES + OLD[4:]


def test_a_second_copy_under_an_earlier_date_is_a_duplicate(world):
    send(world, orders(on=day(-1)), orders())
    copies = [row | {"placed_at": row["placed_at"] - timedelta(days=1)} for row in orders()[:9]]
    world.source(orders(on=day(-1)) + orders() + copies)
    assert kinds(world.compare()) == [("duplicate_rows", None, 9)]


def test_rows_that_recur_under_a_new_date_are_no_duplicates(world):
    before = [row | {"placed_at": row["placed_at"] - timedelta(days=1)} for row in orders()]
    send(world, before, orders())
    world.source(before + orders())
    assert world.compare()["status"] == "ok"


@pytest.mark.parametrize(("columns", "named"), [(ORDERS, 1), (UNTIMED | {"day": "DATE"}, 0)])
def test_a_table_that_each_load_replaces_has_lost_its_history(world, columns, named):
    send(world, orders(on=day(-1)), orders(), named=named)
    world.source([row | {"day": DAY} for row in orders()], columns=columns)
    assert kinds(world.compare(on=day(named))) == [("lost_history", None, 40)]


@pytest.mark.parametrize(("left", "faults"), [(0, [("lost_history", None, 40)]), (10, [])])
def test_the_day_before_is_a_fault_when_gone_and_a_note_when_short(world, left, faults):
    send(world, orders(on=day(-1)), orders())
    world.source(orders(on=day(-2)) + orders(on=day(-1))[:left] + orders())
    result = world.compare()
    assert kinds(result) == faults
    assert ("10 rows for the 40" in result["notes"][0]) == (not faults)


def test_a_new_state_of_the_same_primary_keys_loses_no_history(world):
    before = [row | {"placed_at": row["placed_at"] - timedelta(days=1)} for row in orders()]
    send(world, before, orders())
    world.source(orders(), columns=KEYED)
    assert world.compare()["status"] == "ok"


def test_files_that_each_hold_the_last_few_days_are_no_snapshots(world):
    rows = [row for back in range(4, -1, -1) for row in orders(10, day(-back))]
    send(world, rows[:40], rows[10:])
    world.source(rows)
    result = world.compare()
    assert (result["status"], result["inferred"]["mode"]) == ("ok", "upsert")


@pytest.mark.parametrize(
    ("table", "faults"),
    [
        (UPDATES, [("lost_history", None, 26)]),
        (
            [*NOW, {name: name for name in CREDITS}, *(row | {"id": None} for row in UPDATES)],
            [("extra_rows", None, 1), ("duplicate_rows", None, 4)],
        ),
    ],
)
def test_an_upsert_answers_for_rows_outside_the_days_keys(world, table, faults):
    send(world, OLD, UPDATES)
    world.source(table, columns=CREDITS)
    declare(world, "upsert")
    assert kinds(world.compare()) == faults


@pytest.fixture
def as_large(monkeypatch):
    for module in (day_boundary, row_pairing, sides):
        monkeypatch.setattr(module, "SMALL_ROWS", 5)


def test_rows_that_a_later_day_updated_are_not_lost_from_a_large_table(world, as_large):
    before = credits_of(range(10), back=1)
    send(world, before, UPDATES)
    world.source(UPDATES + before[4:], columns=CREDITS)
    result = world.compare(on=day(-1))
    assert (result["status"], result["faults"]) == ("unchecked", [])


def test_an_upsert_may_refuse_a_version_older_than_the_one_it_has(world, as_large):
    send(world, OLD, UPDATES + credits_of([9], back=40))
    world.source(NOW, columns=CREDITS)
    declare(world, "upsert")
    assert world.compare()["status"] == "ok"


def test_updates_that_were_not_applied_are_named(world):
    send(world, OLD, NOW)
    world.source(OLD, columns=CREDITS)
    result = world.compare()
    assert kinds(result) == [("changed", "credit", 4), ("changed", "updated_at", 4)]
    assert f"still as on {day(-1)}" in result["faults"][0]["explanation"]


def test_rows_that_a_taken_primary_key_kept_out_are_explained(world):
    send(world, UPDATES + credits_of([40]))
    world.source(OLD + credits_of([40]), columns=CREDITS | {"id": "INT PRIMARY KEY"})
    (fault,) = world.compare()["faults"]
    assert "their keys on other days" in fault["explanation"]


@pytest.mark.parametrize(
    ("name", "current", "ended", "is_kept"),
    [("valid_to", "2099-12-31", DAY, False), ("is_current", 1, 0, True)],
)
def test_a_history_keeps_the_versions_that_it_ends(world, name, current, ended, is_kept):
    send(world, OLD, NOW)
    rows = [row | {name: current} for row in NOW] + [r | {name: ended} for r in OLD[:4] * is_kept]
    world.source(rows, columns=CREDITS | {name: "TEXT"})
    result = world.compare()
    assert result["inferred"]["mode"] == "history"
    assert kinds(result) == ([] if is_kept else [("lost_history", None, 4)])


def test_rows_marked_as_deleted_are_no_surplus_in_a_snapshot(world):
    send(world, OLD, OLD[2:])
    rows = [row | {"_fivetran_deleted": str(row["id"] < 2)} for row in OLD]
    world.source(rows, columns=CREDITS | {"_fivetran_deleted": "BOOLEAN"})
    assert world.compare()["status"] == "ok"

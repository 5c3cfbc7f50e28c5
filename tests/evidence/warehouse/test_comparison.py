from datetime import UTC, datetime, timedelta

import pytest

from tests.evidence.warehouse.world import DAY, ORDERS, day, kinds, orders


def test_each_engine_names_the_lost_rows_and_the_cut_cents(each_engine):
    name, rows = 'Daily "Orders"; --', orders()
    each_engine.file(rows, source=name)
    kept = [row | {"amount": int(row["amount"])} for row in rows if row["currency"] != "EUR"]
    each_engine.source(orders(on=day(-1)) + kept, name=name)
    result = each_engine.compare(name)
    assert kinds(result) == [("missing_rows", "currency", 13), ("truncated", "amount", 27)]
    assert (result["file_rows"], result["table_rows"]) == (40, 27)
    assert result["table_totals"]["amount"] == pytest.approx(sum(row["amount"] for row in kept))
    assert result["inferred"]["key"] == ["order_id"]
    assert result["schema_note"] == "amounts in USD"


@pytest.mark.parametrize(
    ("lost", "column", "words"),
    [
        (lambda n, row: row["customer"] is None, "customer", "customer is empty"),
        (lambda n, row: row["amount"] < 0, "amount", "amount is negative"),
        (lambda n, row: "ë" in (row["customer"] or ""), "customer", "outside ASCII"),
        (lambda n, row: n >= 25, None, "after row 25"),
        (lambda n, row: n in (3, 17, 18, 29), None, "nothing in the file sets them apart"),
    ],
)
def test_what_separates_lost_rows_from_kept_ones_is_named(world, lost, column, words):
    rows = orders()
    for row in rows[2::9]:
        row["customer"] = None
    for row in rows[5::7]:
        row["amount"] *= -1
    world.file(rows)
    world.source([row for n, row in enumerate(rows) if not lost(n, row)])
    (fault,) = world.compare()["faults"]
    assert (fault["kind"], fault["column"]) == ("missing_rows", column)
    assert words in fault["explanation"]


def test_rows_with_no_key_are_compared_as_a_multiset(world):
    rows = [{"day": DAY, "shop": "ab"[n % 2], "price": 1.5 + n % 3} for n in range(30)]
    world.file(rows)
    world.source(rows[:-1], columns={"day": "TEXT", "shop": "TEXT", "price": "REAL"})
    assert kinds(world.compare()) == [("missing_rows", None, 1)]


def test_a_shift_on_every_day_is_one_fault_and_no_loss(world):
    loaded = []
    for offset in (-1, 0, 1):
        world.file(rows := orders(on=day(offset)), f"{day(offset)}.csv")
        loaded += [row | {"placed_at": row["placed_at"] + timedelta(hours=8)} for row in rows]
    world.source(loaded)
    result = world.compare()
    assert kinds(result) == [("time_shift", "placed_at", 40)]
    assert "8 hours late" in result["faults"][0]["explanation"]


def test_a_late_row_in_the_next_days_file_is_no_fault_on_either_day(world):
    today, tomorrow = orders(), orders(on=day(1))
    world.file(today[:-2])
    world.file(today[-2:] + tomorrow, f"{day(1)}.csv")
    world.source(today + tomorrow)
    for on, count in ((DAY, 38), (day(1), 42)):
        result = world.compare(on=on)
        assert (result["status"], result["table_rows"]) == ("ok", count)


def test_a_day_has_a_time_zone(world):
    loaded = orders(on=day(-1)) + orders() + orders(on=day(1))
    start = datetime.fromisoformat(DAY) - timedelta(hours=9)
    world.file([row for row in loaded if start <= row["placed_at"] < start + timedelta(days=1)])
    world.source(loaded)
    world.options = {"timezone": "Asia/Tokyo", "stored_timezone": "UTC"}
    assert world.compare()["status"] == "ok"


def test_an_equal_row_of_another_snapshot_does_not_hide_a_loss(world):
    stock = [{"sku": f"S{n}", "count": n % 7} for n in range(20)]
    world.file(stock)
    loaded = [row | {"day": day(-1)} for row in stock] + [row | {"day": DAY} for row in stock[:12]]
    world.source(loaded, columns={"day": "TEXT", "sku": "TEXT", "count": "INT"})
    assert kinds(world.compare()) == [("missing_rows", None, 8)]


def test_a_table_with_no_date_is_shared_out_among_its_files(world):
    columns = {name: ORDERS[name] for name in ("order_id", "amount")}
    world.file(orders())
    world.source(orders(on=day(-1)) + orders(), columns=columns)
    assert "set date_column" in world.compare()["reason"]
    world.file(orders(on=day(-1)), f"{day(-1)}.csv")
    assert world.compare()["status"] == "ok"


def test_a_stamp_of_loading_on_the_morning_after_still_finds_the_day(world):
    world.file(orders())
    loaded = [
        row | {"loaded_at": f"{day(offset + 1)} 02:00:00"}
        for offset in (-1, 0)
        for row in orders(on=day(offset))
    ]
    world.source(loaded, columns={"order_id": "INT", "amount": "REAL", "loaded_at": "TEXT"})
    assert world.compare()["status"] == "ok"


def test_a_load_retried_after_midnight_doubles_its_rows(world):
    world.file(orders())
    stamps = (f"{DAY} 23:30:00", f"{day(1)} 00:30:00")
    loaded = [row | {"loaded_at": stamp} for stamp in stamps for row in orders()]
    world.source(loaded, columns={"order_id": "INT", "amount": "REAL", "loaded_at": "TEXT"})
    assert kinds(world.compare()) == [("duplicate_rows", None, 40)]


def test_two_days_files_loaded_on_one_day_are_no_fault(world):
    world.file(orders())
    world.file(orders(on=day(-1)), f"{day(-1)}.csv")
    loaded = [row | {"loaded_at": f"{day(1)} 03:00:00"} for row in orders(on=day(-1)) + orders()]
    world.source(loaded, columns={"order_id": "INT", "amount": "REAL", "loaded_at": "TEXT"})
    assert world.compare()["status"] == "ok"


def test_rows_that_a_later_file_replaced_are_not_called_lost(world):
    rows = orders()
    refunds = [row | {"amount": 0} for row in rows[:8]]
    world.file(rows)
    world.file(refunds, f"{day(9)}.csv")
    world.source(refunds + rows[8:35])
    result = world.compare()
    assert kinds(result) == [("missing_rows", None, 5)]
    assert result["reason"].startswith("8 rows could not be compared")


def test_ids_that_start_again_each_day_replace_nothing(world):
    today, tomorrow = (
        [row | {"order_id": n} for n, row in enumerate(orders(on=on))] for on in (DAY, day(1))
    )
    world.file(today)
    world.file(tomorrow, f"{day(1)}.csv")
    world.source(today[:30] + tomorrow)
    assert kinds(world.compare()) == [("missing_rows", None, 10)]


def test_yesterdays_file_sent_again_is_not_the_days_file(world):
    for on in (day(-1), DAY):
        world.file(orders(on=day(-1)), f"{on}.csv")
    world.source(orders(on=day(-1)))
    assert kinds(world.compare()) == [("missing_file", None, 0)]


def test_one_lost_row_makes_no_threshold(world):
    world.file(orders())
    largest = max(orders(), key=lambda row: row["amount"])
    world.source([row for row in orders() if row != largest])
    assert kinds(world.compare()) == [("missing_rows", None, 1)]


@pytest.mark.parametrize(
    ("damage", "kind", "words"),
    [
        (lambda amount: 0, "changed", "became 0"),
        (lambda amount: int(amount) * 100, "scaled", "cut to whole numbers, then multiplied"),
    ],
)
def test_damage_that_resembles_another_is_told_apart(world, damage, kind, words):
    rows = [row | {"amount": row["amount"] % 9 + 1} for row in orders()]
    world.file(rows)
    world.source([row | {"amount": damage(row["amount"])} for row in rows])
    (fault,) = world.compare()["faults"]
    assert fault["kind"] == kind
    assert words in fault["explanation"]


def test_with_no_key_and_no_rare_value_intact_each_damage_is_named(world):
    rows = [
        {"day": DAY, "campaign": f"campaign {n // 4}", "spend": n * 7 + 0.75} for n in range(40)
    ]
    world.file(rows)
    damaged = [row | {"campaign": "campa", "spend": round(row["spend"])} for row in rows]
    world.source(damaged, columns={"day": "TEXT", "campaign": "TEXT", "spend": "REAL"})
    assert kinds(world.compare()) == [("truncated", "campaign", 40), ("rounded", "spend", 40)]


def test_a_renamed_column_that_the_loader_left_blank_is_a_schema_change(world):
    world.file([{"total" if k == "amount" else k: v for k, v in row.items()} for row in orders()])
    world.source(orders(on=day(-1)) + [row | {"amount": None} for row in orders()])
    assert kinds(world.compare()) == [("schema_change", "amount", 40)]


def test_whole_lines_in_one_column_are_a_schema_change(world):
    rows = [row | {"customer": "Al"} for row in orders()]
    lines = [";".join(map(str, row.values())) for row in rows]
    world.file("\n".join([";".join(rows[0]), *lines]).encode())
    world.source(orders(on=day(-1)) + [{"order_id": line} for line in lines])
    assert kinds(world.compare()) == [("schema_change", "order_id", 40)]


def test_a_day_with_no_file_is_a_fault(world):
    world.source(orders())
    result = world.compare()
    assert (kinds(result), result["table_rows"]) == ([("missing_file", None, 0)], 40)


def test_a_load_in_progress_is_not_called_a_loss(world):
    on = str(datetime.now(UTC).date() - timedelta(days=2))
    world.file(orders(on=on), f"{on}.csv")
    world.source(orders(on=on)[:25])
    assert kinds(world.compare(on=on)) == [("missing_rows", None, 15)]
    world.options = {"ready_after": "3d"}
    result = world.compare(on=on)
    assert result["status"] == "unchecked"
    assert "may run until" in result["reason"]


def test_two_faults_on_the_same_rows_are_both_named_with_no_key(world):
    rows = [{name: row[name] for name in ("customer", "amount", "placed_at")} for row in orders()]
    world.file(rows)
    damaged = [row | {"customer": None, "amount": round(row["amount"] * 100)} for row in rows]
    world.source(damaged, columns={name: ORDERS[name] for name in rows[0]})
    assert kinds(world.compare()) == [("nulled", "customer", 40), ("scaled", "amount", 40)]


def test_empty_cells_that_moved_with_the_others_are_not_called_emptied(world):
    rows = [row | {"customer": None} if n % 3 else row for n, row in enumerate(orders())]
    world.file(rows)
    moved = [row["customer"] for row in rows[1:] + rows[:1]]
    world.source([row | {"customer": name} for row, name in zip(rows, moved, strict=True)])
    assert kinds(world.compare()) == [("misaligned", "customer", 27)]


def test_amounts_that_stop_at_their_thousands_separator_are_explained(world):
    rows = [
        row | {"amount": f"{row['amount'] * 10 ** (n % 5):,.2f}"} for n, row in enumerate(orders())
    ]
    world.file(rows)
    world.source([row | {"amount": float(row["amount"].split(",")[0])} for row in rows])
    [found] = world.compare()["faults"]
    assert (found["kind"], found["rows"]) == ("truncated", sum("," in r["amount"] for r in rows))
    assert "cut at their thousands separator" in found["explanation"]


@pytest.mark.parametrize("is_declared", [True, False])
def test_a_unique_column_is_the_key_however_often_the_file_repeats_its_rows(
    each_engine, is_declared
):
    rows = orders(12)
    each_engine.file(rows * 2)
    key = "BIGINT" + " UNIQUE" * is_declared
    each_engine.source(rows, columns={"order_id": key, "amount": "REAL", "placed_at": "TIMESTAMP"})

    assert (each_engine.compare()["status"] == "ok") == is_declared


@pytest.mark.parametrize("lost", [0, 2])
def test_a_row_that_the_file_repeats_and_the_key_holds_once_is_not_lost(world, lost):
    rows = orders(12)
    world.file([*rows, rows[-1]])
    columns = {"order_id": "BIGINT PRIMARY KEY", "amount": "REAL", "placed_at": "TIMESTAMP"}
    world.source(rows[lost:], columns=columns)

    assert [(kind, count) for kind, _, count in kinds(world.compare())] == (
        [("missing_rows", lost)] if lost else []
    )

import json
import subprocess

import pytest
from click.testing import CliRunner

from cli.check import command
from tests.evidence.warehouse.test_incidents import shop
from tests.evidence.warehouse.world import DAY, orders
from testsupport.forks import TOCSIN


@pytest.fixture(autouse=True)
def _in_the_worlds_folder(world, monkeypatch, no_children):
    monkeypatch.chdir(world.folder)


def check(world, *arguments):
    return CliRunner().invoke(
        command, ["--warehouse", world.url, *arguments], catch_exceptions=False
    )


def test_a_clean_warehouse_exits_0_and_says_what_was_compared(world):
    shop(world)
    done = check(world)
    assert done.exit_code == 0
    assert "order_id, customer, amount and placed_at" in done.stdout


@pytest.mark.parametrize("more", [[], ["--stream", "--table", "DAILY", "--date", DAY]])
def test_a_fault_exits_1_with_the_json_of_the_contract(world, more):
    shop(world, loaded=[row for row in orders() if row["currency"] == "USD"])
    done = check(world, "--json", *more)
    (table,) = json.loads(done.stdout)["tables"]
    expected = {"table": "orders", "date": DAY, "loader": "load_orders", "status": "faulty"}
    assert table.items() >= (expected | {"file_rows": 40, "table_rows": 27}).items()
    assert (
        table["faults"][0].items()
        >= {"kind": "missing_rows", "column": "currency", "rows": 13}.items()
    )
    assert done.exit_code == 1
    assert ("data_blame" in done.stderr) == bool(more)


def test_a_wrong_derived_table_is_listed_under_its_job(world):
    shop(world, revenue=100)
    tables = json.loads(check(world, "--json").stdout)["tables"]
    assert [(t["table"], t["loader"], t["status"]) for t in tables] == [
        ("orders", "load_orders", "ok"),
        ("daily", "sum_revenue", "faulty"),
    ]


def test_a_source_that_cannot_be_checked_exits_2(world):
    shop(world)
    world.file(b"\x1f\x8b cut short")
    done = check(world, "--json")
    assert (done.exit_code, json.loads(done.stdout)["tables"][0]["status"]) == (2, "unchecked")


def test_a_misspelt_table_exits_2_with_the_nearest_name(world):
    shop(world)
    argv = [*TOCSIN, "check", "--warehouse", world.url, "--table=order"]
    done = subprocess.run(argv, capture_output=True, text=True, check=False)
    assert (done.returncode, done.stderr) == (
        2,
        "tocsin: the warehouse has no table order; did you mean orders?\n",
    )

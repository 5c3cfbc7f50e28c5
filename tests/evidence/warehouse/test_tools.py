"""The investigator's tools, and the processes that all warehouse jobs run in."""

import asyncio
import json

import psutil
import pytest

from domain.errors import SourceUnavailable
from evidence.warehouse.warehouses import Warehouses
from tests.evidence.warehouse.world import DAY, orders

FOREVER = "WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n) SELECT count(*) FROM n"


@pytest.fixture
def stocked(each_engine):
    each_engine.file(orders())
    each_engine.source(orders()[:30])
    return each_engine


def children():
    found = psutil.Process().children()
    return [
        c for c in found if c.status() != "zombie" and "evidence.warehouse.child" in c.cmdline()
    ]


def test_sql_gives_a_bounded_answer_in_bounded_time(stocked):
    stocked.options = {"query_rows": 5}
    lines = stocked.job("query", "SELECT order_id, placed_at FROM orders;")["result"].splitlines()
    assert (lines[0], len(lines)) == ("order_id | placed_at", 7)
    assert "first 5 rows" in lines[-1]
    assert not stocked.job("query", FOREVER, timeout=0.3)["bad_input"]
    for mistake in ("SELEKT 1", "SELECT price FROM orders"):
        assert stocked.job("query", mistake)["bad_input"], mistake


def test_sql_can_neither_write_nor_reach_a_file(stocked):
    private, written = stocked.folder / "private.csv", stocked.folder / "written"
    private.write_text("a\nprivate\n")
    for statement in (
        "DELETE FROM orders",
        "SELECT 1; DELETE FROM orders",
        "WITH gone AS (DELETE FROM orders RETURNING 1) SELECT * FROM gone",
        f"COPY orders TO '{written}'",
        f"ATTACH '{written}' AS other",
        f"VACUUM INTO '{written}'",
        f"SELECT * FROM read_csv('{private}')",
        "SELECT pg_read_file('PG_VERSION')",
        "SELECT set_config('statement_timeout', '0', false)",
    ):
        assert "error" in stocked.job("query", statement), statement
    assert stocked.job("query", "SELECT count(*) FROM orders")["result"].endswith("\n30")
    assert not written.exists()


def test_a_source_file_that_links_out_of_its_folder_is_not_shown(world):
    world.source(orders())
    (world.folder / "orders" / f"{DAY}.csv").symlink_to(world.file(orders(), source="private"))
    assert "outside the registered folder" in world.job("source_file", "orders", DAY, 1)["error"]
    assert "not a date" in world.job("source_file", "orders", f"../private/{DAY}", 1)["error"]


async def test_each_tool_answers_and_their_schemas_are_small(world):
    world.file(orders())
    world.source(orders()[:30])
    world.feeds("daily.revenue", "orders.amount", "SUM(amount)")
    warehouses = Warehouses(world.settings())
    tools = {tool.name: tool for tool in warehouses.tools({"labels": {}})}
    try:
        for name, arguments, expected in (
            ("sql", {"query": "SELECT count(*) FROM orders"}, "30"),
            ("describe_table", {}, "orders"),
            ("describe_table", {"table": "orders"}, "placed_at TIMESTAMP"),
            ("lineage", {"table": "orders"}, "daily.revenue <- orders.amount SUM(amount)"),
            ("source_file", {"table": "orders"}, "about 2 distinct, mostly USD | EUR"),
            ("source_file", {"table": "orders", "row": 40}, str(orders()[-1]["order_id"])),
            ("compare_source", {"table": "orders", "date": DAY}, "10 of 40 rows are missing"),
        ):
            assert expected in await tools[name].run(arguments)
        assert len(children()) == 1
    finally:
        await warehouses.aclose()
    assert not children()
    assert len(json.dumps([(t.name, t.description, t.parameters) for t in tools.values()])) < 1400


async def test_cancelling_a_job_kills_its_process(world):
    warehouses = Warehouses(world.settings())
    await warehouses.named(None).ask("query", "SELECT 1")
    (child,) = children()
    job = asyncio.create_task(warehouses.named(None).ask("query", FOREVER))
    await asyncio.sleep(0)
    job.cancel()
    await asyncio.wait([job])
    await asyncio.to_thread(child.wait, 30)
    await warehouses.aclose()


async def test_a_job_over_its_memory_ends_alone_and_says_so(world):
    world.options = {"memory_mb": 128, "query_timeout": 120}
    warehouses = Warehouses(world.settings())
    large = (
        "WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n LIMIT 40)"
        " SELECT randomblob(9000000) FROM n"
    )
    try:
        with pytest.raises(SourceUnavailable, match="over 128 MB"):
            await warehouses.named(None).ask("query", large)
        assert await warehouses.named(None).ask("query", "SELECT 7 AS n") == "n\n7"
    finally:
        await warehouses.aclose()


USERS = {"id": "INTEGER", "name": "TEXT", "password": "TEXT"}


def test_sql_reads_declared_tables_only(stocked):
    stocked.table("staff", USERS, [{"id": 1, "name": "Nobody", "password": "hunter22"}])
    for statement in (
        "SELECT name FROM staff",
        "SELECT (SELECT max(name) FROM STAFF) FROM orders",
        "SELECT customer FROM orders UNION ALL SELECT name FROM staff",
        "WITH staff AS (SELECT name FROM staff) SELECT * FROM staff",
        "SELECT name FROM staff, (WITH staff AS (SELECT 1 AS n) SELECT n FROM staff) AS inside",
        "SELECT * FROM query_table('staff')",
        "SELECT table_to_xml('staff', true, true, '')",
        "SELECT (1, 'Nobody', 'hunter22') IN staff",
        "SELECT name FROM sqlite_master",
        "SELECT table_name FROM information_schema.tables",
    ):
        assert "error" in stocked.job("query", statement), statement
    assert "staff" not in stocked.job("describe", None)["result"]
    assert "not a declared table; these are: orders" in stocked.job("describe", "staff")["error"]
    fair = (
        "WITH big AS (SELECT * FROM orders WHERE amount > 0)"
        " SELECT count(*) FROM big JOIN orders o ON o.order_id = big.order_id"
    )
    assert stocked.job("query", fair)["result"].endswith("\n30")


def test_a_secret_column_is_masked_however_it_is_asked_for(each_engine):
    rows = [{"id": n, "name": f"user{n}", "password": f"hunter{n}x"} for n in range(1, 9)]
    each_engine.source([*rows[:7], rows[7] | {"password": "hunter"}], "users", USERS)
    each_engine.file(rows, source="users")
    for job in (
        ("query", "SELECT * FROM users"),
        ("query", "SELECT lower(u.password) AS harmless FROM users u"),
        ("query", "SELECT name FROM users UNION ALL SELECT password FROM users"),
        ("source_file", "users", DAY, 1),
        ("source_file", "users", DAY, None),
        ("compare", "users", DAY),
    ):
        answer = str(each_engine.job(*job))
        assert ("hunter" in answer, "[masked]" in answer) == (False, True), answer
    guess = "SELECT count(*) FROM users WHERE password LIKE 'h%'"
    assert each_engine.job("query", guess)["result"].endswith("\n0")

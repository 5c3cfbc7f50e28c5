"""MariaDB on a real server, and Snowflake as fakesnow plays it."""

import itertools

import fakesnow
import openpyxl
import pytest

from tests.evidence.warehouse.test_incidents import gather
from tests.evidence.warehouse.world import DAY, ORDERS, World, day, kinds, orders
from testsupport import mariadb

pytestmark = pytest.mark.usefixtures("no_children")
_databases = itertools.count()


@pytest.fixture(scope="module")
def port():
    with mariadb.mariadb_server() as port:
        yield port


@pytest.fixture(params=["mysql", "snowflake"])
def remote(request, tmp_path):
    name = f"TEST{next(_databases)}"
    if request.param == "snowflake":
        with fakesnow.patch():
            yield World(tmp_path, f"snowflake://tocsin@account/{name}")
        return
    port = request.getfixturevalue("port")
    with mariadb.connect(port) as db:
        db.cursor().execute(f"CREATE DATABASE {name} CHARACTER SET utf8mb4")
    yield World(tmp_path, f"mysql://root@127.0.0.1:{port}/{name}")


def test_a_faithful_load_is_ok(remote):
    remote.file(orders())
    remote.source(orders() + orders(on=day(-1)))
    result = remote.compare()
    assert (result["status"], result["table_rows"], len(result["compared"])) == ("ok", 40, 4)


@pytest.mark.parametrize("remote", ["mysql"], indirect=True)
def test_a_unique_column_holds_a_repeated_row_once(remote):
    remote.file(orders(12) * 2)
    remote.source(orders(12), columns=ORDERS | {"order_id": "BIGINT UNIQUE"})
    assert remote.compare()["status"] == "ok"


async def test_a_loss_is_followed_to_the_figure(remote):
    days = {day(-back): orders(on=day(-back)) for back in range(1, 6)} | {DAY: orders()[:10]}
    remote.file(orders())
    remote.source([row for rows in days.values() for row in rows])
    totals = [{"day": on, "revenue": sum(r["amount"] for r in rows)} for on, rows in days.items()]
    remote.table("daily", {"day": "DATE", "revenue": "DOUBLE PRECISION"}, totals)
    remote.feeds("daily.revenue", "orders.amount", "SUM(COALESCE(amount, 0))")

    found = {f["id"]: f for f in (await gather(remote.settings(), table="daily"))["findings"]}

    assert found["data:cause"]["conclusive"]
    assert found["data:cause"]["claim"]["component"] == "load_orders"
    assert "Adds up from its inputs: daily.revenue" in found["data:clean"]["summary"]


@pytest.mark.parametrize(
    "sql", ["DELETE FROM orders", "SELECT 1; DROP TABLE orders", "SELECT load_file('absent')"]
)
def test_the_investigator_can_only_read_tables(remote, sql):
    remote.source(orders())
    assert remote.job("query", sql)["bad_input"]
    quote = "`" if remote.engine.startswith("mysql") else '"'
    assert "40" in remote.job("query", f"SELECT count(*) FROM {quote}orders{quote}")["result"]


def test_a_workbook_is_compared_as_its_cells(world):
    book = openpyxl.Workbook()
    for row in [list(ORDERS), *([row[name] for name in ORDERS] for row in orders())]:
        book.active.append(row)
    world.source(orders()[:30])
    book.save(world.folder / "orders" / f"{DAY}.xlsx")
    assert [(kind, rows) for kind, _, rows in kinds(world.compare())] == [("missing_rows", 10)]

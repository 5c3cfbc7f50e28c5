"""A real dbt-duckdb project, from its artifacts through the webhook's reader to a report."""

import json
import os
import shutil
import subprocess
from pathlib import Path

import pytest

from cli.local.children import CannotStart
from graphs.summary import from_findings
from tests.api.senders.bodies import batch
from tests.evidence.support import context_for, gathered, subject
from tests.evidence.warehouse.world import DAY, ORDERS, World, day, orders
from testsupport import separate
from testsupport.waiting import missing

pytestmark = pytest.mark.usefixtures("no_children")
EARLIER = [row for back in range(1, 8) for row in orders(on=day(-back))]


def dbt(world, *arguments):
    try:
        command = [separate.dbt(), *arguments]
    except CannotStart as error:
        missing(str(error))
    environment = os.environ | {"DO_NOT_TRACK": "1"}
    subprocess.run(command, cwd=world.folder, env=environment, capture_output=True, timeout=150)


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    world = World(tmp_path_factory.mktemp("dbt"), "duckdb")
    shutil.copytree(Path(__file__).with_name("dbt_project"), world.folder, dirs_exist_ok=True)
    world.file(orders())
    world.table("orders", ORDERS, EARLIER + orders())
    dbt(world, "build")
    return world.folder


@pytest.fixture
def shop(built, tmp_path):
    shutil.copytree(built, tmp_path, dirs_exist_ok=True)
    world = World(tmp_path, "duckdb")
    world.options = {"dbt_manifest": str(tmp_path / "target" / "manifest.json")}
    return world


async def report_on(world, title="Revenue is off", description="", **labels):
    context = context_for({"warehouses": {"main": {"url": world.url, **world.options}}})
    about = subject(labels | {"date": DAY}) | {"title": title, "description": description}
    state = await gathered(about, context)
    await context.sources.aclose()
    return from_findings(state, context.settings) | {"gaps": state["unchecked"]}


def firing(world, artifact):
    alerts = batch("dbt", json.loads((world.folder / "target" / artifact).read_text())).alerts
    return {alert["title"]: alert for alert in alerts if alert["status"] == "firing"}


async def test_a_healthy_project_is_checked_from_its_files_and_seeds_to_its_last_model(shop):
    report = await report_on(shop, table="daily", field="revenue")
    assert (report["diagnosis"], report["gaps"]) == (None, [])
    assert "orders (40 rows)" in report["summary"]
    assert "blocked (2 rows)" in report["summary"]
    assert "stg_orders.net and daily.revenue" in report["summary"]
    assert firing(shop, "run_results.json") == {}


def test_lineage_knows_the_columns_through_ctes_and_an_ephemeral_model(shop):
    edges = shop.job("plan", "daily", "revenue", DAY, None)["result"]["edges"]
    read = {f"{edge['source_table']}.{edge['source_field']}" for edge in edges}
    assert read == {
        *("stg_orders.net", "orders.amount"),
        *("stg_orders.customer", "orders.customer", "blocked.customer"),
    }


@pytest.mark.parametrize("table", ["stg_orders", "daily"])
async def test_the_first_model_that_is_wrong_is_blamed(shop, table):
    shop.sql(f"UPDATE daily SET revenue = revenue * 3 WHERE day = '{DAY}'")
    if table == "stg_orders":
        shop.sql(f"UPDATE stg_orders SET net = net * 3 WHERE placed_at >= '{DAY}'")
    report = await report_on(shop, table="daily", field="revenue")
    assert (report["diagnosis"]["component"], report["basis"]) == (table, "proved")


async def test_an_incremental_model_is_not_called_clean(shop):
    manifest = json.loads((path := Path(shop.options["dbt_manifest"])).read_text())
    manifest["nodes"]["model.shop.daily"]["compiled_code"] += " having day > (from daily select 1)"
    path.write_text(json.dumps(manifest))
    shop.sql("UPDATE daily SET revenue = revenue + 7")
    report = await report_on(shop, table="daily", field="revenue")
    assert report["diagnosis"] is None
    assert "incremental" in report["gaps"][0]["reason"]


async def test_a_failed_unique_test_leads_to_the_loader_that_ran_twice(shop):
    shop.table("orders", ORDERS, orders())
    dbt(shop, "build")
    (alert,) = firing(shop, "run_results.json").values()
    assert alert["title"] == "dbt test failed: unique_stg_orders_order_id"

    report = await report_on(shop, alert["title"], **alert["labels"])

    assert (report["diagnosis"]["component"], report["basis"]) == ("sftp_sync", "proved")
    assert "stg_orders.order_id has 40 values more than once" in report["summary"]


async def test_a_stale_source_names_its_feed(shop):
    shop.file(orders(on=day(-1)), f"{day(-1)}.csv")
    dbt(shop, "source", "freshness")
    (alert,) = firing(shop, "sources.json").values()
    report = await report_on(shop, alert["title"], **alert["labels"])
    assert (report["diagnosis"]["component"], report["diagnosis"]["kind"]) == ("sftp_sync", "stale")


async def test_a_model_that_cannot_be_built_is_told_with_its_error(shop):
    (shop.folder / "models" / "daily.sql").write_text("select nett from {{ ref('stg_orders') }}")
    dbt(shop, "run")
    alert = firing(shop, "run_results.json")["dbt model failed: daily"]
    report = await report_on(shop, alert["title"], alert["description"], **alert["labels"])
    assert (report["diagnosis"]["component"], report["diagnosis"]["kind"]) == ("daily", "job")
    assert "nett" in report["summary"]

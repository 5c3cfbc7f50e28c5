"""The subgraph, from an alert's labels to findings."""

import json
import subprocess
import sys

import pytest

from domain.clock import stamp
from evidence.sources import Sources
from graphs.context import GatherContext
from graphs.gather.data import flow
from infra.settings import settings_from
from tests.evidence.warehouse.world import DAY, day, orders

pytestmark = pytest.mark.usefixtures("no_children")

DAILY = {"day": "DATE", "revenue": "DOUBLE PRECISION"}


async def gather(settings, **labels):
    sources = Sources(settings)
    subject = {"title": "Revenue is down", "labels": labels, "started_at": stamp(), "asked": False}
    try:
        context = GatherContext(settings, sources, lambda kind, fields: None)
        return await flow.graph.ainvoke({"subject": subject}, context=context)
    finally:
        await sources.aclose()


def shop(world, file=None, loaded=None, revenue=None):
    """Ten days of orders, summed into daily.revenue through a staging table."""
    file = orders() if file is None else file
    days = {day(-back): orders(on=day(-back)) for back in range(1, 10)}
    days[DAY] = file if loaded is None else loaded
    world.file(file)
    world.source([row for rows in days.values() for row in rows])
    world.sql("CREATE VIEW staged AS SELECT placed_at, amount AS net FROM orders")
    totals = {on: sum(row["amount"] for row in rows) for on, rows in days.items()}
    totals[DAY] = revenue or totals[DAY]
    world.table("daily", DAILY, [{"day": on, "revenue": total} for on, total in totals.items()])
    world.feeds("daily.revenue", "staged.net", "SUM(net)", "sum_revenue")
    world.feeds("staged.net", "orders.amount", "amount", "stage")


async def test_the_effect_is_followed_through_any_depth_and_round_a_cycle(each_engine):
    shop(each_engine, loaded=orders()[:10])
    each_engine.feeds("orders.customer", "daily.revenue", "lookup")
    each_engine.feeds("daily.day", "orders.customer", "lookup")
    result = await gather(each_engine.settings(), table="daily", field="revenue")
    cause = result["findings"][0]
    assert cause["conclusive"]
    assert cause["data"]["effect"] == pytest.approx(-sum(row["amount"] for row in orders()[10:]))
    assert each_engine.job("plan", "daily", None, DAY, None)["result"]["sources"] == ["orders"]


async def test_a_short_file_loaded_faithfully_is_the_suppliers_fault(world):
    shop(world, file=orders()[:8])
    cause = (await gather(world.settings(), table="daily"))["findings"][0]
    assert cause["conclusive"]
    assert "the supplier's file is short: 8 rows against a usual 40" in cause["summary"]


async def test_a_wrong_total_over_clean_sources_is_its_jobs_fault(world):
    shop(world, revenue=100)
    cause = (await gather(world.settings(), table="daily"))["findings"][0]
    assert cause["conclusive"]
    assert "the job sum_revenue got daily wrong" in cause["summary"]


async def test_a_job_that_never_followed_its_formula_is_not_blamed(world):
    shop(world)
    world.sql("UPDATE daily SET revenue = revenue * 0.8")
    result = await gather(world.settings(), table="daily")
    assert not any(finding["kind"] == "fault" for finding in result["findings"])
    assert "does more than lineage says" in result["unchecked"][0]["reason"]


async def test_a_fault_that_cannot_account_for_the_drop_is_not_conclusive(world):
    file = [row | {"amount": 1.5} for row in orders()]
    shop(world, file=file, loaded=[row | {"customer": None} for row in file])
    findings = (await gather(world.settings(), table="daily"))["findings"]
    assert "not shown to be the cause" in findings[0]["summary"]
    assert not any(finding["conclusive"] for finding in findings)


async def test_findings_stay_short_however_many_sources_are_faulty(world):
    for number in range(7):
        world.file(orders(), source=f"shop{number}")
        loaded = [row | {"amount": 1, "customer": None} for row in orders()[:20]]
        world.source(loaded, name=f"shop{number}", note="A long note. " * 500)
    findings = (await gather(world.settings(), table="*"))["findings"]
    assert sum(len(finding["summary"]) for finding in findings) < 2200


async def test_with_no_warehouse_the_table_is_unchecked():
    result = await gather(settings_from({}), table="daily")
    assert "no warehouse is configured" in result["unchecked"][0]["reason"]


def test_lineage_may_come_from_a_dbt_manifest_and_the_settings(world):
    shop(world)
    world.sql("DROP TABLE _field_lineage")
    source = {"resource_type": "source", "name": "raw", "identifier": "orders", "schema": "main"}
    model = {"resource_type": "model", "name": "staged", "depends_on": {"nodes": ["source.raw"]}}
    manifest = {"nodes": {"model.staged": model}, "sources": {"source.raw": source}}
    (world.folder / "manifest.json").write_text(json.dumps(manifest))
    world.options = {
        "dbt_manifest": "manifest.json",
        "lineage": [{"target_table": "daily", "source_table": "staged"}],
    }
    assert world.job("plan", "daily", "revenue", DAY, None)["result"]["sources"] == ["orders"]


def test_a_worker_loads_no_database_driver():
    code = (
        "import sys, graphs.gather.data; print({'duckdb', 'pyarrow', 'psycopg'} & {*sys.modules})"
    )
    assert subprocess.check_output([sys.executable, "-P", "-c", code], text=True) == "set()\n"

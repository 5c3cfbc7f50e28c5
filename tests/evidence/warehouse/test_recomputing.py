"""Derived tables that do not have a row for each day. The cases are model-written."""

import json

import pytest

from tests.evidence.warehouse.world import DAY, day, orders

MONTHLY = "SELECT date(placed_at, 'start of month') AS month, {} AS net FROM orders GROUP BY 1"
RATE = "SELECT date(placed_at) AS day, {} / sum(amount) / 200 AS net FROM orders GROUP BY 1"


@pytest.fixture
def shop(world):
    world.source([row for back in range(3) for row in orders(5, day(-back))])
    return world


def verdicts(world):
    plan = world.job("plan", "figures", None, DAY, None)["result"]
    return [found["verdict"] for found in world.job("recompute", plan)["result"]]


def build(world, sql, total):
    model = {"resource_type": "model", "name": "figures", "depends_on": {"nodes": ["orders"]}}
    nodes = {
        "figures": model | {"compiled_code": sql.format("sum(amount)")},
        "orders": {"resource_type": "source", "name": "orders"},
    }
    (manifest := world.folder / "manifest.json").write_text(json.dumps({"nodes": nodes}))
    world.options = {"dbt_manifest": str(manifest)}
    world.sql(f"CREATE TABLE figures AS {sql.format(total)}")


@pytest.mark.parametrize(
    ("sql", "factor", "verdict"),
    [(MONTHLY, 1, "agrees"), (MONTHLY, 3, "differs"), (RATE, 3, "differs")],
    ids=["monthly", "monthly tripled", "rate tripled"],
)
def test_a_model_is_recomputed_whatever_its_grain_or_size(shop, sql, factor, verdict):
    build(shop, sql, f"{factor} * sum(amount)")
    assert verdicts(shop) == [verdict]


def test_a_model_is_not_blamed_for_rows_that_came_after_it_was_built(shop):
    build(shop, MONTHLY, "sum(amount)")
    shop.source(orders(5, day(1)))
    assert verdicts(shop) == ["unknown"]


@pytest.mark.parametrize("dated", ["2026-04-01", DAY])
def test_a_months_total_is_not_held_against_a_days(shop, dated):
    shop.sql(f"CREATE TABLE figures AS SELECT '{dated}' AS month, sum(amount) AS net FROM orders")
    shop.feeds("figures.net", "orders.amount", "SUM(amount)")
    assert verdicts(shop) == ["unknown"]

"""Data incidents and schedules, through the API and two real workers."""

import os
import time
from contextlib import aclosing, suppress
from datetime import UTC, datetime, timedelta

import pytest

from cli.samples.warehouse import build
from domain.clock import stamp
from infra.settings import settings_from
from infra.store.database import Database
from infra.store.schedules import Schedules
from tests.evidence.warehouse.world import World, orders
from testsupport.model_server import ModelServer
from testsupport.stack import RedisServer, Stack
from testsupport.waiting import wait_for

LEASE = 3
# The latest firing is 12 hours back, and the next is as far off.
FIRING = datetime.now(UTC).replace(minute=0, second=0, microsecond=0) - timedelta(hours=12)
CHECKED = str(FIRING.date() - timedelta(days=1))
CRON = {"cron": f"0 {FIRING.hour} * * *"}
SCHEDULES = {
    "faulty": CRON | {"warehouse": "shop", "table": "orders"},
    "clean": CRON | {"warehouse": "shop", "table": "refunds"},
    "unreadable": CRON | {"warehouse": "gone"},
    "new": CRON | {"warehouse": "shop"},
}


@pytest.fixture(scope="module")
def tocsin(tmp_path_factory):
    folder = tmp_path_factory.mktemp("tocsin")
    shop = World(tmp_path_factory.mktemp("shop"))
    for table, loaded in (("orders", 30), ("refunds", 40)):
        shop.file(orders(on=CHECKED), f"{CHECKED}.csv", table)
        shop.source(orders(on=CHECKED)[:loaded], table)
    warehouses = {
        "main": {"url": "sqlite:///warehouse.db"},
        "shop": {"url": shop.url, "ready_after": 0},
        "gone": {"url": "sqlite:///gone.db"},
    }
    with ModelServer() as models, Stack(folder) as stack:
        stack.models, stack.demo, stack.redis = models, build(folder), RedisServer(folder)
        # These were known before their latest firing, and a worker died in one of them.
        for name in ("faulty", "clean", "unreadable"):
            stack.redis.client.hset(f"tocsin:schedule:{name}", "done", 0)
        dead = {"holder": "dead", "held_until": round((time.time() + LEASE) * 1000)}
        stack.redis.client.hset("tocsin:schedule:clean", mapping=dead)
        settings = {"warehouses": warehouses, "schedules": SCHEDULES, "models": models.models()}
        yield stack.start(settings | {"workers": {"lease": LEASE}}, workers=2)


def test_the_demo_is_proved_at_no_tokens_though_a_comparison_outlasts_the_lease(tocsin):
    file = tocsin.folder / "sources" / "app" / f"{tocsin.demo['labels']['date']}.ndjson"
    aside = file.rename(tocsin.folder / "aside")
    # A pipe in the file's place holds the comparison up for as long as it is open.
    os.mkfifo(file)
    incident_id = tocsin.open(**tocsin.demo)

    def being_read():
        with suppress(OSError):
            return os.open(file, os.O_WRONLY | os.O_NONBLOCK)

    pipe = wait_for(being_read, "the comparison")
    fence = tocsin.redis.client.hget(f"tocsin:incident:{incident_id}", "fence")
    time.sleep(LEASE * 1.5)
    assert tocsin.get(incident_id)["status"] == "running"
    aside.replace(file)
    os.close(pipe)

    incident = tocsin.settled(incident_id)
    assert tocsin.redis.client.hget(f"tocsin:incident:{incident_id}", "fence") == fence
    report, day = incident["report"], incident["labels"]["date"]
    assert report["summary"].startswith(f"Revenue for {day} is 64% below its usual level because")
    for words in ("load_marketplace_orders", "EUR", "load_app_orders", "decimals"):
        assert words in report["summary"]
    assert (report["basis"], report["unchecked"]) == ("proved", [])
    assert (incident["route"], incident["usage"]["input_tokens"]) == ("none", 0)
    assert not any(incident["title"] in request.text for request in tocsin.models.requests)

    cause, lost, cut, figure, clean = incident["findings"]
    assert cause["data"]["effect"] == pytest.approx(lost["data"]["effect"] + cut["data"]["effect"])
    assert "already converted" in lost["summary"]
    assert len(figure["data"]["series"]) == 31
    assert [found["table"] for found in clean["data"]["sources"]] == ["web_orders", "store_orders"]


def test_each_schedule_fires_once_and_only_a_fault_opens_an_incident(tocsin):
    def fired():
        found = {item["name"]: item for item in tocsin.http.get("/v1/schedules").json()["items"]}
        return all(found[name]["firings"] for name in SCHEDULES if name != "new") and found

    schedules = wait_for(fired, "the firings")
    [faulty], [clean], [unreadable], [] = (schedules[name]["firings"] for name in SCHEDULES)
    assert schedules["new"]["next_at"] == stamp(FIRING + timedelta(days=1))
    assert (clean["at"], clean["status"], clean["incidents"]) == (stamp(FIRING), "ok", [])
    assert clean["tables"] == [
        {"warehouse": "shop", "table": "refunds", "date": CHECKED, "status": "ok"}
    ]
    assert (unreadable["status"], unreadable["incidents"]) == ("unchecked", [])
    assert "no database file" in unreadable["summary"]

    [incident_id] = faulty["incidents"]
    incident = tocsin.settled(incident_id)
    assert (incident["alert_count"], incident["repeats"]) == (1, 0)
    assert "load_orders left out 10 of 40 rows" in incident["report"]["summary"]
    listed = tocsin.http.get("/v1/incidents", params={"label": "warehouse=shop"}).json()["items"]
    assert [found["id"] for found in listed] == [incident_id]


async def test_a_worker_that_lost_a_firing_cannot_record_it(tocsin):
    async with aclosing(Database(settings_from({"redis_url": tocsin.redis.url}))) as database:
        store = Schedules(database)
        await store.hold("hourly", 1, "frozen", 0)
        assert await store.hold("hourly", 2, "frozen", 0)
        assert await store.hold("hourly", 2, "heir", 60)
        assert not await store.hold("hourly", 2, "rival", 60)
        for holder in ("frozen", "heir"):
            await store.finish("hourly", 2, holder, {"by": holder})
        assert await store.outcomes("hourly") == [{"by": "heir"}]
        assert not await store.hold("hourly", 2, "late", 60)

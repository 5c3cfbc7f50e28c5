"""Scheduled checks on a real Redis. Each keeper stands for one worker."""

import asyncio
from contextlib import aclosing, asynccontextmanager
from datetime import UTC, datetime, timedelta
from types import SimpleNamespace

import pytest

from infra.local.redis import local_redis
from infra.store.database import Database
from infra.store.schedules import Schedules
from tests.support.waiting import program
from tests.warehouse.world import orders
from workers import schedules

# The latest firing is 12 hours back, and the next is as far off.
FIRING = datetime.now(UTC).replace(minute=0, second=0, microsecond=0) - timedelta(hours=12)
CHECKED = str(FIRING.date() - timedelta(days=1))


@pytest.fixture
async def service(world, tmp_path):
    program("redis-server", install="apt-get install redis-server")
    world.file(orders(on=CHECKED), f"{CHECKED}.csv")
    world.options = {"ready_after": 0}
    with local_redis(tmp_path / "redis") as redis:
        schedule = {"morning": {"cron": f"0 {FIRING.hour} * * *"}}
        settings = world.settings(redis_url=redis.url, schedules=schedule, workers={"lease": 1})
        async with aclosing(Database(settings)) as database:
            store = Schedules(database)
            # The schedule was known before its latest firing.
            await store.hold("morning", 0, "earlier", 1)
            yield SimpleNamespace(settings=settings, database=database, store=store)


@pytest.fixture
def opened(monkeypatch):
    alerts = []

    async def take_alerts(service, taken, origin):
        alerts.extend(taken)
        return ["incident"] * len(taken)

    monkeypatch.setattr(schedules, "take_alerts", take_alerts)
    return alerts


@asynccontextmanager
async def keepers(service, count):
    tasks = [asyncio.create_task(schedules.keep_schedules(service)) for _ in range(count)]
    try:
        yield
    finally:
        for task in tasks:
            task.cancel()
        await asyncio.wait(tasks)


async def outcomes(service):
    async with asyncio.timeout(60):
        while not (found := await service.store.outcomes("morning")):
            await asyncio.sleep(0.05)
    return found


async def test_three_workers_open_one_incident_for_a_fault(world, service, opened):
    world.source(orders(on=CHECKED)[:30])
    async with keepers(service, 3):
        (outcome,) = await outcomes(service)
    assert (outcome["status"], outcome["incidents"]) == ("faulty", ["incident"])
    assert [(a["labels"]["table"], a["labels"]["date"]) for a in opened] == [("orders", CHECKED)]
    assert not await service.store.hold("morning", round(FIRING.timestamp() * 1000), "late", 1)


async def test_a_dead_workers_firing_is_taken_over_and_the_all_clear_recorded(
    world, service, opened
):
    world.source(orders(on=CHECKED))
    firing = round(FIRING.timestamp() * 1000)
    assert await service.store.hold("morning", firing, "dead", 1)
    assert not await service.store.hold("morning", firing, "rival", 1)
    async with keepers(service, 1):
        await outcomes(service)
    await service.store.finish("morning", firing, "dead", {"status": "stale"})
    assert [outcome["status"] for outcome in await outcomes(service)] == ["ok"]
    assert not opened


async def test_a_warehouse_that_cannot_be_opened_is_no_all_clear(world, service, opened):
    (world.folder / "w.db").unlink()
    async with keepers(service, 1):
        (outcome,) = await outcomes(service)
    assert outcome["status"] == "unchecked"
    assert "no database file" in outcome["summary"]


async def test_a_new_schedule_waits_for_its_next_firing(service):
    assert not await service.store.hold("new", 1000, "worker", 1)
    assert await service.store.hold("new", 2000, "worker", 1)

"""The outbox's races, played one step at a time on a real Redis."""

import asyncio
from dataclasses import replace

import pytest

from domain.errors import Conflict, LeaseLost
from incidents.decisions import resend
from incidents.intake import open_incident
from incidents.stores import open_stores
from infra.settings import settings_from
from infra.store.keys import LANES
from infra.store.leases import Leases, Outcome
from infra.store.outbox import Outbox, Settlement, announce
from tests.infra.notify.destinations import HANG, Destinations
from testsupport.stack import RedisServer
from testsupport.waiting import wait_for
from workers.deliveries import keep_delivering

NAME = "webhooks.ops"
REPORT = '{"summary": "Final", "citations": []}'


class Bench:
    def __init__(self, stores):
        self.stores = stores
        self.leases = Leases(stores.database, stores.settings, "worker")
        self.outbox = Outbox(stores.database, stores.settings, NAME)

    async def running(self):
        fields = {"description": "", "severity": "low", "labels": {}, "dedup_key": None}
        await open_incident(self.stores, title="Slow", asked=False, origin="test", **fields)
        return await self.leases.claim(LANES)

    async def announced(self, key="first", claim=None):
        claim = claim or await self.running()
        announce(claim.run, self.stores.settings, "report", key)
        await self.leases.release(claim, Outcome("completed"))
        return claim.record.id

    async def taken_up_again(self, incident_id):
        await self.stores.inputs.add_message(incident_id, "why?", "dana")
        return await self.leases.claim(LANES)

    async def claim(self):
        async with asyncio.timeout(30):
            while not (claim := await self.outbox.claim()):
                await asyncio.sleep(0.02)
        return claim

    async def deliver(self, claim, status="delivered"):
        settlements = [
            Settlement(
                incident_id, [replace(e, delivery=e.delivery | {"status": status}) for e in entries]
            )
            for incident_id, entries in claim.entries.items()
        ]
        await self.outbox.settle(claim, settlements, sent=status == "delivered")

    async def statuses(self, incident_id):
        incident = await self.stores.incidents.get(incident_id)
        return [(delivery["key"], delivery["status"]) for delivery in incident["deliveries"]]


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with RedisServer(tmp_path_factory.mktemp("outbox")) as server:
        yield server


@pytest.fixture
async def bench(server):
    server.client.flushall()
    webhook = {"url": "http://127.0.0.1/unused", "digest_after": 2, "digest_window": 3600}
    values = {"redis_url": server.url, "notifications": {"webhooks": {"ops": webhook}}}
    async with open_stores(settings_from(values)) as stores:
        yield Bench(stores)


def end_the_window(server):
    server.client.hset(f"tocsin:outbox:pace:{NAME}", "ends", 1)


async def test_what_was_told_is_not_told_again_when_it_is_announced_again(bench, server):
    incident_id = await bench.announced()
    await bench.deliver(await bench.claim())

    await bench.announced(claim=await bench.taken_up_again(incident_id))

    assert await bench.outbox.claim() is None
    assert await bench.statuses(incident_id) == [("first", "delivered")]
    assert not server.client.exists(f"tocsin:outbox:due:{NAME}", f"tocsin:outbox:claims:{NAME}")


async def test_only_what_failed_is_owed_again_and_under_the_same_id(bench):
    incident_id = await bench.announced()
    await bench.deliver(await bench.claim())
    await bench.announced("second", await bench.taken_up_again(incident_id))
    claim = await bench.claim()
    del claim.entries[incident_id][0]
    await bench.deliver(claim, "failed")
    assert await bench.outbox.claim() is None

    await resend(bench.stores, incident_id, by="dana")

    assert await bench.statuses(incident_id) == [("first", "delivered"), ("second", "pending")]
    again = (await bench.claim()).entries[incident_id][1]
    assert again.delivery["id"] == claim.entries[incident_id][0].delivery["id"]
    with pytest.raises(Conflict, match="no notification of this incident has failed"):
        await resend(bench.stores, incident_id, by="dana")


async def test_nothing_goes_out_before_the_run_has_let_go(bench):
    claim = await bench.running()
    announce(claim.run, bench.stores.settings, "report", "first")
    await claim.run.write()
    assert await bench.outbox.claim() is None

    await bench.leases.release(claim, Outcome("completed"))

    assert list((await bench.claim()).entries) == [claim.record.id]


async def test_a_run_that_lost_its_lease_tells_nobody(bench):
    stale = await bench.running()
    await bench.leases.reap(["worker"])

    with pytest.raises(LeaseLost):
        await bench.announced(claim=stale)

    assert await bench.statuses(stale.record.id) == []


async def test_a_courier_whose_lease_ran_out_cannot_store_its_outcome(bench, server):
    incident_id = await bench.announced()
    stale = await bench.claim()
    assert await bench.outbox.claim() is None
    server.client.zadd(f"tocsin:outbox:due:{NAME}", {incident_id: 1})
    fresh = await bench.claim()

    await bench.deliver(stale, "failed")

    assert (await bench.outbox.renew(stale), await bench.outbox.renew(fresh)) == (False, True)
    assert await bench.statuses(incident_id) == [("first", "pending")]


async def test_news_that_comes_during_a_delivery_waits_its_turn_and_is_not_lost(bench):
    incident_id = await bench.announced()
    under_way = await bench.claim()
    await bench.announced("second", await bench.taken_up_again(incident_id))
    assert await bench.outbox.claim() is None

    await bench.deliver(under_way)

    entries = (await bench.claim()).entries[incident_id]
    assert [entry.delivery["status"] for entry in entries] == ["delivered", "pending"]


async def test_an_incident_deleted_during_a_delivery_leaves_no_key(bench, server):
    incident_id = await bench.announced()
    claim = await bench.claim()
    server.client.delete(*server.client.keys(f"tocsin:incident:{incident_id}*"))

    await bench.deliver(claim)

    assert server.client.keys(f"*{incident_id}*") == []
    assert not server.client.exists(f"tocsin:outbox:due:{NAME}")


async def test_failed_attempts_do_not_count_towards_a_storm(bench):
    for _ in range(5):
        await bench.announced()
        await bench.deliver(await bench.outbox.claim(), "failed")

    await bench.announced()

    assert await bench.outbox.claim()


async def test_a_storm_of_what_the_destination_does_not_want_holds_nothing_back(bench, server):
    for _ in range(5):
        await bench.announced()
    for _ in range(2):
        await bench.deliver(await bench.claim())
    assert await bench.outbox.claim() is None
    end_the_window(server)
    rest = await bench.claim()
    assert len(rest.entries) == 3

    unwanted = [Settlement(i, dropped=[e[0].delivery["id"]]) for i, e in rest.entries.items()]
    await bench.outbox.settle(rest, unwanted, sent=False)
    await bench.announced()

    assert await bench.outbox.claim()


async def test_a_slow_receiver_is_told_once_and_a_silent_one_times_out(bench, server):
    with Destinations() as receiver:
        receiver.queue("/", HANG)
        notifications = {
            "webhooks": {"ops": {"url": receiver.url}},
            "timeout": 3,
            "retry_after": [],
        }
        values = {"redis_url": server.url, "workers": {"lease": 2}, "notifications": notifications}
        async with open_stores(settings_from(values)) as stores:
            claim = await bench.running()
            claim.run.stage(("HSET", claim.run.key(), "report", REPORT))
            incident_id = await bench.announced(claim=claim)
            workers = [asyncio.create_task(keep_delivering(stores)) for _ in range(2)]
            due = f"tocsin:outbox:due:{NAME}"
            await asyncio.to_thread(wait_for, lambda: not server.client.exists(due))
            for worker in workers:
                worker.cancel()
            _, running = await asyncio.wait(workers, timeout=30)

    [delivery] = (await bench.stores.incidents.get(incident_id))["deliveries"]
    assert (delivery["status"], len(receiver.requests), running) == ("failed", 1, set())
    assert "no answer within 3 s" in delivery["error"]


async def test_after_an_outage_only_news_that_still_holds_is_told(bench, server):
    settings = bench.stores.settings
    mended, broken = [await bench.running() for _ in range(2)]
    for claim in (mended, broken):
        announce(claim.run, settings, "failed", claim.run.fence)
        await bench.leases.release(claim, Outcome("failed", error="it reached max_steps"))
    await bench.stores.inputs.retry(mended.record.id, "dana")
    retried = await bench.leases.claim(LANES)
    retried.run.stage(("HSET", retried.run.key(), "report", REPORT))
    announce(retried.run, settings, "report", "overtaken")
    await bench.announced("latest", retried)

    with Destinations() as receiver:
        notifications = {"webhooks": {"ops": {"url": receiver.url}}}
        values = {"redis_url": server.url, "notifications": notifications}
        async with open_stores(settings_from(values)) as stores:
            worker = asyncio.create_task(keep_delivering(stores))
            due = f"tocsin:outbox:due:{NAME}"
            await asyncio.to_thread(wait_for, lambda: not server.client.exists(due))
            worker.cancel()
            await asyncio.wait([worker])

    heard = [
        (r.json["type"], r.json["data"]["id"], r.json["data"]["error"]) for r in receiver.requests
    ]
    assert sorted(heard) == [
        ("incident.failed", broken.record.id, "it reached max_steps"),
        ("incident.report", mended.record.id, None),
    ]
    assert await bench.statuses(mended.record.id) == [("latest", "delivered")]

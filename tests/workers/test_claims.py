from itertools import permutations

import pytest

from domain.errors import LeaseLost, StoreUnavailable
from incidents.checkpoints import fork
from incidents.intake import open_incident, take_alerts
from incidents.stores import open_stores
from infra.settings import settings_from
from infra.store.keys import LANES
from infra.store.leases import Leases, Outcome
from infra.store.publishing import publication
from infra.store.timers import fire_timers
from testsupport.stack import RedisServer


@pytest.fixture
async def stores(tmp_path):
    rules = [{"match": {"team": "~pay.*"}, "risk": "high"}]
    with RedisServer(tmp_path) as redis:
        async with open_stores(settings_from({"redis_url": redis.url, "rules": rules})) as stores:
            yield stores


@pytest.fixture
def leases(stores):
    return Leases(stores.database, stores.settings, "worker")


async def opened(stores, severity="medium", **fields):
    receipt = await open_incident(stores, title="Disk", severity=severity, origin="t", **fields)
    return receipt.incident_id


async def test_higher_risk_is_claimed_first_and_the_oldest_on_request(stores, leases):
    oldest, low = await opened(stores, "low"), await opened(stores, "info")
    medium, critical = await opened(stores), await opened(stores, "critical")
    by_rule = await opened(stores, "low", labels={"team": "payments"})
    await stores.database.execute("ZADD", "tocsin:due:low", 1, oldest)

    order = [await leases.claim(LANES, oldest_first=turn == 1) for turn in range(6)]
    assert [one and one.record.id for one in order] == [
        critical,
        oldest,
        by_rule,
        medium,
        low,
        None,
    ]


async def test_a_replayed_critical_incident_waits_behind_a_real_medium_one(stores, leases):
    original = await opened(stores, "critical")
    run = (await leases.claim(LANES)).run
    await run.write(*publication(run, {"route": "strong"}))
    trial = await fork(stores, original, by="replay", listed=False)
    real = await opened(stores)
    assert [(await leases.claim(LANES)).record.id for _ in range(2)] == [real, trial]


async def test_a_rise_in_severity_moves_a_queued_incident_up(stores, leases):
    await opened(stores)
    risen = await opened(stores, "low", dedup_key="k")
    assert await opened(stores, "critical", dedup_key="k") == risen
    assert (await leases.claim(LANES)).record.id == risen


async def test_a_write_whose_reply_was_lost_is_applied_once(stores, leases):
    await opened(stores)
    run = (await leases.claim(LANES)).run
    for _ in range(2):
        await run.call("fenced", 3, "RPUSH", "list", "x", write=1)
    assert await stores.database.execute("LLEN", "list") == 1


async def test_a_run_stops_when_redis_has_lost_one_of_its_writes(stores, leases):
    await opened(stores)
    run = (await leases.claim(LANES)).run
    await run.write(("SET", "a", 1))
    await stores.database.execute("HSET", run.key(), "write", 0)
    with pytest.raises(LeaseLost):
        await run.write(("SET", "b", 1))


async def test_input_that_comes_during_a_run_is_not_missed(stores, leases):
    incident_id = await opened(stores)
    claim = await leases.claim(LANES)
    await stores.inputs.add_message(incident_id, "why?", "ana")
    assert await leases.release(claim, Outcome("completed")) == "queued"
    assert (await leases.claim(LANES)).turns[0]["text"] == "why?"


async def test_an_approval_after_the_deadline_does_not_count_with_no_sweeper(stores, leases):
    incident_id = await opened(stores)
    past = "2020-01-01T00:00:00.000Z"
    review = {"id": "r", "kind": "action", "asked_at": past, "expires_at": past}
    await leases.release(await leases.claim(LANES), Outcome("waiting", review=review))
    assert (await stores.inputs.decide(incident_id, "r", "approve", "ana", {}))[
        "decision"
    ] == "expired"


async def test_a_rise_in_severity_before_a_claim_supersedes_the_older_turn_s_review(stores, leases):
    await opened(stores, "low", dedup_key="k")
    await leases.release(await leases.claim(LANES), Outcome("queued"))
    await opened(stores, "critical", dedup_key="k")
    later = "2120-01-01T00:00:00.000Z"
    review = {"id": "r", "kind": "action", "asked_at": later, "expires_at": later}
    outcome = Outcome("waiting", review=review, turn=0)
    assert await leases.release(await leases.claim(LANES), outcome) == "queued"
    assert (await leases.claim(LANES)).reviews["r"]["decision"]["decision"] == "superseded"


@pytest.mark.parametrize(("messages", "end"), [("F1 R1 F2", "firing"), ("F1 R1 F2 R2", "resolved")])
async def test_two_episodes_end_in_the_same_state_in_any_order(stores, messages, end):
    def alert(name, message):
        firing, hour = message[0] == "F", message[1]
        text = {"source": "t", "fingerprint": name, "title": name, "description": "", "labels": {}}
        return {
            **text,
            "severity": "low",
            "status": "firing" if firing else "resolved",
            "starts_at": f"2026-03-01T0{hour}:00:00.000Z",
            **({} if firing else {"ends_at": f"2026-03-01T0{hour}:30:00.000Z"}),
        }

    for order in permutations(messages.split()):
        ids = await take_alerts(stores, [alert(str(order), one) for one in order], "t")
        [incident_id] = set(ids) - {None}
        assert (await stores.incidents.get(incident_id))["alert_status"] == end, order


async def test_bodies_whose_deletion_was_cut_short_are_deleted_later(stores):
    deleted, timer = [], "bodies|01A|3"

    async def delete(incident_id, fence):
        deleted.append((incident_id, fence))
        if len(deleted) == 1:
            raise StoreUnavailable

    await stores.database.execute("ZADD", "tocsin:timers", 1, timer)
    with pytest.raises(StoreUnavailable):
        await fire_timers(stores.database, stores.settings, delete)
    assert await stores.database.execute("ZADD", "tocsin:timers", "XX", "CH", 1, timer) == 1
    await fire_timers(stores.database, stores.settings, delete)
    assert deleted == [("01A", 3)] * 2
    assert await stores.database.execute("ZCARD", "tocsin:timers") == 0

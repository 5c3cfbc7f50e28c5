"""Races between a run, Redis and its readers, played one step at a time."""

import asyncio
import threading
from types import SimpleNamespace

import orjson
import pytest
from langgraph.checkpoint.base import empty_checkpoint
from redis.exceptions import ResponseError

from domain.errors import IncompatibleStore, LeaseLost, StoreUnavailable
from graphs.context import RunContext
from graphs.flow import START, Flow, add_step
from graphs.state import State
from incidents.intake import open_incident
from incidents.stores import open_stores
from infra.checkpoints.saver import saver_for
from infra.settings import settings_from
from infra.store.journal import Journal
from infra.store.keys import LANES
from infra.store.leases import Leases
from infra.store.run import Run
from testsupport.stack import RedisServer


@pytest.fixture
async def held(tmp_path, request):
    """A claimed incident, on the backend that the test names."""
    with RedisServer(tmp_path, backend=getattr(request, "param", "core")) as redis:
        async with open_stores(settings_from({"redis_url": redis.url})) as stores:
            await open_incident(stores, title="Disk", origin="test")
            claim = await Leases(stores.database, stores.settings, "worker").claim(LANES)
            yield SimpleNamespace(
                redis=redis,
                service=stores,
                run=claim.run,
                saver=saver_for(await stores.bodies(), claim.journal),
                thread={"configurable": {"thread_id": claim.record.id, "checkpoint_ns": ""}},
            )


async def test_the_timeline_calls_a_step_finished_only_with_its_stored_result(held):
    def timeline():
        stored = held.redis.client.lrange(held.run.key("events"), 0, -1)
        return [event["type"] for event in map(orjson.loads, stored) if "node" in event]

    async def step(state: State, context):
        return {"requests": 1}

    async def route(state):
        # Runs between the step's end and the storing of its result, as a neighbour's write may.
        await held.run.write()
        seen.extend(timeline())
        return "__end__"

    seen, builder = [], Flow("test", State)
    add_step(builder, "step", step)
    builder.add_edge(START, "step")
    builder.add_conditional_edges("step", route)
    context = RunContext(held.service.settings, None, held.run.record, held.run, None)
    await builder.graph.copy({"checkpointer": held.saver}).ainvoke(
        {}, held.thread, context=context, durability="sync"
    )

    assert seen == ["node_started"]
    assert timeline() == ["node_started", "node_finished"]


@pytest.mark.parametrize("held", ["modules"], indirect=True)
async def test_checkpoints_quietly_outwait_a_redis_restart(held, caplog):
    head = await held.saver.aput(held.thread, empty_checkpoint(), {"step": 0}, {})
    held.redis.kill()
    loading = asyncio.create_task(held.saver.aget_tuple(head))
    storing = asyncio.create_task(held.saver.aput(head, empty_checkpoint(), {"step": 1}, {}))
    with pytest.raises(StoreUnavailable):
        await held.service.database.execute("PING")
    await asyncio.to_thread(held.redis.start)

    assert (await loading).config == head
    assert await storing != head
    assert not [record for record in caplog.records if record.exc_info]


@pytest.mark.parametrize("held", ["modules"], indirect=True)
async def test_a_history_that_is_shed_while_it_is_read_is_empty_and_a_lost_one_is_an_error(held):
    await held.saver.aput(held.thread, empty_checkpoint(), {"step": 0}, {})
    bodies = await held.service.bodies()
    reader = saver_for(bodies, await Journal.read(held.service.database, held.run.incident_id))

    await bodies.delete(held.run.incident_id, held.run.fence)
    with pytest.raises(IncompatibleStore, match="has lost checkpoint"):
        await anext(reader.alist(held.thread))
    held.redis.client.delete(held.run.key("journal"))
    assert [one async for one in reader.alist(held.thread)] == []


async def test_commands_that_share_a_trip_keep_their_own_replies_and_errors(held):
    database = held.service.database
    stale = Run(database, held.run.incident_id, held.run.fence - 1, "another")
    abandoned = asyncio.create_task(database.execute("ECHO", "abandoned"))
    together = asyncio.gather(
        database.execute("ECHO", "first"),
        database.execute("LLEN", held.run.key()),
        stale.call("fenced", write=1),
        database.execute("ECHO", "last"),
        return_exceptions=True,
    )
    await asyncio.sleep(0)
    abandoned.cancel()

    first, wrong_type, fenced_out, last = await together
    assert (first, last) == (b"first", b"last")
    assert isinstance(wrong_type, ResponseError)
    assert isinstance(fenced_out, LeaseLost)


async def test_a_route_does_not_wait_for_a_thread():
    def route(state):
        threads.append(threading.current_thread())
        return "__end__"

    threads, builder = [], Flow("test", State)
    builder.add_conditional_edges(START, route)
    graph = builder.graph
    await graph.ainvoke({"requests": 0})

    assert threads == [threading.current_thread()]

import pytest
from langgraph.checkpoint.base import empty_checkpoint
from langgraph.checkpoint.conformance import checkpointer_test, validate

from domain.errors import BadSettings, LeaseLost
from incidents.intake import open_incident
from incidents.stores import open_stores
from infra.checkpoints.saver import FencedSaver, saver_for
from infra.settings import settings_from
from infra.store.journal import Journal
from infra.store.keys import LANES
from infra.store.leases import Leases
from infra.store.run import Run
from testsupport.stack import RedisServer


@pytest.fixture
async def stores(tmp_path, backend):
    with RedisServer(tmp_path, backend=backend) as redis:
        async with open_stores(settings_from({"redis_url": redis.url})) as stores:
            assert await stores.backend() == backend
            yield stores


async def test_the_base_capabilities_conform(stores):
    runs = {}

    async def journal_of(thread):
        """Read afresh each time, so that what conforms is what Redis holds."""
        key = stores.database.keys.incident(thread)
        if thread not in runs:
            await stores.database.execute("HSET", key, "fence", 1, "worker", "w", "write", 0)
            runs[thread] = Run(stores.database, thread, 1, "w")
        return Journal(
            await stores.database.execute("LRANGE", f"{key}:journal", 0, -1), runs[thread]
        )

    @checkpointer_test(name="tocsin")
    async def saver():
        yield FencedSaver(await stores.bodies(), journal_of)

    report = await validate(saver)
    assert not [failure for result in report.results.values() for failure in result.failures]
    assert report.passed_all_base()


async def test_a_stale_worker_writes_nothing_that_a_reader_can_reach(stores):
    await open_incident(stores, title="Disk", origin="test")
    bodies = await stores.bodies()
    first, second = (Leases(stores.database, stores.settings, name) for name in "ab")
    stale = await first.claim(LANES)
    saver = saver_for(bodies, stale.journal)
    thread = {"configurable": {"thread_id": stale.record.id, "checkpoint_ns": ""}}
    head = await saver.aput(thread, empty_checkpoint(), {"step": 0}, {})
    await saver.aput_writes(head, [("__interrupt__", "the real question")], "task")

    assert await second.reap(["a"]) == [stale.record.id]
    assert (await second.claim(LANES)).run.fence == 2
    with pytest.raises(LeaseLost):
        await saver.aput_writes(head, [("__interrupt__", "a stale question")], "task")
    with pytest.raises(LeaseLost):
        await saver.aput(head, empty_checkpoint(), {"step": 1}, {})
    assert await first.renew([stale.run]) == ["lost"]

    reader = saver_for(bodies, await Journal.read(stores.database, stale.record.id))
    [only] = [one async for one in reader.alist(thread)]
    assert only.config == head
    assert only.pending_writes == [("task", "__interrupt__", "the real question")]


async def test_the_backend_of_the_first_start_is_kept(stores, backend):
    other = {"core": "modules", "modules": "core"}[backend]
    url = stores.settings.redis_url.get_secret_value()
    async with open_stores(
        settings_from({"redis_url": url, "checkpoints": {"backend": other}})
    ) as changed:
        with pytest.raises(BadSettings, match=f'checkpoints.backend is "{other}"'):
            await changed.backend()

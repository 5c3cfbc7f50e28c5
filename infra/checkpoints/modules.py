"""Checkpoint bodies kept by langgraph-checkpoint-redis, on Redis's JSON and Search modules.

That package cannot check a fence. So each claim writes under a thread of its own, and a body
counts only once the fenced journal names it: what a stale worker writes, nobody reads.
"""

import logging
from collections.abc import Awaitable
from typing import Any, Self, TypeVar, cast
from weakref import WeakKeyDictionary

from langgraph.checkpoint.base import ChannelVersions, Checkpoint
from langgraph.checkpoint.redis.aio import AsyncRedisSaver
from redis.exceptions import RedisError
from redisvl.exceptions import RedisVLError  # type: ignore[import-untyped]

from domain.errors import IncompatibleStore, StoreUnavailable
from infra.checkpoints.bodies import Shed, serde
from infra.store.database import Database
from infra.store.journal import Journal, StoredCheckpoint
from infra.store.server import Backend

Reply = TypeVar("Reply")

# It logs a traceback for each fault that it then raises.
logging.getLogger("redisvl").setLevel(logging.CRITICAL)


class ModuleBodies:
    backend: Backend = "modules"

    def __init__(self, database: Database) -> None:
        self._database = database
        self._written = WeakKeyDictionary[Journal, dict[str, tuple[str, bytes]]]()
        self._saver = AsyncRedisSaver(
            redis_client=database.redis,
            checkpoint_prefix=database.keys("bodies", "checkpoint"),
            checkpoint_write_prefix=database.keys("bodies", "write"),
        )

    @classmethod
    async def open(cls, database: Database) -> Self:
        bodies = cls(database)
        try:
            await bodies._ask(bodies._saver.asetup())
        except (RedisVLError, RedisError):
            # Another process created the index between the package's check and its own attempt.
            await bodies._ask(bodies._saver.asetup())
        return bodies

    async def put(
        self, journal: Journal, namespace: str, checkpoint: Checkpoint, changed: ChannelVersions
    ) -> Any:
        run = journal.run
        thread = _thread(run.incident_id, run.fence)
        place = {"thread_id": thread, "checkpoint_ns": namespace}
        body = self._written.setdefault(journal, {})[checkpoint["id"]] = serde.dumps_typed(
            checkpoint
        )
        try:
            await self._ask(self._saver.aput({"configurable": place}, checkpoint, {}, changed))
        except StoreUnavailable:
            # The journal outwaits an outage, and takes writes even when Redis is full.
            return body
        return thread

    async def take_in(self, journal: Journal) -> bool:
        """The package's documents take several times the memory of a packed journal."""
        written, bodies = self._written.pop(journal, {}), {}
        for stored in [one for own in journal.checkpoints.values() for one in own.values()]:
            if isinstance(stored.body, str):
                known = written.get(stored.id)
                bodies[stored.id] = known or serde.dumps_typed(await self.get(journal, stored))
        journal.replace_bodies(bodies)
        return bool(bodies)

    async def get(
        self, journal: Journal, stored: StoredCheckpoint, parent: Checkpoint | None = None
    ) -> Checkpoint:
        if not isinstance(stored.body, str):
            return cast(Checkpoint, serde.loads_typed(stored.body))
        place = {
            "thread_id": stored.body,
            "checkpoint_ns": stored.namespace,
            "checkpoint_id": stored.id,
        }
        found = await journal.retry_while_unavailable(
            lambda: self._ask(self._saver.aget_tuple({"configurable": place}))
        )
        if found is None:
            key = self._database.keys.incident(stored.body.rpartition("x")[0], "journal")
            if not await self._database.execute("EXISTS", key):
                raise Shed(f"checkpoint {stored.id} has just been shed")
            raise IncompatibleStore(f"Redis has lost checkpoint {stored.id}; is eviction on?")
        checkpoint = found.checkpoint
        # The package writes versions as text, and LangGraph compares them and counts on.
        for versions in (checkpoint["channel_versions"], *checkpoint["versions_seen"].values()):
            for channel, version in versions.items():
                versions[channel] = int(version) if str(version).isdigit() else version
        return checkpoint

    async def delete(self, incident_id: str, up_to_fence: int) -> None:
        for fence in range(1, up_to_fence + 1):
            await self._ask(self._saver.adelete_thread(_thread(incident_id, fence)))

    async def _ask(self, request: Awaitable[Reply]) -> Reply:
        with self._database.translating():
            try:
                return await request
            except RedisVLError as error:
                # redisvl wraps the faults that tell an outage from a bug.
                cause: BaseException | None = error
                while cause and not isinstance(cause, RedisError):
                    cause = cause.__cause__ or cause.__context__
                raise cause or error from None


def _thread(incident_id: str, fence: int) -> str:
    return f"{incident_id}x{fence}"

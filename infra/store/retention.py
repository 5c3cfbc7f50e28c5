"""Frees memory: by the retention now in force, on request, and when Redis is nearly full."""

from collections.abc import AsyncIterator

from domain.clock import millis
from domain.incidents import ENDED
from infra.settings import Settings
from infra.store.database import Database
from infra.store.incident_reader import IncidentReader
from infra.store.keys import INCIDENT_PARTS
from infra.store.lifetimes import lifetimes

_BATCH = 200


async def apply_retention(database: Database, settings: Settings) -> None:
    """To the incidents that ended under other settings. It costs nothing if they are unchanged."""
    spans, meta = lifetimes(settings), database.keys("meta")
    wanted = f"{spans['shed_after']} {spans['expire_after']}".encode()
    if await database.execute("HGET", meta, "retention") != wanted:
        async for ids in _finished(database):
            await database.call("retime", ids=ids, **spans)
        await database.call("note_retention", retention=wanted.decode())


async def purge(database: Database, older_than: float) -> int:
    """Delete the incidents that ended at least so many seconds ago, and say how many."""
    deleted, named = 0, {"older_than": millis(older_than), "parts": INCIDENT_PARTS}
    async for ids in _finished(database):
        for incident_id in ids:
            deleted += await database.call("purge", id=incident_id, **named)
    return deleted


async def shed_oldest(database: Database) -> bool:
    """False if no finished incident has checkpoints left."""
    return bool(await database.call("shed_oldest", most=_BATCH))


async def _finished(database: Database) -> AsyncIterator[list[str]]:
    for status in sorted(ENDED):
        cursor = None
        while True:
            ids, cursor = await IncidentReader(database).search(
                [f"status={status}"], _BATCH, cursor
            )
            yield ids
            if cursor is None:
                break

"""Where a checkpoint's body goes, which is all that the two backends differ in."""

from collections.abc import Iterator
from typing import Any, Protocol, cast

from langgraph.checkpoint.base import ChannelVersions, Checkpoint
from langgraph.checkpoint.serde.jsonplus import JsonPlusSerializer

from domain.errors import NotFound
from infra.store.database import Database
from infra.store.journal import Journal, StoredCheckpoint
from infra.store.server import Backend

# By default, loading a checkpoint imports and calls whatever it names.
serde = JsonPlusSerializer(allowed_msgpack_modules=None)


class Shed(NotFound):
    """Retention dropped the checkpoints after their journal had been read."""


class Bodies(Protocol):
    backend: Backend

    async def put(
        self, journal: Journal, namespace: str, checkpoint: Checkpoint, changed: ChannelVersions
    ) -> Any:
        """Return what the journal must keep for `get` to find the body."""

    async def get(
        self, journal: Journal, stored: StoredCheckpoint, parent: Checkpoint | None = None
    ) -> Checkpoint:
        """`parent`, if it is at hand, may lend the values that have not changed."""

    async def take_in(self, journal: Journal) -> bool:
        """Copy into the journal the bodies that lie outside it. True if there were any."""

    async def delete(self, incident_id: str, up_to_fence: int) -> None:
        """Drop what lies outside the journal."""


class CoreBodies:
    """The body is in the journal's own entry, with only the channels that changed."""

    backend: Backend = "core"

    async def put(
        self, journal: Journal, namespace: str, checkpoint: Checkpoint, changed: ChannelVersions
    ) -> Any:
        values = checkpoint["channel_values"]
        own = {channel: value for channel, value in values.items() if channel in changed}
        inherited = [channel for channel in values if channel not in changed]
        return serde.dumps_typed([{**checkpoint, "channel_values": own}, inherited])

    async def get(
        self, journal: Journal, stored: StoredCheckpoint, parent: Checkpoint | None = None
    ) -> Checkpoint:
        checkpoint, inherited = serde.loads_typed(stored.body)
        lent = parent["channel_values"] if parent else {}
        checkpoint["channel_values"] |= {name: lent[name] for name in inherited if name in lent}
        wanted = set(inherited) - lent.keys()
        for ancestor in _ancestors(journal, stored):
            if not wanted:
                break
            values = serde.loads_typed(ancestor.body)[0]["channel_values"]
            for channel in wanted & values.keys():
                checkpoint["channel_values"][channel] = values[channel]
                wanted.remove(channel)
        return cast(Checkpoint, checkpoint)

    async def take_in(self, journal: Journal) -> bool:
        return False

    async def delete(self, incident_id: str, up_to_fence: int) -> None:
        return


async def open_bodies(database: Database, backend: Backend) -> Bodies:
    if backend == "core":
        return CoreBodies()
    # Slow to import, and of no use on a server without the modules.
    from infra.checkpoints.modules import ModuleBodies

    return await ModuleBodies.open(database)


def _ancestors(journal: Journal, stored: StoredCheckpoint) -> Iterator[StoredCheckpoint]:
    known = journal.checkpoints[stored.namespace]
    while stored.parent in known:
        stored = known[stored.parent]
        yield stored

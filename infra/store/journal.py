"""An incident's checkpoints and pending writes, as an append-only list under the fence.

An entry is a MessagePack array, led by its kind:

    ["checkpoint", namespace, id, parent id, metadata, body]
    ["writes", namespace, checkpoint id, task id, task path, [[index, channel, value], ...]]
    ["packed", zlib of an array of entries]

Metadata, bodies and values are opaque here. Reading an entry twice changes nothing.
"""

import zlib
from collections import defaultdict
from collections.abc import Awaitable, Callable, Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import ormsgpack

from infra.store.database import Command, Database
from infra.store.run import Reply, Run


class StoredCheckpoint(NamedTuple):
    namespace: str
    id: str
    parent: str | None
    metadata: Any
    body: Any


class StoredWrite(NamedTuple):
    """The fields sort as LangGraph wants pending writes ordered."""

    task_path: str
    task_id: str
    position: int
    channel: str
    value: Any


class Journal:
    """Held whole in memory. The lease holder is its only writer, so its copy is never stale."""

    def __init__(self, entries: Iterable[bytes], run: Run | None = None) -> None:
        self._run = run
        self._entries: list[bytes] = []
        self._changed = False
        self.checkpoints: dict[str, dict[str, StoredCheckpoint]] = defaultdict(dict)
        self._writes: dict[tuple[str, str], dict[tuple[str, int], StoredWrite]] = defaultdict(dict)
        for entry in entries:
            self._take(entry, ormsgpack.unpackb(entry))

    @classmethod
    async def read(cls, database: Database, incident_id: str) -> "Journal":
        """A copy for reading only."""
        key = database.keys.incident(incident_id, "journal")
        return cls(await database.execute("LRANGE", key, 0, -1))

    @property
    def run(self) -> Run:
        if self._run is None:
            raise RuntimeError("only the lease holder writes checkpoints")
        return self._run

    def head(self, namespace: str) -> StoredCheckpoint | None:
        """The latest by position, not by id: ids follow the clocks of different machines."""
        return next(reversed(self.checkpoints[namespace].values()), None)

    def writes(self, checkpoint: StoredCheckpoint) -> list[StoredWrite]:
        return sorted(self._writes[checkpoint.namespace, checkpoint.id].values())

    async def add_checkpoint(self, checkpoint: StoredCheckpoint, *also: Command) -> None:
        await self.run.write(self._append(["checkpoint", *checkpoint]), *also)

    async def add_writes(
        self,
        namespace: str,
        checkpoint_id: str,
        task: tuple[str, str],
        writes: Sequence[tuple[int, str, Any]],
    ) -> None:
        entry = ["writes", namespace, checkpoint_id, *task, writes]
        await self.run.write_result(task[0], self._append(entry))

    async def retry_while_unavailable(self, request: Callable[[], Awaitable[Reply]]) -> Reply:
        """The lease holder outwaits an outage; a reader is told of it."""
        return await (self._run.retry_while_unavailable(request) if self._run else request())

    async def clear(self) -> None:
        await self.run.write(("DEL", self.run.key("journal")))
        self._entries.clear()
        self.checkpoints.clear()
        self._writes.clear()

    def replace_bodies(self, bodies: Mapping[str, Any]) -> None:
        """By checkpoint id. It is stored with the next `packed`."""
        for at, entry in enumerate(self._entries if bodies else ()):
            fields = ormsgpack.unpackb(entry)
            if fields[0] == "checkpoint" and fields[2] in bodies:
                self._entries[at] = ormsgpack.packb([*fields[:-1], bodies[fields[2]]])
                self._changed = True

    def packed(self) -> bytes | None:
        """One entry to replace them all, if any was added. Steps repeat much of each other."""
        if not self._changed:
            return None
        return _packed(self._entries)

    def _append(self, fields: list[Any]) -> Command:
        entry = ormsgpack.packb(fields)
        self._take(entry, fields)
        self._changed = True
        return "RPUSH", self.run.key("journal"), entry

    def _take(self, entry: bytes, fields: list[Any]) -> None:
        kind, *rest = fields
        if kind == "packed":
            for inner in ormsgpack.unpackb(zlib.decompress(rest[0])):
                self._take(inner, ormsgpack.unpackb(inner))
            return
        self._entries.append(entry)
        if kind == "checkpoint":
            checkpoint = StoredCheckpoint(*rest)
            self.checkpoints[checkpoint.namespace][checkpoint.id] = checkpoint
            if self._run:
                self._run.checkpointed.add(checkpoint.namespace)
            return
        namespace, checkpoint_id, task_id, task_path, writes = rest
        kept = self._writes[namespace, checkpoint_id]
        for position, channel, value in writes:
            # Errors, interrupts and resumes have negative positions, and their latest counts.
            if position < 0 or (task_id, position) not in kept:
                kept[task_id, position] = StoredWrite(task_path, task_id, position, channel, value)


def packed(entries: Iterable[list[Any]]) -> bytes:
    """One entry that holds all of these."""
    return _packed([ormsgpack.packb(fields) for fields in entries])


def _packed(entries: list[bytes]) -> bytes:
    return ormsgpack.packb(["packed", zlib.compress(ormsgpack.packb(entries), 1)])

"""The LangGraph checkpointer. Heads and pending writes are in the fenced journal (G2, G4)."""

from collections.abc import AsyncIterator, Awaitable, Callable, Mapping, Sequence
from contextlib import suppress
from typing import Any

from langchain_core.runnables import RunnableConfig
from langgraph.checkpoint.base import (
    WRITES_IDX_MAP,
    BaseCheckpointSaver,
    ChannelVersions,
    Checkpoint,
    CheckpointMetadata,
    CheckpointTuple,
    get_checkpoint_id,
    get_checkpoint_metadata,
)

from infra.checkpoints.bodies import Bodies, Shed, serde
from infra.store.database import Command
from infra.store.journal import Journal, StoredCheckpoint

# From a checkpoint's namespace and changed values, commands to store atomically with it.
Companion = Callable[[str, Mapping[str, Any]], Sequence[Command]]


class FencedSaver(BaseCheckpointSaver[int]):
    def __init__(
        self,
        bodies: Bodies,
        journal_of: Callable[[str], Awaitable[Journal]],
        companion: Companion = lambda namespace, values: (),
    ) -> None:
        super().__init__(serde=serde)
        self._bodies = bodies
        self._journal_of = journal_of
        self._companion = companion

    async def aput(
        self,
        config: RunnableConfig,
        checkpoint: Checkpoint,
        metadata: CheckpointMetadata,
        new_versions: ChannelVersions,
    ) -> RunnableConfig:
        thread, namespace = _place(config)
        journal = await self._journal_of(thread)
        parent = get_checkpoint_id(config)
        values = checkpoint["channel_values"]
        if parent not in journal.checkpoints[namespace]:
            new_versions = dict.fromkeys(values, 0)  # there is nothing to inherit from
        stored = StoredCheckpoint(
            namespace=namespace,
            id=checkpoint["id"],
            parent=parent,
            metadata=serde.dumps_typed(get_checkpoint_metadata(config, metadata)),
            body=await self._bodies.put(journal, namespace, checkpoint, new_versions),
        )
        changed = {channel: values[channel] for channel in new_versions if channel in values}
        await journal.add_checkpoint(stored, *self._companion(namespace, changed))
        return _config(thread, namespace, stored.id)

    async def aput_writes(
        self,
        config: RunnableConfig,
        writes: Sequence[tuple[str, Any]],
        task_id: str,
        task_path: str = "",
    ) -> None:
        thread, namespace = _place(config)
        stored = [
            (WRITES_IDX_MAP.get(channel, position), channel, serde.dumps_typed(_storable(value)))
            for position, (channel, value) in enumerate(writes)
        ]
        checkpoint_id = config["configurable"]["checkpoint_id"]
        journal = await self._journal_of(thread)
        await journal.add_writes(namespace, checkpoint_id, (task_id, task_path), stored)

    async def aget_tuple(self, config: RunnableConfig) -> CheckpointTuple | None:
        thread, namespace = _place(config)
        journal = await self._journal_of(thread)
        wanted = get_checkpoint_id(config)
        stored = journal.checkpoints[namespace].get(wanted) if wanted else journal.head(namespace)
        return await self._load(thread, journal, stored) if stored else None

    async def alist(
        self,
        config: RunnableConfig | None,
        *,
        filter: dict[str, Any] | None = None,  # noqa: A002
        before: RunnableConfig | None = None,
        limit: int | None = None,
    ) -> AsyncIterator[CheckpointTuple]:
        if config is None:
            raise ValueError("checkpoints are listed for one incident at a time")
        thread = config["configurable"]["thread_id"]
        namespace = config["configurable"].get("checkpoint_ns")
        only, older_than = get_checkpoint_id(config), before and get_checkpoint_id(before)
        journal = await self._journal_of(thread)
        found = []
        for name, checkpoints in journal.checkpoints.items():
            ids = list(checkpoints) if namespace in (None, name) else []
            if older_than:
                ids = ids[: ids.index(older_than)] if older_than in ids else []
            found += [checkpoints[one] for one in reversed(ids) if only in (None, one)]
        if filter:
            found = [
                one for one in found if filter.items() <= serde.loads_typed(one.metadata).items()
            ]
        with suppress(Shed):  # half a history would be a wrong one
            # Oldest first, or each would walk all of its ancestors again.
            loaded: dict[str | None, CheckpointTuple] = {}
            for one in reversed(found[:limit]):
                parent = loaded[one.parent].checkpoint if one.parent in loaded else None
                loaded[one.id] = await self._load(thread, journal, one, parent)
            for each in reversed(loaded.values()):
                yield each

    async def adelete_thread(self, thread_id: str) -> None:
        journal = await self._journal_of(thread_id)
        await journal.clear()
        await self._bodies.delete(thread_id, journal.run.fence)

    async def _load(
        self,
        thread: str,
        journal: Journal,
        stored: StoredCheckpoint,
        parent: Checkpoint | None = None,
    ) -> CheckpointTuple:
        return CheckpointTuple(
            config=_config(thread, stored.namespace, stored.id),
            checkpoint=await self._bodies.get(journal, stored, parent),
            metadata=serde.loads_typed(stored.metadata),
            parent_config=_config(thread, stored.namespace, stored.parent)
            if stored.parent
            else None,
            pending_writes=[
                (write.task_id, write.channel, serde.loads_typed(write.value))
                for write in journal.writes(stored)
            ],
        )


def saver_for(
    bodies: Bodies, journal: Journal, companion: Companion = lambda n, v: ()
) -> FencedSaver:
    """A checkpointer for the one incident whose journal this is."""

    async def journal_of(thread: str) -> Journal:
        return journal

    return FencedSaver(bodies, journal_of, companion)


def _place(config: RunnableConfig) -> tuple[str, str]:
    return config["configurable"]["thread_id"], config["configurable"].get("checkpoint_ns", "")


def _config(thread: str, namespace: str, checkpoint_id: str) -> RunnableConfig:
    place = {"thread_id": thread, "checkpoint_ns": namespace, "checkpoint_id": checkpoint_id}
    return {"configurable": place}


def _storable(value: Any) -> Any:
    """An exception's text may hold a secret; the timeline has it, masked."""
    return type(value).__name__ if isinstance(value, BaseException) else value

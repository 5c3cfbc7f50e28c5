"""Applies migrations to an incident's checkpoints, and to what nodes wrote beside them."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from langgraph.checkpoint.base import Checkpoint
from langgraph.types import Send

from infra.checkpoints.bodies import Bodies, CoreBodies, serde
from infra.store.journal import Journal, StoredWrite, packed
from infra.store.migrations.migration import Json, Migration, StoredIncident

# LangGraph's channels: for a node that is due, a turn's input, and tasks with their own state.
_DUE, _INPUT, _SENT = "branch:to:", "__start__", "__pregel_tasks"
# Marks a value that replaces a list, where any other is merged into it.
_OVERWRITE = "__overwrite__"


async def migrated_journal(
    journal: Journal, bodies: Bodies, migrations: Sequence[Migration], incident: StoredIncident
) -> bytes:
    """As one packed entry, which holds every body."""
    entries: list[list[Any]] = []
    for namespace, checkpoints in journal.checkpoints.items():
        values_of: dict[str | None, Json] = {}
        for stored in checkpoints.values():
            checkpoint = await bodies.get(journal, stored)
            writes = [w._replace(value=serde.loads_typed(w.value)) for w in journal.writes(stored)]
            for migration in migrations:
                detours = _migrate_checkpoint(checkpoint, migration, incident)
                writes = list(_migrated_writes(writes, migration, detours, incident))

            values = values_of[stored.id] = checkpoint["channel_values"]
            before = values_of.get(stored.parent, {})
            changed = {name: 0 for name in values if before.get(name, ...) != values[name]}
            if bodies.backend == "core":
                body = await CoreBodies().put(journal, namespace, checkpoint, {**changed})
            else:
                body = serde.dumps_typed(checkpoint)
            entries.append(["checkpoint", *stored._replace(body=body)])
            for number, write in enumerate(writes):
                # Errors, interrupts and resumes are known by their negative positions.
                position = write.position if write.position < 0 else number
                one = position, write.channel, serde.dumps_typed(write.value)
                entries.append(
                    ["writes", namespace, stored.id, write.task_id, write.task_path, [one]]
                )
    return packed(entries)


def _migrate_checkpoint(
    checkpoint: Checkpoint, migration: Migration, incident: StoredIncident
) -> Mapping[str, str]:
    """In place. Returns the detours for what its nodes wrote."""
    channels, versions = checkpoint["channel_values"], checkpoint["channel_versions"]
    state = {name: channels.pop(name) for name in list(channels) if _is_field(name)}
    due = [name.removeprefix(_DUE) for name in channels if name.startswith(_DUE)]
    detours = migration.detours(state, due)
    for part in filter(None, [state, channels.get(_INPUT)]):
        migration.edit(part, incident)
    channels |= state
    if sends := channels.get(_SENT):
        channels[_SENT] = [new for one in sends for new in _migrated_send(one, migration, incident)]

    newest = max(versions.values(), default=1)
    for name in migration.nodes.keys() & due:
        del channels[_DUE + name]
        for channel in (_DUE + new for new in migration.nodes[name]):
            channels[channel], versions[channel] = None, newest
    # A channel with no version is left out of the next checkpoint.
    versions |= dict.fromkeys(channels.keys() - versions.keys(), newest)
    # With none named, LangGraph asks every node whether it is due.
    checkpoint["updated_channels"] = None
    return detours


def _migrated_writes(
    writes: list[StoredWrite],
    migration: Migration,
    detours: Mapping[str, str],
    incident: StoredIncident,
) -> Iterator[StoredWrite]:
    for write in writes:
        if write.channel.startswith(_DUE):
            name = write.channel.removeprefix(_DUE)
            for new in migration.successors([detours.get(name, name)]):
                yield write._replace(channel=_DUE + new)
        elif write.channel == _SENT:
            for send in _migrated_send(write.value, migration, incident):
                yield write._replace(value=send)
        elif _is_field(write.channel):
            overwrites = isinstance(write.value, dict) and _OVERWRITE in write.value
            part = {write.channel: write.value[_OVERWRITE] if overwrites else write.value}
            migration.edit(part, incident)
            for name, value in part.items():
                yield write._replace(
                    channel=name, value={_OVERWRITE: value} if overwrites else value
                )
        else:
            yield write


def _migrated_send(send: Send, migration: Migration, incident: StoredIncident) -> list[Send]:
    migration.edit(send.arg, incident)
    return [Send(node, send.arg) for node in migration.successors([send.node])]


def _is_field(channel: str) -> bool:
    return channel.isidentifier() and not channel.startswith("__")

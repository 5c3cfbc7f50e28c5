"""The lease holder's only way to write: everything passes the fence (G2)."""

import asyncio
import time
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager
from typing import Any, TypeVar

import orjson

from domain.clock import millis
from domain.errors import LeaseLost, StoreUnavailable
from infra.store.database import Argument, Command, Database

Reply = TypeVar("Reply")

# A run outwaits a Redis restart, since giving up would repeat the paid step that it holds.
_OUTAGE_PATIENCE = 300.0
_EVENT_DELAY = 0.05
# Turns of the event loop between a step's result and its checkpoint, with some to spare.
_CHECKPOINT_LAG = 10


class Run:
    """One claim of one incident. Writes land in order, and those made together share a trip."""

    def __init__(self, database: Database, incident_id: str, fence: int, worker: str) -> None:
        self.database = database
        self.incident_id = incident_id
        self.fence = fence
        self.worker = worker
        # The namespaces whose tasks have their results stored. The journal fills this in.
        self.checkpointed: set[str] = set()
        self._staged: list[Command] = []
        self._beside_results: dict[str, list[Command]] = {}
        self._urgent = False
        self._writes = 0
        self._gathering: asyncio.Task[None] | None = None
        self._latest: asyncio.Task[None] | None = None
        self._event_timer: asyncio.TimerHandle | None = None

    def key(self, part: str | None = None) -> str:
        return self.database.keys.incident(self.incident_id, part)

    def stage(self, *commands: Command) -> None:
        """Send these with the next write, atomically with it."""
        self._staged.extend(commands)

    async def write(self, *commands: Command) -> None:
        """Store these and all that is staged, exactly once, or raise `LeaseLost`."""
        self.stage(*commands)
        self._urgent = bool(self._staged)
        if pending := self._send() if self._staged else self._latest:
            await asyncio.shield(pending)

    async def write_result(self, task_id: str, command: Command) -> None:
        """As `write`, but lingers for the checkpoint that usually follows, to share its trip."""
        self.stage(*self._beside_results.pop(task_id, ()), command)
        await asyncio.shield(self._send())

    @contextmanager
    def beside_result(self, namespace: str, task_id: str) -> Iterator[None]:
        """What is staged within is stored with the task's result, or never. Do not await within."""
        earlier = len(self._staged)
        yield
        if namespace in self.checkpointed:
            self._beside_results[task_id] = self._staged[earlier:]
            del self._staged[earlier:]

    async def call(self, script: str, /, *raw: Argument, **named: Any) -> Any:
        """Run a script that opens with `check_fence()`; `args.id` and `args.fence` are given."""
        lease = {"id": self.incident_id, "fence": self.fence, "holder": self.worker}
        return await self.retry_while_unavailable(
            lambda: self.database.call(script, *raw, **lease, **named)
        )

    async def retry_while_unavailable(self, request: Callable[[], Awaitable[Reply]]) -> Reply:
        """Repeat a request to Redis until it is back."""
        deadline = time.monotonic() + _OUTAGE_PATIENCE
        while True:
            try:
                return await request()
            except StoreUnavailable as error:
                if time.monotonic() > deadline:
                    raise LeaseLost(f"gave up the incident: {error}") from error
                await asyncio.sleep(0.2)

    def record(self, kind: str, fields: dict[str, Any]) -> None:
        """Add an event to the timeline: with the next write, or alone if none comes soon."""
        event = {"type": kind, "at": millis(time.time()), "worker": self.worker, **fields}
        self.stage(("RPUSH", self.key("events"), orjson.dumps(event)))
        if self._event_timer is None:
            self._event_timer = asyncio.get_running_loop().call_later(_EVENT_DELAY, self._send)

    def _send(self) -> asyncio.Task[None]:
        if self._gathering is None:
            self._gathering = self._latest = asyncio.create_task(self._flush(self._latest))
            # Nobody awaits a flush of events alone; the next write raises its failure.
            self._latest.add_done_callback(lambda task: task.cancelled() or task.exception())
        return self._gathering

    async def _flush(self, previous: asyncio.Task[None] | None) -> None:
        # After one failed write all later ones fail, so that the journal never has a gap.
        if previous:
            await previous
        for _ in range(_CHECKPOINT_LAG):
            if self._urgent:
                break
            await asyncio.sleep(0)
        if self._event_timer:
            self._event_timer.cancel()
        commands, self._staged, self._urgent = self._staged, [], False
        self._gathering = self._event_timer = None
        if not commands:
            return
        self._writes += 1
        words = [word for command in _joined(commands) for word in (len(command), *command)]
        await self.call("fenced", *words, write=self._writes)


def _joined(commands: list[Command]) -> list[list[Argument]]:
    """With the appends to a list as one command, where only counts come between them."""
    joined: list[list[Argument]] = []
    appends: dict[Argument, list[Argument]] = {}
    for name, *words in commands:
        if name == "RPUSH" and words[0] in appends:
            appends[words[0]] += words[1:]
            continue
        joined.append([name, *words])
        if name == "RPUSH":
            appends[words[0]] = joined[-1]
        elif name != "HINCRBY":
            appends.clear()
    return joined

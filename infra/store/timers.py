"""Things that happen later. Each kind is a script, `lua/timer_<kind>.lua`."""

import asyncio
from collections.abc import Awaitable, Callable

from infra.settings import Settings
from infra.store.database import Database
from infra.store.keys import INCIDENT_PARTS
from infra.store.lifetimes import lifetimes

_PER_TRIP = 500


async def fire_timers(
    database: Database, settings: Settings, delete_bodies: Callable[[str, int], Awaitable[None]]
) -> int:
    """Fire a batch of those that are due, and say how many there were."""
    due = [timer.decode().split("|", 2) for timer in await database.call("timers", most=_PER_TRIP)]
    # All in one trip: one by one, a busy worker would fire them slower than it sets them.
    fences = await asyncio.gather(*(_fire(database, settings, *timer) for timer in due))
    for timer, fence in zip(due, fences, strict=True):
        if fence is not None:
            await delete_bodies(timer[1], fence)
            await database.execute("ZREM", database.keys("timers"), "|".join(timer))
    return len(due)


async def _fire(
    database: Database, settings: Settings, kind: str, incident_id: str, detail: str
) -> int | None:
    fence: int | None = await database.call(
        f"timer_{kind}",
        timer=f"{kind}|{incident_id}|{detail}",
        id=incident_id,
        detail=detail,
        parts=INCIDENT_PARTS,
        **lifetimes(settings),
    )
    return fence

"""Every worker's watch over the others, the timers and the wake-up queue (G1, G3)."""

import asyncio
import logging
from collections.abc import Callable
from contextlib import suppress

from domain.errors import StoreUnavailable
from incidents.stores import IncidentStores
from infra.store.presence import roll_call
from infra.store.retention import apply_retention
from infra.store.timers import fire_timers
from infra.wakeups import Backlog
from workers.runner import Runner

log = logging.getLogger(__name__)

_TICK = 0.4


async def keep_reaping(stores: IncidentStores, runner: Runner) -> None:
    absent: set[str] = set()
    while True:
        await asyncio.sleep(_TICK)
        earlier, absent = absent, set()
        # After a Redis restart everyone looks dead and every lease looks stale, for a moment.
        if not runner.presence.unbroken_for(stores.settings.workers.settle):
            continue
        with suppress(StoreUnavailable):
            absent = {name for name, here in (await roll_call(stores.database)).items() if not here}
            # Missing twice: a live worker whose connection was cut is back within a tick.
            for incident_id in await runner.leases.reap(absent & earlier):
                log.warning(
                    "took back a lost worker's incident", extra={"incident_id": incident_id}
                )
                stores.wakeups.soon()


async def keep_timers(stores: IncidentStores) -> None:
    bodies = await stores.bodies()
    is_retention_applied = False
    while True:
        await asyncio.sleep(_TICK)
        with suppress(StoreUnavailable):
            if not await stores.database.try_periodic_lock("timers", _TICK):
                continue
            if not is_retention_applied:
                await apply_retention(stores.database, stores.settings)
                is_retention_applied = True
            while await fire_timers(stores.database, stores.settings, bodies.delete):
                stores.wakeups.soon()


async def keep_waking(stores: IncidentStores, watch: Callable[[Backlog | None], None]) -> None:
    """Make up for lost wake-ups. `watch` sees each backlog, or None when Redis is away."""
    while True:
        await asyncio.sleep(_TICK)
        try:
            backlog = await stores.wakeups.backlog()
            watch(backlog)
            if backlog.unwoken > 0 and await stores.database.try_periodic_lock("wake", 2 * _TICK):
                stores.wakeups.soon()
        except StoreUnavailable:
            watch(None)

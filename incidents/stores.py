"""What a process needs in order to do things to incidents."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from copy import copy
from typing import Self

from domain.limits import Limit
from infra.checkpoints.bodies import Bodies, open_bodies
from infra.settings import Settings
from infra.store.arrivals import Arrivals
from infra.store.database import Database
from infra.store.incident_reader import IncidentReader
from infra.store.inputs import Inputs
from infra.store.server import Backend, settle_backend
from infra.store.sessions import SessionStore
from infra.store.timelines import Timelines
from infra.wakeups import Wakeups


class IncidentStores:
    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self.database = Database(settings)
        self.arrivals = Arrivals(self.database, settings)
        self.incidents = IncidentReader(self.database)
        self.inputs = Inputs(self.database, settings)
        self.sessions = SessionStore(self.database)
        self.timelines = Timelines(self.database)
        self.wakeups = Wakeups(self.database, settings)
        # At most one, in a list that copies share.
        self._bodies: list[Bodies] = []

    @property
    def limit(self) -> Limit | None:
        """Incidents are read, opened and asked about only within it."""
        return self.incidents.limit

    def within(self, limit: Limit | None) -> Self:
        """A copy for one caller, on the same connections."""
        own = copy(self)
        own.incidents = IncidentReader(self.database, limit)
        return own

    async def backend(self) -> Backend:
        """Raises if Redis, or the data in it, does not suit this release and these settings."""
        return await settle_backend(self.database, self.settings)

    async def bodies(self) -> Bodies:
        if not self._bodies:
            self._bodies[:] = [await open_bodies(self.database, await self.backend())]
        return self._bodies[0]


@asynccontextmanager
async def open_stores(settings: Settings) -> AsyncIterator[IncidentStores]:
    """Redis is not asked for anything yet, so that an API can start before it does."""
    stores = IncidentStores(settings)
    sender = asyncio.create_task(stores.wakeups.keep_sending())
    try:
        yield stores
    finally:
        sender.cancel()
        stores.timelines.close()
        await stores.database.aclose()

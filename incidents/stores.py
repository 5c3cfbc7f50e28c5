"""What a process needs in order to do things to incidents."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from infra.checkpoints.bodies import Bodies, CoreBodies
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
        self._bodies: Bodies | None = None

    async def backend(self) -> Backend:
        """Raises if Redis, or the data in it, does not suit this release and these settings."""
        return await settle_backend(self.database, self.settings)

    async def bodies(self) -> Bodies:
        if self._bodies is None:
            if await self.backend() == "core":
                self._bodies = CoreBodies()
            else:
                # Slow to import, and of no use on a server without the modules.
                from infra.checkpoints.modules import ModuleBodies

                self._bodies = await ModuleBodies.open(self.database)
        return self._bodies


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

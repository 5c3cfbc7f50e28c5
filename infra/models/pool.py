"""The model clients of one process."""

import asyncio
from typing import TYPE_CHECKING

from infra.models.outages import MemoryOutages
from infra.settings import Settings
from infra.settings.models import ModelSettings
from infra.store.database import Database
from infra.store.outages import Outages

if TYPE_CHECKING:
    from infra.models.client import ModelClient


class Models:
    """Clients are kept by their settings, so an experiment's variants share what they can."""

    def __init__(self, settings: Settings, database: Database | None = None) -> None:
        self.outages = Outages(database) if database else MemoryOutages()
        self._clients = {
            _identity(model): _connect(model) for model in settings.models.configured.values()
        }
        self._connecting = asyncio.Lock()

    async def client(self, model: ModelSettings) -> "ModelClient":
        identity = _identity(model)
        if identity not in self._clients:
            async with self._connecting:
                if identity not in self._clients:
                    self._clients[identity] = await asyncio.to_thread(_connect, model)
        return self._clients[identity]

    async def aclose(self) -> None:
        while self._clients:
            await self._clients.popitem()[1].aclose()


def _identity(model: ModelSettings) -> tuple[object, ...]:
    return model.model_dump_json(), model.api_key, *model.headers.values()


def _connect(model: ModelSettings) -> "ModelClient":
    # These imports take seconds and tens of megabytes, which a worker with no model is spared.
    from genai_prices.data_snapshot import get_snapshot

    from infra.models.client import ModelClient

    get_snapshot()
    return ModelClient(model)

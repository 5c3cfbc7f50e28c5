"""Model outages as a process with no Redis remembers them."""

import time

from infra.settings.models import ModelSettings


class MemoryOutages:
    def __init__(self) -> None:
        self._known: dict[tuple[str, str], tuple[str, float]] = {}

    async def reason(self, model: ModelSettings) -> str | None:
        reason, until = self._known.get((model.base_url, model.model), ("", 0))
        return reason if time.monotonic() < until else None

    async def admit(self, model: ModelSettings) -> tuple[str | None, bool]:
        return await self.reason(model), False

    async def begin(self, model: ModelSettings, reason: str, seconds: float, *, hung: bool) -> None:
        self._known[model.base_url, model.model] = reason, time.monotonic() + seconds

    async def end(self, model: ModelSettings) -> None:
        self._known.pop((model.base_url, model.model), None)

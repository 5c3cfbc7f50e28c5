"""Model outages, remembered across workers so that incidents do not each wait one out.

outage:<model>       string  why the model is not being called; expires
outage:<model>:hung  string  its last outage was a hang, so one call at a time tries it; expires

This is advice and no part of an incident: it needs no fence, and Redis being away is no fault.
"""

from contextlib import suppress
from hashlib import sha256

from domain.clock import millis
from domain.errors import StoreUnavailable
from infra.settings.models import ModelSettings
from infra.store.database import Database

_HANG_MEMORY_MILLIS = 600_000


class Outages:
    def __init__(self, database: Database) -> None:
        self._database = database

    async def reason(self, model: ModelSettings) -> str | None:
        """Why the model should be left alone, if it should."""
        with suppress(StoreUnavailable):
            if found := await self._database.execute("GET", self._key(model)):
                return str(found.decode())
        return None

    async def admit(self, model: ModelSettings) -> tuple[str | None, bool]:
        """Before a call: why not to make it, and whether it is the one trial after a hang."""
        with suppress(StoreUnavailable):
            reason, trial = await self._database.call(
                "outage_admit", key=self._key(model), millis=_lifetime(model.timeout)
            )
            return (reason.decode() or None), bool(trial)
        return None, False

    async def begin(self, model: ModelSettings, reason: str, seconds: float, *, hung: bool) -> None:
        if not seconds:
            return
        key = self._key(model)
        commands = [("SET", key, reason, "PX", _lifetime(seconds))]
        if hung:
            commands.append(("SET", f"{key}:hung", reason, "PX", _HANG_MEMORY_MILLIS))
        with suppress(StoreUnavailable):
            await self._database.pipeline(commands, atomic=True)

    async def end(self, model: ModelSettings) -> None:
        with suppress(StoreUnavailable):
            await self._database.execute("DEL", self._key(model), f"{self._key(model)}:hung")

    def _key(self, model: ModelSettings) -> str:
        # The key counts, so that mending a wrong one ends its outage.
        secret = model.api_key.get_secret_value() if model.api_key else ""
        digest = sha256(f"{model.base_url} {model.model} {secret}".encode()).hexdigest()
        return self._database.keys("outage", digest[:16])


def _lifetime(seconds: float) -> int:
    """Redis refuses an expiry of 0."""
    return max(1, millis(seconds))

"""What the console's sessions need every API process to know. All of it expires.

session:<digest>  string  a person's name and groups, or {} once signed out
"""

from hashlib import sha256
from typing import Any

import orjson

from domain.clock import millis
from infra.store.database import Database


class SessionStore:
    """Keyed by a digest, so that whoever reads Redis learns no cookie."""

    def __init__(self, database: Database) -> None:
        self._database = database

    async def put(self, secret: str, value: dict[str, Any], seconds: float) -> None:
        stored, lasts = orjson.dumps(value).decode(), max(1, millis(seconds))
        await self._database.call("session_put", key=self._key(secret), value=stored, millis=lasts)

    async def get(self, secret: str) -> dict[str, Any] | None:
        stored = await self._database.execute("GET", self._key(secret))
        return None if stored is None else dict(orjson.loads(stored))

    def _key(self, secret: str) -> str:
        return self._database.keys("session", sha256(secret.encode(errors="replace")).hexdigest())

"""Takes a server's snapshot, with one connection at a time however many incidents ask."""

import asyncio
import time
from collections.abc import Callable

from domain.sql_text import without_values
from domain.wording import clipped
from infra.connection import Credentials, UnusableFile
from infra.databases import keyvalue, mysql, postgres
from infra.databases.snapshot import Snapshot
from infra.settings.databases import DatabaseSettings

_FRESH_SECONDS = 3


class DatabaseReader:
    def __init__(self, name: str, settings: DatabaseSettings, mask: Callable[[str], str]) -> None:
        self._name = name
        self._settings = settings
        self._mask = mask
        self._credentials = Credentials(settings)
        self._reading: asyncio.Future[Snapshot] | None = None
        self._fresh_until = 0.0

    async def snapshot(self) -> Snapshot:
        """Masked, and shared, so not to be changed. A failure is a snapshot too."""
        if self._reading is None or (self._reading.done() and time.monotonic() > self._fresh_until):
            self._reading = asyncio.get_running_loop().run_in_executor(None, self._read)
        try:
            return await asyncio.wait_for(asyncio.shield(self._reading), self._settings.timeout)
        except TimeoutError:
            limit = f"{self._settings.timeout:g} s (databases.{self._name}.timeout)"
            return self._failed(f"it did not answer within {limit}")

    def _read(self) -> Snapshot:
        own = self._settings
        try:
            password = self._credentials.refresh()
        except UnusableFile as error:
            return self._failed(str(error))
        if own.engine == "mysql":
            snapshot = mysql.read(own, password, self._credentials.context)
        else:
            snapshot = (postgres if own.engine == "postgres" else keyvalue).read(own, password)
        snapshot.error = clipped(self._mask(snapshot.error), 200)
        queries = {
            query: clipped(self._mask(without_values(query, is_mysql=own.engine == "mysql")), 200)
            for query in {session.query for session in snapshot.sessions}
        }
        names = {name for s in snapshot.sessions for name in (s.user, s.application)}
        masked = {name: clipped(self._mask(name), 64) for name in names}
        for session in snapshot.sessions:
            session.query = queries[session.query]
            session.user, session.application = masked[session.user], masked[session.application]
        for statement in snapshot.statements:
            statement.query = clipped(
                self._mask(without_values(statement.query, is_mysql=False)), 200
            )
            statement.user = clipped(self._mask(statement.user), 64)
        self._fresh_until = time.monotonic() + _FRESH_SECONDS
        return snapshot

    def _failed(self, error: str) -> Snapshot:
        return Snapshot(engine=self._settings.engine, at=time.time(), failure="other", error=error)

"""Causes that people have confirmed. They are kept apart from incidents, and expire by themselves.

cause:<incident id>   hash   the `cause` as JSON, and the `terms` under which it is indexed
causes                zset   incident id -> when its cause was confirmed
causes:<term hash>    zset   the same, for the causes with one term
"""

from collections.abc import Iterable
from hashlib import blake2s

import orjson

from domain.clock import millis
from domain.incidents import ConfirmedCause, Feedback
from domain.reports import Report
from infra.settings import Settings
from infra.store.database import Database
from infra.store.ids import checked_id, no_such_incident
from infra.store.records import conclusion_digest

# The latest holders of each term that a search weighs, since Redis serves nobody else meanwhile.
_SEARCH_EFFORT = 200
_CANDIDATES = 40


class Causes:
    def __init__(self, database: Database, settings: Settings) -> None:
        self._database = database
        self._keep = millis(settings.retention.confirmed_causes)

    async def exist(self) -> bool:
        return bool(await self._database.execute("EXISTS", self._database.keys("causes")))

    async def record(
        self,
        incident_id: str,
        feedback: Feedback,
        cause: ConfirmedCause | None,
        terms: Iterable[str],
        judged: Report | None,
    ) -> None:
        """Store feedback and the cause that it confirms. Both replace the incident's last."""
        if not await self._database.call(
            "cause_feedback",
            id=checked_id(incident_id),
            feedback=orjson.dumps({**feedback, "report": conclusion_digest(judged)}).decode(),
            by=feedback["by"],
            correct=feedback["correct"],
            cause=cause and orjson.dumps(cause).decode(),
            terms=_hashed(terms),
            keep=self._keep,
        ):
            raise no_such_incident(incident_id)

    async def sharing(self, terms: Iterable[str]) -> list[ConfirmedCause]:
        """Those that have most in common with these terms."""
        stored = await self._database.call(
            "cause_search",
            terms=_hashed(terms),
            keep=self._keep,
            effort=_SEARCH_EFFORT,
            most=_CANDIDATES,
        )
        return [orjson.loads(cause) for cause in stored]

    async def page(self, limit: int, cursor: str | None) -> tuple[list[ConfirmedCause], str | None]:
        """The latest first, and the cursor from which to go on."""
        stored, last = await self._database.call(
            "cause_list", limit=limit, before=cursor, keep=self._keep
        )
        return [orjson.loads(cause) for cause in stored], last.decode() if last else None

    async def forget(self, incident_id: str) -> bool:
        """False if there was none."""
        return bool(await self._database.call("cause_forget", id=checked_id(incident_id)))


def _hashed(terms: Iterable[str]) -> list[str]:
    # An index key may outlive a cause, and must not give away its words.
    return [blake2s(term.encode(), digest_size=8).hexdigest() for term in terms]
